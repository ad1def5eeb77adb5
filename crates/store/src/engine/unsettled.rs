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
    /// Visits the version that each of these runs would get if everything settled now, unless that
    /// changes nothing. Then it runs `finish`. Every look-up is made in one transaction, so that a
    /// settle which commits meanwhile is not half seen. Call it with a read guard.
    pub(super) fn visit_next_versions<T>(
        &self,
        tenant: &Tenant,
        run_ids: &[RunId],
        mut visit: impl FnMut(&dyn Transaction, &StoredRun, NextVersion) -> Result<()>,
        finish: impl FnOnce(&dyn Transaction) -> Result<T>,
    ) -> Result<T> {
        // Fetching the keys may need a connection of its own, so it is done before one is held.
        _ = self.keyring.get(tenant);
        let wanted: HashSet<RunId> = run_ids.iter().copied().collect();
        let mut reservation = None;
        loop {
            let transaction = self.storage.catalog.begin_read()?;
            let tx = &*transaction;
            let pending = pending_for(tx, tenant, &wanted)?;
            let stored = StoredRun::load_each(tx, tenant, &pending)?;
            // A reader who lacks the root key gets no error as long as everything has settled.
            if let Some(bytes) = largest_run_bytes(&pending, &stored) {
                reservation = reservation.or_else(|| self.read_budget.try_reserve(bytes));
                if reservation.is_none() {
                    drop(transaction);
                    reservation = Some(self.read_budget.reserve(bytes));
                    continue;
                }
                let unsettled = UnsettledRuns::new(&pending, stored);
                self.visit_wanted(tx, tenant, unsettled, &wanted, &mut visit)?;
            }
            let output = finish(tx)?;
            transaction.commit()?;
            return Ok(output);
        }
    }

    fn visit_wanted(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        unsettled: UnsettledRuns<'_>,
        wanted: &HashSet<RunId>,
        visit: &mut impl FnMut(&dyn Transaction, &StoredRun, NextVersion) -> Result<()>,
    ) -> Result<()> {
        let keys = self.keyring.get_or_create(tenant)?;
        let mut builder = VersionBuilder::new(self, tenant, &keys);
        let source = RunSource {
            load: &|run_id| StoredRun::load(tx, tenant, run_id),
            is_wanted: &|run_id| wanted.contains(&run_id),
        };
        unsettled.visit_updates(&mut builder, source, |update| {
            for run in update?.runs {
                if let Some(next) = run.next
                    && wanted.contains(&run.run_id)
                {
                    visit(tx, &run.stored, next)?;
                }
            }
            Ok(())
        })
    }

    /// True if some pending records may be this run's.
    pub fn may_have_pending_records(&self, tenant: &Tenant, run_id: RunId) -> Result<bool> {
        let wanted = HashSet::from_iter([run_id]);
        let catalog = &self.storage.catalog;
        catalog.read(|tx| Ok(!pending_for(tx, tenant, &wanted)?.is_empty()))
    }

    /// The next versions of those of these runs that pending records change, and that are not erased.
    pub(super) fn next_versions(
        &self,
        tenant: &Tenant,
        run_ids: &[RunId],
    ) -> Result<HashMap<RunId, NextVersion>> {
        let mut versions = HashMap::default();
        self.visit_next_versions(
            tenant,
            run_ids,
            |_tx, stored, next| {
                if !stored.is_erased() {
                    versions.insert(next.entry.run_id, next);
                }
                Ok(())
            },
            |_tx| Ok(()),
        )?;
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
        if self.keyring.get_if_available(tenant)?.is_none() {
            return Ok(Vec::new());
        }
        let is_in_range = |run_id: &RunId| ranges.iter().any(|range| range.contains(run_id));
        self.read_with_open_runs(tenant, |_tx, open_runs| {
            Ok(open_runs.run_ids().filter(is_in_range).collect())
        })
    }

    /// Visits the records of each run that pending records change: all of them if its payloads are
    /// kept, and otherwise the new ones. A run that settles meanwhile may be left out.
    pub(crate) fn visit_unsettled_records(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(RunId, &Bundle),
    ) -> Result<()> {
        const RUNS_PER_TRANSACTION: usize = 1024;

        let _guard = self.storage.collector.begin_read();
        let mut run_ids = self.read_with_open_runs(tenant, |tx, open_runs| {
            // A trace of log records alone has no rows, and a run that is split off has no chunks.
            let pending_ids = pending::stamps(tx, tenant)?
                .into_iter()
                .map(|(run_id, _stamp)| run_id);
            Ok(Vec::from_iter(pending_ids.chain(open_runs.run_ids())))
        })?;
        run_ids.sort_unstable();
        run_ids.dedup();
        for some_ids in run_ids.chunks(RUNS_PER_TRANSACTION) {
            self.visit_next_versions(
                tenant,
                some_ids,
                |_tx, _stored, next| {
                    visit(next.entry.run_id, &next.records);
                    Ok(())
                },
                |_tx| Ok(()),
            )?;
        }
        Ok(())
    }
}

/// The pending records that may change one of these runs. A run that was split off a trace also gets
/// records that are filed under the trace's id.
fn pending_for(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &HashSet<RunId>,
) -> Result<Vec<PendingRun>> {
    let own_ids = Vec::from_iter(run_ids.iter().copied());
    let mut runs = pending::runs_with_ids(tx, tenant, &own_ids)?;

    let split_off = own_ids.into_iter().filter(|&run_id| is_split_off(run_id));
    for range in HashSet::from_iter(split_off.map(possible_traces)) {
        let traces = pending::runs_in_range(tx, tenant, &range)?.into_iter();
        runs.extend(traces.filter(|trace| !run_ids.contains(&trace.run_id)));
    }
    Ok(runs)
}
