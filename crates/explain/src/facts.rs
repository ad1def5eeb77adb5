//! Reads the factors of one run, and places each before or after the run's commitment.

pub mod inputs;
mod results;

use foldhash::HashMap;
use serde::Deserialize;
use untaken_gate::action_status::{has_run, may_write};
use untaken_model::{
    Action, Aspect, Candidate, Completeness, Decision, Effect, Evidence, Observation,
    PolicyOutcome, RejectionReason, Run, SpanId, Status, Text,
};
use untaken_reports::explanation::FactorTiming;

pub(crate) use self::results::EMPTY_RESULT;
use crate::factor::{Fact, Factor, Versioned};

/// When something happened in its run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) timing: FactorTiming,
    /// Counts the starts and the ends of the actions so far.
    pub(crate) tick: u16,
}

impl Moment {
    fn at_commitment(self) -> Self {
        Self {
            timing: FactorTiming::At,
            ..self
        }
    }
}

/// The action at the run's point of commitment, or else its last write that took effect.
pub(crate) fn commitment(run: &Run) -> Option<&Action> {
    let point = run.overview.commitment_span_id;
    let mut actions = run.actions.iter();
    if let Some(action) = actions.find(|action| Some(action.span_id) == point) {
        return Some(action);
    }
    run.actions.iter().rfind(|action| {
        action.effect.is_write() && matches!(action.status, Status::Success | Status::Partial)
    })
}

/// Calls `note` with each fact of the run. A fact may come more than once.
pub(crate) fn read(run: &Run, note: impl FnMut(Fact, Moment)) {
    let mut reader = Reader {
        commitment: commitment(run),
        note,
    };
    reader.read_gaps(run);
    reader.read_versions(run);
    for action in &run.actions {
        reader.read_action(action);
        if may_commit(run, action) {
            let moment = reader.start_of(action);
            (reader.note)(Fact::MayCommit(action.name.clone()), moment);
        }
    }

    let mut decisions: HashMap<SpanId, &Decision> = HashMap::default();
    for decision in &run.decisions {
        decisions.insert(decision.decision_id, decision);
        reader.read_decision(decision);
    }
    for candidate in &run.candidates {
        if let Some(decision) = decisions.get(&candidate.decision_id) {
            reader.read_candidate(decision, candidate);
        }
    }
    for observation in &run.observations {
        // A retrieval is a decision too, and its documents say more than its result does.
        let is_retrieval = decisions.contains_key(&observation.span_id);
        reader.read_observation(observation, is_retrieval);
    }
}

/// A write that is known to be reversible does not compete with a point of commitment.
fn may_commit(run: &Run, action: &Action) -> bool {
    let is_outranked =
        action.effect == Effect::Reversible && run.overview.commitment_span_id.is_some();
    may_write(action) && has_run(action) && !is_outranked
}

/// True for a name such as `document 2`, which assembly gives to a document that was sent with none.
fn is_only_a_place(name: &str) -> bool {
    let place = name.strip_prefix("document ");
    place.is_some_and(|place| place.parse::<u32>().is_ok())
}

struct Reader<'r, F> {
    commitment: Option<&'r Action>,
    note: F,
}

#[derive(Deserialize)]
struct FiredCheck {
    name: Text,
}

