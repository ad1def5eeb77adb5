//! Defers small additions to large runs.
//!
//! Settling a run again rewrites all of it, so a long run that is reopened every minute would cost
//! the square of its length. Its new records therefore stay pending until they are a fixed share of
//! the run, or have waited for a time that is in step with its size. Either way, each version of a
//! steadily growing run is larger than the last by a share, and all of them together cost a fixed
//! multiple of the final one.
//!
//! Reads of runs see pending records. Findings come from settling, so nothing is deferred that a
//! reader of findings is waiting for.
//!
//! Deferred records move to a batch of their own, so that they do not keep other runs' records on
//! disk.

use untaken_assembly::split::is_split_off;
use untaken_codec::{Bundle, Records};
use untaken_ingest::BatchRun;
use untaken_model::{RunId, Tenant, Time};
use untaken_retention::RetentionPeriods;

use super::hurry;
use crate::catalog::pending::{self, ChunkSummary, PendingRun, UnlistedChunk};
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::catalog::{Transaction, Volume};
use crate::engine::Engine;
use crate::engine::stored_run::StoredRun;
use crate::error::{Conflict, Error, Result};
use crate::format::{BlockWriter, PayloadReader};
use crate::objects::ByteRange;
use crate::random;

/// A smaller run is cheap to write again.
const LARGE_RUN: Volume = Volume {
    records: 1000,
    bytes: 4 << 20,
};
/// New records settle once they have this share of the stored run's records or bytes, as a divisor.
const GROWTH_DIVISOR: u64 = 4;
/// How long the ledger, the webhook, forwarding and the cold tier wait for a record, for each
/// [`LARGE_RUN`] that its run holds.
const DEFERRAL_PER_LARGE_RUN_NS: i64 = 60 * 1_000_000_000;
const MAX_DEFERRAL_NS: i64 = 3600 * 1_000_000_000;
/// For the whole store. It is a quarter of the backlog's lowest limit, so these never hold up senders.
const MAX_DEFERRED: Volume = Volume {
    records: 50_000,
    bytes: 128 << 20,
};

pub(super) struct Deferrer<'a> {
    pub(super) engine: &'a Engine,
    pub(super) tenant: &'a Tenant,
    pub(super) now: Time,
    /// Fails unless this node may still change runs that have settled before.
    pub(super) check_right: &'a dyn Fn(&dyn Transaction) -> Result<()>,
}

