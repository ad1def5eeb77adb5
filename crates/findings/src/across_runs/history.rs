//! What is remembered of all the runs that a workflow has had.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::first_write::FirstUses;
use super::outlier::UsualSizes;
use super::profile::RunProfile;
use crate::day::Day;

const MAX_DAYS: usize = 400;

/// It names no run and holds no value of one, so like the aggregates it outlives them. The catalog
/// stores it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkflowHistory {
    runs_by_day: BTreeMap<Day, u64>,
    pub first_uses: FirstUses,
    pub usual_sizes: UsualSizes,
}

impl WorkflowHistory {
    pub fn add(&mut self, run: &RunProfile) {
        *self.runs_by_day.entry(Day::of(run.began_at)).or_default() += 1;
        if let Some(ended_at) = run.ended_whole_at {
            self.first_uses.count_run(ended_at, 1);
        }
        for call in &run.first_calls {
            self.first_uses.note_call(&call.name, call.called_at);
        }
        self.usual_sizes.count(&run.sizes, 1);
    }

    /// Takes back a version of a run that a new one replaces.
    pub fn subtract(&mut self, run: &RunProfile) {
        let day = Day::of(run.began_at);
        match self.runs_by_day.get_mut(&day) {
            Some(runs) if *runs > 1 => *runs -= 1,
            _ => _ = self.runs_by_day.remove(&day),
        }
        if let Some(ended_at) = run.ended_whole_at {
            self.first_uses.count_run(ended_at, -1);
        }
        self.usual_sizes.count(&run.sizes, -1);
    }

    pub fn merge(&mut self, other: &Self) {
        for (&day, &runs) in &other.runs_by_day {
            *self.runs_by_day.entry(day).or_default() += runs;
        }
        while self.runs_by_day.len() > MAX_DAYS {
            self.runs_by_day.pop_first();
        }
        self.first_uses.merge(&other.first_uses);
        self.usual_sizes.merge(&other.usual_sizes);
    }

    /// How many runs began on that day or later, whether or not they are still stored.
    pub fn runs_since(&self, day: Day) -> u64 {
        self.runs_by_day.range(day..).map(|(_day, runs)| runs).sum()
    }
}
