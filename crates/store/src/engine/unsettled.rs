//! Assembles all of a tenant's unsettled runs, for a read that covers whole tables.

use untaken_model::Tenant;

use super::Engine;
use super::next_version::{NextVersion, VersionBuilder};
use super::stored_run::StoredRun;
use crate::catalog::Transaction;
use crate::catalog::pending::{self, PendingRun};
use crate::error::Result;

/// Every run that has pending records, at one moment.
pub(super) struct UnsettledRuns {
    pending: Vec<PendingRun>,
    /// One for each of `pending`.
    stored: Vec<StoredRun>,
}

impl UnsettledRuns {
    pub(super) fn load(tx: &dyn Transaction, tenant: &Tenant) -> Result<Self> {
        let pending = pending::runs(tx, tenant)?;
        let stored = StoredRun::load_each(tx, tenant, &pending)?;
        Ok(Self { pending, stored })
    }

    /// Visits the version that each run would get if it settled now.
    pub(super) fn visit_next_versions(
        &self,
        engine: &Engine,
        tenant: &Tenant,
        mut visit: impl FnMut(&StoredRun, NextVersion) -> Result<()>,
    ) -> Result<()> {
        // A reader who lacks the root key gets no error as long as everything has settled.
        if self.pending.is_empty() {
            return Ok(());
        }
        let keys = engine.keyring.get_or_create(tenant)?;
        let mut builder = VersionBuilder::new(engine, tenant, &keys);
        for (index, (run, stored)) in self.pending.iter().zip(&self.stored).enumerate() {
            builder.payloads.prefetch(&self.pending, index);
            if let Some(next) = builder.build(stored, &run.chunks)? {
                visit(stored, next)?;
            }
        }
        Ok(())
    }
}
