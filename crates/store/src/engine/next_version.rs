//! Builds a run's next version from what has settled of it and the records that are pending.
//! Reading and settling both use this, which is why they agree.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use untaken_assembly::{Rules, revision};
use untaken_codec::Bundle;
use untaken_model::{Gap, GapKind, Overview, Run, RunId, Tenant};
use untaken_privacy::Keys;
use untaken_retention::aggregates::AggregateDelta;

use super::Engine;
use super::stored_run::StoredRun;
use crate::catalog::pending::PendingChunk;
use crate::catalog::run_index::RunIndexEntry;
use crate::error::Result;
use crate::format::{Addition, MergedRecords, PayloadReader};
use crate::settings::StoredSettings;

pub(super) struct NextVersion {
    /// It has no location in a segment yet.
    pub(super) entry: RunIndexEntry,
    /// The rows of the version that this one replaces.
    pub(super) previous: Option<Run>,
    /// `None` for a trace of log records alone.
    pub(super) run: Option<Run>,
    /// All of the run's records. `None` if the earlier ones have been deleted. The new ones are
    /// then not kept either, since they would have been deleted with those.
    pub(super) payloads: Option<Bundle>,
    /// How many of the pending records were not duplicates.
    pub(super) new_records: u64,
}

impl NextVersion {
    /// Subtracts the stored version from the aggregates, and adds this one.
    pub(super) fn update_aggregates(&self, stored: &StoredRun, delta: &mut AggregateDelta) {
        if let Some(previous) = &self.previous {
            let counted_at = stored.entry().unwrap_or(&self.entry).arrived_at;
            delta.subtract_run(previous, counted_at);
        }
        if let Some(run) = &self.run {
            delta.add_run(run, self.entry.arrived_at);
        }
        // Thinned steps are still counted, though `previous` lacks them. Reassembly has brought
        // them back in `run`, so they would otherwise be counted twice.
        if let Some(entry) = stored.entry()
            && entry.has_payloads
        {
            for (key, totals) in entry.dedup.thinned_aggregates() {
                delta.subtract_row(key, &totals);
            }
        }
    }
}

/// Builds the next versions of one tenant's runs.
pub(super) struct VersionBuilder<'a> {
    engine: &'a Engine,
    tenant: &'a Tenant,
    keys: &'a Keys,
    settings: Arc<StoredSettings>,
    pub(super) payloads: PayloadReader<'a>,
}

impl<'a> VersionBuilder<'a> {
    pub(super) fn new(engine: &'a Engine, tenant: &'a Tenant, keys: &'a Keys) -> Self {
        Self {
            engine,
            tenant,
            keys,
            settings: engine.settings.current(),
            payloads: PayloadReader::new(&engine.storage.objects, keys),
        }
    }

    /// Returns `None` if the chunks hold only duplicates.
    pub(super) fn build(
        &mut self,
        stored: &StoredRun,
        chunks: &[PendingChunk],
    ) -> Result<Option<NextVersion>> {
        let Some(last_chunk) = chunks.last() else {
            return Ok(None);
        };
        let records = self.payloads.read_merged(stored.entry(), chunks)?;
        if records.added.is_empty {
            return Ok(None);
        }
        let previous = self.engine.read_stored(self.tenant, stored)?;
        let mut next = if stored.can_be_reassembled() {
            Some(self.reassemble(stored, last_chunk, previous, records)?)
        } else {
            self.extend(stored, last_chunk, previous, records.all)
        };
        if let Some(next) = &mut next
            && next.run.as_ref().is_some_and(Run::has_finished)
        {
            next.entry.quiet_since = Some(last_chunk.arrived_at);
        }
        Ok(next)
    }

    /// The usual case: the run is assembled from all of its records.
    fn reassemble(
        &mut self,
        stored: &StoredRun,
        last_chunk: &PendingChunk,
        previous: Option<Run>,
        records: MergedRecords,
    ) -> Result<NextVersion> {
        let mut entry = next_entry(stored, last_chunk, records.added);
        let mut run = self.assemble(entry.run_id, &records.all);
        if let Some(previous_entry) = stored.entry()
            && previous_entry.location.rules_fingerprint != self.settings.rules_fingerprint
            && let Some(previous) = &previous
            && let Some(run) = &mut run
        {
            // The rules have changed since the run last settled. A late record must not unmask or
            // reprice what was stored then.
            revision::keep_earlier_masks(run, previous);
            self.keep_earlier_cost(run, previous, previous_entry)?;
        } else {
            entry.location.rules_fingerprint = self.settings.rules_fingerprint;
        }
        Ok(NextVersion {
            entry,
            previous,
            run,
            payloads: Some(records.all),
            new_records: records.added.records,
        })
    }

