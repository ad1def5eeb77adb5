//! An established workflow used a write that it had never used.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_model::{Effect, Run, SpanId, Status, Text, Time};

use super::earliest_times::EarliestTimes;

/// A workflow is new until this many of its runs have ended. Only whole records count, since any other
/// may hide the write.
const ESTABLISHED_RUNS: usize = 100;
/// The rule says nothing of further tools.
const MAX_TOOLS: usize = 500;

/// A run's first call of one tool.
pub struct FirstCall {
    pub name: Text,
    pub called_at: Time,
    pub span_id: SpanId,
    pub effect: Effect,
}

pub(super) fn first_calls(run: &Run, began_at: Time) -> Vec<FirstCall> {
    let has_own_times = run.overview.started_at == Some(began_at);
    let mut calls = Vec::new();
    for action in &run.actions {
        if action.status == Status::Skipped {
            continue;
        }
        let called_at = match action.started_at {
            Some(started_at) if has_own_times => started_at,
            _ => began_at,
        };
        calls.push(FirstCall {
            name: action.name.clone(),
            called_at,
            span_id: action.span_id,
            effect: action.effect,
        });
    }
    // The sort is stable, so each tool keeps its first call.
    calls.sort_by(|left, right| left.name.cmp(&right.name));
    calls.dedup_by(|later, earlier| later.name == earlier.name);
    calls.shrink_to_fit();
    calls
}

/// When a workflow first called each tool. Reads are included, so that an old tool is not taken for a
/// new one when it is declared a write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstUses {
    ends: EarliestTimes<ESTABLISHED_RUNS>,
    tools: BTreeMap<Text, i64>,
}

impl FirstUses {
    /// Counts a whole run, or takes one back. A call that has been seen stays seen.
    pub(super) fn count_run(&mut self, ended_at: Time, change: i64) {
        self.ends.count(ended_at, change);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.ends.merge(&other.ends);
        for (name, &called_at) in &other.tools {
            self.note_call(name, Time(called_at));
        }
    }

    pub fn note_call(&mut self, name: &Text, called_at: Time) {
        if let Some(first) = self.tools.get_mut(name) {
            *first = called_at.0.min(*first);
        } else if self.tools.len() < MAX_TOOLS {
            self.tools.insert(name.clone(), called_at.0);
        }
    }

    /// True if no earlier call of the tool is known. This call must have been added.
    pub fn is_first(&self, name: &str, called_at: Time) -> bool {
        self.tools.get(name) == Some(&called_at.0)
    }

    /// Whether the rule fires on a write.
    pub fn fires_on(&self, name: &str, called_at: Time) -> bool {
        let established_at = self.ends.established_at();
        self.is_first(name, called_at) && established_at.is_some_and(|time| time < called_at)
    }
}
