//! The ledger: a signed, append-only log for each tenant.
//!
//! An entry is first posted to the catalog's outbox, in the same transaction as the change that it
//! records. *Flushing* then moves it to the log. So a crash neither loses an entry nor repeats one.

mod backend;
mod in_catalog;
mod in_folder;
mod paged_files;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use untaken_ledger::{Checkpoint, Log, LogFiles, PublicKey, Signer};
use untaken_model::{Tenant, Time};

use self::backend::{LogBackend, check_extends};
use self::in_catalog::CatalogLogs;
use self::in_folder::FolderLogs;
use crate::access::{Keyring, Tokens};
use crate::catalog::{self, settings};
use crate::error::{Error, Refusal, Result, WithPath};
use crate::ledger_entry::{Entry, Event, Outbox, Requester};
use crate::objects::files;
use crate::storage::Storage;

pub struct Ledger {
    storage: Arc<Storage>,
    keyring: Arc<Keyring>,
    backend: Box<dyn LogBackend>,
}

impl Ledger {
    pub(crate) fn in_folder(
        storage: Arc<Storage>,
        keyring: Arc<Keyring>,
        tokens: Arc<Tokens>,
    ) -> Self {
        let backend = Box::new(FolderLogs {
            storage: storage.clone(),
            tokens,
        });
        Self {
            storage,
            keyring,
            backend,
        }
    }

    pub(crate) fn in_catalog(storage: Arc<Storage>, keyring: Arc<Keyring>) -> Self {
        let backend = Box::new(CatalogLogs {
            catalog: storage.catalog.clone(),
        });
        Self {
            storage,
            keyring,
            backend,
        }
    }

    /// The events are durable when this returns. If the log cannot be written now, it gets them
    /// later.
    pub fn record(
        &self,
        tenant: &Tenant,
        requester: &Requester,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        let mut outbox = Outbox::new(requester.at);
        for event in events {
            outbox.add_by(requester, event);
        }
        self.storage.catalog.write(|tx| outbox.post(tx, tenant))?;
        self.flush_or_log(tenant);
        Ok(())
    }

    /// Records a policy engine's decisions, each given with its id. One whose id has been recorded
    /// before is skipped. Returns how many were new.
    pub fn record_opa_decisions(
        &self,
        tenant: &Tenant,
        requester: &Requester,
        decisions: Vec<(String, Event)>,
    ) -> Result<u64> {
        self.keyring.get_or_create(tenant)?;
        let mut new_count = 0;
        self.storage.catalog.write(|tx| {
            let mut outbox = Outbox::new(requester.at);
            for (decision_id, event) in decisions {
                let is_new = catalog::ledger::insert_opa_decision(tx, tenant, &decision_id)?;
                if is_new {
                    outbox.add_by(requester, event);
                    new_count += 1;
                }
            }
            outbox.post(tx, tenant)
        })?;
        self.flush_or_log(tenant);
        Ok(new_count)
    }

    /// Moves the entries that wait in the catalog to the log.
    pub(crate) fn flush(&self, tenant: &Tenant) -> Result<()> {
        if self
            .storage
            .catalog
            .read(|tx| catalog::ledger::has_waiting_entries(tx, tenant))?
        {
            let _span = tracing::info_span!("ledger").entered();
            self.sync(tenant)?;
        }
        Ok(())
    }

    /// For a caller whose own change has been committed, and so should not fail because of the log.
    pub(crate) fn flush_or_log(&self, tenant: &Tenant) {
        if let Err(error) = self.flush(tenant) {
            tracing::error!("entries are waiting, because {error}");
        }
    }

    /// Brings the log and the catalog into agreement, and returns the log.
    pub(crate) fn sync(&self, tenant: &Tenant) -> Result<Log> {
        self.backend.sync(tenant, &self.signer(tenant)?)
    }

    /// Opens the log without changing it. Fails unless it holds all that the store wrote to it and,
    /// if `expected_key` is given, names that key.
    pub(crate) fn open_checked(
        &self,
        tenant: &Tenant,
        expected_key: Option<&PublicKey>,
    ) -> Result<Log> {
        let head = self.recorded_head(tenant)?;
        let files = self.files(tenant)?;
        let claimed_key = match expected_key {
            // An empty log has no files, and so names no key.
            Some(key) if head.size == 0 => key.clone(),
            _ => Log::claimed_key(&*files)?,
        };
        if expected_key.is_some_and(|key| key.to_string() != claimed_key.to_string()) {
            return Err(Error::damaged(
                files.location(),
                "its public key is not the store's",
            ));
        }
        let log = Log::open(files, &claimed_key)?;
        check_extends(&log, &head)?;
        Ok(log)
    }

