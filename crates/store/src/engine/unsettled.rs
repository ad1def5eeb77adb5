//! Works out what pending records do to the runs, for settling and for reads alike.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use untaken_assembly::split::{is_split_off, possible_traces};
use untaken_codec::Bundle;
use untaken_model::{RunId, Tenant};

use super::Engine;
use super::next_version::{NextVersion, VersionBuilder};
use super::stored_run::StoredRun;
use super::trace_update::{RunSource, TraceUpdate};
use crate::catalog::Transaction;
use crate::catalog::pending::{self, PendingRun};
use crate::error::Result;

/// Some pending records, and what has settled under the same ids, at one moment.
pub(super) struct UnsettledRuns<'p> {
    pending: &'p [PendingRun],
    /// One for each of `pending`.
    stored: Vec<StoredRun>,
}

impl<'p> UnsettledRuns<'p> {
    pub(super) fn new(pending: &'p [PendingRun], stored: Vec<StoredRun>) -> Self {
        Self { pending, stored }
    }

    pub(super) fn load(
        tx: &dyn Transaction,
        tenant: &Tenant,
        pending: &'p [PendingRun],
    ) -> Result<Self> {
        let stored = StoredRun::load_each(tx, tenant, pending)?;
        Ok(Self { pending, stored })
    }

    /// Visits each trace's update, or the error that prevents it. No run is in two updates.
    pub(super) fn visit_updates(
        self,
        builder: &mut VersionBuilder<'_>,
        source: RunSource<'_>,
        mut visit: impl FnMut(Result<TraceUpdate<'p>>) -> Result<()>,
    ) -> Result<()> {
        // A run that was split off gets records from its trace, and notes under its own id. If it has
        // both, its trace's update takes the notes too.
        let mut split_off = HashMap::default();
        for run in self.pending.iter().filter(|run| is_split_off(run.run_id)) {
            split_off.insert(run.run_id, run);
        }

        let mut waiting = Vec::new();
        for (index, (run, stored)) in self.pending.iter().zip(self.stored).enumerate() {
            builder.payloads.prefetch(self.pending, index);
            if is_split_off(run.run_id) {
                waiting.push((run, stored));
                continue;
            }
            let update = builder.update_trace(run, stored, &split_off, source);
            for consumed in update.iter().flat_map(|update| &update.consumed) {
                split_off.remove(&consumed.run_id);
            }
            visit(update)?;
        }
        for (run, stored) in waiting {
            if split_off.contains_key(&run.run_id) {
                visit(builder.update_trace(run, stored, &split_off, source))?;
            }
        }
        Ok(())
    }
}

/// The size of the records of the largest of these runs. `stored` has one run for each of `pending`.
pub(super) fn largest_run_bytes(pending: &[PendingRun], stored: &[StoredRun]) -> Option<u64> {
    let sizes = pending.iter().zip(stored).map(|(run, stored)| {
        let settled = stored.entry().map(|entry| entry.location.payload_length);
        run.volume().bytes + settled.unwrap_or(0)
    });
    sizes.max()
}

impl Engine {
    /// Visits the version that each wanted run would get if `pending` settled now. Every look-up is
    /// made in `tx`, so that a settle which commits meanwhile is not half seen.
    pub(super) fn visit_next_versions(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        pending: &[PendingRun],
        is_wanted: &dyn Fn(RunId) -> bool,
        mut visit: impl FnMut(&StoredRun, NextVersion) -> Result<()>,
    ) -> Result<()> {
        // A reader who lacks the root key gets no error as long as everything has settled.
        if pending.is_empty() {
            return Ok(());
        }
        let keys = self.keyring.get_or_create(tenant)?;
        let mut builder = VersionBuilder::new(self, tenant, &keys);
        let source = RunSource {
            load: &|run_id| StoredRun::load(tx, tenant, run_id),
            is_wanted,
        };
        let unsettled = UnsettledRuns::load(tx, tenant, pending)?;
        unsettled.visit_updates(&mut builder, source, |update| {
            for run in update?.runs {
                if let Some(next) = run.next
                    && is_wanted(run.run_id)
                {
                    visit(&run.stored, next)?;
                }
            }
            Ok(())
        })
    }

