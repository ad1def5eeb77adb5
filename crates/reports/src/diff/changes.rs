//! Finds the ways in which two aligned steps differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use untaken_model::{
    Action, ApprovalStatus, Candidate, CommitmentKind, Decision, Index, Observation, Picker,
    PolicyOutcome, Status, Text,
};
use untaken_vocabulary::closed_set;

use super::align::AlignedPair;
use super::steps::{AlignedStep, Event};
use super::values::differing_parts;
use crate::restrictions::{closing_reason, restricting_outcome};

closed_set! {
    ChangeKind {
        Candidates = "candidates",
        Constraint = "constraint",
        Choice = "choice",
        Arguments = "arguments",
        Permission = "permission",
        Result = "result",
        Commitment = "commitment",
        Outcome = "outcome",
        /// Only run B has the step.
        Added = "added",
        /// Only run A has the step.
        Removed = "removed",
    }
}

impl ChangeKind {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Candidates => "the candidates differ",
            Self::Constraint => "different constraints fired",
            Self::Choice => "the choice differs",
            Self::Arguments => "the arguments differ",
            Self::Permission => "the permission differs",
            Self::Result => "the result differs",
            Self::Commitment => "the commitment differs",
            Self::Outcome => "the outcome differs",
            Self::Added => "an added step",
            Self::Removed => "a removed step",
        }
    }
}

/// One way in which a step differs between two runs.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Change")]
pub struct StepChange {
    pub kind: ChangeKind,
    /// What run A had, without the parts that both runs share.
    pub a: String,
    /// What run B had, without the parts that both runs share.
    pub b: String,
    /// True if the values differ only in what their summaries leave out, so that `a` and `b` cannot
    /// show the difference.
    #[serde(skip)]
    pub has_equal_summaries: bool,
    /// True if nothing is seen to differ but ids and masked values.
    #[serde(skip)]
    pub is_only_identifiers: bool,
}

/// Returns the differences within a pair of steps. A cause is listed before its effects.
pub(super) fn find_changes(pair: AlignedPair<'_>) -> Vec<StepChange> {
    let mut changes = ChangeList::default();
    match pair {
        AlignedPair::Both(a, b) => changes.compare_steps(a, b),
        AlignedPair::OnlyA(a) => changes.push(ChangeKind::Removed, a.name(), "nothing"),
        AlignedPair::OnlyB(b) => changes.push(ChangeKind::Added, "nothing", b.name()),
    }
    changes.0
}

#[derive(Default)]
struct ChangeList(Vec<StepChange>);

impl ChangeList {
    fn push(&mut self, kind: ChangeKind, a: impl Into<String>, b: impl Into<String>) {
        self.0.push(StepChange {
            kind,
            a: a.into(),
            b: b.into(),
            has_equal_summaries: false,
            is_only_identifiers: false,
        });
    }

    fn push_if_different(&mut self, kind: ChangeKind, a: String, b: String) {
        if a != b {
            self.push(kind, a, b);
        }
    }

    /// Adds a change that lists what each set has and the other lacks, if there is anything.
    fn push_set_difference(
        &mut self,
        kind: ChangeKind,
        a: &BTreeSet<String>,
        b: &BTreeSet<String>,
    ) {
        let describe = |own: &BTreeSet<String>, other: &BTreeSet<String>| {
            if own.is_subset(other) {
                format!("without {}", join_or_none(other.difference(own)))
            } else {
                join_or_none(own.difference(other))
            }
        };
        if a != b {
            self.push(kind, describe(a, b), describe(b, a));
        }
    }

    /// Adds a change for two values whose digests differ, given their summaries.
    fn push_different_values(&mut self, kind: ChangeKind, a: Option<&str>, b: Option<&str>) {
        const NOT_SHOWN: &str = "differs in a part that the summary does not show";
        self.0.push(match differing_parts(a, b) {
            Some(parts) => StepChange {
                kind,
                a: parts.a,
                b: parts.b,
                has_equal_summaries: false,
                is_only_identifiers: parts.are_only_identifiers,
            },
            None => StepChange {
                kind,
                a: NOT_SHOWN.into(),
                b: NOT_SHOWN.into(),
                has_equal_summaries: true,
                is_only_identifiers: true,
            },
        });
    }

