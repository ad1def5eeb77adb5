//! Visits every run of the hot tier, with only a bounded number of them in memory.

use foldhash::HashSet;
use untaken_model::{Run, RunId, Tenant, Time};

use super::Engine;
use crate::catalog::segments;
use crate::error::{Error, Result};

impl Engine {
    /// Visits the latest version of each run once, with the time of its arrival. Settling waits
    /// meanwhile, so that no run moves from one segment to another.
    pub fn visit_runs(&self, tenant: &Tenant, mut visit: impl FnMut(Run, Time)) -> Result<()> {
        let _lock = self.storage.lock_maintenance()?;
        let unsettled_ids = self.visit_unsettled_runs(tenant, &mut visit)?;
        let hot_segments = self.storage.catalog.read(|tx| segments::hot(tx, tenant))?;

        for segment in &hot_segments {
            let (reader, mut entries) = self.storage.open_segment_with_entries(&segment.id)?;
            // A gate must not pass because a run was silently skipped.
            if entries.len() as u64 + segment.superseded_runs < segment.runs {
                return Err(Error::damaged_catalog("its run index has lost an entry"));
            }
            entries.retain(|entry| !unsettled_ids.contains(&entry.run_id));
            reader.visit_runs(entries, |entry, run| {
                if let Some(run) = run {
                    visit(run, entry.arrived_at);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Visits the runs that pending records change, and returns their ids. Call it with the
    /// maintenance lock.
    fn visit_unsettled_runs(
        &self,
        tenant: &Tenant,
        visit: &mut impl FnMut(Run, Time),
    ) -> Result<HashSet<RunId>> {
        let mut run_ids = HashSet::default();
        self.storage.catalog.read(|tx| {
            self.visit_all_next_versions(tx, tenant, |stored, next| {
                run_ids.insert(next.entry.run_id);
                let Some(run) = next.run else { return Ok(()) };
                // A note does not bring back the steps of a run that has been removed.
                let stays_removed = stored.tombstone().is_some() && run.spans.is_empty();
                if !stays_removed && !stored.is_erased() {
                    visit(run, next.entry.arrived_at);
                }
                Ok(())
            })
        })?;
        Ok(run_ids)
    }
}