    /// Visits the next version of every run that pending records change.
    pub(super) fn visit_all_next_versions(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        visit: impl FnMut(&StoredRun, NextVersion) -> Result<()>,
    ) -> Result<()> {
        let pending = pending::runs(tx, tenant)?;
        self.visit_next_versions(tx, tenant, &pending, &|_run_id| true, visit)
    }

    /// The next versions of those of these runs that pending records change, and that are not erased.
    pub(super) fn next_versions(
        &self,
        tenant: &Tenant,
        run_ids: &[RunId],
    ) -> Result<HashMap<RunId, NextVersion>> {
        let catalog = &self.storage.catalog;
        let mut versions = HashMap::default();
        let pending = catalog.read(|tx| pending_for(tx, tenant, run_ids))?;
        if pending.is_empty() {
            return Ok(versions);
        }

        // Fetching the keys may need a connection of its own, so it is done before one is held.
        self.keyring.get_or_create(tenant)?;
        let wanted: HashSet<RunId> = run_ids.iter().copied().collect();
        catalog.read(|tx| {
            let pending = pending_for(tx, tenant, run_ids)?;
            let is_wanted = |run_id| wanted.contains(&run_id);
            self.visit_next_versions(tx, tenant, &pending, &is_wanted, |stored, next| {
                if !stored.is_erased() {
                    versions.insert(next.entry.run_id, next);
                }
                Ok(())
            })
        })?;
        Ok(versions)
    }

    /// The ids in these ranges of the runs that are yet to be split off a pending trace.
    pub(super) fn find_unsettled_splits(
        &self,
        tenant: &Tenant,
        ranges: &[RangeInclusive<RunId>],
    ) -> Result<Vec<RunId>> {
        if ranges.iter().all(|range| range.start() == range.end()) {
            let mut whole_ids: Vec<RunId> = ranges.iter().map(|range| *range.start()).collect();
            whole_ids.retain(|&run_id| is_split_off(run_id));
            return Ok(self
                .next_versions(tenant, &whole_ids)?
                .into_keys()
                .collect());
        }
        let mut found = Vec::new();
        if self.keyring.get_if_available(tenant)?.is_none() {
            return Ok(found);
        }
        self.storage.catalog.read(|tx| {
            let pending = pending::runs(tx, tenant)?;
            let is_wanted = |run_id| ranges.iter().any(|range| range.contains(&run_id));
            self.visit_next_versions(tx, tenant, &pending, &is_wanted, |_stored, next| {
                found.push(next.entry.run_id);
                Ok(())
            })
        })?;
        Ok(found)
    }

    /// Visits the records of each run that pending records change: all of them if its payloads are
    /// kept, and otherwise the new ones.
    pub(crate) fn visit_unsettled_records(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(RunId, &Bundle),
    ) -> Result<()> {
        self.storage.catalog.read(|tx| {
            self.visit_all_next_versions(tx, tenant, |_stored, next| {
                visit(next.entry.run_id, &next.records);
                Ok(())
            })
        })
    }
}

/// The pending records that may change one of these runs.
fn pending_for(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<PendingRun>> {
    let mut ranges = HashSet::default();
    for &run_id in run_ids {
        ranges.insert(run_id..=run_id);
        if is_split_off(run_id) {
            ranges.insert(possible_traces(run_id));
        }
    }
    let mut runs = Vec::new();
    for range in &ranges {
        runs.extend(pending::runs_in_range(tx, tenant, range)?);
    }
    runs.sort_unstable_by_key(|run| run.run_id);
    runs.dedup_by_key(|run| run.run_id);
    Ok(runs)
}
