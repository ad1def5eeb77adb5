//! Hands out the runs whose spans are to be sent on to another backend.
//!
//! A run joins the queue in the transaction that settles it, and leaves once the backend has
//! accepted it. So each span is sent at least once.

use std::time::Duration;

use foldhash::HashMap;
use untaken_model::{Run, RunId, Tenant};

use super::Engine;
use crate::catalog::Job;
use crate::catalog::forwards::{self, QueuedRun};
use crate::error::{Error, Result};

const RUNS_PER_SEND: usize = 200;

impl Engine {
    pub fn count_unforwarded(&self, tenant: &Tenant) -> Result<u64> {
        self.storage.catalog.read(|tx| forwards::count(tx, tenant))
    }

    /// Gives `send` some of the queued runs, without the spans that have been sent before, and
    /// removes them from the queue if it succeeds. Returns false if the queue is empty, or if
    /// another node is forwarding.
    pub fn forward<E: From<Error>>(
        &self,
        tenant: &Tenant,
        send: impl FnOnce(&[Run]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let catalog = &self.storage.catalog;
        // Claiming the job is a write, so look first.
        if catalog.read(|tx| forwards::peek(tx, tenant, 1))?.is_empty() {
            return Ok(false);
        }
        let Some(_lease) = catalog.clone().try_claim(Job::Forward, Duration::ZERO)? else {
            return Ok(false);
        };

        let queued = catalog.read(|tx| forwards::peek(tx, tenant, RUNS_PER_SEND))?;
        let queued_by_id: HashMap<RunId, &QueuedRun> =
            queued.iter().map(|run| (run.run_id, run)).collect();
        let run_ids: Vec<RunId> = queued.iter().map(|run| run.run_id).collect();
        let mut runs = self.read_settled_runs(tenant, &run_ids)?;
        for run in &mut runs {
            let already_sent = &queued_by_id[&run.run_id].already_sent;
            run.spans
                .retain(|span| !already_sent.contains(&span.span_id));
        }
        send(&runs)?;

        catalog.write(|tx| {
            for run in &queued {
                forwards::dequeue(tx, tenant, run)?;
            }
            Ok(())
        })?;
        Ok(true)
    }
}
