//! Presents a run as a list of steps, and finds the rows that belong to each step.
//!
//! The child modules add the methods that put a run into words.

mod answers;
mod data_flow;
mod documents;
mod gaps;
mod model_calls;
mod reasons;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use untaken_model::{
    Action, Approval, Candidate, Commitment, CommitmentKind, Decision, DecisionKind,
    DecisionSource, Effect, ErrorClass, Evidence, Influence, Observation, PolicyMode,
    RejectionReason, Run, SpanId, Status,
};

pub use self::documents::DocumentLine;
pub use self::model_calls::ModelCallLine;
pub use self::reasons::KnownState;
use crate::format::{format_score, join_first_few};
use crate::permissions::{describe_approval, describe_guardrail, describe_policy_outcome};

/// An action, or something that happened between actions and did not lead to one.
#[derive(Clone, Copy)]
pub enum StoryStep<'r> {
    Observation(&'r Observation),
    Decision(&'r Decision),
    Approval(&'r Approval),
    Action(&'r Action),
}

impl StoryStep<'_> {
    pub fn span_id(self) -> SpanId {
        match self {
            Self::Observation(observation) => observation.span_id,
            Self::Decision(decision) => decision.decision_id,
            Self::Approval(approval) => approval.span_id,
            Self::Action(action) => action.span_id,
        }
    }

    fn actions_before(self) -> i64 {
        match self {
            Self::Observation(observation) => observation.after_position,
            Self::Decision(decision) => decision.after_position,
            Self::Approval(approval) => approval.after_position,
            Self::Action(action) => action.position - 1,
        }
    }
}

/// The candidates that a decision did not take.
pub struct RejectedCandidates<'r> {
    /// The candidates that a constraint closed, or that another candidate outranked.
    pub closed: Vec<&'r Candidate>,
    /// The candidates that a model was offered and did not choose.
    pub not_chosen: Vec<&'r Candidate>,
}

/// A run with its rows indexed by span, so that describing the whole run takes linear time.
pub struct Story<'r> {
    pub run: &'r Run,
    actions: HashMap<SpanId, &'r Action>,
    decisions: HashMap<SpanId, &'r Decision>,
    observations: HashMap<SpanId, &'r Observation>,
    approvals: HashMap<SpanId, &'r Approval>,
    candidates_by_decision: RowGroups<'r, Candidate>,
    actions_by_decision: RowGroups<'r, Action>,
    influences_by_target: RowGroups<'r, Influence>,
    influences_by_source: RowGroups<'r, Influence>,
    commitments: RowGroups<'r, Commitment>,
    /// See [`Story::new_rejections`].
    repeated_offers: OnceCell<HashSet<SpanId>>,
}

/// Rows grouped by a span that they refer to.
struct RowGroups<'r, T>(HashMap<SpanId, Vec<&'r T>>);

impl<'r, T> RowGroups<'r, T> {
    /// A row for which `span_of` returns `None` is left out.
    fn new(rows: impl IntoIterator<Item = &'r T>, span_of: impl Fn(&T) -> Option<SpanId>) -> Self {
        let mut groups: HashMap<SpanId, Vec<&T>> = HashMap::new();
        for row in rows {
            if let Some(span) = span_of(row) {
                groups.entry(span).or_default().push(row);
            }
        }
        Self(groups)
    }

    fn get(&self, span: SpanId) -> &[&'r T] {
        self.0.get(&span).map_or(&[], Vec::as_slice)
    }
}

fn index_by_span<T>(rows: &[T], span_of: impl Fn(&T) -> SpanId) -> HashMap<SpanId, &T> {
    rows.iter().map(|row| (span_of(row), row)).collect()
}

impl<'r> Story<'r> {
    pub fn new(run: &'r Run) -> Self {
        let approvals_and_writes = run
            .commitments
            .iter()
            .filter(|commitment| commitment.kind != CommitmentKind::Consumed);
        Self {
            run,
            actions: index_by_span(&run.actions, |action| action.span_id),
            decisions: index_by_span(&run.decisions, |decision| decision.decision_id),
            observations: index_by_span(&run.observations, |observation| observation.span_id),
            approvals: index_by_span(&run.approvals, |approval| approval.span_id),
            candidates_by_decision: RowGroups::new(&run.candidates, |row| Some(row.decision_id)),
            actions_by_decision: RowGroups::new(&run.actions, |row| row.decision_id),
            influences_by_target: RowGroups::new(&run.influences, |row| Some(row.to_span_id)),
            influences_by_source: RowGroups::new(&run.influences, |row| row.from_span_id),
            commitments: RowGroups::new(approvals_and_writes, |row| Some(row.span_id)),
            repeated_offers: OnceCell::new(),
        }
    }

