//! Carries out the plans for the runs of one segment. It makes no decisions of its own.
//!
//! The runs that stay are copied to new segments. Nothing is deleted until
//! [`SegmentRewrite::commit`], which replaces the old segment in one transaction.

use untaken_model::{Run, RunId, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::AggregateDelta;
use untaken_retention::sampling::novelty_keys;
use untaken_retention::{
    Examples, Pin, RecordCounts, RemovalReason, RunPlan, RunState, SamplingDecision, remove_spans,
};

use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::tombstones::{self, Tombstone};
use crate::catalog::{cold, examples, missing_turns, pins, segments, tenants};
use crate::error::Result;
use crate::evidence::ColdWriter;
use crate::format::{PayloadReader, SegmentWriter};
use crate::ledger_entry::{Event, Outbox};
use crate::objects::{SegmentId, Tier};
use crate::session_key::session_tag;
use crate::signals;
use crate::storage::Storage;

/// What the catalog knows about a run in the hot tier.
pub(super) struct HotRun {
    pub(super) entry: RunIndexEntry,
    pub(super) state: RunState,
    /// The run has a cold record, or is waiting for one.
    pub(super) will_have_cold_record: bool,
}

impl AsRef<RunIndexEntry> for HotRun {
    fn as_ref(&self) -> &RunIndexEntry {
        &self.entry
    }
}

/// What is left in the catalog of a run that leaves the hot tier.
struct Removal {
    tombstone: Tombstone,
    /// The keyed hashes by which a search can still find the run's cold record.
    search_hashes: Vec<i64>,
    /// The run's novelty keys. Wherever the catalog lists this run as a key's example, that entry is
    /// deleted, so that sampling keeps the next run with the same action or route.
    released_examples: Vec<i64>,
    /// Only for an erased run. The catalog gets a few bits of it, apart from the run.
    erased_session_tag: Option<u32>,
}

pub(super) struct SegmentRewrite<'a> {
    storage: &'a Storage,
    tenant: &'a Tenant,
    keys: &'a Keys,
    old_segment: &'a SegmentId,
    now: Time,
    payloads: PayloadReader<'a>,
    same_tier: SegmentWriter<'a>,
    pinned_tier: SegmentWriter<'a>,
    cold_tier: ColdWriter<'a>,
    new_pins: Vec<Pin>,
    removals: Vec<Removal>,
    removed_records: RecordCounts,
}

impl<'a> SegmentRewrite<'a> {
    /// This writes nothing yet.
    pub(super) fn new(
        storage: &'a Storage,
        tenant: &'a Tenant,
        keys: &'a Keys,
        old_segment: &'a SegmentId,
        now: Time,
    ) -> Result<Self> {
        let objects = &storage.objects;
        Ok(Self {
            storage,
            tenant,
            keys,
            old_segment,
            now,
            payloads: PayloadReader::new(objects, keys),
            same_tier: SegmentWriter::new(objects, tenant, keys, old_segment.tier)?,
            pinned_tier: SegmentWriter::new(objects, tenant, keys, Tier::Pinned)?,
            cold_tier: ColdWriter::new(objects, tenant, keys)?,
            new_pins: Vec::new(),
            removals: Vec::new(),
            removed_records: RecordCounts::default(),
        })
    }

    /// Call this for every run in the segment. `rows` is `None` for a trace of log records alone.
    pub(super) fn carry_out(
        &mut self,
        plan: RunPlan,
        hot_run: HotRun,
        mut rows: Option<Run>,
    ) -> Result<()> {
        let mut entry = hot_run.entry;
        self.new_pins.extend(plan.new_pins);

        if let Some(run) = &mut rows {
            // The cold record is written first, while the run still has all of its rows.
            if entry.cold_pending {
                self.cold_tier.add(&entry, run, entry.last_arrival())?;
                entry.cold_pending = false;
            }
            if let Some(decision) = &plan.sampling {
                apply_sampling(decision, &mut entry, run);
            }
        }

        if let Some(reason) = plan.removal {
            self.remove(&entry, rows.as_ref(), reason, hot_run.will_have_cold_record);
            return Ok(());
        }
        let writer = if plan.move_to_pinned_tier {
            &mut self.pinned_tier
        } else {
            &mut self.same_tier
        };
        if plan.delete_payloads {
            writer.add(entry, rows, None)
        } else if plan.move_to_pinned_tier {
            let payloads = self.payloads.read_settled(&entry)?;
            writer.add(entry, rows, payloads)
        } else {
            let payloads = self.payloads.read_stored(&entry)?;
            writer.copy(entry, rows, payloads)
        }
    }

