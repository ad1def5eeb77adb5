//! Gathers the runs that settle together, and commits them in one transaction.

use std::sync::atomic::Ordering;

use untaken_assembly::split::Routes;
use untaken_model::{RunId, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::AggregateDelta;
use untaken_retention::{RecordCounts, RemovalReason, cold_extract};

use super::basis::Basis;
use super::moved_records::MovedRecords;
use crate::catalog::forwards::{self, QueuedRun};
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::segments::{self, NewSegment};
use crate::catalog::tombstones::{self, Tombstone};
use crate::catalog::{Transaction, Volume, aggregates, routes, run_index, tenants};
use crate::engine::Engine;
use crate::engine::stored_run::StoredRun;
use crate::engine::trace_update::{RunUpdate, TraceUpdate};
use crate::error::{Conflict, Error, Result};
use crate::evidence::{ColdWriter, NewColdSegment, new_governance_events};
use crate::format::SegmentWriter;
use crate::ledger_entry::Outbox;
use crate::objects::{SegmentId, Tier};
use crate::signals::{SignalDelta, SignalReader};

pub(super) struct SegmentBuilder<'a> {
    engine: &'a Engine,
    keys: &'a Keys,
    signal_reader: SignalReader<'a>,
    hot: SegmentWriter<'a>,
    cold: ColdWriter<'a>,
    /// If this is false, runs are only marked as waiting for their cold records.
    writes_cold_now: bool,
    changes: CatalogChanges<'a>,
}

/// New segments whose objects have been written, and which the catalog does not list yet.
pub(super) struct PreparedSegment<'a> {
    engine: &'a Engine,
    hot: Option<NewSegment>,
    cold: Option<NewColdSegment>,
    changes: CatalogChanges<'a>,
}

/// What the transaction does, apart from listing the new segments.
struct CatalogChanges<'a> {
    tenant: &'a Tenant,
    now: Time,
    basis: Basis,
    /// The runs whose chunks stop being pending.
    consumed: Vec<&'a PendingRun>,
    /// The stored versions that the new segment replaces.
    replaced: Vec<StoredRun>,
    /// The traces whose routes change while the run with their id does not.
    rerouted: Vec<Rerouted>,
    moved: MovedRecords,
    /// How many stored records have left their runs.
    moved_records: u64,
    /// The new tombstones of erased runs for which more records arrived.
    tombstones: Vec<Tombstone>,
    to_forward: Vec<QueuedRun>,
    aggregates: AggregateDelta,
    signals: SignalDelta,
    outbox: Outbox,
    counts: RecordCounts,
}

struct Rerouted {
    trace_id: RunId,
    routes: Routes,
    arrived_at: Time,
}

impl<'a> SegmentBuilder<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        tenant: &'a Tenant,
        keys: &'a Keys,
        writes_cold_now: bool,
        now: Time,
    ) -> Result<Self> {
        let objects = &engine.storage.objects;
        let changes = CatalogChanges {
            tenant,
            now,
            basis: Basis::default(),
            consumed: Vec::new(),
            replaced: Vec::new(),
            rerouted: Vec::new(),
            moved: MovedRecords::default(),
            moved_records: 0,
            tombstones: Vec::new(),
            to_forward: Vec::new(),
            aggregates: AggregateDelta::default(),
            signals: SignalDelta::default(),
            outbox: Outbox::new(now),
            counts: RecordCounts::default(),
        };
        Ok(Self {
            engine,
            keys,
            signal_reader: SignalReader::new(keys, engine.settings.current()),
            hot: SegmentWriter::new(objects, tenant, keys, Tier::Hot)?,
            cold: ColdWriter::new(objects, tenant, keys)?,
            writes_cold_now,
            changes,
        })
    }

    pub(super) fn add(&mut self, update: TraceUpdate<'a>) -> Result<()> {
        let changes = &mut self.changes;
        let pending: Volume = update.consumed.iter().map(|run| run.volume()).sum();
        let mut moved = 0;
        let mut not_duplicates = 0;
        for next in update.runs.iter().filter_map(|run| run.next.as_ref()) {
            moved += next.moved_records;
            not_duplicates += next.new_records + next.rejected_records;
            changes.counts.rejected += next.rejected_records;
        }
        // A record that moves is counted as though it had just arrived.
        changes.counts.duplicate += pending.records + moved - not_duplicates;
        changes.moved_records += moved;
        changes.moved.add_trace(&update.runs);
        changes.consumed.extend(update.consumed);

        for run in update.runs {
            self.add_run(run)?;
        }
        Ok(())
    }

    fn add_run(&mut self, update: RunUpdate) -> Result<()> {
        let changes = &mut self.changes;
        let stored = update.stored;
        changes.basis.add(update.run_id, &stored);
        if let Some(routes) = update.new_routes {
            changes.rerouted.push(Rerouted {
                trace_id: update.run_id,
                routes,
                arrived_at: update.last_arrival,
            });
        }
        let Some(mut next) = update.next else {
            return Ok(());
        };

        next.update_aggregates(&stored, &mut changes.aggregates);
        if let Some(run) = &next.run {
            for event in new_governance_events(next.previous.as_ref(), run, self.keys) {
                changes.outbox.add(event);
            }
            // An erased run gets no hot rows, so its cold record could not be written later.
            if self.writes_cold_now || stored.is_erased() {
                self.cold.add(&next.entry, run, update.last_arrival)?;
            } else {
                next.entry.cold_pending = cold_extract::has_extract(run);
            }
        }

        if stored.is_erased() {
            changes.counts.erased += next.new_records;
            changes.tombstones.push(Tombstone::new(
                &next.entry,
                next.run.as_ref(),
                RemovalReason::Erased,
            ));
            return Ok(());
        }
        changes.counts.stored += next.new_records;
        changes
            .signals
            .add_run(next.read_signals(&stored, &self.signal_reader));
        if self.engine.forwards {
            let already_sent = stored.dedup_state().known_spans(next.previous.as_ref());
            changes.to_forward.push(QueuedRun {
                run_id: update.run_id,
                version: next.entry.version,
                already_sent,
            });
        }
        changes.replaced.push(stored);
        let payloads = next.entry.has_payloads.then_some(next.records);
        self.hot.add(next.entry, next.run, payloads)
    }

    /// Writes the new segments' objects. This changes nothing in the catalog.
    pub(super) fn finish(mut self) -> Result<PreparedSegment<'a>> {
        let storage = &self.engine.storage;
        let hot = self.hot.finish()?;
        let cold = self.cold.finish(&mut self.changes.outbox)?;
        if let Some(hot) = &hot {
            storage.table_files.trust_new_segment(&storage.objects, hot);
        }
        // In key order, so that each page of the catalog's index is visited once.
        self.changes.consumed.sort_unstable_by_key(|run| run.run_id);
        self.changes.basis.sort();
        Ok(PreparedSegment {
            engine: self.engine,
            hot,
            cold,
            changes: self.changes,
        })
    }
}