    /// The earlier records have been deleted, so the late ones are assembled alone and added to the
    /// stored rows. Returns `None` if they are all duplicates.
    fn extend(
        &self,
        stored: &StoredRun,
        last_chunk: &PendingChunk,
        previous: Option<Run>,
        mut late_records: Bundle,
    ) -> Option<NextVersion> {
        let dedup = stored.dedup_state();
        let known_spans = dedup.known_spans(previous.as_ref());
        late_records.drop_spans(&known_spans, untaken_dialects::is_evaluation);
        let added = Addition::of(&late_records);
        if added.is_empty {
            return None;
        }
        let mut entry = next_entry(stored, last_chunk, added);
        entry.dedup = dedup;
        let late = self.assemble(entry.run_id, &late_records);
        let run = match (previous.clone(), late) {
            (Some(previous), Some(late)) => Some(untaken_assembly::append_late_spans(
                previous,
                late,
                &known_spans,
            )),
            (Some(previous), None) => Some(untaken_assembly::add_late_notes(
                previous,
                &late_records,
                &self.settings.rules,
                self.keys,
            )),
            (None, late) => {
                entry.location.rules_fingerprint = self.settings.rules_fingerprint;
                late
            }
        };
        Some(NextVersion {
            entry,
            previous,
            run,
            payloads: None,
            new_records: added.records,
        })
    }

    /// Sets the run's cost to its earlier cost, plus what the late records cost at today's prices.
    fn keep_earlier_cost(
        &mut self,
        run: &mut Run,
        previous: &Run,
        previous_entry: &RunIndexEntry,
    ) -> Result<()> {
        let Some(earlier_cost) = previous.overview.cost else {
            return Ok(());
        };
        let earlier_records = self
            .payloads
            .read_settled(previous_entry)?
            .unwrap_or_default();
        let repriced = self.assemble(run.run_id, &earlier_records);
        let earlier_cost_today = repriced.and_then(|repriced| repriced.overview.cost);
        let has_new_tokens = run.overview.input_tokens != previous.overview.input_tokens
            || run.overview.output_tokens != previous.overview.output_tokens;
        run.overview.cost = match (run.overview.cost, earlier_cost_today) {
            (Some(total_today), Some(earlier_today)) => {
                Some(earlier_cost + (total_today - earlier_today))
            }
            _ if !has_new_tokens => Some(earlier_cost),
            // The new tokens have no price.
            _ => None,
        };
        Ok(())
    }

    fn assemble(&self, run_id: RunId, records: &Bundle) -> Option<Run> {
        assemble(run_id, records, &self.settings.rules, self.keys)
    }
}

fn next_entry(stored: &StoredRun, last_chunk: &PendingChunk, added: Addition) -> RunIndexEntry {
    let arrived_at = match stored.entry() {
        None => last_chunk.arrived_at,
        Some(previous) if added.has_spans => previous.arrived_at.max(last_chunk.arrived_at),
        // A late note does not extend the run's retention period.
        Some(previous) => previous.arrived_at,
    };
    let mut entry = RunIndexEntry::new(last_chunk.run_id, stored.version() + 1, arrived_at);
    entry.records = added.records + stored.entry().map_or(0, |previous| previous.records);
    entry
}

/// Assembles a run, and survives a panic. A bug that one run's content triggers must not stop every
/// settle and every query. Such a run gets a gap, and its records are stored as usual.
pub(crate) fn assemble(run_id: RunId, records: &Bundle, rules: &Rules, keys: &Keys) -> Option<Run> {
    let attempt = AssertUnwindSafe(|| untaken_assembly::assemble(run_id, records, rules, keys));
    if let Ok(run) = catch_unwind(attempt) {
        return run;
    }
    tracing::error!("run {run_id} could not be assembled; this is a bug in untaken");
    let gap = Gap {
        detail: Some("internal error".into()),
        ..Gap::of(GapKind::Unreadable, records.record_count())
    };
    Some(Run {
        run_id,
        overview: Overview {
            is_agent: true,
            ..Overview::default()
        },
        gaps: vec![gap],
        ..Run::default()
    })
}