    fn remove(
        &mut self,
        entry: &RunIndexEntry,
        rows: Option<&Run>,
        reason: RemovalReason,
        will_have_cold_record: bool,
    ) {
        self.removed_records.count_removed(reason, entry.records);
        let mut removal = Removal {
            tombstone: Tombstone::new(entry, rows, reason),
            search_hashes: Vec::new(),
            released_examples: Vec::new(),
            erased_session_tag: None,
        };
        if let Some(run) = rows {
            // The session tag is a keyed hash of the session's id. With it, a reader of a later run in
            // the session can tell that this run is missing. The search hashes let a search find the
            // cold record. An erased run must leave neither behind.
            if reason == RemovalReason::Erased {
                removal.erased_session_tag = session_tag(run, self.keys);
            } else {
                removal.tombstone.dedup.session_tag = session_tag(run, self.keys);
                if will_have_cold_record {
                    removal.search_hashes = search_hashes(run, self.keys);
                }
            }
            // A run that is sampled out was not an example, or it would have been kept.
            if matches!(reason, RemovalReason::Expired | RemovalReason::Erased) {
                removal.released_examples = novelty_keys(run).iter().map(|key| key.hash).collect();
            }
        }
        self.removals.push(removal);
    }

    /// Replaces the old segment, and then has its objects deleted.
    pub(super) fn commit(self, new_examples: Examples) -> Result<()> {
        let tenant = self.tenant;
        let mut outbox = Outbox::new(self.now);
        for pin in &self.new_pins {
            outbox.add(Event::of_pin(pin));
        }
        let hot_segments = [self.same_tier.finish()?, self.pinned_tier.finish()?];
        let cold_segment = self.cold_tier.finish(&mut outbox)?;
        let removals = self.removals.iter();
        let removed_ids: Vec<RunId> = removals.map(|removal| removal.tombstone.run_id).collect();

        self.storage.catalog.write(|tx| {
            for segment in hot_segments.iter().flatten() {
                segments::publish(tx, tenant, segment)?;
            }
            // Publish this before the tombstones: each one records whether its run has a cold record.
            if let Some(segment) = &cold_segment {
                segment.publish(tx, tenant, self.now)?;
            }
            for (key, run_id) in new_examples {
                examples::insert(tx, tenant, key, run_id)?;
            }
            for removal in &self.removals {
                let run_id = removal.tombstone.run_id;
                tombstones::insert(tx, tenant, &removal.tombstone)?;
                // An erasure that is reapplied from the ledger has not marked the session yet.
                if let Some(tag) = removal.erased_session_tag {
                    let started_at = removal.tombstone.dedup.start_time();
                    missing_turns::add_erased(tx, tenant, tag, started_at, self.now)?;
                }
                cold::add_search_hashes(tx, tenant, run_id, &removal.search_hashes)?;
                for &key in &removal.released_examples {
                    examples::delete(tx, tenant, key, run_id)?;
                }
            }
            signals::remove_runs(tx, tenant, &removed_ids, self.now)?;
            for pin in &self.new_pins {
                pins::save(tx, tenant, pin)?;
            }
            tenants::count_removed(tx, tenant, self.removed_records)?;
            segments::delete(tx, self.old_segment)?;
            outbox.post(tx, tenant)
        })?;
        self.storage.retire_segment(self.old_segment);
        Ok(())
    }
}

/// Records the verdict in the run, and removes the spans that are to be thinned.
fn apply_sampling(decision: &SamplingDecision, entry: &mut RunIndexEntry, run: &mut Run) {
    run.overview.sampling = Some(decision.verdict);
    run.overview.weight = Some(decision.weight);
    // The run no longer waits for a verdict.
    entry.quiet_since = None;
    if decision.spans_to_thin.is_empty() {
        return;
    }
    // The aggregates go on counting the thinned steps, so the entry remembers their share: the run's
    // aggregates before thinning, minus its aggregates after.
    let mut thinned_aggregates = AggregateDelta::default();
    thinned_aggregates.add_run(run, entry.arrived_at);
    remove_spans(run, &decision.spans_to_thin);
    thinned_aggregates.subtract_run(run, entry.arrived_at);
    entry.dedup = entry
        .dedup
        .after_thinning(&decision.spans_to_thin, &thinned_aggregates.into_rows());
}

/// The keyed hashes of the run's entities, mutation ids and session, and those in its search index.
fn search_hashes(run: &Run, keys: &Keys) -> Vec<i64> {
    let mut hashes = Vec::new();
    let action_entities = run.actions.iter().flat_map(|action| &action.entities);
    let observed_entities = run
        .observations
        .iter()
        .flat_map(|observation| &observation.entities);
    for entity in action_entities.chain(observed_entities) {
        // An entity such as `crm:42` can be found by that, or by `42` alone.
        hashes.push(keys.hash(entity));
        if let Some((_system, id)) = entity.split_once(':') {
            hashes.push(keys.hash(id));
        }
    }
    for action in &run.actions {
        hashes.extend(action.mutation_id.as_deref().map(|id| keys.hash(id)));
    }
    hashes.extend(run.overview.session.as_deref().map(|id| keys.hash(id)));
    for mentions in &run.mentions {
        hashes.extend(&mentions.hashes);
    }
    hashes
}
