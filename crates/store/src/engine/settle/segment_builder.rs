//! Gathers the runs that settle together, and commits them in one transaction.

use untaken_model::{Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::AggregateDelta;
use untaken_retention::{RecordCounts, RemovalReason, cold_extract};

use crate::catalog::forwards::{self, QueuedRun};
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::segments::{self, NewSegment};
use crate::catalog::tombstones::{self, Tombstone};
use crate::catalog::{Transaction, Volume, aggregates, run_index, tenants};
use crate::engine::Engine;
use crate::engine::next_version::NextVersion;
use crate::engine::stored_run::StoredRun;
use crate::error::Result;
use crate::evidence::{ColdWriter, NewColdSegment, new_governance_events};
use crate::format::SegmentWriter;
use crate::ledger_entry::Outbox;
use crate::objects::Tier;

pub(super) struct SegmentBuilder<'a> {
    engine: &'a Engine,
    keys: &'a Keys,
    hot: SegmentWriter<'a>,
    cold: ColdWriter<'a>,
    /// If this is false, runs are only marked as waiting for their cold records.
    writes_cold_now: bool,
    changes: CatalogChanges<'a>,
}

/// What the transaction does, apart from listing the new segments.
struct CatalogChanges<'a> {
    tenant: &'a Tenant,
    now: Time,
    /// The runs whose chunks stop being pending.
    consumed: Vec<&'a PendingRun>,
    /// The stored versions that the new segment replaces.
    replaced: Vec<&'a StoredRun>,
    /// The new tombstones of erased runs for which more records arrived.
    tombstones: Vec<Tombstone>,
    to_forward: Vec<QueuedRun>,
    aggregates: AggregateDelta,
    outbox: Outbox,
    counts: RecordCounts,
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
            consumed: Vec::new(),
            replaced: Vec::new(),
            tombstones: Vec::new(),
            to_forward: Vec::new(),
            aggregates: AggregateDelta::default(),
            outbox: Outbox::new(now),
            counts: RecordCounts::default(),
        };
        Ok(Self {
            engine,
            keys,
            hot: SegmentWriter::new(objects, tenant, keys, Tier::Hot)?,
            cold: ColdWriter::new(objects, tenant, keys)?,
            writes_cold_now,
            changes,
        })
    }

    /// `next` is `None` if all of the run's pending records are duplicates.
    pub(super) fn add(
        &mut self,
        pending: &'a PendingRun,
        stored: &'a StoredRun,
        next: Option<NextVersion>,
    ) -> Result<()> {
        let changes = &mut self.changes;
        changes.consumed.push(pending);
        let new_records = next.as_ref().map_or(0, |next| next.new_records);
        changes.counts.duplicate += pending.volume().records - new_records;
        let Some(mut next) = next else {
            return Ok(());
        };

        next.update_aggregates(stored, &mut changes.aggregates);
        if let Some(run) = &next.run {
            for event in new_governance_events(next.previous.as_ref(), run, self.keys) {
                changes.outbox.add(event);
            }
            // An erased run gets no hot rows, so its cold record could not be written later.
            if self.writes_cold_now || stored.is_erased() {
                self.cold.add(&next.entry, run, pending.last_arrival())?;
            } else {
                next.entry.cold_pending = cold_extract::has_extract(run);
            }
        }

        if stored.is_erased() {
            changes.counts.erased += new_records;
            changes.tombstones.push(Tombstone::new(
                &next.entry,
                next.run.as_ref(),
                RemovalReason::Erased,
            ));
            return Ok(());
        }
        changes.counts.stored += new_records;
        changes.replaced.push(stored);
        if self.engine.forwards {
            let already_sent = stored.dedup_state().known_spans(next.previous.as_ref());
            changes.to_forward.push(QueuedRun {
                run_id: pending.run_id,
                version: next.entry.version,
                already_sent,
            });
        }
        self.hot.add(next.entry, next.run, next.payloads)
    }

    /// Returns how many runs the new hot segment holds.
    pub(super) fn commit(mut self) -> Result<u64> {
        let storage = &self.engine.storage;
        let hot = self.hot.finish()?;
        let cold = self.cold.finish(&mut self.changes.outbox)?;
        if let Some(hot) = &hot {
            storage.table_files.trust_new_segment(&storage.objects, hot);
        }
        let consumed: Volume = self.changes.consumed.iter().map(|run| run.volume()).sum();
        // In key order, so that each page of the catalog's index is visited once.
        self.changes.consumed.sort_unstable_by_key(|run| run.run_id);

        let empty_batches = storage.catalog.write(|tx| {
            self.changes.apply(tx, hot.as_ref(), cold.as_ref())?;
            pending::delete_empty_batches(tx)
        })?;
        self.engine.backlog.subtract(consumed);
        storage.retire_batches(&empty_batches);
        Ok(hot.map_or(0, |segment| segment.entries.len() as u64))
    }
}

impl CatalogChanges<'_> {
    fn apply(
        self,
        tx: &dyn Transaction,
        hot: Option<&NewSegment>,
        cold: Option<&NewColdSegment>,
    ) -> Result<()> {
        let tenant = self.tenant;
        for stored in self.replaced {
            if let Some(entry) = stored.entry() {
                run_index::supersede(tx, tenant, entry)?;
            }
            if let Some(tombstone) = stored.tombstone() {
                tombstones::delete(tx, tenant, tombstone.run_id)?;
            }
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
        for chunk in self.consumed.iter().flat_map(|run| &run.chunks) {
            pending::delete_chunk(tx, tenant, chunk)?;
        }
        for run in &self.to_forward {
            forwards::enqueue(tx, tenant, run)?;
        }
        aggregates::apply(tx, tenant, self.aggregates)?;
        self.outbox.post(tx, tenant)?;
        tenants::add_counts(tx, tenant, self.counts)
    }
}
