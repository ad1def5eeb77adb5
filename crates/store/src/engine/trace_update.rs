//! Assigns a trace's pending records to its runs, and builds the next version of each run.
//!
//! Nearly always a trace is one run, with the same id. If the trace is split into several runs, the
//! records that go to one run are its *share*. All those runs get their new versions together, so a
//! record is never in two runs or in none.

use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::{HashMap, HashSet};
use untaken_assembly::split::{self, Outcome, Routes, Share, Split, Trace};
use untaken_codec::Bundle;
use untaken_model::{RunId, SpanId, Time};

use super::next_version::{Arrival, NextVersion, VersionBuilder};
use super::stored_run::StoredRun;
use crate::catalog::pending::PendingRun;
use crate::error::Result;

pub(super) struct TraceUpdate<'p> {
    /// The pending records that this update includes.
    pub(super) consumed: Vec<&'p PendingRun>,
    /// The first of these is the run that has the trace's id.
    pub(super) runs: Vec<RunUpdate>,
}

pub(super) struct RunUpdate {
    pub(super) run_id: RunId,
    pub(super) stored: StoredRun,
    /// `None` if the run does not change.
    pub(super) next: Option<NextVersion>,
    /// The trace's routes, if they change and there is no next version to carry them.
    pub(super) new_routes: Option<Routes>,
    pub(super) last_arrival: Time,
}

/// How an update loads the trace's other runs, and which of them it builds.
#[derive(Clone, Copy)]
pub(super) struct RunSource<'a> {
    pub(super) load: &'a dyn Fn(RunId) -> Result<StoredRun>,
    /// Settling wants every run. A read wants only those that it asked for, which saves assembling
    /// the others.
    pub(super) is_wanted: &'a dyn Fn(RunId) -> bool,
}

impl VersionBuilder<'_> {
    /// A run that was split off from a trace has its own id, and notes on it arrive under that id.
    /// `split_off` holds those pending notes, so that a run gets them together with its share.
    pub(super) fn update_trace<'p>(
        &mut self,
        pending: &'p PendingRun,
        stored: StoredRun,
        split_off: &HashMap<RunId, &'p PendingRun>,
        source: RunSource<'_>,
    ) -> Result<TraceUpdate<'p>> {
        let mut update = TraceUpdate {
            consumed: vec![pending],
            runs: Vec::new(),
        };
        let mut first = RunUpdate {
            run_id: pending.run_id,
            stored,
            next: None,
            new_routes: None,
            last_arrival: pending.last_arrival(),
        };
        let shares = self.update_first_run(&mut first, pending, source)?;
        update.runs.push(first);

        for (run_id, mut share) in shares {
            if !(source.is_wanted)(run_id) {
                continue;
            }
            let mut arrival = Arrival {
                run_id,
                at: pending.last_arrival(),
            };
            if let Some(&own) = split_off.get(&run_id) {
                let notes = self.payloads.read_pending(&own.chunks)?;
                share.records.append(notes);
                arrival.at = arrival.at.max(own.last_arrival());
                update.consumed.push(own);
            }
            let stored = (source.load)(run_id)?;
            update.runs.push(RunUpdate {
                run_id,
                next: self.build_from_share(&stored, arrival, share)?,
                stored,
                new_routes: None,
                last_arrival: arrival.at,
            });
        }
        Ok(update)
    }

    /// Fills in the update of the run that has the trace's id, and returns the other runs' shares.
    fn update_first_run(
        &mut self,
        first: &mut RunUpdate,
        pending: &PendingRun,
        source: RunSource<'_>,
    ) -> Result<Vec<(RunId, Share)>> {
        let stored = &first.stored;
        let earlier_routes = stored.routes();
        let includes_stored = stored.can_be_reassembled() && !earlier_routes.is_split();
        let settled = if includes_stored {
            stored.entry()
        } else {
            None
        };
        let records = self.payloads.read_merged(settled, &pending.chunks)?;
        if records.added.is_empty {
            return Ok(Vec::new());
        }

        let mut previous = None;
        let mut stored_spans = HashSet::default();
        if !earlier_routes.is_split() && !matches!(stored, StoredRun::New) {
            previous = self.read_stored(stored)?;
            stored_spans = stored.dedup_state().known_spans(previous.as_ref());
        }
        let trace = Trace {
            id: first.run_id,
            records: &records.all,
            includes_stored,
            routes: &earlier_routes,
            stored_spans: &stored_spans,
        };
        let arrival = Arrival {
            run_id: first.run_id,
            at: first.last_arrival,
        };

        let mut other_shares = Vec::new();
        let mut routes = match self.assemble_or_split(trace, source)? {
            Outcome::Whole { run, routes } => {
                let run = run.map(|run| *run);
                first.next = self.build_from_whole(stored, arrival, previous, records, run)?;
                routes
            }
            Outcome::Split(mut split) => {
                if let Some(share) = split.shares.remove(&first.run_id) {
                    first.next = self.build_from_share(stored, arrival, share)?;
                }
                other_shares.extend(split.shares);
                split.routes
            }
        };
        if stored.is_erased() {
            routes.forget_identity(first.run_id, |run_id| run_id == first.run_id);
        }
        match &mut first.next {
            Some(next) => next.entry.dedup.set_routes(routes),
            None if routes != earlier_routes => first.new_routes = Some(routes),
            None => {}
        }
        Ok(other_shares)
    }

    /// Catches a panic, as [`super::assemble`] does. All the records then go to the run that has the
    /// trace's id.
    fn assemble_or_split(&mut self, trace: Trace<'_>, source: RunSource<'_>) -> Result<Outcome> {
        let settings = self.settings.clone();
        let keys = self.keys;
        let mut load = |run_id| match (source.load)(run_id)?.entry() {
            Some(entry) => self.payloads.read_settled(entry),
            None => Ok(None),
        };
        let attempt = || split::assemble_or_split(trace, &settings.rules, keys, &mut load);
        if let Ok(outcome) = catch_unwind(AssertUnwindSafe(attempt)) {
            return outcome;
        }
        let share = Share {
            records: trace.records.clone(),
            replaces_stored: false,
        };
        Ok(Outcome::Split(Split {
            routes: trace.routes.clone(),
            shares: [(trace.id, share)].into(),
        }))
    }

    /// Removes duplicates from `records`, which have arrived for a trace that is already split. A
    /// record is a duplicate if one of the trace's runs has received it before.
    pub(super) fn remove_known_from_split(
        &mut self,
        trace_id: RunId,
        routes: &Routes,
        records: &mut Bundle,
        source: RunSource<'_>,
    ) -> Result<()> {
        let trace = Trace {
            id: trace_id,
            records,
            includes_stored: false,
            routes,
            stored_spans: &HashSet::default(),
        };
        let Outcome::Split(split) = self.assemble_or_split(trace, source)? else {
            return Ok(());
        };

        let mut known_records = Bundle::default();
        let mut known_spans: HashSet<SpanId> = HashSet::default();
        for &run_id in split.shares.keys() {
            let stored = (source.load)(run_id)?;
            if !stored.can_be_reassembled() {
                let rows = self.read_stored(&stored)?;
                known_spans.extend(stored.dedup_state().known_spans(rows.as_ref()));
            } else if let Some(entry) = stored.entry() {
                known_records.append(self.payloads.read_settled(entry)?.unwrap_or_default());
            }
        }
        if !known_spans.is_empty() {
            records.drop_spans(&known_spans, untaken_dialects::is_evaluation);
        }
        *records = records.without_known(&known_records);
        Ok(())
    }
}
