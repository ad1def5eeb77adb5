//! Builds a segment from a group of pending runs. Several threads do so at once, each for a group.

use std::sync::Arc;

use parking_lot::Mutex;
use untaken_model::{Tenant, Time};
use untaken_privacy::Keys;

use super::segment_builder::{PreparedSegment, SegmentBuilder};
use crate::catalog::pending::PendingRun;
use crate::engine::Engine;
use crate::engine::next_version::VersionBuilder;
use crate::engine::stored_run::StoredRun;
use crate::engine::trace_update::{RunSource, TraceUpdate};
use crate::engine::unsettled::{UnsettledRuns, largest_run_bytes};
use crate::error::{Error, FirstError, Result};
use crate::parallel::LARGE_RUN_BYTES;

pub(super) struct Preparer<'a> {
    pub(super) engine: &'a Engine,
    pub(super) tenant: &'a Tenant,
    pub(super) keys: Arc<Keys>,
    pub(super) now: Time,
    pub(super) writes_cold_now: bool,
    /// If this is false, a trace that would change a run which has settled stays pending.
    pub(super) may_change_stored_runs: bool,
    pub(super) large_run_permit: Mutex<()>,
}

impl Preparer<'_> {
    /// Writes the segment's objects. Also returns the error of any run that could not be read.
    pub(super) fn prepare<'p>(
        &'p self,
        runs: &'p [PendingRun],
    ) -> Result<(PreparedSegment<'p>, FirstError)> {
        let _span = tracing::info_span!("settle.prepare").entered();
        let Self { engine, tenant, .. } = *self;
        let catalog = &engine.storage.catalog;
        let stored = catalog.read(|tx| StoredRun::load_each(tx, tenant, runs))?;
        let has_large_run = largest_run_bytes(runs, &stored) >= Some(LARGE_RUN_BYTES);
        let _permit = has_large_run.then(|| self.large_run_permit.lock());

        let source = RunSource {
            load: &|run_id| catalog.read(|tx| StoredRun::load(tx, tenant, run_id)),
            is_wanted: &|_run_id| true,
        };
        let mut unreadable = FirstError::default();
        let mut versions = VersionBuilder::new(engine, tenant, &self.keys);
        let mut segment =
            SegmentBuilder::new(engine, tenant, &self.keys, self.writes_cold_now, self.now)?;
        UnsettledRuns::new(runs, stored).visit_updates(&mut versions, source, |result| {
            // If S3 or PostgreSQL is down, the remaining runs would all fail too.
            if let Err(outage @ Error::Service { .. }) = result {
                return Err(outage);
            }
            match unreadable.record(result) {
                Some(update) if self.may_change_stored_runs || has_only_new_runs(&update) => {
                    segment.add(update)
                }
                _ => Ok(()),
            }
        })?;

        let _span = tracing::info_span!("settle.write").entered();
        Ok((segment.finish()?, unreadable))
    }
}

fn has_only_new_runs(update: &TraceUpdate<'_>) -> bool {
    let mut runs = update.runs.iter();
    runs.all(|run| matches!(run.stored, StoredRun::New))
}
