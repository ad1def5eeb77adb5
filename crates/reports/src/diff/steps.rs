//! Lists the steps of a run that a diff compares.

use schemars::JsonSchema;
use serde::Serialize;
use untaken_model::{
    Action, Approval, Decision, Index, Observation, Picker, Run, RunId, SpanId, Text,
};

/// Identifies a step of a run.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Place")]
pub struct StepRef {
    /// `action`, `decision`, `observation` or `outcome`.
    pub kind: &'static str,
    pub name: Text,
    pub run_id: RunId,
    pub span_id: Option<SpanId>,
    /// The action's position in its run. Null for the other kinds of step.
    pub position: Option<i64>,
}

/// A step to be aligned with a step of the other run, with access to the rest of its own run.
#[derive(Clone, Copy)]
pub(super) struct AlignedStep<'r> {
    pub(super) event: Event<'r>,
    pub(super) run: &'r Run,
    pub(super) index: &'r Index<'r>,
}

#[derive(Clone, Copy)]
pub(super) enum Event<'r> {
    Observation(&'r Observation),
    Decision(&'r Decision),
    Action(&'r Action),
    /// A call that was held for approval and never made.
    HeldCall(&'r Approval),
    /// The end of the run.
    Outcome,
}

impl<'r> AlignedStep<'r> {
    /// A held call counts as an action, so that it lines up with a call that was made.
    pub(super) fn kind(&self) -> &'static str {
        match self.event {
            Event::Observation(_) => "observation",
            Event::Decision(_) => "decision",
            Event::Action(_) | Event::HeldCall(_) => "action",
            Event::Outcome => "outcome",
        }
    }

    pub(super) fn name(&self) -> &'r str {
        match self.event {
            Event::Observation(observation) => &observation.source,
            Event::Decision(decision) => &decision.name,
            Event::Action(action) => &action.name,
            Event::HeldCall(approval) => approval
                .action
                .as_deref()
                .unwrap_or("a request for approval"),
            Event::Outcome => "the end",
        }
    }

    pub(super) fn is_call(&self) -> bool {
        matches!(self.event, Event::Action(_) | Event::HeldCall(_))
    }

    pub(super) fn action(&self) -> Option<&'r Action> {
        match self.event {
            Event::Action(action) => Some(action),
            _ => None,
        }
    }

    pub(super) fn to_ref(self) -> StepRef {
        let span_id = match self.event {
            Event::Observation(observation) => Some(observation.span_id),
            Event::Decision(decision) => Some(decision.decision_id),
            Event::Action(action) => Some(action.span_id),
            Event::HeldCall(approval) => Some(approval.span_id),
            Event::Outcome => None,
        };
        StepRef {
            kind: self.kind(),
            name: self.name().into(),
            run_id: self.run.run_id,
            span_id,
            position: self.action().map(|action| action.position),
        }
    }
}

/// Returns the steps of all the runs in order. `indexes` has the index of each run.
pub(super) fn steps_of_runs<'r>(runs: &'r [Run], indexes: &'r [Index<'r>]) -> Vec<AlignedStep<'r>> {
    let mut steps = Vec::new();
    for (run, index) in runs.iter().zip(indexes) {
        for event in events_in_order(run) {
            steps.push(AlignedStep { event, run, index });
        }
    }
    steps
}

fn events_in_order(run: &Run) -> impl Iterator<Item = Event<'_>> {
    // Each event is paired with the number of actions that came before it.
    let mut events = Vec::new();
    for observation in &run.observations {
        events.push((observation.after_position, Event::Observation(observation)));
    }
    for decision in &run.decisions {
        // A model's choice is compared as part of the action that it led to. A turn in which the
        // model only talks is prose, which is not compared.
        // A retrieval is compared as its observation.
        if decision.picker != Some(Picker::Model) && !decision.is_retrieval() {
            events.push((decision.after_position, Event::Decision(decision)));
        }
    }
    for approval in &run.approvals {
        if approval.action_span_id.is_none() {
            events.push((approval.after_position, Event::HeldCall(approval)));
        }
    }
    for action in &run.actions {
        events.push((action.position - 1, Event::Action(action)));
    }
    // The sort is stable, so events with the same number stay in the order above.
    events.sort_by_key(|(actions_before, _)| *actions_before);
    events
        .into_iter()
        .map(|(_, event)| event)
        .chain([Event::Outcome])
}
