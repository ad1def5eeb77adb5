//! Work that one node does at a time. A lease that is not renewed runs out, by the database's clock, and the next claim
//! fences its holder off: each transaction of the thread that claimed it then fails.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use untaken_model::ClosedSet;
use untaken_vocabulary::closed_set;

use super::Postgres;
use crate::catalog::{Connection, exists, optional};
use crate::error::{At, Error, Result};

closed_set! {
    Work {
        /// Settling, sampling, expiry and erasure.
        Upkeep = "upkeep",
        Forward = "forward",
        /// Nothing that has been let go of is deleted meanwhile.
        Backup = "backup",
    }
}

/// It is renewed until it is dropped.
pub(crate) struct Lease {
    postgres: Arc<Postgres>,
    /// That of the lease within which this one was claimed.
    outer: Option<(Work, i64)>,
    renewing: Option<(SyncSender<()>, JoinHandle<()>)>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Postgres {
    /// `None` if another has it for all of `patience`.
    pub(crate) fn claim(self: &Arc<Self>, work: Work, patience: Duration) -> Result<Option<Lease>> {
        let sql = "INSERT INTO leases VALUES (?, 1, clock_timestamp() + make_interval(secs => ?))
                   ON CONFLICT (name) DO UPDATE SET epoch = leases.epoch + 1, expires_at = excluded.expires_at
                   WHERE leases.expires_at < clock_timestamp() RETURNING epoch";
        let (values, began) = ((work.as_str(), self.lease.as_secs_f64()), Instant::now());
        loop {
            if !self.is_claimed(work)?
                && let Some(epoch) = self.write(|it| optional(it, sql, values, |row| row.get(0)))?
            {
                return self.hold(work, epoch).map(Some);
            } else if began.elapsed() >= patience {
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn is_claimed(&self, work: Work) -> Result<bool> {
        self.read(|it| {
            exists(
                it,
                "SELECT 1 FROM leases WHERE name = ? AND expires_at >= clock_timestamp()",
                [work.as_str()],
            )
        })
    }

    fn hold(self: &Arc<Self>, work: Work, epoch: i64) -> Result<Lease> {
        let (this, (stop, stopped)) = (self.clone(), sync_channel(0));
        let renew = move || {
            let extend = |by: Duration| {
                let sql =
                    "UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => ?)
                           WHERE name = ? AND epoch = ? RETURNING epoch";
                // If this fails the lease runs out, which is safe.
                _ = this.renewer.with(&this.server, |it| {
                    exists(it, sql, (by.as_secs_f64(), work.as_str(), epoch))
                });
            };
            while stopped.recv_timeout(this.lease / 4) == Err(RecvTimeoutError::Timeout) {
                extend(this.lease);
            }
            extend(Duration::ZERO);
        };
        let renewing = Some((
            stop,
            thread::Builder::new()
                .name("lease".into())
                .spawn(renew)
                .at(&self.place())?,
        ));
        let outer = self
            .fences
            .lock()
            .insert(thread::current().id(), (work, epoch));
        Ok(Lease {
            postgres: self.clone(),
            outer,
            renewing,
            _stays_on_its_thread: PhantomData,
        })
    }

    /// A claim is a write, so one cannot come between this check and the end of a writer's transaction.
    pub(super) fn check_fence(&self, catalog: &Connection) -> Result<()> {
        let Some((work, epoch)) = self.fences.lock().get(&thread::current().id()).copied() else {
            return Ok(());
        };
        match exists(
            catalog,
            "SELECT 1 FROM leases WHERE name = ? AND epoch = ?",
            (work.as_str(), epoch),
        )? {
            true => Ok(()),
            false => Err(Error::Again(format!(
                "this node's lease on {work} ran out, and another node has taken over"
            ))),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut fences = self.postgres.fences.lock();
        fences.remove(&thread::current().id());
        fences.extend(self.outer.map(|outer| (thread::current().id(), outer)));
        drop(fences);
        if let Some((stop, renewing)) = self.renewing.take() {
            drop(stop);
            _ = renewing.join();
        }
    }
}
