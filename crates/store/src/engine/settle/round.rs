//! One round of settling: for each tenant, picks runs, builds their segments and commits them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use untaken_model::{RunId, Tenant, Time};

use super::deferral::Deferrer;
use super::families::Families;
use super::preparer::Preparer;
use super::segment_builder::PreparedSegment;
use super::shard::Shards;
use super::{SettleReport, SettleScope, hurry, schedule};
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::{Job, run_index, tenants};
use crate::engine::Engine;
use crate::engine::compact::Candidates;
use crate::error::{Conflict, Error, FirstError, Result};
use crate::parallel;
use crate::storage::{BatchFence, MaintenanceLock};

/// Each failed attempt means that another node has settled some of the runs, so few are needed.
const MAX_ATTEMPTS: usize = 100;

pub(super) struct Round<'a> {
    pub(super) engine: &'a Engine,
    pub(super) scope: SettleScope,
    /// `None` if the round has only the lease of this node's shard.
    pub(super) lock: Option<&'a MaintenanceLock<'a>>,
    pub(super) shards: Shards,
    pub(super) now: Time,
}

/// What has come of the round so far.
#[derive(Default)]
struct Outcome {
    report: SettleReport,
    /// The hot segments in which the current tenant's runs have been superseded.
    superseded_in: BTreeSet<i64>,
    first_error: FirstError,
}

/// What must not change while a segment is built without the maintenance lock.
struct ShardFence<'a> {
    /// A sweep may take the segment for an orphan.
    sweeps: BatchFence<'a>,
    /// A revision that is under way would miss runs that were built under the earlier rules.
    rules_fingerprint: u32,
}