    fn compare_steps(&mut self, a: AlignedStep<'_>, b: AlignedStep<'_>) {
        match (a.event, b.event) {
            (Event::Decision(decision_a), Event::Decision(decision_b)) => {
                let candidates_a = candidates_of(decision_a, a.index);
                let candidates_b = candidates_of(decision_b, b.index);
                self.compare_candidates(candidates_a, candidates_b);
                self.push_if_different(
                    ChangeKind::Choice,
                    describe_selection(candidates_a),
                    describe_selection(candidates_b),
                );
                if decision_a.is_guardrail() && decision_b.is_guardrail() {
                    self.push_if_different(
                        ChangeKind::Permission,
                        join_or_none(decision_a.policy_outcome),
                        join_or_none(decision_b.policy_outcome),
                    );
                }
            }
            (Event::Action(action_a), Event::Action(action_b)) => {
                let offered_a = offered_to_model(action_a, a.index);
                let offered_b = offered_to_model(action_b, b.index);
                if !offered_a.is_empty() && !offered_b.is_empty() {
                    self.compare_candidates(offered_a, offered_b);
                }
                if a.name() != b.name() {
                    self.push(ChangeKind::Choice, a.name(), b.name());
                    return;
                }
                self.compare_calls(action_a, action_b);
                self.push_if_different(
                    ChangeKind::Commitment,
                    describe_commitments(action_a, a.index),
                    describe_commitments(action_b, b.index),
                );
            }
            (Event::HeldCall(_), _) | (_, Event::HeldCall(_)) => self.compare_held_calls(a, b),
            (Event::Observation(observation_a), Event::Observation(observation_b)) => {
                let documents_a = a.index.candidates(Some(observation_a.span_id));
                let documents_b = b.index.candidates(Some(observation_b.span_id));
                if documents_a.is_empty()
                    || documents_b.is_empty()
                    || !self.compare_documents(documents_a, documents_b)
                {
                    self.compare_observations(observation_a, observation_b);
                }
            }
            // Only steps of the same kind are paired, so these are the outcomes of the two runs.
            // A resumed run's status is known only if it was read with the rest of its thread.
            _ => self.push_if_different(
                ChangeKind::Outcome,
                a.run.overview.status.to_string(),
                b.run.overview.status.to_string(),
            ),
        }
    }

    /// Compares which candidates there were, and then how the shared ones were closed.
    fn compare_candidates(&mut self, a: &[&Candidate], b: &[&Candidate]) {
        let names_a = candidate_names(a);
        let names_b = candidate_names(b);
        self.push_set_difference(ChangeKind::Candidates, &names_a, &names_b);

        let closed_a = describe_closed_candidates(a, &names_b);
        let closed_b = describe_closed_candidates(b, &names_a);
        let names: BTreeSet<&str> = closed_a.keys().chain(closed_b.keys()).copied().collect();
        let mut texts_a = Vec::new();
        let mut texts_b = Vec::new();
        for name in names {
            if closed_a.get(name) != closed_b.get(name) {
                texts_a.push(describe_closing(name, closed_a.get(name)));
                texts_b.push(describe_closing(name, closed_b.get(name)));
            }
        }
        self.push_if_different(
            ChangeKind::Constraint,
            texts_a.join(", "),
            texts_b.join(", "),
        );
    }

    /// Compares the arguments, the permission and the result of two calls of the same tool.
    fn compare_calls(&mut self, a: &Action, b: &Action) {
        if digests_differ(&a.args_digest, &b.args_digest) {
            self.push_different_values(ChangeKind::Arguments, a.args.as_deref(), b.args.as_deref());
        }
        self.compare_permissions(Event::Action(a), Event::Action(b));

        let status_a = describe_status(a);
        let status_b = describe_status(b);
        if status_a != status_b {
            self.push(ChangeKind::Result, status_a, status_b);
        } else if a.status != Status::Failed && digests_differ(&a.result_digest, &b.result_digest) {
            self.push_different_values(
                ChangeKind::Result,
                a.result_summary.as_deref(),
                b.result_summary.as_deref(),
            );
        }
    }

    /// Compares two calls, at least one of which was held for approval and never made.
    fn compare_held_calls(&mut self, a: AlignedStep<'_>, b: AlignedStep<'_>) {
        if a.name() != b.name() {
            self.push(ChangeKind::Choice, a.name(), b.name());
            return;
        }
        self.compare_permissions(a.event, b.event);
    }

    fn compare_permissions(&mut self, a: Event<'_>, b: Event<'_>) {
        if Restrictions::of(a) != Restrictions::of(b) {
            self.push(
                ChangeKind::Permission,
                describe_permission(a),
                describe_permission(b),
            );
        }
    }

    /// Compares which documents two retrievals kept, and their editions. Returns whether they differ.
    fn compare_documents(&mut self, a: &[&Candidate], b: &[&Candidate]) -> bool {
        let count_before = self.0.len();
        let editions_a = editions_of_kept_documents(a);
        let editions_b = editions_of_kept_documents(b);
        let names_a = editions_a.keys().map(ToString::to_string).collect();
        let names_b = editions_b.keys().map(ToString::to_string).collect();
        self.push_set_difference(ChangeKind::Choice, &names_a, &names_b);

        for (name, digests_a) in &editions_a {
            if let Some(digests_b) = editions_b.get(name)
                && !digests_a.is_empty()
                && !digests_b.is_empty()
                && digests_a != digests_b
            {
                self.push(
                    ChangeKind::Result,
                    *name,
                    format!("{name} with another text"),
                );
            }
        }
        self.0.len() > count_before
    }

