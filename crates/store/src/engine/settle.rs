//! Settling: moves runs from batches into segments.

mod basis;
mod deferral;
mod families;
mod hurry;
mod moved_records;
mod preparer;
mod round;
mod schedule;
mod segment_builder;
mod set_aside;
mod shard;

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use untaken_model::Time;

use self::round::Round;
pub(super) use self::shard::OwnShard;
use super::Engine;
use crate::error::{Error, Result};
use crate::storage::{MaintenanceLock, SweepOptions};

#[derive(Clone, Copy, PartialEq)]
pub enum SettleScope {
    /// The runs that have finished or gone quiet, provided that there are enough of them or that
    /// they have waited long enough. In a fleet, new runs are left to the servers, if any is running.
    Ready,
    /// Like `Ready`, for a server, which does this continually. In a fleet it claims a shard of the
    /// runs, and holds it until [`Engine::release_shard`].
    OwnShard,
    /// Every run, apart from small additions to large runs, which the first two also defer. This
    /// writes the pending cold records too.
    Due,
    /// Every run. This also writes all the cold records that are pending.
    All,
}

impl SettleScope {
    /// True if no run waits to go quiet, or for others to fill a segment.
    pub(super) fn is_immediate(self) -> bool {
        match self {
            Self::Ready | Self::OwnShard => false,
            Self::Due | Self::All => true,
        }
    }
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
        if scope == SettleScope::OwnShard {
            self.is_server.store(true, Ordering::Relaxed);
        }
        if scope == SettleScope::OwnShard && self.storage.catalog.is_shared() {
            match self.settle_own_shard(now) {
                Ok(report) => return Ok(report),
                Err(outage @ Error::Service { .. }) => {
                    // Other nodes may still reach the service.
                    self.release_shard();
                    return Err(outage);
                }
                // An erasure may have deleted a file that the round was reading. Only a failure under
                // the maintenance lock is certain to be one.
                Err(_) => self.storage.objects.backend.evict_all(),
            }
        }

        let lock = match scope {
            SettleScope::Due | SettleScope::All => self.storage.lock_maintenance()?,
            SettleScope::Ready | SettleScope::OwnShard => {
                if self.backlog.is_empty() {
                    self.storage.collector.collect();
                    return Ok(SettleReport::default());
                }
                match self.storage.try_lock_maintenance(Duration::ZERO)? {
                    Some(lock) => lock,
                    None => return Ok(SettleReport::default()),
                }
            }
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

    /// Lets the other nodes of a fleet take over this node's runs at once.
    pub fn release_shard(&self) {
        self.own_shard.release();
    }

    /// How many versions of runs this process has settled.
    pub fn settled_run_count(&self) -> u64 {
        self.settled_runs.load(Ordering::Relaxed)
    }

    /// Long work that holds the maintenance lock calls this between its steps, so that it does not
    /// hold up senders.
    pub(crate) fn settle_between_steps(&self, lock: &MaintenanceLock<'_>, now: Time) -> Result<()> {
        if self.backlog.is_filling() {
            self.settle_with_lock(lock, SettleScope::Ready, now)?;
        }
        Ok(())
    }

    fn settle_own_shard(&self, now: Time) -> Result<SettleReport> {
        let shards = self.own_shard.keep()?;
        if self.backlog.is_empty() {
            return Ok(SettleReport::default());
        }
        let round = Round {
            engine: self,
            scope: SettleScope::OwnShard,
            lock: None,
            shards,
            now,
        };
        round.run()
    }

    fn settle_with_lock(
        &self,
        lock: &MaintenanceLock<'_>,
        scope: SettleScope,
        now: Time,
    ) -> Result<SettleReport> {
        let round = Round {
            engine: self,
            scope,
            lock: Some(lock),
            shards: self.own_shard.shards()?,
            now,
        };
        round.run()
    }
}
