//! One retention pass over a tenant: the steps, and their order.

use std::time::Duration;

use untaken_assembly::ActionRules;
use untaken_model::{Tenant, Time};
use untaken_retention::{CheckpointConfig, Planner, RetentionConfig, RetentionReport};

use super::cold_expiry::ColdExpiry;
use super::hot_pass::HotPass;
use super::{PassMode, Retention, sampling_review};
use crate::catalog::{clock, pins, segments, tombstones};
use crate::engine::Candidates;
use crate::error::{Error, FirstError, Result};
use crate::storage::{MaintenanceLock, SweepOptions};

/// How long a scheduled pass waits for another node to release the maintenance lock. After that the
/// pass is skipped, which is safe because the other node runs scheduled passes too.
const SCHEDULED_PASS_WAIT: Duration = Duration::from_secs(5);

impl Retention {
    /// Samples, expires and erases whatever is due under `config`. For `action_rules`, see
    /// [`Planner::new`].
    ///
    /// If the work on one segment fails, that segment is left as it is. The pass goes on, and returns
    /// the first error at the end. Some catalog errors, such as failing to list the segments, end
    /// the pass at once.
    pub fn apply(
        &self,
        tenant: &Tenant,
        config: &RetentionConfig,
        action_rules: &ActionRules,
        mode: PassMode,
        mut now: Time,
    ) -> Result<RetentionReport> {
        // A tenant gets its keys when it first stores something.
        let tenant_has_data = self.keyring.get(tenant)?.is_some();
        if !tenant_has_data {
            return Ok(RetentionReport::default());
        }
        let lock = match mode {
            PassMode::Requested | PassMode::DryRun => self.storage.lock_maintenance()?,
            PassMode::Scheduled => match self.storage.try_lock_maintenance(SCHEDULED_PASS_WAIT)? {
                Some(lock) => lock,
                None => return Ok(RetentionReport::default()),
            },
        };
        // A corrupted pin or a wrong clock must not cause a deletion.
        self.storage
            .catalog
            .read(|tx| pins::verify_checksum(tx, tenant))?;
        if mode != PassMode::DryRun {
            now = self
                .storage
                .catalog
                .read(|tx| clock::expiry_time(tx, now))?;
        }

        let mut pass = Pass {
            retention: self,
            lock: &lock,
            tenant,
            config,
            action_rules,
            mode,
            now,
            report: RetentionReport::default(),
            first_error: FirstError::default(),
        };
        if mode == PassMode::DryRun {
            pass.count_unapplied_erasures();
            pass.apply_to_hot_tier()?;
            pass.apply_to_cold_tier()?;
        } else {
            pass.prepare();
            pass.apply_to_hot_tier()?;
            pass.measure_old_segments()?;
            pass.write_cold_records()?;
            pass.apply_to_cold_tier()?;
            pass.clean_up()?;
        }
        let Pass {
            report,
            mut first_error,
            ..
        } = pass;

        drop(lock);
        if mode != PassMode::DryRun {
            first_error.record(self.engine.sweep_missing_turns(tenant, now));
        }
        first_error.into_result()?;
        Ok(report)
    }
}

/// The state of one pass. A step that returns an error ends the pass. To let the later steps run,
/// a step records its error in `first_error` instead.
struct Pass<'a> {
    retention: &'a Retention,
    lock: &'a MaintenanceLock<'a>,
    tenant: &'a Tenant,
    config: &'a RetentionConfig,
    action_rules: &'a ActionRules,
    mode: PassMode,
    now: Time,
    report: RetentionReport,
    first_error: FirstError,
}