    pub(crate) fn files(&self, tenant: &Tenant) -> Result<Box<dyn LogFiles>> {
        self.backend.files(tenant)
    }

    /// The log's files as they are now, for a reader that must not hold up appends.
    pub(crate) fn files_without_lock(&self, tenant: &Tenant) -> Result<Box<dyn LogFiles>> {
        let files = self.files(tenant)?;
        Ok(files.without_lock()?.unwrap_or(files))
    }

    /// Where the log ended when the catalog last wrote to it.
    pub(crate) fn recorded_head(&self, tenant: &Tenant) -> Result<Checkpoint> {
        self.storage
            .catalog
            .read(|tx| catalog::ledger::head(tx, tenant))
    }

    /// False if nothing has ever been written to the tenant's log.
    pub(crate) fn exists(&self, tenant: &Tenant) -> Result<bool> {
        Ok(self.backend.has_files_outside_catalog(tenant) || self.recorded_head(tenant)?.size > 0)
    }

    pub(crate) fn signer(&self, tenant: &Tenant) -> Result<Signer> {
        let keys = self.keyring.get_or_create(tenant)?;
        let origin = self
            .storage
            .catalog
            .read(|tx| catalog::ledger::origin(tx, tenant))?;
        Ok(Signer::new(&origin, keys.signing_seed()).ok_or(Refusal::TenantCannotSign)?)
    }

    /// How many erasures the log has that the catalog lacks, because it was restored from a backup.
    pub(crate) fn count_unapplied_erasures(&self, tenant: &Tenant) -> Result<u64> {
        let signer = self.signer(tenant)?;
        let log = Log::open(self.files(tenant)?, signer.public_key())?;
        let mut count = 0;
        for line in log.entries_after(&self.recorded_head(tenant)?)? {
            if let Some(Entry {
                event: Event::Erasure { .. },
                ..
            }) = Entry::parse(&line?)
            {
                count += 1;
            }
        }
        Ok(count)
    }

    /// Visits each entry with its line number, which starts at 1.
    pub(crate) fn visit_lines(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if !self.exists(tenant)? {
            return Ok(());
        }
        let log = self.open_checked(tenant, None)?;
        let lines = log.entries_after(&Checkpoint::default())?;
        let expected_count = log.head().size;
        let location = log.location().to_owned();
        // An open log blocks appends, and the visitor may be slow.
        drop(log);

        let mut count = 0;
        for line in lines {
            count += 1;
            if visit(count, &line?).is_break() {
                return Ok(());
            }
        }
        if count != expected_count {
            return Err(Error::damaged(
                &location,
                format!("it has {count} of its {expected_count} entries"),
            ));
        }
        Ok(())
    }

    /// When [`Ledger::copy_checkpoint`] last made a copy.
    pub(crate) fn last_checkpoint_copy(&self, tenant: &Tenant) -> Result<Option<Time>> {
        let nanoseconds = self
            .storage
            .catalog
            .read(|tx| settings::get(tx, &last_copy_setting(tenant)))?;
        Ok(nanoseconds.map(Time))
    }

    /// Copies the signed checkpoint to a new file in `folder`. Returns false if the log is empty,
    /// or if this checkpoint is there already.
    pub(crate) fn copy_checkpoint(
        &self,
        tenant: &Tenant,
        folder: &Path,
        now: Time,
    ) -> Result<bool> {
        let log = self.sync(tenant)?;
        let Some(checkpoint) = log.signed_checkpoint() else {
            return Ok(false);
        };
        let path = folder.join(format!("{tenant}-{:012}.checkpoint", log.head().size));
        if path.exists() {
            return Ok(false);
        }
        std::fs::create_dir_all(folder).with_path(folder)?;
        files::save(path, checkpoint.as_bytes())?;
        self.storage
            .catalog
            .write(|tx| settings::set(tx, &last_copy_setting(tenant), &now.0))?;
        Ok(true)
    }
}

fn last_copy_setting(tenant: &Tenant) -> String {
    format!("{tenant}/checkpoint_copied_at")
}
