use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_model::Tenant;
use untaken_privacy::{KeyError, Keys, RootKey};

use crate::Access;
use crate::catalog::{self, Catalog, Connection};
use crate::error::{At, Error, Result};
use crate::ledger::Notes;

const FINGERPRINT: &str = "key_fingerprint";

pub(crate) struct Keyring {
    path: PathBuf,
    /// A reader can do without: what has settled is summaries.
    root: Mutex<Option<RootKey>>,
    tenants: Mutex<HashMap<Tenant, Arc<Keys>>>,
}

fn fingerprint(catalog: &Connection) -> Result<Option<String>> {
    catalog::setting(catalog, FINGERPRINT)
}

fn read_key(path: &Path) -> Option<RootKey> {
    RootKey::from_file_text(&std::fs::read_to_string(path).ok()?).ok()
}

impl Keyring {
    pub(crate) fn open(path: PathBuf, catalog: &Catalog, access: Access) -> Result<Self> {
        let unusable = |source| Error::Key {
            path: path.clone(),
            source,
        };
        let expected = catalog.read(fingerprint)?;
        // A rotation that a crash cut off after its transaction.
        let next = read_key(&path.with_added_extension("new"));
        if next.is_some_and(|next| Some(next.fingerprint()) == expected) {
            std::fs::rename(path.with_added_extension("new"), &path).at(&path)?;
        }
        let root = match std::fs::read(&path) {
            Ok(text) => {
                Some(RootKey::from_file_text(&String::from_utf8_lossy(&text)).map_err(unusable)?)
            }
            Err(error)
                if access == Access::Read
                    && matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::PermissionDenied
                    ) =>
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
        let found = root.as_ref().map(RootKey::fingerprint);
        let expected = match (&found, expected) {
            // Of two nodes that start on a new catalog, the first one's key stands.
            (Some(found), None) if access == Access::Write => {
                catalog.write(|it| match fingerprint(it)? {
                    None => catalog::set(it, FINGERPRINT, found).map(|()| None),
                    first => Ok(first),
                })?
            }
            (_, expected) => expected,
        };
        if found
            .zip(expected)
            .is_some_and(|(found, expected)| found != expected)
        {
            return Err(Error::KeyWrong(path));
        }
        Ok(Self {
            path,
            root: root.into(),
            tenants: Mutex::default(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` for a tenant that has never written.
    pub(crate) fn existing(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Option<Arc<Keys>>> {
        if let Some(keys) = self.tenants.lock().get(tenant) {
            return Ok(Some(keys.clone()));
        }
        let mut root = self.root.lock();
        let sql = "SELECT wrapped_keys FROM tenants WHERE tenant = ?";
        let keys = catalog.read(|it| {
            let Some(wrapped) =
                catalog::optional(it, sql, [tenant.as_str()], |row| row.get::<Vec<u8>>(0))?
            else {
                return Ok(None);
            };
            self.current(&mut root, it)?
                .unwrap_keys(tenant, &wrapped)
                .map(Some)
                .map_err(|it| self.unusable(it))
        })?;
        let Some(keys) = keys.map(Arc::new) else {
            return Ok(None);
        };
        self.tenants.lock().insert(tenant.clone(), keys.clone());
        Ok(Some(keys))
    }

    /// Makes a new tenant's keys.
    pub(crate) fn keys(&self, tenant: &Tenant, catalog: &Catalog) -> Result<Arc<Keys>> {
        loop {
            if let Some(keys) = self.existing(tenant, catalog)? {
                return Ok(keys);
            }
            let mut root = self.root.lock();
            catalog.write(|it| {
                let wrapped = self.current(&mut root, it)?.wrap_new_keys(tenant).map_err(|it| self.unusable(it))?;
                // Of two that race, the first one's keys stand.
                let sql =
                    "INSERT INTO tenants (tenant, wrapped_keys) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING tenant";
                if catalog::exists(it, sql, (tenant.as_str(), wrapped))? {
                    crate::ledger::name_origin(it, tenant)
                } else {
                    Ok(())
                }
            })?;
        }
    }

    /// Wraps every tenant's keys under a new root. Returns where the old one now is: backups still need it.
    pub(crate) fn rotate(&self, catalog: &Catalog, notes: &Notes) -> Result<PathBuf> {
        let (mut root, staged) = (self.root.lock(), self.path.with_added_extension("new"));
        let old = catalog.read(|it| self.current(&mut root, it))?;
        let retired = self
            .path
            .with_added_extension(format!("old-{}", &old.fingerprint()[..8]));
        [&staged, &retired]
            .into_iter()
            .for_each(|path| crate::objects::files::delete(path));
        save(old, &retired)?;
        let new = RootKey::generate().map_err(|it| self.unusable(it))?;
        save(&new, &staged)?;
        catalog.write(|it| {
            let old = self.current(&mut root, it)?;
            let read = |row: &catalog::Row<'_>| {
                Ok((
                    Tenant::new(row.get_ref(0)?.as_str()?),
                    row.get::<Vec<u8>>(1)?,
                ))
            };
            for (tenant, wrapped) in
                catalog::select(it, "SELECT tenant, wrapped_keys FROM tenants", (), read)?
            {
                let wrapped = old
                    .rewrap(&tenant, &wrapped, &new)
                    .map_err(|it| self.unusable(it))?;
                catalog::execute(
                    it,
                    "UPDATE tenants SET wrapped_keys = ? WHERE tenant = ?",
                    (wrapped, tenant.as_str()),
                )?;
                notes.post(it, &tenant)?;
            }
            catalog::set(it, FINGERPRINT, &new.fingerprint())
        })?;
        *root = Some(new);
        std::fs::rename(&staged, &self.path)
            .at(&self.path)
            .map(|()| retired)
    }

    /// The key that the catalog is under now. After another node has rotated it, this one's file is read again.
    fn current<'r>(
        &self,
        root: &'r mut Option<RootKey>,
        catalog: &Connection,
    ) -> Result<&'r RootKey> {
        let (root, expected) = (
            root.as_mut()
                .ok_or_else(|| Error::KeyMissing(self.path.clone()))?,
            fingerprint(catalog)?,
        );
        if let Some(expected) = expected.filter(|it| *it != root.fingerprint()) {
            let stale = || {
                Error::Again(format!(
                    "the key has been rotated, and {} is not the new one yet",
                    self.path.display()
                ))
            };
            *root = read_key(&self.path)
                .filter(|it| it.fingerprint() == expected)
                .ok_or_else(stale)?;
        }
        Ok(root)
    }

    fn unusable(&self, source: KeyError) -> Error {
        Error::Key {
            path: self.path.clone(),
            source,
        }
    }
}

/// `tempfile` creates the file for its owner alone, and it appears under its name only once it is whole.
fn save(key: &RootKey, path: &Path) -> Result<()> {
    let path = std::path::absolute(path).at(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder).at(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(key.to_file_text().as_bytes())
        .and_then(|()| file.as_file().sync_all())
        .at(&path)?;
    file.persist_noclobber(&path)
        .map_err(|failure| failure.error)
        .at(&path)?;
    crate::objects::files::sync_folder(folder)
}
