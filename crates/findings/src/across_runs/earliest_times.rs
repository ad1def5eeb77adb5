//! Remembers when the first runs of a group began or ended, which tells when the group stopped being new.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_model::Time;

/// How many runs have each time, for the earliest `RUNS` times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct EarliestTimes<const RUNS: usize>(BTreeMap<i64, i64>);

impl<const RUNS: usize> EarliestTimes<RUNS> {
    pub(super) fn count(&mut self, time: Time, change: i64) {
        let is_too_late = self.0.len() >= RUNS
            && self
                .0
                .last_key_value()
                .is_some_and(|(&last, _runs)| time.0 > last);
        if is_too_late {
            return;
        }
        let runs = self.0.entry(time.0).or_default();
        *runs += change;
        if *runs <= 0 {
            self.0.remove(&time.0);
        }
        if self.0.len() > RUNS {
            self.0.pop_last();
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (&time, &runs) in &other.0 {
            self.count(Time(time), runs);
        }
    }

    pub(super) fn first(&self) -> Option<Time> {
        self.0.keys().next().copied().map(Time)
    }

    /// The time of run number `RUNS`.
    pub(super) fn established_at(&self) -> Option<Time> {
        let mut total = 0;
        for (&time, &runs) in &self.0 {
            total += runs;
            if total >= RUNS as i64 {
                return Some(Time(time));
            }
        }
        None
    }
}