impl Deferrer<'_> {
    /// Defers those of the runs that can wait, and returns the others.
    pub(super) fn defer_small_additions(&self, runs: Vec<PendingRun>) -> Result<Vec<PendingRun>> {
        // A root span ends its run, and only notes arrive under the id of a run that was split off.
        let open_runs = runs.iter().filter(|run| !run.has_root_span());
        let mut run_ids: Vec<RunId> = open_runs.map(|run| run.run_id).collect();
        run_ids.retain(|&run_id| !is_split_off(run_id));
        if run_ids.is_empty() {
            return Ok(runs);
        }
        let catalog = &self.engine.storage.catalog;
        let reopened = catalog.read(|tx| {
            let awaited = hurry::awaited_runs(tx, self.tenant, self.now)?;
            run_ids.retain(|run_id| !awaited.contains(run_id));
            run_index::known_among(tx, self.tenant, &run_ids)
        })?;

        let mut to_settle = Vec::with_capacity(runs.len());
        for run in runs {
            if reopened.contains(&run.run_id) && self.try_to_defer(&run)? {
                continue;
            }
            to_settle.push(run);
        }
        Ok(to_settle)
    }

    /// Returns false if the run should settle now.
    fn try_to_defer(&self, run: &PendingRun) -> Result<bool> {
        let catalog = &self.engine.storage.catalog;
        let result = match catalog.read(|tx| self.find_deadline(tx, run)) {
            Ok(Some(deadline)) => self.move_to_own_batch(run, deadline),
            Ok(None) => return Ok(false),
            Err(error) => Err(error),
        };
        match result {
            Ok(is_deferred) => Ok(is_deferred),
            Err(outage @ Error::Service { .. }) => Err(outage),
            // Settling deals with a damaged file, or with a run that another node has changed.
            Err(_) => Ok(false),
        }
    }

    /// Until when the run's pending records can wait, if they can.
    fn find_deadline(&self, tx: &dyn Transaction, run: &PendingRun) -> Result<Option<Time>> {
        let first = StoredRun::load(tx, self.tenant, run.run_id)?;
        if first.is_erased() {
            return Ok(None);
        }
        // The trace of a coding session has a run for each prompt, and its new records go to the last.
        let Some(growing_id) = first.routes().latest_run(run.run_id) else {
            return Ok(None);
        };
        let growing = StoredRun::load(tx, self.tenant, growing_id)?;
        let Some(entry) = growing.entry() else {
            return Ok(None);
        };
        let stored = Volume {
            records: entry.records,
            bytes: entry.location.expanded_bytes,
        };
        if !growing.can_be_reassembled() || !is_small_addition(run.volume(), stored) {
            return Ok(None);
        }

        let latest = Time(self.now.0.saturating_add(longest_deferral_ns(stored)));
        let deadline = run.deferred_until().unwrap_or(latest).min(latest);
        if deadline <= self.now {
            return Ok(None);
        }
        // Nothing expires while it has pending records.
        let periods = self.engine.settings.retention().retention;
        let mut entries = first.entry().into_iter().chain([entry]);
        if entries.any(|entry| expires_by(entry, &periods, deadline)) {
            return Ok(None);
        }
        if self.is_near_limits(tx, run)? {
            return Ok(None);
        }
        let mut deferred = pending::deferred_volume(tx)?;
        deferred += run.fresh_chunks().map(|chunk| chunk.summary.volume).sum();
        Ok((!deferred.reaches(MAX_DEFERRED)).then_some(deadline))
    }

    /// On arrival, a trace's pending records count in full towards the limits on one run. They must
    /// leave room for as many again.
    fn is_near_limits(&self, tx: &dyn Transaction, run: &PendingRun) -> Result<bool> {
        let sizes = pending::run_sizes(tx, self.tenant, &[run.run_id])?;
        let size = sizes.into_values().next().unwrap_or_default();
        let added = run.volume();
        let within_limits = self.engine.limits.check_run(
            size.volume.records + added.records,
            size.stored_bytes + added.bytes,
            size.volume.bytes + added.bytes,
        );
        Ok(within_limits.is_err())
    }

    /// Replaces the chunks that have not been deferred yet with one that is. Returns false, and
    /// changes nothing, if they hold a note or an experiment.
    fn move_to_own_batch(&self, run: &PendingRun, deadline: Time) -> Result<bool> {
        let fresh = PendingRun {
            run_id: run.run_id,
            chunks: run.fresh_chunks().cloned().collect(),
        };
        if fresh.chunks.is_empty() {
            return Ok(true);
        }
        let records = self.read_records(&fresh)?;
        if untaken_dialects::has_note_or_experiment(&Records::new(&records)) {
            return Ok(false);
        }

        let mut summaries = fresh.chunks.iter().map(|chunk| chunk.summary);
        let summary = ChunkSummary {
            volume: fresh.volume(),
            has_root_span: false,
            may_be_interrupted: summaries.any(|summary| summary.may_be_interrupted),
        };

        let storage = &self.engine.storage;
        let name = random::object_name()?;
        let fence = storage.collector.begin_batch()?;
        let block = self.write_batch(&name, run.run_id, records)?;
        let result = storage.catalog.write(|tx| {
            fence.check(tx)?;
            (self.check_right)(tx)?;
            for chunk in &fresh.chunks {
                if !pending::delete_chunk(tx, self.tenant, chunk)? {
                    return Err(Conflict::Overtaken.into());
                }
            }
            let number = pending::insert_deferred_batch(tx, &name, fresh.last_arrival(), deadline)?;
            let chunk = UnlistedChunk {
                tenant: self.tenant,
                run_id: run.run_id,
                block,
                summary,
            };
            pending::insert_chunks(tx, number, &[chunk])?;
            storage.drop_empty_batches(tx)
        });
        if let Err(Error::Conflict(_)) = &result {
            // The run may have been erased meanwhile, so the batch cannot wait for a sweep.
            let objects = &storage.objects;
            objects.backend.delete(&[objects.batch_path(&name)])?;
        }
        storage.retire_batches(&result?);
        Ok(true)
    }

    fn read_records(&self, run: &PendingRun) -> Result<Bundle> {
        let storage = &self.engine.storage;
        let keys = self.engine.keyring.get_or_create(self.tenant)?;
        let reader = PayloadReader::new(&storage.objects, &keys);
        let mut reader = reader.with_recent_batches(&storage.recent_batches);
        reader.read_pending(&run.chunks)
    }

    fn write_batch(&self, name: &str, run_id: RunId, bundle: Bundle) -> Result<ByteRange> {
        let objects = &self.engine.storage.objects;
        let keys = self.engine.keyring.get_or_create(self.tenant)?;
        let chunk = self.engine.compress(BatchRun {
            run_id,
            bundle,
            has_root: false,
        })?;

        let mut object = BlockWriter::create(objects, objects.batch_path(name))?;
        let block = object.write(&keys.for_object(name), &chunk.block, &run_id.0)?;
        object.finish()?;
        Ok(block)
    }
}

fn is_small_addition(added: Volume, stored: Volume) -> bool {
    let enough = Volume {
        records: stored.records / GROWTH_DIVISOR,
        bytes: stored.bytes / GROWTH_DIVISOR,
    };
    stored.reaches(LARGE_RUN) && !added.reaches(enough)
}

fn longest_deferral_ns(stored: Volume) -> i64 {
    let by_size = DEFERRAL_PER_LARGE_RUN_NS as f64 * stored.ratio_to(LARGE_RUN);
    (by_size as i64).min(MAX_DEFERRAL_NS)
}

fn expires_by(entry: &RunIndexEntry, periods: &RetentionPeriods, time: Time) -> bool {
    entry.arrived_at <= periods.hot.before(time)
        || (entry.has_payloads && entry.arrived_at <= periods.payloads.before(time))
}