impl Round<'_> {
    pub(super) fn run(&self) -> Result<SettleReport> {
        let Engine { storage, .. } = self.engine;
        storage.collector.collect();
        let mut outcome = Outcome::default();
        for tenant in &storage.catalog.read(tenants::list)? {
            if self.scope.is_immediate() {
                self.settle_all(tenant, &mut outcome)?;
            } else if !self.settle_ready(tenant, &mut outcome)? {
                continue;
            }
            self.tidy_up(tenant, &mut outcome);
        }
        if self.scope.is_immediate() {
            storage.catalog.reclaim_space()?;
        }
        outcome.first_error.into_result()?;
        Ok(outcome.report)
    }

    /// Settles every run that is pending now, unless a node that holds its shard is faster.
    fn settle_all(&self, tenant: &Tenant, outcome: &mut Outcome) -> Result<()> {
        let mut runs = self.pending_runs(tenant)?;
        let chunks = runs.iter().flat_map(|run| &run.chunks);
        let last_batch = chunks.map(|chunk| chunk.batch_number).max();
        let may_change_stored_runs = true;
        for _attempt in 0..MAX_ATTEMPTS {
            if self.settle_runs(tenant, runs, may_change_stored_runs, outcome)? {
                return Ok(());
            }
            runs = self.pending_runs(tenant)?;
            runs.retain(|run| Some(run.chunks[0].batch_number) <= last_batch);
        }
        Err(Conflict::Overtaken.into())
    }

    /// Returns false if no run was ready. One that another node gets in the way of stays pending.
    fn settle_ready(&self, tenant: &Tenant, outcome: &mut Outcome) -> Result<bool> {
        let catalog = &self.engine.storage.catalog;
        let mut runs = self.pending_runs(tenant)?;
        if runs.is_empty() {
            return Ok(false);
        }
        let may_change_stored_runs =
            self.lock.is_some() || !catalog.is_claimed(Job::Maintenance)?;
        self.keep_own_runs(tenant, &mut runs, may_change_stored_runs)?;

        let is_backlogged = self.engine.is_backlogged();
        let awaited = catalog.read(|tx| hurry::awaited_runs(tx, tenant, self.now))?;
        let runs =
            schedule::runs_to_settle(runs, &awaited, is_backlogged, self.shards.count(), self.now);
        if runs.is_empty() {
            return Ok(false);
        }
        self.settle_runs(tenant, runs, may_change_stored_runs, outcome)?;
        Ok(true)
    }

    fn pending_runs(&self, tenant: &Tenant) -> Result<Vec<PendingRun>> {
        let catalog = &self.engine.storage.catalog;
        catalog.read(|tx| pending::runs(tx, tenant))
    }

    /// Keeps the runs of this node's shard. While someone holds the maintenance lock, the runs that
    /// have settled before are theirs instead, whatever the shard.
    fn keep_own_runs(
        &self,
        tenant: &Tenant,
        runs: &mut Vec<PendingRun>,
        may_change_stored_runs: bool,
    ) -> Result<()> {
        if self.shards.count() == 0 {
            return Ok(());
        }
        let families = Families::of(runs);
        let is_own = |run: &PendingRun| !self.shards.is_anothers(families.key(run));
        if self.lock.is_none() {
            runs.retain(is_own);
            if may_change_stored_runs {
                return Ok(());
            }
        }

        let catalog = &self.engine.storage.catalog;
        let run_ids: Vec<RunId> = runs.iter().map(|run| run.run_id).collect();
        let known = catalog.read(|tx| run_index::known_among(tx, tenant, &run_ids))?;
        if may_change_stored_runs {
            runs.retain(|run| is_own(run) || known.contains(&run.run_id));
        } else {
            runs.retain(|run| !known.contains(&run.run_id));
        }
        Ok(())
    }

    /// Returns false if a segment was given up, because another node changed one of its runs.
    fn settle_runs(
        &self,
        tenant: &Tenant,
        mut runs: Vec<PendingRun>,
        may_change_stored_runs: bool,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        if self.scope != SettleScope::All && !self.engine.is_backlogged() {
            runs = self.defer_small_additions(tenant, runs)?;
        }
        if runs.is_empty() {
            return Ok(true);
        }
        let _span = tracing::info_span!("settle", runs = runs.len()).entered();
        let engine = self.engine;
        let mut fence = None;
        if self.lock.is_none() {
            fence = Some(ShardFence {
                sweeps: engine.storage.collector.begin_batch()?,
                rules_fingerprint: engine.settings.current().rules_fingerprint,
            });
        }
        let preparer = Preparer {
            engine,
            tenant,
            keys: engine.keyring.get_or_create(tenant)?,
            now: self.now,
            writes_cold_now: self.scope.is_immediate()
                || engine.cold.is_segment_due(tenant, runs.len(), self.now)?,
            may_change_stored_runs,
            large_run_permit: Mutex::default(),
        };

        let groups = schedule::split_into_segments(&mut runs, self.scope);
        let mut is_complete = true;
        parallel::prepare_and_commit(
            &groups,
            |group| preparer.prepare(group),
            |(segment, unreadable)| {
                outcome.first_error.record(unreadable.into_result());
                outcome.superseded_in.extend(segment.superseded_in());
                let committed = match &fence {
                    Some(fence) => self.commit_without_lock(segment, fence),
                    None => segment.commit(|_tx| Ok(())),
                };
                match committed {
                    Ok(run_count) => outcome.report.runs += run_count,
                    Err(Error::Conflict(Conflict::Overtaken | Conflict::Swept)) => {
                        is_complete = false
                    }
                    Err(error) => return Err(error),
                }
                Ok(())
            },
        )?;
        Ok(is_complete)
    }

    /// Returns the runs that must settle now.
    fn defer_small_additions(
        &self,
        tenant: &Tenant,
        runs: Vec<PendingRun>,
    ) -> Result<Vec<PendingRun>> {
        let has_only_new_runs = false;
        let deferrer = Deferrer {
            engine: self.engine,
            tenant,
            now: self.now,
            check_right: &|tx| match self.lock {
                Some(_) => Ok(()),
                None => self.shards.check(tx, has_only_new_runs),
            },
        };
        deferrer.defer_small_additions(runs)
    }

    fn commit_without_lock(
        &self,
        segment: PreparedSegment<'_>,
        fence: &ShardFence<'_>,
    ) -> Result<u64> {
        let engine = self.engine;
        let has_only_new_runs = segment.has_only_new_runs();
        if !has_only_new_runs {
            engine.own_shard.wait_briefly_for_maintenance()?;
        }
        engine.settings.reload()?;
        let has_new_rules = engine.settings.current().rules_fingerprint != fence.rules_fingerprint;
        segment.commit(|tx| {
            if has_new_rules {
                return Err(Conflict::Overtaken.into());
            }
            fence.sweeps.check(tx)?;
            self.shards.check(tx, has_only_new_runs)
        })
    }

    fn tidy_up(&self, tenant: &Tenant, outcome: &mut Outcome) {
        let engine = self.engine;
        let errors = &mut outcome.first_error;
        if self.scope.is_immediate()
            && let Some(lock) = self.lock
        {
            errors.record(engine.cold.flush(lock, tenant, self.now));
        }
        let superseded_in = Vec::from_iter(std::mem::take(&mut outcome.superseded_in));
        let candidates = Candidates::RecentAnd(&superseded_in);
        if let Some(merged) = errors.record(self.compact(tenant, candidates)) {
            outcome.report.merged_segments += merged;
        }
        errors.record(engine.ledger.flush(tenant));
    }

    fn compact(&self, tenant: &Tenant, candidates: Candidates<'_>) -> Result<u64> {
        let engine = self.engine;
        if let Some(lock) = self.lock {
            return engine.compact(lock, tenant, candidates, self.now);
        }
        if !engine.is_compaction_due(tenant, candidates, self.now)? {
            return Ok(0);
        }
        match engine.storage.lock_maintenance_if_free()? {
            Some(lock) => engine.compact(&lock, tenant, candidates, self.now),
            None => Ok(0),
        }
    }
}
