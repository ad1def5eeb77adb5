//! A fleet's logs, which are kept in its catalog.
//!
//! Any node may append. It prepares the append outside any transaction, and commits it only if the
//! log still ends where it did. A node that was paused or overtaken writes nothing, and tries again.

use std::sync::Arc;

use untaken_ledger::{Log, LogFiles, Signer};
use untaken_model::Tenant;

use super::backend::{LogBackend, OutboxState, check_extends};
use super::paged_files::PagedFiles;
use crate::catalog::{self, Catalog, ledger_pages};
use crate::error::{Error, Result};

pub(super) struct CatalogLogs {
    pub(super) catalog: Arc<dyn Catalog>,
}

impl LogBackend for CatalogLogs {
    fn files(&self, tenant: &Tenant) -> Result<Box<dyn LogFiles>> {
        Ok(Box::new(PagedFiles::open(self.catalog.clone(), tenant)?))
    }

    fn has_files_outside_catalog(&self, _tenant: &Tenant) -> bool {
        false
    }

    fn sync(&self, tenant: &Tenant, signer: &Signer) -> Result<Log> {
        // Entries that are posted after this one are left to whoever posted them. Otherwise, in a
        // busy fleet, this call might never return.
        let mut last_id_to_append = None;
        loop {
            let outbox = self.catalog.read(|tx| OutboxState::read(tx, tenant))?;
            let log = Log::open(self.files(tenant)?, signer.public_key())?;
            check_extends(&log, &outbox.head)?;

            if last_id_to_append.is_none() && outbox.has_every_waiting_entry() {
                last_id_to_append = outbox.last_id();
            }
            let Some(&first_waiting_id) = outbox.ids.first() else {
                return Ok(log);
            };
            if last_id_to_append.is_some_and(|last_id| first_waiting_id > last_id) {
                return Ok(log);
            }
            self.append_unless_overtaken(tenant, &log, &outbox, signer)?;
        }
    }
}

impl CatalogLogs {
    fn append_unless_overtaken(
        &self,
        tenant: &Tenant,
        log: &Log,
        outbox: &OutboxState,
        signer: &Signer,
    ) -> Result<()> {
        let plan = log.plan_append(&outbox.entries, signer)?;
        self.catalog.write(|tx| {
            let is_overtaken = catalog::ledger::head(tx, tenant)? != outbox.head;
            if is_overtaken {
                return Ok(());
            }
            if log.head() != outbox.head {
                return Err(Error::damaged(
                    log.location(),
                    "it holds entries that the store did not write",
                ));
            }
            for (file, change) in &plan.changes {
                ledger_pages::apply(tx, tenant, file, change)?;
            }
            catalog::ledger::advance_head(tx, tenant, &plan.head, outbox.last_id())
        })
    }
}