impl<F: FnMut(Fact, Moment)> Reader<'_, F> {
    fn add(&mut self, factor: Factor, moment: Moment) {
        (self.note)(Fact::Factor(factor), moment);
    }

    fn mark(&mut self, fact: Fact) {
        let moment = self.moment(0);
        (self.note)(fact, moment);
    }

    /// The moment after this many actions.
    fn moment(&self, actions_before: i64) -> Moment {
        let timing = match self.commitment {
            None => FactorTiming::Unplaced,
            Some(commitment) if actions_before < commitment.position => FactorTiming::Before,
            Some(_) => FactorTiming::After,
        };
        let tick = u16::try_from(actions_before.max(0).saturating_mul(2)).unwrap_or(u16::MAX);
        Moment { timing, tick }
    }

    fn start_of(&self, action: &Action) -> Moment {
        let mut moment = self.moment(action.position - 1);
        moment.tick = moment.tick.saturating_add(1);
        moment
    }

    fn read_gaps(&mut self, run: &Run) {
        if run.gaps.is_empty() {
            return;
        }
        if matches!(Completeness::of(run), Completeness::Incomplete(_)) {
            self.mark(Fact::StepsHidden);
        }
        let mut aspects = run.gaps.iter().flat_map(|gap| gap.kind.hides());
        if aspects.any(|&aspect| aspect == Aspect::Content) {
            self.mark(Fact::ContentHidden);
        }
    }

    fn read_versions(&mut self, run: &Run) {
        let overview = &run.overview;
        self.read_version(Versioned::Release, overview.release.as_ref());
        self.read_version(Versioned::Prompt, overview.prompt_version.as_ref());
        self.read_version(Versioned::Model, overview.model.as_ref());

        let of_decisions = run.decisions.iter().map(|row| &row.policy_version);
        let of_actions = run.actions.iter().map(|row| &row.policy_version);
        let mut previous = None;
        for version in of_decisions.chain(of_actions).flatten() {
            if previous.replace(version) != Some(version) {
                self.read_version(Versioned::Policy, Some(version));
            }
        }
    }

    fn read_version(&mut self, of: Versioned, value: Option<&Text>) {
        if let Some(value) = value {
            let value = value.clone();
            self.mark(Fact::HasVersion(of));
            self.add(Factor::Version { of, value }, self.moment(0));
        }
    }

    fn read_action(&mut self, action: &Action) {
        let tool = || action.name.clone();
        let at_start = self.start_of(action);
        let at_end = self.moment(action.position);

        let is_commitments_tool = self.commitment.is_some_and(|made| made.name == action.name);
        let call_moment = if is_commitments_tool {
            at_start.at_commitment()
        } else {
            at_start
        };
        self.add(Factor::Call { tool: tool() }, call_moment);
        self.read_permission(action, at_start);

        if action.status == Status::Failed {
            self.add(Factor::Failure { tool: tool() }, at_end);
            if let Some(wording) = action.error_message.as_ref().or(action.error_type.as_ref()) {
                let wording = wording.clone();
                let tool = tool();
                self.add(Factor::ErrorWording { tool, wording }, at_end);
            }
        } else if matches!(action.status, Status::Success | Status::Partial) {
            self.read_result(&action.name, action.result_summary.as_deref(), at_end);
        }
    }

    fn read_permission(&mut self, action: &Action, moment: Moment) {
        self.read_outcome(&action.name, action.policy_outcome, moment);
        if let Some(status) = action.approval_status {
            let step = action.name.clone();
            let verdict = format!("the approval status {status}").into();
            self.add(Factor::Verdict { step, verdict }, moment);
        }

        let Some(checks) = &action.policy_checks else {
            return;
        };
        for fired in serde_json::from_str::<Vec<FiredCheck>>(checks).unwrap_or_default() {
            let tool = action.name.clone();
            let check = fired.name;
            self.add(Factor::Check { tool, check }, moment);
        }
    }

    fn read_outcome(&mut self, step: &Text, outcome: Option<PolicyOutcome>, moment: Moment) {
        if let Some(outcome) = outcome.filter(|&outcome| outcome != PolicyOutcome::Allow) {
            let step = step.clone();
            let verdict = format!("the verdict {outcome}").into();
            self.add(Factor::Verdict { step, verdict }, moment);
        }
    }

    fn read_result(&mut self, source: &Text, summary: Option<&str>, moment: Moment) {
        let result = results::read(summary);
        if result.is_cut {
            self.mark(Fact::ResultCut(source.clone()));
        }
        if result.is_cut {
            for category in result.categories.iter().chain(&result.masked) {
                self.mark(Fact::FieldKept {
                    source: source.clone(),
                    field: category.field.clone(),
                });
            }
        }
        for masked in result.masked {
            self.read_masked(source, masked.field, masked.value, moment);
        }
        for category in result.categories {
            let factor = Factor::Result {
                source: source.clone(),
                field: category.field,
                value: category.value,
            };
            self.add(factor, moment);
        }
    }

    fn read_masked(&mut self, source: &Text, field: Text, mask: Text, moment: Moment) {
        if mask.contains('#') {
            let source = source.clone();
            let field = field.clone();
            self.add(
                Factor::MaskedResult {
                    source,
                    field,
                    mask,
                },
                moment,
            );
        }
        let source = source.clone();
        self.add(Factor::UnusualResult { source, field }, moment);
    }

    fn read_decision(&mut self, decision: &Decision) {
        let moment = self.moment(decision.after_position);
        self.read_outcome(&decision.name, decision.policy_outcome, moment);
    }

    fn read_candidate(&mut self, decision: &Decision, candidate: &Candidate) {
        let moment = self.moment(decision.after_position);
        if candidate.is_document() {
            self.read_document(candidate, moment);
        } else if candidate.selected {
            self.read_choice(decision, candidate, moment);
        } else if let Some(reason) = candidate.reason
            && !matches!(
                reason,
                RejectionReason::Outranked | RejectionReason::NotChosen
            )
        {
            let constraint = candidate.constraint_name.clone();
            let factor = Factor::RuledOut {
                candidate: candidate.name.clone(),
                constraint: constraint.unwrap_or_else(|| reason.to_string().into()),
            };
            self.add(factor, moment);
        }
    }

    fn read_choice(&mut self, decision: &Decision, candidate: &Candidate, moment: Moment) {
        // A model's choice of a tool says no more than the call does.
        if decision.evidence == Evidence::Inferred && decision.name == Decision::INFERRED_NAME {
            return;
        }
        let chose_commitment = self.commitment.is_some_and(|made| {
            made.name == candidate.name || made.decision_id == Some(decision.decision_id)
        });
        let factor = Factor::Choice {
            decision: decision.name.clone(),
            candidate: candidate.name.clone(),
        };
        if chose_commitment {
            self.add(factor, moment.at_commitment());
        } else {
            self.add(factor, moment);
        }
    }

    fn read_document(&mut self, document: &Candidate, moment: Moment) {
        if !document.selected || document.in_prompt == Some(false) {
            return;
        }
        let name = document.name.clone();
        if results::has_placeholder(&name) || is_only_a_place(&name) {
            if let Some(digest) = document.digest.clone() {
                self.add(Factor::UnnamedDocument { digest }, moment);
            }
            return;
        }
        self.read_edition(&name, document.digest.as_ref(), moment);
        self.add(Factor::Document { name }, moment);
    }

    fn read_edition(&mut self, name: &Text, digest: Option<&Text>, moment: Moment) {
        if let Some(digest) = digest {
            let name = name.clone();
            let digest = digest.clone();
            self.add(Factor::Edition { name, digest }, moment);
        }
    }

    fn read_observation(&mut self, observation: &Observation, is_retrieval: bool) {
        let moment = self.moment(observation.after_position);
        let source = observation.source.clone();
        self.add(Factor::Observation { source }, moment);
        if is_retrieval {
            return;
        }

        let source = &observation.source;
        let summary = observation.result_summary.as_deref();
        self.read_result(source, summary, moment);
        // The digest of one customer's record would stand for the customer.
        if observation.entities.is_empty() && !summary.is_some_and(results::has_pseudonym) {
            self.read_edition(source, observation.result_digest.as_ref(), moment);
        }
    }
}
