//! Finds the pending runs that must settle together: a trace, and the runs split off it.
//!
//! The id of a run that was split off holds only the first four bytes of its trace's id. Those alone
//! cannot divide the work, since all traces may begin alike: 64-bit ids are padded with zeros, and
//! X-Ray's begin with the time. So they count only while such a run has pending records of its own.

use foldhash::{HashMap, HashSet};
use untaken_assembly::split::{is_split_off, possible_traces};
use untaken_model::RunId;

use crate::catalog::pending::PendingRun;

pub(super) struct Families {
    /// For each pending run that was split off, the lowest id that its trace could have.
    prefixes: HashSet<RunId>,
}

impl Families {
    pub(super) fn of(runs: &[PendingRun]) -> Self {
        let split_off = runs.iter().filter(|run| is_split_off(run.run_id));
        Self {
            prefixes: split_off.map(|run| prefix(run.run_id)).collect(),
        }
    }

    /// It is the same for all the runs of a family.
    pub(super) fn key(&self, run: &PendingRun) -> RunId {
        if !self.prefixes.is_empty() && self.prefixes.contains(&prefix(run.run_id)) {
            return prefix(run.run_id);
        }
        run.run_id
    }

    /// Moves each run up to the first of its family, and otherwise keeps the order.
    pub(super) fn bring_together(&self, runs: &mut [PendingRun]) {
        if self.prefixes.is_empty() {
            return;
        }
        let mut first_places = HashMap::default();
        for (place, run) in runs.iter().enumerate() {
            first_places.entry(self.key(run)).or_insert(place);
        }
        runs.sort_by_cached_key(|run| first_places[&self.key(run)]);
    }
}

fn prefix(run_id: RunId) -> RunId {
    *possible_traces(run_id).start()
}