    fn compare_observations(&mut self, a: &Observation, b: &Observation) {
        if digests_differ(&a.result_digest, &b.result_digest) {
            self.push_different_values(
                ChangeKind::Result,
                a.result_summary.as_deref(),
                b.result_summary.as_deref(),
            );
        }
    }
}

/// The digests of the texts under each name. The chunks of one file may share a name.
fn editions_of_kept_documents<'r>(
    documents: &[&'r Candidate],
) -> BTreeMap<&'r str, BTreeSet<&'r str>> {
    let mut editions: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for document in documents.iter().filter(|document| document.selected) {
        let digests = editions.entry(&document.name).or_default();
        digests.extend(document.digest.as_deref());
    }
    editions
}

/// A missing digest is not evidence of a difference.
fn digests_differ(a: &Option<Text>, b: &Option<Text>) -> bool {
    a.is_some() && b.is_some() && a != b
}

fn candidates_of<'r>(decision: &Decision, index: &'r Index<'r>) -> &'r [&'r Candidate] {
    index.candidates(Some(decision.decision_id))
}

/// Returns the tools that a model was offered when it chose the action, if a model chose it.
fn offered_to_model<'r>(action: &Action, index: &'r Index<'r>) -> &'r [&'r Candidate] {
    match index.decision_of(action) {
        Some(decision) if decision.picker == Some(Picker::Model) => candidates_of(decision, index),
        _ => &[],
    }
}

fn candidate_names(candidates: &[&Candidate]) -> BTreeSet<String> {
    candidates
        .iter()
        .map(|candidate| candidate.name.to_string())
        .collect()
}

fn describe_selection(candidates: &[&Candidate]) -> String {
    let selected = candidates.iter().filter(|candidate| candidate.selected);
    join_or_none(selected.map(|candidate| &candidate.name))
}

/// Says why each candidate that the other run had too was closed, as in "too_slow by sla".
fn describe_closed_candidates<'r>(
    candidates: &[&'r Candidate],
    names_in_other_run: &BTreeSet<String>,
) -> BTreeMap<&'r str, BTreeSet<String>> {
    let mut reasons: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for candidate in candidates {
        let name = candidate.name.as_str();
        if let Some(reason) = closing_reason(candidate)
            && names_in_other_run.contains(name)
        {
            let description = match &candidate.constraint_name {
                Some(constraint) => format!("{reason} by {constraint}"),
                None => reason.to_string(),
            };
            reasons.entry(name).or_default().insert(description);
        }
    }
    reasons
}

fn describe_closing(name: &str, reasons: Option<&BTreeSet<String>>) -> String {
    match reasons {
        Some(reasons) => format!("{name} {}", join_or_none(reasons)),
        None => format!("{name} open"),
    }
}

/// What stood between a call and its being made. A call that a policy simply allowed behaves like
/// one that no policy judged.
#[derive(PartialEq)]
struct Restrictions {
    policy: Option<PolicyOutcome>,
    approval: Option<ApprovalStatus>,
}

impl Restrictions {
    fn of(event: Event<'_>) -> Self {
        match event {
            Event::Action(action) => Self {
                policy: restricting_outcome(action),
                approval: action.approval_status,
            },
            Event::HeldCall(request) => Self {
                policy: None,
                approval: Some(request.status),
            },
            _ => Self {
                policy: None,
                approval: None,
            },
        }
    }
}

fn describe_permission(event: Event<'_>) -> String {
    let mut parts = Vec::new();
    if let Event::Action(action) = event
        && let Some(outcome) = action.policy_outcome
    {
        parts.push(format!("policy: {outcome}"));
    }
    if let Some(status) = Restrictions::of(event).approval {
        parts.push(format!("approval {status}"));
    }
    if parts.is_empty() {
        return "no policy or approval recorded".into();
    }
    parts.join(", ")
}

fn describe_status(action: &Action) -> String {
    match action.error_class {
        Some(class) => format!("{} ({class})", action.status),
        None => action.status.to_string(),
    }
}

fn describe_commitments(action: &Action, index: &Index<'_>) -> String {
    let mut descriptions = Vec::new();
    for commitment in index.commitments(action.span_id) {
        if commitment.kind != CommitmentKind::Consumed {
            let qualifier = if commitment.certain {
                ""
            } else {
                "a possible "
            };
            descriptions.push(format!("{qualifier}{}", commitment.kind));
        }
    }
    join_or_none(descriptions)
}

fn join_or_none(items: impl IntoIterator<Item = impl ToString>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if texts.is_empty() {
        "none".into()
    } else {
        texts.join(", ")
    }
}
