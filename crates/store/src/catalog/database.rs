//! What the store needs from its database. SQLite and PostgreSQL differ only behind this interface.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use untaken_vocabulary::closed_set;

use super::leases::Claim;
use super::sql::Transaction;
use crate::error::{Conflict, Result};

/// How long work that a user asked for waits for another node to finish the same job.
const LEASE_WAIT: Duration = Duration::from_secs(600);

closed_set! {
    /// Work that only one node of a fleet does at a time.
    Job {
        /// Compaction, retention, erasure, and settling that is not confined to a shard.
        Maintenance = "upkeep",
        Forward = "forward",
        /// The checks of watched rules that settling leaves for later.
        Watch = "watch",
        Webhook = "webhook",
        /// While a backup runs, no object is deleted.
        Backup = "backup",
    }
}

/// The right to do a [`Job`], until this is dropped. If a lease expires and another node claims the
/// job, every later transaction of the thread that held the lease fails.
pub(crate) type Lease = Box<dyn Any>;

/// The right to settle one shard of a fleet's runs, until this is dropped or the lease expires.
pub(crate) struct ShardLease {
    pub(crate) claim: Claim,
    pub(super) _renewal: Box<dyn Any + Send>,
}

pub(crate) trait Catalog: Send + Sync {
    /// Starts a transaction that sees one moment of the catalog and never waits for a writer.
    fn begin_read(&self) -> Result<Box<dyn Transaction + '_>>;

    /// Starts a transaction that writes. Only one runs at a time.
    fn begin_write(&self) -> Result<Box<dyn Transaction + '_>>;

    /// Where the catalog is, for messages. It never holds a password.
    fn location(&self) -> PathBuf;

    /// Returns `None` if another node holds the job for all of `wait`.
    fn try_claim(self: Arc<Self>, job: Job, wait: Duration) -> Result<Option<Lease>>;

    /// True if some node holds a lease on the job.
    fn is_claimed(&self, job: Job) -> Result<bool>;

    /// True if other nodes may be using the catalog.
    fn is_shared(&self) -> bool;

    /// Returns `None` if the catalog is not shared.
    fn claim_shard(self: Arc<Self>) -> Result<Option<ShardLease>>;

    /// How long this process's write transactions have taken, once they had begun.
    fn time_under_lock(&self) -> &Mutex<Duration>;

    /// Writes one moment of the catalog to a new SQLite file, without holding up writers.
    fn copy_to_sqlite(&self, path: &Path) -> Result<()>;

    // The rest look after SQLite's file. PostgreSQL looks after its own.

    /// Runs the database's own check of its structure.
    fn check_integrity(&self) -> Result<()> {
        Ok(())
    }

    /// Gives the space of deleted rows back to the file system. Returns false if a long read
    /// prevented that.
    fn reclaim_space(&self) -> Result<bool> {
        Ok(true)
    }

    /// True if the last call of [`Catalog::reclaim_space`] did not succeed.
    fn is_reclaim_due(&self) -> bool {
        false
    }
}

impl dyn Catalog {
    pub(crate) fn read<T>(&self, work: impl FnOnce(&dyn Transaction) -> Result<T>) -> Result<T> {
        run(self.begin_read()?, work)
    }

    /// The write is atomic, and durable when this returns `Ok`. After an error it may or may not
    /// have been committed.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&dyn Transaction) -> Result<T>) -> Result<T> {
        let transaction = tracing::info_span!("catalog.wait").in_scope(|| self.begin_write())?;
        let _span = tracing::info_span!("catalog.write").entered();
        let locked_at = Instant::now();
        let result = run(transaction, work);
        *self.time_under_lock().lock() += locked_at.elapsed();
        result
    }

    /// Waits for the job, and fails if another node holds it for too long.
    pub(crate) fn claim(self: Arc<Self>, job: Job) -> Result<Lease> {
        let lease = self.try_claim(job, LEASE_WAIT)?;
        Ok(lease.ok_or(Conflict::Busy {
            minutes: LEASE_WAIT.as_secs() / 60,
        })?)
    }

    /// Removes every trace of deleted rows from the catalog's file. Call it after deleting a
    /// secret. It waits a few seconds for readers, and returns false if they are still there.
    pub(crate) fn scrub_deleted_rows(&self) -> Result<bool> {
        for _attempt in 0..20 {
            if self.reclaim_space()? {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(150));
        }
        Ok(false)
    }
}

fn run<T>(
    transaction: Box<dyn Transaction + '_>,
    work: impl FnOnce(&dyn Transaction) -> Result<T>,
) -> Result<T> {
    let output = work(&*transaction)?;
    transaction.commit()?;
    Ok(output)
}
