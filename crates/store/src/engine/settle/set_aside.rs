//! Before a run is erased, moves the spans that may be another customer's to its trace's shared run.

use untaken_assembly::split::{self, Trace};
use untaken_codec::Records;
use untaken_model::{RunId, Tenant, Time};

use super::segment_builder::SegmentBuilder;
use crate::engine::Engine;
use crate::engine::next_version::{Arrival, VersionBuilder};
use crate::engine::stored_run::StoredRun;
use crate::engine::trace_update::{RunUpdate, TraceUpdate};
use crate::error::Result;
use crate::storage::MaintenanceLock;

impl Engine {
    /// See [`split::set_aside_unplaced`]. The run must have settled.
    pub(crate) fn set_aside_unplaced(
        &self,
        _lock: &MaintenanceLock<'_>,
        tenant: &Tenant,
        run_id: RunId,
        holds_subject: &dyn Fn(&Records) -> bool,
        now: Time,
    ) -> Result<()> {
        let catalog = &self.storage.catalog;
        let load = |run_id| catalog.read(|tx| StoredRun::load(tx, tenant, run_id));
        let stored = load(run_id)?;
        if !stored.can_be_reassembled() || !stored.routes().may_hold_other_invocations() {
            return Ok(());
        }
        let keys = self.keyring.get_or_create(tenant)?;
        let mut versions = VersionBuilder::new(self, tenant, &keys);
        let runs = versions.set_aside_unplaced(&stored, holds_subject, &load)?;
        if runs.is_empty() {
            return Ok(());
        }
        let writes_cold_now = true;
        let mut segment = SegmentBuilder::new(self, tenant, &keys, writes_cold_now, now)?;
        let consumed = Vec::new();
        segment.add(TraceUpdate { consumed, runs })?;
        segment.finish()?.commit(|_tx| Ok(()))?;
        Ok(())
    }
}

impl VersionBuilder<'_> {
    /// Returns the updates of the run and of the new shared run, or none if nothing moves.
    fn set_aside_unplaced(
        &mut self,
        stored: &StoredRun,
        holds_subject: &dyn Fn(&Records) -> bool,
        load: &dyn Fn(RunId) -> Result<StoredRun>,
    ) -> Result<Vec<RunUpdate>> {
        let mut updates = Vec::new();
        let Some(entry) = stored.entry() else {
            return Ok(updates);
        };
        let records = self.payloads.read_settled(entry)?.unwrap_or_default();
        let rows = self.read_stored(stored)?;
        let trace = Trace {
            id: entry.run_id,
            records: &records,
            includes_stored: true,
            routes: &stored.routes(),
            stored_spans: &stored.dedup_state().known_spans(rows.as_ref()),
        };
        let rules = &self.settings.rules;
        let Some(split) = split::set_aside_unplaced(trace, rules, self.keys, holds_subject) else {
            return Ok(updates);
        };

        for (run_id, share) in split.shares {
            // Moving a record does not extend its retention period.
            let at = entry.arrived_at;
            let stored = load(run_id)?;
            let mut next = self.build_from_share(&stored, Arrival { run_id, at }, share)?;
            if run_id == trace.id
                && let Some(next) = &mut next
            {
                next.entry.dedup.set_routes(split.routes.clone());
            }
            updates.push(RunUpdate {
                run_id,
                stored,
                next,
                new_routes: None,
                last_arrival: at,
            });
        }
        Ok(updates)
    }
}
