//! Leases, which let one node of a fleet do a job at a time.
//!
//! A lease expires, by the database's clock, unless its holder keeps renewing it. Each claim raises
//! the job's epoch. Every transaction of the thread that holds a lease checks that the epoch is
//! still its own, so a node that was paused and replaced can commit nothing.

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
use crate::catalog::database::{Catalog, Job, Lease};
use crate::catalog::sql::Transaction;
use crate::error::{Conflict, Result, WithPath};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct Claim {
    job: Job,
    epoch: i64,
}

/// For each thread of this node, the lease that it is working under.
#[derive(Default)]
pub(super) struct HeldLeases(Mutex<HashMap<ThreadId, Claim>>);

impl HeldLeases {
    /// Fails if this thread held a lease and another node has since claimed the job. A claim is
    /// itself a write, so none can come between this check and the end of a write transaction.
    pub(super) fn check_still_held(&self, tx: &dyn Transaction) -> Result<()> {
        let claim = self.0.lock().get(&thread::current().id()).copied();
        let Some(Claim { job, epoch }) = claim else {
            return Ok(());
        };
        if !tx.exists(
            "SELECT 1 FROM leases WHERE name = ? AND epoch = ?",
            &[&job.as_str(), &epoch],
        )? {
            return Err(Conflict::LeaseLost { job: job.as_str() }.into());
        }
        Ok(())
    }

    /// Sets this thread's lease, and returns the one that it had.
    fn replace(&self, claim: Option<Claim>) -> Option<Claim> {
        let thread = thread::current().id();
        match claim {
            Some(claim) => self.0.lock().insert(thread, claim),
            None => self.0.lock().remove(&thread),
        }
    }
}

pub(super) fn is_claimed(tx: &dyn Transaction, job: Job) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM leases WHERE name = ? AND expires_at >= clock_timestamp()",
        &[&job.as_str()],
    )
}

pub(super) fn try_claim(
    postgres: Arc<Postgres>,
    job: Job,
    wait: Duration,
) -> Result<Option<Lease>> {
    let claim_if_expired = "
        INSERT INTO leases VALUES (?, 1, clock_timestamp() + make_interval(secs => ?))
        ON CONFLICT (name) DO UPDATE SET epoch = leases.epoch + 1, expires_at = excluded.expires_at
        WHERE leases.expires_at < clock_timestamp()
        RETURNING epoch";
    let seconds = postgres.lease_duration.as_secs_f64();
    let started = Instant::now();
    loop {
        // Look first, so that a waiting node does not keep taking the writers' lock.
        if !postgres.is_claimed(job)? {
            let epoch = postgres
                .as_catalog()
                .write(|tx| tx.optional_value(claim_if_expired, &[&job.as_str(), &seconds]))?;
            if let Some(epoch) = epoch {
                let lease = RenewedLease::start(postgres, Claim { job, epoch })?;
                return Ok(Some(Box::new(lease)));
            }
        }
        if started.elapsed() >= wait {
            return Ok(None);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// A lease that a background thread renews until this is dropped.
struct RenewedLease {
    postgres: Arc<Postgres>,
    /// The lease that the thread was already working under when it claimed this one.
    outer_claim: Option<Claim>,
    /// Dropping the sender stops the thread.
    renewer: Option<(SyncSender<()>, JoinHandle<()>)>,
    /// A lease belongs to the thread that claimed it.
    _not_send: PhantomData<*const ()>,
}

impl RenewedLease {
    fn start(postgres: Arc<Postgres>, claim: Claim) -> Result<Self> {
        let (stop, stopped) = sync_channel(0);
        let shared = postgres.clone();
        let renewer = thread::Builder::new()
            .name("lease".into())
            .spawn(move || renew_until_stopped(&shared, claim, &stopped))
            .with_path(&postgres.location())?;
        let outer_claim = postgres.held_leases.replace(Some(claim));
        Ok(Self {
            postgres,
            outer_claim,
            renewer: Some((stop, renewer)),
            _not_send: PhantomData,
        })
    }
}

impl Drop for RenewedLease {
    fn drop(&mut self) {
        self.postgres.held_leases.replace(self.outer_claim);
        if let Some((stop, renewer)) = self.renewer.take() {
            drop(stop);
            _ = renewer.join();
        }
    }
}

fn renew_until_stopped(postgres: &Postgres, claim: Claim, stopped: &Receiver<()>) {
    // Errors are ignored. If a renewal fails the lease expires, which is safe.
    let duration = postgres.lease_duration;
    while stopped.recv_timeout(duration / 4) == Err(RecvTimeoutError::Timeout) {
        _ = set_expiry(postgres, claim, duration);
    }
    // Release the lease, so that other nodes need not wait for it to expire.
    _ = set_expiry(postgres, claim, Duration::ZERO);
}

fn set_expiry(postgres: &Postgres, claim: Claim, from_now: Duration) -> Result<()> {
    let sql = "UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => ?)
               WHERE name = ? AND epoch = ? RETURNING epoch";
    // No `BEGIN`: the statement commits by itself, so a node that is paused here holds no row lock.
    let session: &dyn Transaction = &PostgresTransaction::autocommit(postgres.renewer.get()?);
    session.exists(
        sql,
        &[&from_now.as_secs_f64(), &claim.job.as_str(), &claim.epoch],
    )?;
    Ok(())
}
