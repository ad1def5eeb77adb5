//! A run's rows, found by the step that they belong to.

use foldhash::HashMap;

use crate::{Action, Candidate, Commitment, Decision, Influence, Run, SpanId};

pub struct Index<'r> {
    decisions: HashMap<SpanId, &'r Decision>,
    candidates: HashMap<SpanId, Vec<&'r Candidate>>,
    influences: HashMap<SpanId, Vec<&'r Influence>>,
    commitments: HashMap<SpanId, Vec<&'r Commitment>>,
    names: HashMap<SpanId, &'r str>,
}

fn grouped<R>(rows: &[R], key: impl Fn(&R) -> SpanId) -> HashMap<SpanId, Vec<&R>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::default();
    rows.iter()
        .for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups
}

impl<'r> Index<'r> {
    pub fn new(run: &'r Run) -> Self {
        let actions = run.actions.iter().map(|it| (it.span_id, it.name.as_str()));
        Self {
            decisions: run
                .decisions
                .iter()
                .map(|it| (it.decision_id, it))
                .collect(),
            candidates: grouped(&run.candidates, |it| it.decision_id),
            influences: grouped(&run.influences, |it| it.to_span_id),
            commitments: grouped(&run.commitments, |it| it.span_id),
            names: actions
                .chain(
                    run.observations
                        .iter()
                        .map(|it| (it.span_id, it.source.as_str())),
                )
                .collect(),
        }
    }

    pub fn decision_of(&self, action: &Action) -> Option<&'r Decision> {
        self.decisions.get(&action.decision_id?).copied()
    }

    pub fn candidates(&self, decision: Option<SpanId>) -> &[&'r Candidate] {
        decision
            .and_then(|id| self.candidates.get(&id))
            .map_or(&[], Vec::as_slice)
    }

    /// What fed this step.
    pub fn influences(&self, step: SpanId) -> &[&'r Influence] {
        self.influences.get(&step).map_or(&[], Vec::as_slice)
    }

    pub fn commitments(&self, step: SpanId) -> &[&'r Commitment] {
        self.commitments.get(&step).map_or(&[], Vec::as_slice)
    }

    /// The tool or observation that a value came from.
    pub fn source_of(&self, influence: &'r Influence) -> Option<&'r str> {
        influence
            .from_name
            .as_deref()
            .or_else(|| self.names.get(&influence.from_span_id?).copied())
    }
}
