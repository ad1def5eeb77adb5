//! Divides the pending runs among the nodes of a fleet.
//!
//! Each node holds the lease of one *shard*, and a hash of a run's id picks one of the shards whose
//! leases are live. So the runs are divided anew whenever a node joins, leaves, dies or pauses. Two
//! nodes may then take the same run for a moment, and the second to commit finds that out.
//!
//! A node settles its shard without the maintenance lock. Whoever holds that lock may rely on stored
//! runs staying as they are, so meanwhile the shards settle only runs that are new.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use untaken_model::{ClosedSet, RunId};

use crate::catalog::leases::{self, Claim};
use crate::catalog::{Catalog, Job, ShardLease, Transaction};
use crate::error::{Conflict, Result};

/// Compaction and most retention passes are over sooner, and waiting costs less than starting again.
const MAINTENANCE_WAIT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// This node's shard, if it has one.
pub(in crate::engine) struct OwnShard {
    catalog: Arc<dyn Catalog>,
    lease: Mutex<Option<ShardLease>>,
}

/// How the runs are divided at one moment.
pub(super) struct Shards {
    live: Vec<Claim>,
    own: Option<Claim>,
}

impl OwnShard {
    pub(in crate::engine) fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self {
            catalog,
            lease: Mutex::default(),
        }
    }

    /// Claims a shard, unless this node holds one.
    pub(super) fn keep(&self) -> Result<Shards> {
        let shards = self.shards()?;
        if shards.own.is_some() {
            return Ok(shards);
        }
        self.release();
        *self.lease.lock() = self.catalog.clone().claim_shard()?;
        self.shards()
    }

    pub(super) fn release(&self) {
        *self.lease.lock() = None;
    }

    /// An embedded store has none.
    pub(super) fn shards(&self) -> Result<Shards> {
        let live = self.live_claims()?;
        let claim = self.lease.lock().as_ref().map(|lease| lease.claim.clone());
        Ok(Shards {
            own: claim.filter(|claim| live.contains(claim)),
            live,
        })
    }

    /// How many nodes hold a shard. This does not wait for this node to claim or release its own.
    pub(in crate::engine) fn live_count(&self) -> Result<usize> {
        Ok(self.live_claims()?.len())
    }

    fn live_claims(&self) -> Result<Vec<Claim>> {
        if !self.catalog.is_shared() {
            return Ok(Vec::new());
        }
        self.catalog.read(leases::live_shards)
    }

    pub(super) fn wait_briefly_for_maintenance(&self) -> Result<()> {
        let started = Instant::now();
        while self.catalog.is_claimed(Job::Maintenance)? && started.elapsed() < MAINTENANCE_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

impl Shards {
    pub(super) fn count(&self) -> usize {
        self.live.len()
    }

    /// True if another node settles the family with this key. All nodes and releases must agree.
    pub(super) fn is_anothers(&self, family_key: RunId) -> bool {
        if self.live.is_empty() {
            return false;
        }
        let mut hash = [0; 8];
        hash.copy_from_slice(&blake3::hash(&family_key.0).as_bytes()[..8]);
        let index = u64::from_le_bytes(hash) % self.live.len() as u64;
        self.own.as_ref() != Some(&self.live[index as usize])
    }

    /// Call this in the transaction that commits a shard's segment. It fails if this node has lost
    /// its shard, or if the segment changes stored runs while someone holds the maintenance lock.
    pub(super) fn check(&self, tx: &dyn Transaction, has_only_new_runs: bool) -> Result<()> {
        let live = leases::live_shards(tx)?;
        if !self.own.as_ref().is_some_and(|own| live.contains(own)) {
            return Err(Conflict::Overtaken.into());
        }
        // Claiming the job for no time fences off a holder who is paused past the lease's end.
        let job = Job::Maintenance.as_str();
        if !has_only_new_runs && leases::claim(tx, job, Duration::ZERO)?.is_none() {
            return Err(Conflict::Overtaken.into());
        }
        Ok(())
    }
}
