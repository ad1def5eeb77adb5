//! Each tenant's keys. The catalog holds them encrypted under the root key, which is in a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_model::{Run, Tenant};
use untaken_privacy::{Keys, RootKey};

use super::key_file::KeyFile;
use crate::catalog::{self, Transaction, settings, tenants};
use crate::error::{Conflict, Error, Result};
use crate::folder::OpenMode;
use crate::ledger_entry::Outbox;
use crate::storage::Storage;

const FINGERPRINT_SETTING: &str = "key_fingerprint";

pub struct Keyring {
    storage: Arc<Storage>,
    file: KeyFile,
    /// `None` for a reader who lacks the key. Settled runs can be read without it, as they hold
    /// only summaries.
    root_key: Mutex<Option<RootKey>>,
    tenant_keys: Mutex<HashMap<Tenant, Arc<Keys>>>,
}

impl Keyring {
    /// A writer creates the root key if the store is new.
    pub(crate) fn open(storage: Arc<Storage>, path: PathBuf, mode: OpenMode) -> Result<Self> {
        let file = KeyFile { path };
        let mut expected_fingerprint = storage.catalog.read(stored_fingerprint)?;
        // Finish a rotation that a crash interrupted after its transaction.
        if let Some(expected) = &expected_fingerprint
            && file.is_staged(expected)
        {
            file.install_staged_key()?;
        }

        let mut root_key = file.read(mode)?;
        if root_key.is_none() && mode == OpenMode::Write {
            if expected_fingerprint.is_some() {
                return Err(Error::KeyMissing(file.path));
            }
            root_key = Some(file.create()?);
        }
        if let Some(root_key) = &root_key {
            let fingerprint = root_key.fingerprint();
            if expected_fingerprint.is_none() && mode == OpenMode::Write {
                expected_fingerprint = Some(
                    storage
                        .catalog
                        .write(|tx| store_first_fingerprint(tx, &fingerprint))?,
                );
            }
            if expected_fingerprint.is_some_and(|expected| expected != fingerprint) {
                return Err(Error::KeyWrong(file.path));
            }
        }
        Ok(Self {
            storage,
            file,
            root_key: Mutex::new(root_key),
            tenant_keys: Mutex::default(),
        })
    }

    /// Returns `None` for a tenant that has never written. Fails if the root key is missing.
    pub fn get(&self, tenant: &Tenant) -> Result<Option<Arc<Keys>>> {
        if let Some(keys) = self.tenant_keys.lock().get(tenant) {
            return Ok(Some(keys.clone()));
        }
        let mut root_key = self.root_key.lock();
        let keys = self.storage.catalog.read(|tx| {
            let Some(wrapped) = tenants::wrapped_keys(tx, tenant)? else {
                return Ok(None);
            };
            let unwrapped = self
                .current_root_key(tx, &mut root_key)?
                .unwrap_keys(tenant, &wrapped);
            Ok(Some(Arc::new(
                unwrapped.map_err(|error| self.file.unusable(error))?,
            )))
        })?;
        if let Some(keys) = &keys {
            self.tenant_keys.lock().insert(tenant.clone(), keys.clone());
        }
        Ok(keys)
    }

    /// Like [`Keyring::get`], except that it returns `None` if the root key is missing.
    pub(crate) fn get_if_available(&self, tenant: &Tenant) -> Result<Option<Arc<Keys>>> {
        match self.get(tenant) {
            Err(Error::KeyMissing(_)) => Ok(None),
            result => result,
        }
    }

    /// Creates the tenant if it is new.
    pub(crate) fn get_or_create(&self, tenant: &Tenant) -> Result<Arc<Keys>> {
        loop {
            if let Some(keys) = self.get(tenant)? {
                return Ok(keys);
            }
            self.create_tenant(tenant)?;
        }
    }

    /// Decrypts the names of a run's approvers and principal, if the root key is available.
    pub fn reveal_names(&self, tenant: &Tenant, run: &mut Run) -> Result<()> {
        let Some(keys) = self.get_if_available(tenant)? else {
            return Ok(());
        };
        for identity in run.identities_mut() {
            if let Some(name) = keys.reveal(&identity.0) {
                identity.0 = name;
            }
        }
        Ok(())
    }

    pub(crate) fn key_file(&self) -> &Path {
        &self.file.path
    }

    /// Encrypts every tenant's keys under a new root key, and posts `outbox` to every tenant's
    /// ledger. Returns the path of a copy of the old key, which earlier backups still need.
    pub(crate) fn rotate(&self, outbox: &Outbox) -> Result<PathBuf> {
        let catalog = &self.storage.catalog;
        let mut root_key = self.root_key.lock();
        let old_key = catalog.read(|tx| self.current_root_key(tx, &mut root_key))?;
        let old_key_path = self.file.archive(old_key)?;
        // The new key is on disk before the catalog depends on it.
        let new_key = self.file.stage_new_key()?;

        catalog.write(|tx| {
            let old_key = self.current_root_key(tx, &mut root_key)?;
            for tenant in tenants::list(tx)? {
                let Some(wrapped) = tenants::wrapped_keys(tx, &tenant)? else {
                    continue;
                };
                let rewrapped = old_key
                    .rewrap(&tenant, &wrapped, &new_key)
                    .map_err(|error| self.file.unusable(error))?;
                tenants::set_wrapped_keys(tx, &tenant, &rewrapped)?;
                outbox.post(tx, &tenant)?;
            }
            settings::set(tx, FINGERPRINT_SETTING, &new_key.fingerprint())
        })?;
        *root_key = Some(new_key);
        self.file.install_staged_key()?;
        Ok(old_key_path)
    }

    /// If two threads or nodes do this at once, the keys of the first are the ones that are kept.
    fn create_tenant(&self, tenant: &Tenant) -> Result<()> {
        let mut root_key = self.root_key.lock();
        self.storage.catalog.write(|tx| {
            let wrapped = self
                .current_root_key(tx, &mut root_key)?
                .wrap_new_keys(tenant);
            let wrapped = wrapped.map_err(|error| self.file.unusable(error))?;
            let is_new = tenants::insert(tx, tenant, &wrapped)?;
            if is_new {
                catalog::ledger::create_origin(tx, tenant)?;
            }
            Ok(())
        })
    }

    /// The root key that the catalog is encrypted under now. If another node has rotated it, this
    /// reads the key file again.
    fn current_root_key<'k>(
        &self,
        tx: &dyn Transaction,
        loaded: &'k mut Option<RootKey>,
    ) -> Result<&'k RootKey> {
        let path = &self.file.path;
        let Some(root_key) = loaded else {
            return Err(Error::KeyMissing(path.clone()));
        };
        if let Some(expected) = stored_fingerprint(tx)?
            && expected != root_key.fingerprint()
        {
            *root_key = self
                .file
                .read_matching(&expected)
                .ok_or_else(|| Conflict::StaleKey(path.clone()))?;
        }
        Ok(root_key)
    }
}

fn stored_fingerprint(tx: &dyn Transaction) -> Result<Option<String>> {
    settings::get(tx, FINGERPRINT_SETTING)
}

/// Returns the fingerprint that the catalog then has. If two nodes start on a new catalog at once,
/// that is the first one's.
fn store_first_fingerprint(tx: &dyn Transaction, fingerprint: &str) -> Result<String> {
    if let Some(first) = stored_fingerprint(tx)? {
        return Ok(first);
    }
    settings::set(tx, FINGERPRINT_SETTING, &fingerprint)?;
    Ok(fingerprint.into())
}
