use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_model::Tenant;
use untaken_privacy::{KeyError, Keys, RootKey};

use crate::Access;
use crate::catalog::{self, Catalog};
use crate::error::{At, Error, Result};

pub(crate) struct Keyring {
    path: PathBuf,
    /// A reader can do without: what has settled is summaries.
    root: Option<RootKey>,
    tenants: Mutex<HashMap<Tenant, Arc<Keys>>>,
}

impl Keyring {
    pub(crate) fn open(path: PathBuf, catalog: &Catalog, access: Access) -> Result<Self> {
        let unusable = |source| Error::Key { path: path.clone(), source };
        let expected = catalog.read(catalog::key_fingerprint)?;
        let root = match std::fs::read(&path) {
            Ok(text) => Some(RootKey::from_file_text(&String::from_utf8_lossy(&text)).map_err(unusable)?),
            Err(error)
                if access == Access::Read
                    && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                None
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error).at(&path),
            Err(_) if expected.is_some() => return Err(Error::KeyMissing(path)),
            Err(_) => Some(save(RootKey::generate().map_err(unusable)?, &path)?),
        };
        match (root.as_ref().map(RootKey::fingerprint), expected) {
            (Some(found), Some(expected)) if found != expected => return Err(Error::KeyWrong(path)),
            (Some(found), None) if access == Access::Write => {
                catalog.write(|it| catalog::set_key_fingerprint(it, &found))?
            }
            _ => {}
        }
        Ok(Self { path, root, tenants: Mutex::default() })
    }

    /// `None` for a tenant that has never written.
    pub(crate) fn existing(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Option<Arc<Keys>>> {
        if let Some(keys) = self.tenants.lock().get(tenant) {
            return Ok(Some(keys.clone()));
        }
        let Some(wrapped) = catalog.read(|it| catalog::wrapped_keys(it, tenant))? else { return Ok(None) };
        let keys = Arc::new(self.root()?.unwrap_keys(tenant, &wrapped).map_err(|it| self.unusable(it))?);
        self.tenants.lock().insert(tenant.clone(), keys.clone());
        Ok(Some(keys))
    }

    /// Makes a new tenant's keys.
    pub(crate) fn keys(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Arc<Keys>> {
        loop {
            if let Some(keys) = self.existing(tenant, catalog)? {
                return Ok(keys);
            }
            let wrapped = self.root()?.wrap_new_keys(tenant).map_err(|it| self.unusable(it))?;
            catalog.write(|it| catalog::add_tenant(it, tenant, &wrapped))?;
        }
    }

    fn root(&self) -> Result<&RootKey> {
        self.root.as_ref().ok_or_else(|| Error::KeyMissing(self.path.clone()))
    }

    fn unusable(&self, source: KeyError) -> Error {
        Error::Key { path: self.path.clone(), source }
    }
}

/// `tempfile` creates the file for its owner alone, and it appears under its name only once it is whole.
fn save(key: RootKey, path: &Path) -> Result<RootKey> {
    let path = std::path::absolute(path).at(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder).at(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(key.to_file_text().as_bytes()).and_then(|()| file.as_file().sync_all()).at(&path)?;
    file.persist_noclobber(&path).map_err(|failure| failure.error).at(&path)?;
    crate::objects::sync_folder(folder).map(|()| key)
}
