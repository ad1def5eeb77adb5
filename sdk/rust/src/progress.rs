//! Tracks what an agent has done so far. A new step gets its plan position, its iteration and its
//! links to earlier steps from here.

use std::collections::BTreeMap;

use opentelemetry::trace::SpanId;
use serde::{Deserialize, Serialize};
use untaken_vocabulary::Status;

use crate::approval::AnsweredApproval;

/// Names usually come from the app's code, so there are few of them however long a run is. This
/// limit is for an app that uses data as names, such as the ids of documents.
const MAX_NAMES: usize = 10_000;

/// This is serialised into resume tokens, which apps store, so never remove or rename a serialised
/// field. Span ids are held as numbers, because `SpanId` cannot be serialised.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The slots of the plan. Each has an action's name, and is true once an action has taken it.
    plan: Vec<(String, bool)>,
    iteration: i64,
    /// True once the app has set the iteration itself, which stops the automatic counting.
    app_counts: bool,
    /// For each selected candidate, the decision that has not yet led to a successful action.
    selected: SpansByName,
    /// The latest observation or successful action of each name.
    results: SpansByName,
    /// The latest failed or skipped action of each name.
    failures: SpansByName,
    /// The results that the next decision or action consumes.
    consumed: Vec<u64>,
    /// The failed action from which the next action recovers.
    recovers: Option<u64>,
    /// The status that the app has set for the run.
    #[serde(skip)]
    pub(crate) outcome: Option<Status>,
    /// True once a call has had to wait for an approval.
    #[serde(skip)]
    pub(crate) is_paused: bool,
    /// An answer that no successful call has used yet.
    #[serde(skip)]
    pub(crate) unused_approval: Option<AnsweredApproval>,
}

/// Where an action stands in its agent's plan.
pub(crate) struct PlanPosition {
    /// The index of the slot that the action took. An unplanned action has none.
    pub(crate) slot: Option<usize>,
    /// The text that is recorded, such as `4/7` or `unplanned`.
    pub(crate) label: String,
}

impl Progress {
    pub(crate) fn new(plan: &[String]) -> Self {
        Self {
            plan: plan.iter().map(|name| (name.clone(), false)).collect(),
            ..Self::default()
        }
    }

    /// Returns the iteration of a decision that is starting.
    pub(crate) fn next_iteration(&mut self) -> i64 {
        if !self.app_counts {
            self.iteration += 1;
        }
        self.iteration
    }

    pub(crate) fn set_iteration(&mut self, number: u32) {
        self.iteration = number.into();
        self.app_counts = true;
    }

    /// Links the next action that is named `candidate` to `decision`.
    pub(crate) fn mark_selected(&mut self, candidate: &str, decision: SpanId) {
        self.selected.insert(candidate, decision);
    }

    /// Cancels any earlier decision's selection of `candidate`.
    pub(crate) fn mark_rejected(&mut self, candidate: &str) {
        self.selected.remove(candidate);
    }

    pub(crate) fn decision_for(&self, action: &str) -> Option<SpanId> {
        self.selected.get(action)
    }

    /// Takes the first free slot with the action's name. Returns `None` if there is no plan.
    pub(crate) fn take_plan_position(&mut self, action: &str) -> Option<PlanPosition> {
        if self.plan.is_empty() {
            return None;
        }
        let plan_length = self.plan.len();
        for (index, (name, is_taken)) in self.plan.iter_mut().enumerate() {
            if name == action && !*is_taken {
                *is_taken = true;
                return Some(PlanPosition {
                    slot: Some(index),
                    label: format!("{}/{plan_length}", index + 1),
                });
            }
        }
        Some(PlanPosition {
            slot: None,
            label: "unplanned".into(),
        })
    }

    /// Notes how an action ended. Unless it succeeded, its slot in the plan becomes free again.
    pub(crate) fn finish_action(
        &mut self,
        action: &str,
        span_id: SpanId,
        plan_slot: Option<usize>,
        status: Status,
    ) {
        if matches!(status, Status::Success | Status::Partial) {
            self.selected.remove(action);
            self.add_result(action, span_id);
            return;
        }
        if matches!(status, Status::Failed | Status::Skipped) {
            self.failures.insert(action, span_id);
        }
        if let Some(index) = plan_slot {
            let (_, is_taken) = &mut self.plan[index];
            *is_taken = false;
        }
    }

    pub(crate) fn add_result(&mut self, source: &str, span_id: SpanId) {
        self.results.insert(source, span_id);
    }

    pub(crate) fn latest_result(&self, source: &str) -> Option<SpanId> {
        self.results.get(source)
    }

    pub(crate) fn consume_in_next_step(&mut self, result_span: SpanId) {
        let number = span_id_to_number(result_span);
        if !self.consumed.contains(&number) {
            self.consumed.push(number);
        }
    }

    pub(crate) fn take_consumed(&mut self) -> Vec<SpanId> {
        self.consumed.drain(..).map(SpanId::from).collect()
    }

    pub(crate) fn recover_in_next_action(&mut self, failed_tool: &str) {
        self.recovers = self.failures.get(failed_tool).map(span_id_to_number);
    }

    pub(crate) fn take_failure_to_recover(&mut self) -> Option<SpanId> {
        self.recovers.take().map(SpanId::from)
    }
}

/// One span id for each of at most [`MAX_NAMES`] names.
#[derive(Clone, Default, Serialize, Deserialize)]
struct SpansByName(BTreeMap<String, u64>);

impl SpansByName {
    /// When the map is full, this first evicts the name that comes first in the alphabet.
    fn insert(&mut self, name: &str, span_id: SpanId) {
        if self.0.len() >= MAX_NAMES {
            self.0.pop_first();
        }
        self.0.insert(name.into(), span_id_to_number(span_id));
    }

    fn get(&self, name: &str) -> Option<SpanId> {
        self.0.get(name).copied().map(SpanId::from)
    }

    fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }
}

/// The inverse of `SpanId::from`.
pub(crate) fn span_id_to_number(span_id: SpanId) -> u64 {
    u64::from_be_bytes(span_id.to_bytes())
}
