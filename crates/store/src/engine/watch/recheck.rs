//! Checks the stored runs against rules that have changed, one segment at a time.
//!
//! A run that moves meanwhile goes to a segment with a higher number, so none is missed.

use std::sync::Arc;

use foldhash::HashSet;
use untaken_model::{RunId, Tenant, Time};

use crate::catalog::{Transaction, erasures, run_index, segments, watch};
use crate::engine::Engine;
use crate::error::Result;
use crate::objects::SegmentId;
use crate::settings::Watch;
use crate::signals::{WatchDelta, WatchedRun};

impl Engine {
    /// `position` is the number of the last segment that has been done.
    pub(super) fn recheck_next_segment(
        &self,
        tenant: &Tenant,
        position: i64,
        now: Time,
    ) -> Result<()> {
        let catalog = &self.storage.catalog;
        let rules = self.settings.watch();
        let is_still_next = |tx: &dyn Transaction| -> Result<bool> {
            Ok(rules.is_saved(tx)? && watch::recheck_position(tx, tenant)? == Some(position))
        };

        let _guard = self.storage.collector.begin_read();
        let Some(segment) = catalog.read(|tx| segments::next_hot(tx, tenant, position))? else {
            return catalog.write(|tx| {
                if is_still_next(tx)? && segments::next_hot(tx, tenant, position)?.is_none() {
                    watch::end_recheck(tx, tenant)?;
                }
                Ok(())
            });
        };

        let checked = self.check_segment(tenant, &segment, &rules)?;
        catalog.write(|tx| {
            if !is_still_next(tx)? {
                return Ok(());
            }
            let entries = run_index::in_segment(tx, &segment)?;
            let run_ids: Vec<RunId> = entries.iter().map(|entry| entry.run_id).collect();
            let mut still_here: HashSet<RunId> = run_ids.iter().copied().collect();
            for erased in erasures::awaiting_purge(tx, tenant)? {
                still_here.remove(&erased.run_id);
            }
            let mut delta = WatchDelta::default();
            for run in checked {
                if still_here.contains(&run.run_id()) {
                    delta.add(run);
                }
            }
            delta.replace_violations(tx, tenant, &run_ids, now)?;
            watch::set_recheck_position(tx, tenant, segment.number)
        })
    }

    fn check_segment(
        &self,
        tenant: &Tenant,
        segment: &SegmentId,
        rules: &Arc<Watch>,
    ) -> Result<Vec<WatchedRun>> {
        let mut checked = Vec::new();
        if rules.rules().rules().is_empty() {
            return Ok(checked);
        }
        let keys = self.keyring.get_or_create(tenant)?;
        let (reader, entries) = self.storage.open_segment_with_entries(segment)?;
        reader.visit_runs(entries, |entry, run| {
            if let Some(run) = run {
                checked.push(WatchedRun::check(rules, &run, entry.arrived_at, &keys));
            }
            Ok(())
        })?;
        Ok(checked)
    }
}
