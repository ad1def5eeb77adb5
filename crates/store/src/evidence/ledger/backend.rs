//! What the ledger needs from wherever the logs are kept: the data folder, or a fleet's catalog.

use untaken_ledger::{Checkpoint, Log, LogFiles, Signer};
use untaken_model::Tenant;

use crate::catalog::{self, Transaction};
use crate::error::{Error, Result};

const MAX_ENTRIES_PER_APPEND: usize = 20_000;

pub(super) trait LogBackend: Send + Sync {
    fn files(&self, tenant: &Tenant) -> Result<Box<dyn LogFiles>>;

    /// True if the tenant has a log that the catalog may not know about.
    fn has_files_outside_catalog(&self, tenant: &Tenant) -> bool;

    /// Appends the entries that were waiting when this was called, and returns the log.
    fn sync(&self, tenant: &Tenant, signer: &Signer) -> Result<Log>;
}

/// What the catalog says about a log, at one moment.
pub(super) struct OutboxState {
    /// Where the log ended when the catalog last wrote to it.
    pub(super) head: Checkpoint,
    /// The oldest waiting entries, as many as one append takes.
    pub(super) entries: Vec<String>,
    /// The id of each of `entries`.
    pub(super) ids: Vec<i64>,
}

impl OutboxState {
    pub(super) fn read(tx: &dyn Transaction, tenant: &Tenant) -> Result<Self> {
        let head = catalog::ledger::head(tx, tenant)?;
        let waiting = catalog::ledger::peek_outbox(tx, tenant, MAX_ENTRIES_PER_APPEND)?;
        let (ids, entries) = waiting
            .into_iter()
            .map(|entry| (entry.id, entry.json))
            .unzip();
        Ok(Self { head, entries, ids })
    }

    pub(super) fn last_id(&self) -> Option<i64> {
        self.ids.last().copied()
    }

    pub(super) fn has_every_waiting_entry(&self) -> bool {
        self.entries.len() < MAX_ENTRIES_PER_APPEND
    }
}

/// Fails if the log has lost or changed any of the entries up to `head`.
pub(super) fn check_extends(log: &Log, head: &Checkpoint) -> Result<()> {
    if !log.extends(head)? {
        let reason = format!(
            "it does not hold the {} entries that the store wrote to it",
            head.size
        );
        return Err(Error::damaged(log.location(), reason));
    }
    Ok(())
}
