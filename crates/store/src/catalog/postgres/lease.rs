//! Holds leases, which let one node of a fleet do a job, or settle a shard, at a time.
//!
//! A lease expires, by the database's clock, unless its holder keeps renewing it. Each claim raises
//! the lease's epoch. Every transaction of the thread that holds a job's lease checks that the epoch
//! is still its own, so a node that was paused and replaced can commit nothing.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_model::ClosedSet;

use super::Postgres;
use super::session::PostgresTransaction;
use crate::catalog::database::{Catalog, Job, Lease, ShardLease};
use crate::catalog::leases::{self, Claim};
use crate::catalog::sql::Transaction;
use crate::error::{Conflict, Result, WithPath};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone)]
struct ClaimedJob {
    job: Job,
    claim: Claim,
}

/// For each thread of this node, the lease that it is working under.
#[derive(Default)]
pub(super) struct HeldLeases(Mutex<HashMap<ThreadId, ClaimedJob>>);

impl HeldLeases {
    /// Fails if this thread held a lease and another node has since claimed the job. A claim is
    /// itself a write, so none can come between this check and the end of a write transaction.
    pub(super) fn check_still_held(&self, tx: &dyn Transaction) -> Result<()> {
        let claimed = self.0.lock().get(&thread::current().id()).cloned();
        let Some(ClaimedJob { job, claim }) = claimed else {
            return Ok(());
        };
        if !leases::is_latest(tx, &claim)? {
            return Err(Conflict::LeaseLost { job: job.as_str() }.into());
        }
        Ok(())
    }

    /// Sets this thread's lease, and returns the one that it had.
    fn replace(&self, claimed: Option<ClaimedJob>) -> Option<ClaimedJob> {
        let thread = thread::current().id();
        match claimed {
            Some(claimed) => self.0.lock().insert(thread, claimed),
            None => self.0.lock().remove(&thread),
        }
    }
}

pub(super) fn try_claim(
    postgres: Arc<Postgres>,
    job: Job,
    wait: Duration,
) -> Result<Option<Lease>> {
    let started = Instant::now();
    loop {
        // Look first, so that a waiting node does not keep taking the writers' lock.
        if !postgres.is_claimed(job)? {
            let claim = postgres
                .as_catalog()
                .write(|tx| leases::claim(tx, job.as_str(), postgres.lease_duration))?;
            if let Some(claim) = claim {
                let lease = JobLease::start(postgres, ClaimedJob { job, claim })?;
                return Ok(Some(Box::new(lease)));
            }
        }
        if started.elapsed() >= wait {
            return Ok(None);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

pub(super) fn claim_shard(postgres: Arc<Postgres>) -> Result<ShardLease> {
    let claim = postgres
        .as_catalog()
        .write(|tx| leases::claim_shard(tx, postgres.lease_duration))?;
    Ok(ShardLease {
        _renewal: Box::new(Renewal::start(&postgres, claim.clone())?),
        claim,
    })
}

struct JobLease {
    postgres: Arc<Postgres>,
    /// The lease that the thread was already working under when it claimed this one.
    outer: Option<ClaimedJob>,
    _renewal: Renewal,
    /// The lease belongs to the thread that claimed it.
    _not_send: PhantomData<*const ()>,
}

impl JobLease {
    fn start(postgres: Arc<Postgres>, claimed: ClaimedJob) -> Result<Self> {
        let renewal = Renewal::start(&postgres, claimed.claim.clone())?;
        Ok(Self {
            outer: postgres.held_leases.replace(Some(claimed)),
            postgres,
            _renewal: renewal,
            _not_send: PhantomData,
        })
    }
}

impl Drop for JobLease {
    fn drop(&mut self) {
        self.postgres.held_leases.replace(self.outer.take());
    }
}

/// A thread that renews a lease until this is dropped. Dropping the sender stops it.
struct Renewal(Option<(SyncSender<()>, JoinHandle<()>)>);

impl Renewal {
    fn start(postgres: &Arc<Postgres>, claim: Claim) -> Result<Self> {
        let (stop, stopped) = sync_channel(0);
        let shared = postgres.clone();
        let thread = thread::Builder::new()
            .name("lease".into())
            .spawn(move || renew_until_stopped(&shared, &claim, &stopped))
            .with_path(&postgres.location())?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

fn renew_until_stopped(postgres: &Postgres, claim: &Claim, stopped: &Receiver<()>) {
    // Errors are ignored. If a renewal fails the lease expires, which is safe.
    let duration = postgres.lease_duration;
    while stopped.recv_timeout(duration / 4) == Err(RecvTimeoutError::Timeout) {
        _ = set_expiry(postgres, claim, duration);
    }
    // Release the lease, so that other nodes need not wait for it to expire.
    _ = set_expiry(postgres, claim, Duration::ZERO);
}

fn set_expiry(postgres: &Postgres, claim: &Claim, from_now: Duration) -> Result<()> {
    // No `BEGIN`: the statement commits by itself, so a node that is paused here holds no row lock.
    let session = PostgresTransaction::autocommit(postgres.renewer.get()?);
    leases::set_expiry(&session, claim, from_now)
}
