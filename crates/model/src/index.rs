//! Looks up a run's rows by the step that they belong to.

use foldhash::{HashMap, HashMapExt};

use crate::action::Action;
use crate::commitment::Commitment;
use crate::decision::{Candidate, Decision};
use crate::gap::Gap;
use crate::id::SpanId;
use crate::influence::Influence;
use crate::run::Run;

/// The rows of one run, keyed by the span id of their step.
pub struct Index<'r> {
    decisions: HashMap<SpanId, &'r Decision>,
    candidates: HashMap<SpanId, Vec<&'r Candidate>>,
    influences: HashMap<SpanId, Vec<&'r Influence>>,
    commitments: HashMap<SpanId, Vec<&'r Commitment>>,
    gaps: HashMap<SpanId, Vec<&'r Gap>>,
    first_gap_of_each_kind: Vec<&'r Gap>,
    /// The name of each action and decision, and the source of each observation.
    step_names: HashMap<SpanId, &'r str>,
}

impl<'r> Index<'r> {
    pub fn new(run: &'r Run) -> Self {
        let mut decisions = HashMap::with_capacity(run.decisions.len());
        for decision in &run.decisions {
            decisions.insert(decision.decision_id, decision);
        }

        let mut step_names = HashMap::with_capacity(run.actions.len() + run.observations.len());
        for action in &run.actions {
            step_names.insert(action.span_id, action.name.as_str());
        }
        for decision in &run.decisions {
            step_names
                .entry(decision.decision_id)
                .or_insert(decision.name.as_str());
        }
        for observation in &run.observations {
            step_names.insert(observation.span_id, observation.source.as_str());
        }

        let mut gaps: HashMap<SpanId, Vec<&Gap>> = HashMap::new();
        let mut first_gap_of_each_kind: Vec<&Gap> = Vec::new();
        for gap in &run.gaps {
            if let Some(span_id) = gap.span_id {
                gaps.entry(span_id).or_default().push(gap);
            }
            if first_gap_of_each_kind
                .iter()
                .all(|first| first.kind != gap.kind)
            {
                first_gap_of_each_kind.push(gap);
            }
        }

        Self {
            gaps,
            first_gap_of_each_kind,
            decisions,
            candidates: group_by_step(&run.candidates, |candidate| candidate.decision_id),
            influences: group_by_step(&run.influences, |influence| influence.to_span_id),
            commitments: group_by_step(&run.commitments, |commitment| commitment.span_id),
            step_names,
        }
    }

    /// The decision that led to an action.
    pub fn decision_of(&self, action: &Action) -> Option<&'r Decision> {
        self.decisions.get(&action.decision_id?).copied()
    }

    /// The candidates of a decision. The list is empty if `decision_id` is `None`.
    pub fn candidates(&self, decision_id: Option<SpanId>) -> &[&'r Candidate] {
        let Some(decision_id) = decision_id else {
            return &[];
        };
        self.candidates.get(&decision_id).map_or(&[], Vec::as_slice)
    }

    /// The influences that lead to a step, which say where its inputs came from.
    pub fn influences(&self, step: SpanId) -> &[&'r Influence] {
        self.influences.get(&step).map_or(&[], Vec::as_slice)
    }

    /// The commitments that a step made.
    pub fn commitments(&self, step: SpanId) -> &[&'r Commitment] {
        self.commitments.get(&step).map_or(&[], Vec::as_slice)
    }

    /// The gaps that are about one step.
    pub fn gaps(&self, step: SpanId) -> &[&'r Gap] {
        self.gaps.get(&step).map_or(&[], Vec::as_slice)
    }

    /// In the run's order. A run can have a gap for every step, but has only a few kinds.
    pub fn first_gap_of_each_kind(&self) -> &[&'r Gap] {
        &self.first_gap_of_each_kind
    }

    /// The name of the tool or observation that an influence came from.
    pub fn source_of(&self, influence: &'r Influence) -> Option<&'r str> {
        // A result from another trace has no step in this run, so the influence carries its name.
        if let Some(name) = &influence.from_name {
            return Some(name);
        }
        self.step_names.get(&influence.from_span_id?).copied()
    }
}

fn group_by_step<R>(rows: &[R], step_of: impl Fn(&R) -> SpanId) -> HashMap<SpanId, Vec<&R>> {
    let mut groups: HashMap<SpanId, Vec<&R>> = HashMap::new();
    for row in rows {
        groups.entry(step_of(row)).or_default().push(row);
    }
    groups
}
