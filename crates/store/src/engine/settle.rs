//! Settling: moves runs from batches into segments.

mod moved_records;
mod schedule;
mod segment_builder;
mod set_aside;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Time};

use self::segment_builder::SegmentBuilder;
use super::Engine;
use super::next_version::VersionBuilder;
use super::stored_run::StoredRun;
use super::trace_update::RunSource;
use super::unsettled::UnsettledRuns;
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::tenants;
use crate::error::{Error, FirstError, Result};
use crate::storage::{MaintenanceLock, SweepOptions};

#[derive(Clone, Copy, PartialEq)]
pub enum SettleScope {
    /// The runs that have finished or gone quiet, provided that there are enough of them or that
    /// they have waited long enough. A server does this continually.
    Ready,
    /// Every run. This also writes all the cold records that are pending.
    All,
}

/// What settling did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Settled")]
pub struct SettleReport {
    /// How many runs got their first version, or a new one.
    pub runs: u64,
    pub merged_segments: u64,
}

impl Engine {
    /// A run that cannot be read stays pending. The others settle, and then its error is returned.
    pub fn settle(&self, scope: SettleScope, now: Time) -> Result<SettleReport> {
        let lock = match scope {
            SettleScope::All => self.storage.lock_maintenance()?,
            SettleScope::Ready if self.backlog.is_empty() => {
                self.storage.collector.collect();
                return Ok(SettleReport::default());
            }
            SettleScope::Ready => match self.storage.try_lock_maintenance(Duration::ZERO)? {
                Some(lock) => lock,
                None => return Ok(SettleReport::default()),
            },
        };
        let result = self.settle_with_lock(&lock, scope, now);
        if result.is_err() {
            // If settling keeps failing, the segments of its attempts must not fill the disk.
            let options = SweepOptions {
                now,
                is_requested: false,
                cold_period: self.settings.retention().retention.cold,
            };
            _ = self.storage.collector.sweep(&lock, options);
            self.storage.objects.backend.evict_all();
        }
        result
    }

    /// Long work that holds the maintenance lock calls this between its steps, so that it does not
    /// hold up senders.
    pub(crate) fn settle_if_backlogged(&self, lock: &MaintenanceLock<'_>, now: Time) -> Result<()> {
        if self.is_backlogged() {
            self.settle_with_lock(lock, SettleScope::Ready, now)?;
        }
        Ok(())
    }

    fn settle_with_lock(
        &self,
        lock: &MaintenanceLock<'_>,
        scope: SettleScope,
        now: Time,
    ) -> Result<SettleReport> {
        self.storage.collector.collect();
        let mut report = SettleReport::default();
        let mut first_error = FirstError::default();
        for tenant in &self.storage.catalog.read(tenants::list)? {
            let mut runs = self.storage.catalog.read(|tx| pending::runs(tx, tenant))?;
            if scope == SettleScope::Ready {
                runs = schedule::runs_to_settle(runs, self.is_backlogged(), now);
                if runs.is_empty() {
                    continue;
                }
            }
            for group in schedule::split_into_segments(&runs) {
                report.runs +=
                    self.settle_into_segment(tenant, group, scope, now, &mut first_error)?;
            }
            if scope == SettleScope::All {
                first_error.record(self.cold.flush(lock, tenant, now));
            }
            if let Some(merged) = first_error.record(self.compact(lock, tenant)) {
                report.merged_segments += merged;
            }
            first_error.record(self.ledger.flush(tenant));
        }
        if scope == SettleScope::All {
            self.storage.catalog.reclaim_space()?;
        }
        first_error.into_result()?;
        Ok(report)
    }

    /// Returns how many runs the new segment holds.
    fn settle_into_segment(
        &self,
        tenant: &Tenant,
        runs: &[PendingRun],
        scope: SettleScope,
        now: Time,
        unreadable: &mut FirstError,
    ) -> Result<u64> {
        let writes_cold_now =
            scope == SettleScope::All || self.cold.is_segment_due(tenant, runs.len(), now)?;
        let keys = self.keyring.get_or_create(tenant)?;
        let catalog = &self.storage.catalog;
        let unsettled = catalog.read(|tx| UnsettledRuns::load(tx, tenant, runs))?;
        let source = RunSource {
            load: &|run_id| catalog.read(|tx| StoredRun::load(tx, tenant, run_id)),
            is_wanted: &|_run_id| true,
        };

        let mut versions = VersionBuilder::new(self, tenant, &keys);
        let mut segment = SegmentBuilder::new(self, tenant, &keys, writes_cold_now, now)?;
        unsettled.visit_updates(&mut versions, source, |result| {
            // If S3 or PostgreSQL is down, the remaining runs would all fail too.
            if let Err(outage @ Error::Service { .. }) = result {
                return Err(outage);
            }
            match unreadable.record(result) {
                Some(update) => segment.add(update),
                None => Ok(()),
            }
        })?;
        segment.commit()
    }
}
