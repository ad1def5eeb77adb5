//! Garbage collection in a fleet. No node knows the others' readers, so a retired object is noted
//! in the catalog and deleted after a grace period.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use untaken_model::{Period, Time};

use super::{
    BatchFence, Collector, ReadGuard, SweepOptions, count_sweep, find_orphans, sweep_count,
};
use crate::catalog::{Catalog, Job, Transaction, listing, retired, settings};
use crate::error::Result;
use crate::objects::{self, Objects};
use crate::storage::maintenance_lock::MaintenanceLock;

const LAST_LISTING_SETTING: &str = "listed_at";

pub(in crate::storage) struct FleetCollector {
    catalog: Arc<dyn Catalog>,
    objects: Arc<Objects>,
    grace_period: Duration,
}

impl FleetCollector {
    pub(in crate::storage) fn new(
        catalog: Arc<dyn Catalog>,
        objects: Arc<Objects>,
        grace_period: Duration,
    ) -> Self {
        Self {
            catalog,
            objects,
            grace_period,
        }
    }

    /// Returns false, and deletes nothing, while a backup may be copying the objects.
    fn delete_retired(&self, min_age: Duration) -> Result<bool> {
        if self.catalog.is_claimed(Job::Backup)? {
            return Ok(false);
        }
        loop {
            let due = self.catalog.read(|tx| retired::older_than(tx, min_age))?;
            if due.is_empty() {
                return Ok(true);
            }
            // If a tier has been moved to another bucket, what it left behind is no longer ours.
            let mut in_our_buckets = due.clone();
            in_our_buckets.retain(|path| self.objects.backend.object_key(path).is_ok());
            self.objects.backend.delete(&in_our_buckets)?;
            self.catalog.write(|tx| retired::delete(tx, &due))?;
        }
    }

    /// Listing the buckets is slow and costs money, so a server does it only once a day.
    fn is_listing_due(&self, now: Time) -> Result<bool> {
        let last: Option<Time> = self
            .catalog
            .read(|tx| settings::get(tx, LAST_LISTING_SETTING))?;
        Ok(last.is_none_or(|last| Period::days(1).after(last) <= now))
    }

    /// The objects that are listed, or are retired already.
    fn known_objects(&self, tx: &dyn Transaction) -> Result<HashSet<PathBuf>> {
        let mut known = HashSet::new();
        known.extend(retired::list(tx)?);
        known.extend(listing::folder_entries(tx, &self.objects)?);
        Ok(known)
    }

    fn retire_orphans(&self, options: SweepOptions) -> Result<()> {
        let past_grace = Time(options.now.0 - self.grace_period.as_nanos() as i64);
        // Nothing is deleted from the cold tier before its period is over, not even an orphan. An
        // orphan's personal data cannot be read, since its secrets were never stored.
        let past_cold_period = past_grace.min(options.cold_period.before(options.now));
        let age_limit = |folder: &str| match folder {
            objects::COLD => Some(past_cold_period),
            _ => Some(past_grace),
        };
        let known = self.catalog.read(|tx| self.known_objects(tx))?;
        let mut orphans = find_orphans(&self.objects, &known, age_limit)?;

        self.catalog.write(|tx| {
            if !orphans.is_empty() {
                // Other nodes may have listed some of these batches since the catalog was read.
                let known = self.known_objects(tx)?;
                orphans.retain(|path| !known.contains(path));
                retired::insert(tx, &orphans)?;
                count_sweep(tx)?;
            }
            settings::set(tx, LAST_LISTING_SETTING, &options.now)
        })
    }
}

impl Collector for FleetCollector {
    fn begin_read(&self) -> ReadGuard {
        ReadGuard { _epoch: None }
    }

    fn begin_batch(&self) -> Result<BatchFence<'_>> {
        Ok(BatchFence::SweepCount(self.catalog.read(sweep_count)?))
    }

    fn retire(&self, paths: Vec<PathBuf>) {
        if paths.is_empty() {
            return;
        }
        let result = self.catalog.write(|tx| retired::insert(tx, &paths));
        if let Err(error) = result {
            tracing::warn!("some objects stay until they are swept, because {error}");
        }
    }

    /// Finding what is due takes a query, so that is left to the sweep.
    fn collect(&self) {}

    fn delete_retired_now(&self) -> Result<bool> {
        self.delete_retired(Duration::ZERO)
    }

    fn sweep(&self, _lock: &MaintenanceLock<'_>, options: SweepOptions) -> Result<()> {
        let has_deleted = self.delete_retired(self.grace_period)?;
        if has_deleted && (options.is_requested || self.is_listing_due(options.now)?) {
            self.retire_orphans(options)?;
        }
        Ok(())
    }

    /// Other nodes may be in the middle of writing, so orphans are left to the daily sweep.
    fn clean_up_after_crash(&self) -> Result<()> {
        Ok(())
    }
}
