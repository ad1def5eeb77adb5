//! Visits every run of the hot tier, with only a bounded number of them in memory.

use foldhash::HashSet;
use untaken_model::{Run, RunId, Tenant, Time};

use super::Engine;
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::{run_index, segments, tombstones};
use crate::error::{Error, Result};

impl Engine {
    /// Visits the latest version of each run once, with the time of its arrival. Settling waits
    /// meanwhile, so that no run moves from one segment to another.
    pub fn visit_runs(&self, tenant: &Tenant, mut visit: impl FnMut(Run, Time)) -> Result<()> {
        let _lock = self.storage.lock_maintenance()?;
        let (hot_segments, pending_runs) = self
            .storage
            .catalog
            .read(|tx| Ok((segments::hot(tx, tenant)?, pending::runs(tx, tenant)?)))?;
        let pending_ids: HashSet<RunId> = pending_runs.iter().map(|run| run.run_id).collect();

        for segment in &hot_segments {
            let (reader, mut entries) = self.storage.open_segment_with_entries(&segment.id)?;
            // A gate must not pass because a run was silently skipped.
            if entries.len() as u64 + segment.superseded_runs < segment.runs {
                return Err(Error::damaged_catalog("its run index has lost an entry"));
            }
            entries.retain(|entry| !pending_ids.contains(&entry.run_id));
            reader.visit_runs(entries, |entry, run| {
                if let Some(run) = run {
                    visit(run, entry.arrived_at);
                }
                Ok(())
            })?;
        }
        for pending_run in &pending_runs {
            if let Some((run, arrived_at)) = self.read_pending_run(tenant, pending_run)? {
                visit(run, arrived_at);
            }
        }
        Ok(())
    }

    /// Returns `None` if the hot tables would not show the run.
    fn read_pending_run(
        &self,
        tenant: &Tenant,
        pending_run: &PendingRun,
    ) -> Result<Option<(Run, Time)>> {
        let catalog = &self.storage.catalog;
        let run_id = pending_run.run_id;
        let run = match self.read_run(tenant, run_id) {
            Err(Error::OnlyLogs(_)) => return Ok(None),
            result => result?,
        };
        if let Some(entry) = catalog.read(|tx| run_index::get(tx, tenant, run_id))? {
            return Ok(Some((run, entry.arrived_at)));
        }
        // If a run has been removed, and only duplicates have arrived since, it stays removed.
        if run.spans.is_empty()
            && catalog
                .read(|tx| tombstones::get(tx, tenant, run_id))?
                .is_some()
        {
            return Ok(None);
        }
        Ok(Some((run, pending_run.first_arrival())))
    }
}