    /// Returns the steps in the order in which they happened.
    pub fn steps(&self) -> Vec<StoryStep<'r>> {
        let run = self.run;
        // An approval that belongs to an action is shown with that action.
        let held_calls: Vec<&Approval> = self.held_calls().collect();
        let decisions = self.decisions_shown_as_steps(&held_calls);

        let mut steps = Vec::new();
        steps.extend(run.observations.iter().map(StoryStep::Observation));
        steps.extend(decisions.into_iter().map(StoryStep::Decision));
        steps.extend(held_calls.into_iter().map(StoryStep::Approval));
        steps.extend(run.actions.iter().map(StoryStep::Action));
        // The sort is stable, so steps between the same two actions stay in the order above.
        steps.sort_by_key(|step| step.actions_before());
        steps
    }

    /// A decision that led to an action is shown with that action. Any other decision is a step by
    /// itself, except for a model's plain reply in a run that has more to show.
    fn decisions_shown_as_steps(&self, held_calls: &[&Approval]) -> Vec<&'r Decision> {
        let run = self.run;
        let is_model_turn = |decision: &Decision| decision.name == Decision::INFERRED_NAME;
        let mut choices = run.decisions.iter().filter(|row| row.chooses_next_step());
        let has_only_replies = run.actions.is_empty() && choices.all(is_model_turn);
        let held_positions: HashSet<i64> = held_calls
            .iter()
            .map(|approval| approval.after_position)
            .collect();

        let mut decisions = Vec::new();
        for decision in &run.decisions {
            // A retrieval is shown as its observation.
            if decision.actions != 0 || decision.is_retrieval() {
                continue;
            }
            // A model that chose a tool which never ran is worth a step, unless the call was held
            // for approval. In that case the approval is the step.
            let chose_tool = self.selected_candidates(decision).next().is_some();
            let has_dropped_call = chose_tool && !held_positions.contains(&decision.after_position);
            if !is_model_turn(decision) || has_dropped_call || has_only_replies {
                decisions.push(decision);
            }
        }
        decisions
    }

    /// Returns the words by which a description refers to a span, such as "get_order (step 1)".
    pub fn name_of_span(&self, span: SpanId) -> String {
        if let Some(action) = self.actions.get(&span) {
            return format!("{} (step {})", action.name, action.position);
        }
        if let Some(decision) = self.decisions.get(&span) {
            return match (decision.source, decision.evidence) {
                (Some(DecisionSource::Retrieval), _) => format!("retrieval {}", decision.name),
                (Some(DecisionSource::Guardrail), _) => format!("guardrail {}", decision.name),
                (None, Evidence::Inferred) => "a call that did not run".into(),
                (None | Some(DecisionSource::DecisionModel), _) => {
                    format!("decision {}", decision.name)
                }
            };
        }
        if let Some(observation) = self.observations.get(&span) {
            return format!("observation {}", observation.source);
        }
        if let Some(request) = self.approvals.get(&span) {
            let reference = request.approval_ref.as_deref();
            return describe_approval(reference, request.status, request.approver.as_ref());
        }
        format!("span {span}")
    }

    pub fn action(&self, span: SpanId) -> Option<&'r Action> {
        self.actions.get(&span).copied()
    }

    pub fn decision_of(&self, action: &Action) -> Option<&'r Decision> {
        self.decisions.get(&action.decision_id?).copied()
    }

    pub fn candidates(&self, decision: &Decision) -> &[&'r Candidate] {
        self.candidates_by_decision.get(decision.decision_id)
    }

    fn selected_candidates(&self, decision: &Decision) -> impl Iterator<Item = &'r Candidate> {
        let candidates = self.candidates(decision).iter().copied();
        candidates.filter(|candidate| candidate.selected)
    }

    /// Returns the candidates that the decision did not take.
    ///
    /// A policy that only observes can close the very candidate that was selected. That candidate
    /// is included too, and comes first.
    pub fn rejected_candidates(&self, decision: &Decision) -> RejectedCandidates<'r> {
        let mut rejected = Vec::new();
        if decision.policy_mode == Some(PolicyMode::Observe) {
            let selected = self.selected_candidates(decision);
            rejected.extend(selected.filter(|candidate| candidate.reason.is_some()));
        }
        let candidates = self.candidates(decision).iter().copied();
        rejected.extend(candidates.filter(|candidate| !candidate.selected));

        let (not_chosen, closed) = rejected
            .into_iter()
            .partition(|candidate| candidate.reason == Some(RejectionReason::NotChosen));
        RejectedCandidates { closed, not_chosen }
    }

    /// Like [`Self::rejected_candidates`], but the candidates that were merely not chosen are left
    /// out if an earlier step has listed the same offer.
    pub fn new_rejections(&self, decision: &Decision) -> RejectedCandidates<'r> {
        let mut rejected = self.rejected_candidates(decision);
        let repeated_offers = self
            .repeated_offers
            .get_or_init(|| self.find_repeated_offers());
        if repeated_offers.contains(&decision.decision_id) {
            rejected.not_chosen.clear();
        }
        rejected
    }

    /// Finds the decisions that have the same candidates as the one listed before them.
    fn find_repeated_offers(&self) -> HashSet<SpanId> {
        let mut repeated = HashSet::new();
        let mut listed: Vec<&str> = Vec::new();
        for step in self.steps() {
            let decision = match step {
                StoryStep::Action(action) if self.first_chosen_with(action).is_none() => {
                    self.decision_of(action)
                }
                StoryStep::Decision(decision) => Some(decision),
                _ => None,
            };
            let Some(decision) = decision else { continue };
            if self.rejected_candidates(decision).not_chosen.is_empty() {
                continue;
            }
            let candidates = self.candidates(decision).iter();
            let mut names: Vec<&str> = candidates
                .map(|candidate| candidate.name.as_str())
                .collect();
            names.sort_unstable();
            if names == listed {
                repeated.insert(decision.decision_id);
            }
            listed = names;
        }
        repeated
    }

    /// If one decision led to several actions, returns the first of them for each of the others.
    pub fn first_chosen_with(&self, action: &Action) -> Option<&'r Action> {
        let siblings = self.actions_by_decision.get(action.decision_id?);
        let first = *siblings.first()?;
        if first.position == action.position {
            return None;
        }
        Some(first)
    }

    /// Returns the data that flowed into a span.
    pub fn influences(&self, span: SpanId) -> &[&'r Influence] {
        self.influences_by_target.get(span)
    }

    /// Returns the approvals that a span crossed and the writes that it made.
    pub fn commitments(&self, span: SpanId) -> &[&'r Commitment] {
        self.commitments.get(span)
    }

    /// True if the action could have changed something, although it is not known to have done so.
    pub fn may_have_committed(&self, action: &Action) -> bool {
        let has_uncertain_commitment = self
            .commitments(action.span_id)
            .iter()
            .any(|commitment| !commitment.certain);
        let has_timed_out =
            action.status == Status::Failed && action.error_class == Some(ErrorClass::Transient);
        has_uncertain_commitment || (action.effect == Effect::Reversible && has_timed_out)
    }

    /// Names the option that a decision model chose, which its action may show only as a summary.
    pub fn describe_scored_choice(&self, decision: &Decision) -> Option<String> {
        if decision.source != Some(DecisionSource::DecisionModel) {
            return None;
        }
        let chosen = self.selected_candidates(decision).next()?;
        Some(match chosen.score {
            Some(score) => format!("{} ─ score {}", chosen.name, format_score(score)),
            None => chosen.name.to_string(),
        })
    }

    /// Describes the result of a decision that led to no action.
    pub fn describe_decision_outcome(&self, decision: &Decision) -> String {
        if decision.is_guardrail() {
            return describe_guardrail(decision);
        }
        let selected = self
            .selected_candidates(decision)
            .map(|candidate| candidate.name.to_string());
        if let Some(names) = join_first_few(selected) {
            return match decision.kind {
                _ if decision.source == Some(DecisionSource::DecisionModel) => {
                    format!("chose {names} for {}", decision.name)
                }
                DecisionKind::Tool => format!("chose {names}, and no action followed"),
                kind => format!("chose the {kind} {names}"),
            };
        }
        if let Some(outcome) = decision.policy_outcome {
            let verdict = describe_policy_outcome(outcome);
            return format!("{verdict}, and no action followed");
        }
        match decision.evidence {
            Evidence::Inferred => "replied without calling a tool".into(),
            _ => "chose nothing, and no action followed".into(),
        }
    }
}
