//! Builds a run's next version from what has settled of it and the records that are pending.
//! Reading and settling both use this, which is why they agree.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use untaken_assembly::split::Share;
use untaken_assembly::{Rules, revision};
use untaken_codec::Bundle;
use untaken_model::{Gap, GapKind, Overview, Run, RunId, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::AggregateDelta;

use super::Engine;
use super::stored_run::StoredRun;
use crate::catalog::run_index::RunIndexEntry;
use crate::error::Result;
use crate::format::{Addition, MergedRecords, PayloadReader};
use crate::settings::StoredSettings;
use crate::signals::{RunRows, RunSignals, SignalReader};

pub(super) struct NextVersion {
    /// It has no location in a segment yet.
    pub(super) entry: RunIndexEntry,
    /// The rows of the version that this one replaces.
    pub(super) previous: Option<Run>,
    /// `None` for a trace of log records alone.
    pub(super) run: Option<Run>,
    /// All of the run's records if `entry.has_payloads`. Otherwise the earlier ones have been deleted,
    /// and these are the new ones. They are then not kept, since they would have gone with those.
    pub(super) records: Bundle,
    /// How many of the records that reached the run were not duplicates.
    pub(super) new_records: u64,
    /// How many others were rejected, because the run would have outgrown its limits.
    pub(super) rejected_records: u64,
    /// How many of its stored records have turned out to be another run's.
    pub(super) moved_records: u64,
}

/// The run that records have reached, and when the last of them arrived.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) run_id: RunId,
    pub(super) at: Time,
}

impl NextVersion {
    fn new(
        stored: &StoredRun,
        arrival: Arrival,
        added: Addition,
        previous: Option<Run>,
        run: Option<Run>,
        records: Bundle,
    ) -> Self {
        let mut entry = next_entry(stored, arrival, added);
        if run.as_ref().is_some_and(Run::has_finished) {
            entry.quiet_since = Some(arrival.at);
        }
        Self {
            entry,
            previous,
            run,
            records,
            new_records: added.records,
            rejected_records: 0,
            moved_records: 0,
        }
    }

    pub(super) fn read_signals(&self, stored: &StoredRun, reader: &SignalReader<'_>) -> RunSignals {
        let next = RunRows {
            run: self.run.as_ref(),
            arrived_at: self.entry.arrived_at,
        };
        let previous = stored.arrived_at().map(|arrived_at| RunRows {
            run: self.previous.as_ref(),
            arrived_at,
        });
        reader.read(self.entry.run_id, next, previous)
    }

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
    pub(super) keys: &'a Keys,
    pub(super) settings: Arc<StoredSettings>,
    pub(super) payloads: PayloadReader<'a>,
}

impl<'a> VersionBuilder<'a> {
    pub(super) fn new(engine: &'a Engine, tenant: &'a Tenant, keys: &'a Keys) -> Self {
        Self {
            engine,
            tenant,
            keys,
            settings: engine.settings.current(),
            payloads: PayloadReader::new(&engine.storage.objects, keys)
                .with_recent_batches(&engine.storage.recent_batches),
        }
    }

    pub(super) fn read_stored(&self, stored: &StoredRun) -> Result<Option<Run>> {
        self.engine.read_stored(self.tenant, stored)
    }

    /// For a run that is its whole trace. `run` is what `records.all` assemble to. Returns `None` if
    /// the new records are all duplicates.
    pub(super) fn build_from_whole(
        &mut self,
        stored: &StoredRun,
        arrival: Arrival,
        previous: Option<Run>,
        records: MergedRecords,
        run: Option<Run>,
    ) -> Result<Option<NextVersion>> {
        if !stored.can_be_reassembled() {
            return Ok(self.extend(stored, arrival, previous, records.all));
        }
        let mut next = NextVersion::new(stored, arrival, records.added, previous, run, records.all);
        self.finish_reassembled(stored, &mut next)?;
        Ok(Some(next))
    }

