//! An embedded store's logs, which are files in the data folder.
//!
//! The log and the catalog cannot be changed in one transaction, so the log may be ahead. That
//! happens after a crash between the two writes, and after the catalog is restored from a backup.

use std::sync::Arc;

use untaken_ledger::{FILE_NAMES, LockedFolder, Log, LogFiles, Signer};
use untaken_model::Tenant;

use super::backend::{LogBackend, OutboxState, check_extends};
use crate::access::Tokens;
use crate::catalog::{self, Transaction, erasures, pins};
use crate::error::Result;
use crate::ledger_entry::{Entry, Event};
use crate::objects::ledger_path;
use crate::storage::Storage;

pub(super) struct FolderLogs {
    pub(super) storage: Arc<Storage>,
    pub(super) tokens: Arc<Tokens>,
}

impl LogBackend for FolderLogs {
    fn files(&self, tenant: &Tenant) -> Result<Box<dyn LogFiles>> {
        let folder = ledger_path(&self.storage.folder, tenant);
        Ok(Box::new(LockedFolder::acquire(&folder)?))
    }

    fn has_files_outside_catalog(&self, tenant: &Tenant) -> bool {
        let folder = ledger_path(&self.storage.folder, tenant);
        FILE_NAMES.iter().any(|name| folder.join(name).exists())
    }

    fn sync(&self, tenant: &Tenant, signer: &Signer) -> Result<Log> {
        let mut log = Log::open(self.files(tenant)?, signer.public_key())?;
        loop {
            let outbox = self
                .storage
                .catalog
                .read(|tx| OutboxState::read(tx, tenant))?;
            if outbox.head == log.head() && outbox.entries.is_empty() {
                return Ok(log);
            }
            check_extends(&log, &outbox.head)?;

            let surplus = read_surplus(&log, &outbox)?;
            let to_append = &outbox.entries[surplus.already_appended..];
            if !to_append.is_empty() {
                log.append(to_append, signer)?;
            }
            self.storage.catalog.write(|tx| {
                for entry in &surplus.to_reapply {
                    reapply(tx, tenant, entry)?;
                }
                catalog::ledger::advance_head(tx, tenant, &log.head(), outbox.last_id())
            })?;
            if !surplus.to_reapply.is_empty() {
                self.tokens.reload()?;
            }
        }
    }
}

/// What the log has after the point that the catalog knows about.
#[derive(Default)]
struct Surplus {
    /// How many of the waiting entries reached the log before a crash.
    already_appended: usize,
    /// Changes that were made after the backup from which the catalog has been restored.
    to_reapply: Vec<Entry>,
}

fn read_surplus(log: &Log, outbox: &OutboxState) -> Result<Surplus> {
    let mut surplus = Surplus::default();
    for line in log.entries_after(&outbox.head)? {
        let line = line?;
        let next_waiting = outbox.entries.get(surplus.already_appended);
        if next_waiting.is_some_and(|entry| entry.as_bytes() == line) {
            surplus.already_appended += 1;
        } else if let Some(entry) = Entry::parse(&line)
            && must_be_reapplied(&entry.event)
        {
            surplus.to_reapply.push(entry);
        }
    }
    Ok(surplus)
}

/// Restoring a backup must not undo an erasure, a change to a pin, or a revocation.
fn must_be_reapplied(event: &Event) -> bool {
    matches!(
        event,
        Event::Erasure { .. }
            | Event::Pin { .. }
            | Event::Unpin { .. }
            | Event::TokenRevoked { .. }
    )
}

fn reapply(tx: &dyn Transaction, tenant: &Tenant, entry: &Entry) -> Result<()> {
    if let Some(pin) = entry.user_pin() {
        return pins::save(tx, tenant, &pin);
    }
    match &entry.event {
        Event::Erasure { run_id, .. } => erasures::erase(tx, tenant, *run_id, entry.at)?,
        Event::Unpin { run_id } => _ = pins::delete_user_pin(tx, tenant, *run_id)?,
        Event::TokenRevoked { token } => catalog::tokens::revoke(tx, token, entry.at)?,
        _ => {}
    }
    Ok(())
}