impl Pass<'_> {
    /// Brings the catalog and the ledger into agreement, and records the sampling settings. It also
    /// saves the time, by which a later pass can tell that the clock has jumped (see [`clock`]).
    fn prepare(&mut self) {
        // If the catalog was restored from a backup, this reapplies the erasures and pins made since.
        self.first_error
            .record(self.retention.ledger.sync(self.tenant));
        self.first_error
            .record(self.retention.storage.catalog.write(|tx| {
                clock::advance(tx, self.now)?;
                sampling_review::record_policy(tx, self.tenant, &self.config.sampling, self.now)
            }));
    }

    /// Counts the erasures that [`Pass::prepare`] would reapply.
    fn count_unapplied_erasures(&mut self) {
        let count = self.retention.ledger.count_unapplied_erasures(self.tenant);
        self.report.erased += self.first_error.record(count).unwrap_or(0);
    }

    fn apply_to_hot_tier(&mut self) -> Result<()> {
        let hot_pass = HotPass {
            retention: self.retention,
            lock: self.lock,
            tenant: self.tenant,
            planner: Planner::new(self.config, self.action_rules, self.now),
            now: self.now,
            is_dry_run: self.mode == PassMode::DryRun,
        };
        hot_pass.run(&mut self.report, &mut self.first_error)
    }

    /// Records the range of times of each segment from format version 1, so that queries can skip it.
    fn measure_old_segments(&mut self) -> Result<()> {
        let Retention {
            storage, engine, ..
        } = self.retention;
        let catalog = &storage.catalog;
        for segment in catalog.read(|tx| segments::without_time_range(tx, self.tenant))? {
            let reader = catalog.read(|tx| storage.open_segment(tx, &segment.id))?;
            match reader.time_range() {
                // Compaction may have replaced the segment, which then has no files and no row.
                Ok(times) => {
                    catalog.write(|tx| segments::set_time_range(tx, &segment.id, times))?
                }
                // Every query still reads the segment, and reports the damage.
                Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {}
                Err(error) => return Err(error),
            }
            self.first_error
                .record(engine.settle_between_steps(self.lock, self.now));
        }
        Ok(())
    }

    fn write_cold_records(&mut self) -> Result<()> {
        let cold = &self.retention.cold;
        if self.mode == PassMode::Requested || cold.is_flush_due(self.tenant, self.now)? {
            self.first_error
                .record(cold.flush(self.lock, self.tenant, self.now));
        }
        Ok(())
    }

    fn apply_to_cold_tier(&mut self) -> Result<()> {
        let expiry = ColdExpiry {
            storage: &self.retention.storage,
            tenant: self.tenant,
            period: self.config.retention.cold,
            now: self.now,
        };
        for segment in expiry.segments_to_check()? {
            let Some(plan) = self.first_error.record(expiry.plan(&segment.id)) else {
                continue;
            };
            self.report.cold_expired += plan.expired_records;
            self.report.bytes_freed += plan.bytes_freed;
            if self.mode != PassMode::DryRun {
                self.first_error
                    .record(expiry.carry_out(&segment.id, &plan));
            }
        }
        Ok(())
    }

    fn clean_up(&mut self) -> Result<()> {
        let Retention {
            storage,
            engine,
            ledger,
            settings,
            ..
        } = self.retention;
        let periods = self.config.retention;
        let is_requested = self.mode == PassMode::Requested;
        storage.catalog.write(|tx| {
            pins::delete_ended(tx, self.tenant, self.now)?;
            // If a run has no cold record, its tombstone goes when the run would have expired from
            // the hot tier.
            tombstones::expire(tx, self.tenant, periods.hot.before(self.now), self.now)
        })?;
        self.first_error
            .record(engine.compact(self.lock, self.tenant, Candidates::All, self.now));
        self.first_error.record(ledger.flush(self.tenant));

        let was_copied = self.copy_checkpoint_if_due();
        self.report.checkpoint_copied = self.first_error.record(was_copied).unwrap_or(false);

        let options = SweepOptions {
            now: self.now,
            is_requested,
            cold_period: settings.retention().retention.cold,
        };
        self.first_error
            .record(storage.collector.sweep(self.lock, options));
        if is_requested || self.report.bytes_freed > 0 || storage.catalog.is_reclaim_due() {
            storage.catalog.reclaim_space()?;
        }
        Ok(())
    }

    fn copy_checkpoint_if_due(&self) -> Result<bool> {
        let ledger = &self.retention.ledger;
        let CheckpointConfig {
            checkpoints: Some(folder),
            every,
        } = &self.config.ledger
        else {
            return Ok(false);
        };
        if self.mode == PassMode::Scheduled
            && let Some(last_copy) = ledger.last_checkpoint_copy(self.tenant)?
            && last_copy > every.before(self.now)
        {
            return Ok(false);
        }
        ledger.copy_checkpoint(self.tenant, folder, self.now)
    }
}
