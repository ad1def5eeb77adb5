//! What an agent has done so far, from which a step's place and links are worked out.

use std::collections::BTreeMap;

use opentelemetry::trace::SpanId;
use serde::{Deserialize, Serialize};

use crate::approval::Grant;
use crate::{Status, scope};

/// Everything is keyed by a name in the code, so a long run does not make it grow.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Each planned action, and whether its place is taken.
    plan: Vec<(String, bool)>,
    iteration: i64,
    app_counts: bool,
    /// For each selected name, the decision that waits for its action.
    selected: BTreeMap<String, u64>,
    /// The latest observation or success, and the latest failure, of each name.
    results: BTreeMap<String, u64>,
    failures: BTreeMap<String, u64>,
    /// What the next step is to be marked with.
    consumed: Vec<u64>,
    recovers: Option<u64>,
    #[serde(skip)]
    pub(crate) outcome: Option<Status>,
    #[serde(skip)]
    pub(crate) is_paused: bool,
    #[serde(skip)]
    pub(crate) grant: Option<Grant>,
}

/// Names can be data, such as the ids of documents, and then the oldest in the alphabet make room.
const MAX_NAMES: usize = 10_000;

fn number(id: SpanId) -> u64 {
    u64::from_be_bytes(id.to_bytes())
}

fn remember(names: &mut BTreeMap<String, u64>, name: &str, id: SpanId) {
    if names.len() >= MAX_NAMES {
        names.pop_first();
    }
    names.insert(name.into(), number(id));
}

impl Progress {
    pub(crate) fn new(plan: &[String]) -> Self {
        Self {
            plan: plan.iter().map(|name| (name.clone(), false)).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn next_iteration(&mut self) -> i64 {
        self.iteration += i64::from(!self.app_counts);
        self.iteration
    }

    pub(crate) fn decided<'n>(
        &mut self,
        decision: SpanId,
        candidates: impl Iterator<Item = (&'n str, bool)>,
    ) {
        for (name, is_selected) in candidates {
            if is_selected {
                remember(&mut self.selected, name, decision)
            } else {
                _ = self.selected.remove(name)
            }
        }
    }

    pub(crate) fn decision_for(&self, action: &str) -> Option<SpanId> {
        self.selected.get(action).map(|&id| id.into())
    }

    /// The index of the place, and how it reads. `None` where there is no plan.
    pub(crate) fn take_place(&mut self, action: &str) -> Option<(Option<usize>, String)> {
        self.plan.first()?;
        let Some(index) = self
            .plan
            .iter()
            .position(|(name, is_taken)| name == action && !is_taken)
        else {
            return Some((None, "unplanned".into()));
        };
        self.plan[index].1 = true;
        Some((Some(index), format!("{}/{}", index + 1, self.plan.len())))
    }

    pub(crate) fn acted(&mut self, action: &str, id: SpanId, place: Option<usize>, status: Status) {
        match status {
            Status::Success | Status::Partial => {
                self.selected.remove(action);
                return self.observed(action, id);
            }
            Status::Failed | Status::Skipped => remember(&mut self.failures, action, id),
            _ => {}
        }
        place
            .into_iter()
            .for_each(|place| self.plan[place].1 = false);
    }

    pub(crate) fn observed(&mut self, source: &str, id: SpanId) {
        remember(&mut self.results, source, id);
    }

    pub(crate) fn result_of(&self, source: &str) -> Option<SpanId> {
        self.results.get(source).map(|&id| id.into())
    }

    pub(crate) fn consume_next(&mut self, id: SpanId) {
        if !self.consumed.contains(&number(id)) {
            self.consumed.push(number(id));
        }
    }

    pub(crate) fn take_consumed(&mut self) -> Vec<SpanId> {
        self.consumed.drain(..).map(SpanId::from).collect()
    }

    pub(crate) fn take_recovery(&mut self) -> Option<SpanId> {
        self.recovers.take().map(SpanId::from)
    }
}

fn with_progress(change: impl FnOnce(&mut Progress)) {
    scope::current()
        .into_iter()
        .zip([change])
        .for_each(|(scope, change)| change(&mut scope.agent.progress.lock()));
}

/// Says how the current workflow ends.
pub fn outcome(status: Status) {
    with_progress(|progress| progress.outcome = Some(status));
}

/// Sets the turn of the agent's loop for the decisions that follow. Until it is called, each decision is a turn.
pub fn iteration(number: u32) {
    with_progress(|progress| (progress.iteration, progress.app_counts) = (number.into(), true));
}

/// Marks the next action as making good this tool's latest failure.
pub fn recover(tool: &str) {
    with_progress(|progress| progress.recovers = progress.failures.get(tool).copied());
}