impl PreparedSegment<'_> {
    pub(super) fn has_only_new_runs(&self) -> bool {
        self.changes.basis.has_only_new_runs()
    }

    /// The numbers of the segments that hold the versions which this one replaces.
    pub(super) fn superseded_in(&self) -> impl Iterator<Item = i64> {
        let entries = self.changes.replaced.iter().filter_map(StoredRun::entry);
        entries.map(|entry| entry.segment.number)
    }

    /// Returns how many runs the new hot segment holds. The transaction begins with `check`. It fails
    /// with [`Conflict::Overtaken`] if one of the runs has changed since it was read.
    pub(super) fn commit(
        mut self,
        check: impl FnOnce(&dyn Transaction) -> Result<()>,
    ) -> Result<u64> {
        let _span = tracing::info_span!("settle.commit").entered();
        let storage = &self.engine.storage;
        let consumed: Volume = self.changes.consumed.iter().map(|run| run.volume()).sum();

        let mut empty_cold_segments = Vec::new();
        let result = storage.catalog.write(|tx| {
            check(tx)?;
            self.changes.take_pending(tx)?;
            empty_cold_segments = self.changes.apply_moves(tx)?;
            self.changes
                .apply(tx, self.hot.as_ref(), self.cold.as_ref())?;
            storage.drop_empty_batches(tx)
        });
        if let Err(Error::Conflict(Conflict::Overtaken | Conflict::Swept)) = &result
            && let Some(hot) = &self.hot
        {
            // They may hold a run that has been erased meanwhile, so they cannot wait for a sweep.
            let objects = &storage.objects;
            let paths = [objects.tables_path(&hot.id), objects.payloads_path(&hot.id)];
            objects.backend.delete(&paths)?;
        }
        let empty_batches = result?;

        self.engine.backlog.subtract(consumed);
        storage.retire_batches(&empty_batches);
        for segment in &empty_cold_segments {
            let tables = storage.objects.tables_path(segment);
            storage.collector.retire(vec![tables]);
        }
        let run_count = self.hot.map_or(0, |segment| segment.entries.len() as u64);
        self.engine
            .settled_runs
            .fetch_add(run_count, Ordering::Relaxed);
        Ok(run_count)
    }
}

impl CatalogChanges<'_> {
    /// Deletes the chunks, provided that the runs are as they were read.
    fn take_pending(&self, tx: &dyn Transaction) -> Result<()> {
        if !self.basis.is_current(tx, self.tenant)? {
            return Err(Conflict::Overtaken.into());
        }
        let were_all_pending = pending::delete_runs(tx, self.tenant, &self.consumed)?;
        if !were_all_pending {
            return Err(Conflict::Overtaken.into());
        }
        Ok(())
    }

    /// What splitting traces needs. Returns the cold segments that have no record left.
    fn apply_moves(&mut self, tx: &dyn Transaction) -> Result<Vec<SegmentId>> {
        let tenant = self.tenant;
        for trace in &self.rerouted {
            routes::replace(tx, tenant, trace.trace_id, &trace.routes, trace.arrived_at)?;
        }
        if self.moved_records > 0 {
            tenants::count_moved(tx, tenant, self.moved_records)?;
        }
        self.moved.apply(tx, tenant, self.now, &mut self.outbox)
    }

    fn apply(
        self,
        tx: &dyn Transaction,
        hot: Option<&NewSegment>,
        cold: Option<&NewColdSegment>,
    ) -> Result<()> {
        let tenant = self.tenant;
        run_index::supersede(tx, self.replaced.iter().filter_map(StoredRun::entry))?;
        for tombstone in self.replaced.iter().filter_map(StoredRun::tombstone) {
            tombstones::delete_revived(tx, tenant, tombstone, self.now)?;
        }
        if let Some(hot) = hot {
            segments::publish(tx, tenant, hot)?;
        }
        if let Some(cold) = cold {
            cold.publish(tx, tenant, self.now)?;
        }
        for tombstone in &self.tombstones {
            tombstones::insert(tx, tenant, tombstone)?;
        }
        for run in &self.to_forward {
            forwards::enqueue(tx, tenant, run)?;
        }
        aggregates::apply(tx, tenant, self.aggregates)?;
        self.signals.apply(tx, tenant, self.now)?;
        self.outbox.post(tx, tenant)?;
        tenants::add_counts(tx, tenant, self.counts)
    }
}
