//! Makes decisions from what decision models chose, and from what guardrails said.

use untaken_dialects::{GuardrailVerdict, ScoredChoice};
use untaken_model::{
    Candidate, Decision, DecisionKind, DecisionSource, Evidence, Picker, RejectionReason, SpanId,
    Text,
};
use untaken_privacy::Raw;

use super::TimedDecision;
use crate::rows::RunBuilder;
use crate::shape::{Call, choice_id};

/// How many of the calls that follow a choice are examined for the one that acts on it.
const CALL_WINDOW: usize = 8;

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_judgements(&mut self, decisions: &mut Vec<TimedDecision>) {
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            for (choice_index, choice) in span.choices.iter().enumerate() {
                let decision_id = choice_id(span.id, choice_index);
                let mut decision = self.decision_of_choice(span_index, decision_id, choice);
                self.link_action_to_choice(span_index, choice.choice, &mut decision);
                decisions.push(TimedDecision {
                    time: span.start,
                    decision,
                    candidates: self.candidates_of_choice(decision_id, choice),
                });
            }
            if let Some(verdict) = span.guardrail {
                decisions.push(TimedDecision {
                    time: span.start,
                    decision: self.decision_of_guardrail(span_index, verdict),
                    candidates: Vec::new(),
                });
            }
        }
    }

    fn decision_of_choice(
        &self,
        span_index: usize,
        decision_id: SpanId,
        choice: &ScoredChoice<'a>,
    ) -> Decision {
        let name = self.option_name(choice.question);
        // If the model only gave probabilities, the most probable option is taken for its choice.
        let evidence = if choice.choice.is_some() {
            Evidence::Recorded
        } else {
            Evidence::Inferred
        };
        Decision {
            decision_id,
            kind: DecisionKind::Route,
            source: Some(DecisionSource::DecisionModel),
            picker: Some(Picker::Score),
            ..self.decision_from_span(span_index, name, evidence)
        }
    }

    /// Lists the options, the most probable first.
    fn candidates_of_choice(
        &self,
        decision_id: SpanId,
        choice: &ScoredChoice<'a>,
    ) -> Vec<Candidate> {
        let mut options = choice.options.to_vec();
        options.sort_by(|left, right| {
            let left = left.probability.unwrap_or(f64::MIN);
            right.probability.unwrap_or(f64::MIN).total_cmp(&left)
        });
        let most_probable = options.first().map_or(Raw::NULL, |option| option.name);
        let chosen = choice.choice.or(most_probable);

        let mut candidates = Vec::with_capacity(options.len());
        for (option, rank) in options.iter().zip(1..) {
            let mut candidate = Candidate {
                decision_id,
                name: self.option_name(option.name),
                rank: option.probability.map(|_| rank),
                score: option.probability,
                selected: option.name == chosen,
                ..Candidate::default()
            };
            if !candidate.selected {
                candidate.reason = Some(RejectionReason::Outranked);
            } else if let Some(confidence) = choice.confidence {
                candidate.fields = Some(format!(r#"{{"confidence":{confidence}}}"#).into());
            }
            candidates.push(candidate);
        }
        candidates
    }

    /// An option is usually a name from code, but one of several words may be a person's.
    fn option_name(&self, name: Raw<'a>) -> Text {
        let masked = if name.contains(" ") {
            self.summariser.line(name).map(|line| line.text)
        } else {
            self.summariser.candidate_name(name)
        };
        masked.unwrap_or_default()
    }

    /// No id links a choice to a call. It is taken to have led to the next call of the same agent
    /// that no model asked for, and that has the choice as its name or as an argument.
    fn link_action_to_choice(
        &mut self,
        span_index: usize,
        chosen: Raw<'a>,
        decision: &mut Decision,
    ) {
        let shape = self.shape;
        let owner = shape.tree.nodes[span_index].owner;
        let has_same_owner = |index: usize| shape.tree.nodes[index].owner == owner;
        let first = shape.count_calls_before(shape.spans[span_index].start);
        for (call_index, call) in shape.calls.iter().enumerate().skip(first).take(CALL_WINDOW) {
            let action = &mut self.run.actions[call_index];
            let is_unexplained = action.decision_id.is_none() && call.chosen_by.is_none();
            if !is_unexplained
                || !call.span_index.is_some_and(has_same_owner)
                || !acts_on(call, chosen)
            {
                continue;
            }
            action.decision_id = Some(decision.decision_id);
            action.decision_ms = decision.decision_ms;
            action.infer("decision_id");
            decision.actions = 1;
            if call.tool.name == chosen {
                decision.kind = DecisionKind::Tool;
            }
            return;
        }
    }

    fn decision_of_guardrail(&self, span_index: usize, verdict: &GuardrailVerdict<'a>) -> Decision {
        let span = &self.shape.spans[span_index];
        let name = self.summariser.span_name(span.name, Raw::NULL);
        let rationale = self.summariser.line(verdict.explanation);
        Decision {
            kind: DecisionKind::Other,
            source: Some(DecisionSource::Guardrail),
            policy_outcome: verdict.outcome,
            rationale: rationale.map(|line| line.text),
            ..self.decision_from_span(span_index, name.unwrap_or_default(), Evidence::Recorded)
        }
    }
}

fn acts_on<'a>(call: &Call<'a>, chosen: Raw<'a>) -> bool {
    let mut is_argument = false;
    call.tool
        .arguments
        .leaves(&mut |_, value| is_argument |= value == chosen);
    chosen.is_some() && (is_argument || call.tool.name == chosen)
}
