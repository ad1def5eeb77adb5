use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use untaken_model::Tenant;
use untaken_privacy::{KeyError, Keys, RootKey};

use crate::Access;
use crate::catalog::{self, Catalog};
use crate::error::{At, Error, Result};
use crate::ledger::Notes;

const FINGERPRINT: &str = "key_fingerprint";

pub(crate) struct Keyring {
    path: PathBuf,
    /// A reader can do without: what has settled is summaries.
    root: RwLock<Option<RootKey>>,
    tenants: Mutex<HashMap<Tenant, Arc<Keys>>>,
}

impl Keyring {
    pub(crate) fn open(path: PathBuf, catalog: &Catalog, access: Access) -> Result<Self> {
        let unusable = |source| Error::Key { path: path.clone(), source };
        let expected: Option<String> = catalog.read(|it| catalog::setting(it, FINGERPRINT))?;
        // A rotation that a crash cut off after its transaction.
        let next = std::fs::read_to_string(path.with_added_extension("new"))
            .ok()
            .and_then(|text| RootKey::from_file_text(&text).ok());
        if next.is_some_and(|next| Some(next.fingerprint()) == expected) {
            std::fs::rename(path.with_added_extension("new"), &path).at(&path)?;
        }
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
            Err(_) => {
                let new = RootKey::generate().map_err(unusable)?;
                save(&new, &path).map(|()| Some(new))?
            }
        };
        match (root.as_ref().map(RootKey::fingerprint), expected) {
            (Some(found), Some(expected)) if found != expected => return Err(Error::KeyWrong(path)),
            (Some(found), None) if access == Access::Write => {
                catalog.write(|it| catalog::set(it, FINGERPRINT, &found))?
            }
            _ => {}
        }
        Ok(Self { path, root: root.into(), tenants: Mutex::default() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` for a tenant that has never written.
    pub(crate) fn existing(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Option<Arc<Keys>>> {
        if let Some(keys) = self.tenants.lock().get(tenant) {
            return Ok(Some(keys.clone()));
        }
        let root = self.root.read();
        let Some(wrapped) = catalog.read(|it| catalog::wrapped_keys(it, tenant))? else { return Ok(None) };
        let keys = Arc::new(self.present(&root)?.unwrap_keys(tenant, &wrapped).map_err(|it| self.unusable(it))?);
        self.tenants.lock().insert(tenant.clone(), keys.clone());
        Ok(Some(keys))
    }

    /// Makes a new tenant's keys.
    pub(crate) fn keys(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Arc<Keys>> {
        loop {
            if let Some(keys) = self.existing(tenant, catalog)? {
                return Ok(keys);
            }
            let root = self.root.read();
            let wrapped = self.present(&root)?.wrap_new_keys(tenant).map_err(|it| self.unusable(it))?;
            catalog.write(|it| catalog::add_tenant(it, tenant, &wrapped))?;
        }
    }

    /// Wraps every tenant's keys under a new root. Returns where the old one now is: backups still need it.
    pub(crate) fn rotate(&self, catalog: &Catalog, notes: &Notes) -> Result<PathBuf> {
        let mut root = self.root.write();
        let (old, staged) = (self.present(&root)?, self.path.with_added_extension("new"));
        let retired = self.path.with_added_extension(format!("old-{}", &old.fingerprint()[..8]));
        [&staged, &retired].into_iter().for_each(|path| crate::objects::delete(path));
        save(old, &retired)?;
        let new = RootKey::generate().map_err(|it| self.unusable(it))?;
        save(&new, &staged)?;
        let sql = "SELECT tenant, wrapped_keys FROM tenants";
        let all = catalog.read(|it| {
            catalog::select(it, sql, [], |row| Ok((Tenant::new(row.get_ref(0)?.as_str()?), row.get::<_, Vec<u8>>(1)?)))
        })?;
        let rewrapped = all.iter().map(|(tenant, wrapped)| Ok((tenant, old.rewrap(tenant, wrapped, &new)?)));
        let rewrapped: Vec<_> = rewrapped.collect::<Result<_, _>>().map_err(|it| self.unusable(it))?;
        catalog.write(|it| {
            for (tenant, wrapped) in rewrapped {
                catalog::execute(
                    it,
                    "UPDATE tenants SET wrapped_keys = ? WHERE tenant = ?",
                    (wrapped, tenant.as_str()),
                )?;
                notes.post(it, tenant)?;
            }
            catalog::set(it, FINGERPRINT, &new.fingerprint())
        })?;
        *root = Some(new);
        std::fs::rename(&staged, &self.path).at(&self.path).map(|()| retired)
    }

    fn present<'r>(&self, root: &'r Option<RootKey>) -> Result<&'r RootKey> {
        root.as_ref().ok_or_else(|| Error::KeyMissing(self.path.clone()))
    }

    fn unusable(&self, source: KeyError) -> Error {
        Error::Key { path: self.path.clone(), source }
    }
}

/// `tempfile` creates the file for its owner alone, and it appears under its name only once it is whole.
fn save(key: &RootKey, path: &Path) -> Result<()> {
    let path = std::path::absolute(path).at(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder).at(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(key.to_file_text().as_bytes()).and_then(|()| file.as_file().sync_all()).at(&path)?;
    file.persist_noclobber(&path).map_err(|failure| failure.error).at(&path)?;
    crate::objects::sync_folder(folder)
}