    /// For one of the runs of a trace. Returns `None` if its share changes nothing.
    pub(super) fn build_from_share(
        &mut self,
        stored: &StoredRun,
        arrival: Arrival,
        share: Share,
    ) -> Result<Option<NextVersion>> {
        if !stored.can_be_reassembled() {
            let previous = self.read_stored(stored)?;
            let late_records = share.records.without_known(&Bundle::default());
            return Ok(self.extend(stored, arrival, previous, late_records));
        }

        let mut records = match stored.entry() {
            Some(entry) => self.payloads.read_settled(entry)?.unwrap_or_default(),
            None => Bundle::default(),
        };
        let earlier_part = records.part().cloned();
        let mut new = share.records.without_known(&records);
        let mut moved = Bundle::default();
        if share.replaces_stored {
            moved = records.without_known(&share.records);
            records = records.without_known(&moved);
        }
        let rejected_records = self.engine.reject_excess_of_share(&records, &mut new);
        let added = Addition::of(&new);
        records.append(new);
        if added.is_empty && moved.is_empty() && records.part() == earlier_part.as_ref() {
            return Ok(None);
        }

        let previous = self.read_stored(stored)?;
        let run = self.assemble(arrival.run_id, &records);
        let mut next = NextVersion::new(stored, arrival, added, previous, run, records);
        next.rejected_records = rejected_records;
        next.moved_records = moved.record_count() as u64;
        next.entry.records -= next.moved_records;
        self.finish_reassembled(stored, &mut next)?;
        Ok(Some(next))
    }

    /// The usual case: the run has been assembled from all of its records.
    fn finish_reassembled(&mut self, stored: &StoredRun, next: &mut NextVersion) -> Result<()> {
        next.entry.has_payloads = true;
        if let Some(previous_entry) = stored.entry()
            && previous_entry.location.rules_fingerprint != self.settings.rules_fingerprint
            && let Some(previous) = &next.previous
            && let Some(run) = &mut next.run
        {
            // The rules have changed since the run last settled. A late record must not unmask or
            // reprice what was stored then.
            revision::keep_earlier_masks(run, previous);
            if next.moved_records == 0 {
                self.keep_earlier_cost(run, previous, previous_entry)?;
            }
        } else {
            next.entry.location.rules_fingerprint = self.settings.rules_fingerprint;
        }
        Ok(())
    }

    /// The earlier records have been deleted, so the late ones are assembled alone and added to the
    /// stored rows. Returns `None` if they are all duplicates.
    fn extend(
        &self,
        stored: &StoredRun,
        arrival: Arrival,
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
        let late = self.assemble(arrival.run_id, &late_records);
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
            (None, late) => late,
        };
        let mut next = NextVersion::new(stored, arrival, added, previous, run, late_records);
        next.entry.dedup = dedup;
        if next.previous.is_none() {
            next.entry.location.rules_fingerprint = self.settings.rules_fingerprint;
        }
        Some(next)
    }

    /// Sets the run's cost to its earlier cost, plus what the late records cost at today's prices.
    fn keep_earlier_cost(
        &mut self,
        run: &mut Run,
        previous: &Run,
        previous_entry: &RunIndexEntry,
    ) -> Result<()> {
        let earlier = &previous.overview;
        let has_new_tokens = run.overview.input_tokens != earlier.input_tokens
            || run.overview.output_tokens != earlier.output_tokens;
        let Some(earlier_cost) = earlier.cost else {
            // A note must not give an old run a cost from a table that came after it.
            if !has_new_tokens && run.overview.has_estimated_cost() {
                run.overview.cost = None;
                run.overview.cost_estimated = None;
            }
            return Ok(());
        };
        let earlier_records = self
            .payloads
            .read_settled(previous_entry)?
            .unwrap_or_default();
        let repriced = self.assemble(run.run_id, &earlier_records);
        let earlier_cost_today = repriced.and_then(|repriced| repriced.overview.cost);
        run.overview.cost = match (run.overview.cost, earlier_cost_today) {
            (Some(total_today), Some(earlier_today)) => {
                Some(earlier_cost + (total_today - earlier_today))
            }
            _ if !has_new_tokens => Some(earlier_cost),
            // The new tokens have no price.
            _ => None,
        };
        run.overview.cost_estimated = match run.overview.cost {
            None => None,
            Some(_) if has_new_tokens && run.overview.has_estimated_cost() => Some(true),
            Some(_) => earlier.cost_estimated,
        };
        Ok(())
    }

    fn assemble(&self, run_id: RunId, records: &Bundle) -> Option<Run> {
        assemble(run_id, records, &self.settings.rules, self.keys)
    }
}

fn next_entry(stored: &StoredRun, arrival: Arrival, added: Addition) -> RunIndexEntry {
    let arrived_at = match stored.entry() {
        None => arrival.at,
        Some(previous) if added.has_spans => previous.arrived_at.max(arrival.at),
        // A late note does not extend the run's retention period.
        Some(previous) => previous.arrived_at,
    };
    let mut entry = RunIndexEntry::new(arrival.run_id, stored.version() + 1, arrived_at);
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
