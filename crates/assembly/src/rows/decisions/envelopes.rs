//! Reads the decisions that an SDK recorded, and links each to the actions that it led to.
//!
//! An envelope is a decision span that lists the candidates, says which were selected, and gives
//! the reason why each of the others was rejected.

use foldhash::HashMap;
use untaken_dialects::SpanFacts;
use untaken_model::{
    Action, Candidate, Decision, DecisionKind, Evidence, GapKind, Role, SpanId, Text,
};
use untaken_privacy::{Context, Raw, SummaryLimits};
use untaken_vocabulary::attribute;

use super::TimedDecision;
use crate::rows::RunBuilder;

/// The fields of a candidate that have their own columns. Any others go in the `fields` column.
const STANDARD_CANDIDATE_FIELDS: &[&str] = &[
    "name",
    "rank",
    "score",
    "available",
    "expected_latency_ms",
    "estimated_cost",
    "selected",
    "reason",
    "constraint",
];

/// The limits on the summary in the `fields` column.
const EXTRA_FIELDS_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 1024,
    max_depth: 3,
};

/// An envelope whose span is a child of an action's span.
struct ChildEnvelope {
    envelope_index: usize,
    selects_action: bool,
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn read_envelopes(&mut self) -> Vec<TimedDecision> {
        let mut envelopes = Vec::new();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if span.role == Role::Decision {
                envelopes.push(TimedDecision {
                    time: span.start,
                    decision: self.read_decision(span_index, span),
                    candidates: self.read_candidates(span),
                });
            }
        }
        envelopes
    }

    fn read_decision(&mut self, span_index: usize, span: &SpanFacts<'a>) -> Decision {
        let attributes = span.untaken_attributes;
        let raw_name = attributes.get(attribute::DECISION_NAME).or(span.name);
        let name = self.summariser.decision_name(raw_name).unwrap_or_default();
        let kind = self.read_enum(attributes, attribute::DECISION_KIND, span.id);
        Decision {
            kind: kind.unwrap_or(DecisionKind::Tool),
            rationale: self.read_line(attributes, attribute::DECISION_RATIONALE, span.id),
            state_summary: self.read_line(attributes, attribute::STATE_SUMMARY, span.id),
            state_ref: self.summarise_state_ref(attributes.get(attribute::STATE_REF)),
            picker: self.read_enum(attributes, attribute::DECISION_PICKER, span.id),
            rationale_author: self.read_enum(attributes, attribute::RATIONALE_AUTHOR, span.id),
            policy_mode: self.read_enum(attributes, attribute::POLICY_MODE, span.id),
            policy_outcome: self.read_enum(attributes, attribute::POLICY_OUTCOME, span.id),
            ..self.decision_from_span(span_index, name, Evidence::Recorded)
        }
    }

    /// A span id is safe to keep. Any other reference is the sender's own text.
    fn summarise_state_ref(&self, state_ref: Raw<'_>) -> Option<Text> {
        match state_ref.span_id() {
            Some(span_id) => Some(span_id.to_string().into()),
            None => self.summariser.label(state_ref),
        }
    }

    fn read_candidates(&mut self, span: &SpanFacts<'a>) -> Vec<Candidate> {
        let arena = self.shape.arena;
        let list = span
            .untaken_attributes
            .get(attribute::DECISION_CANDIDATES)
            .json(arena);
        let mut candidates = Vec::new();
        for item in list.items() {
            if let Some(candidate) = self.read_candidate(item.json(arena), span.id) {
                candidates.push(candidate);
            }
        }

        let is_fully_read = list.is_list() && candidates.len() == list.size();
        if list.is_some() && !is_fully_read {
            let detail = attribute::DECISION_CANDIDATES.into();
            self.gaps
                .mark_span(GapKind::Unreadable, span.id, Some(detail));
        }
        candidates
    }

    /// A candidate is either an object or just a name. Returns `None` if it has no usable name.
    fn read_candidate(&mut self, candidate: Raw<'a>, decision_id: SpanId) -> Option<Candidate> {
        let raw_name = candidate.get("name").or(candidate);
        let context = Context {
            keeps_numbers: true,
            is_sender_summary: true,
            listed_values: &[raw_name],
            ..Context::default()
        };

        let raw_constraint = candidate.get("constraint");
        let field_path = raw_constraint.get("field");
        // Here `name` means the candidate's name, which must not be masked as a person's name.
        let tested_field = if field_path.is("name") {
            Raw::NULL
        } else {
            field_path.after_last('.')
        };
        let constraint = self.summarise_constraint(raw_constraint, tested_field, context);

        let name = self.summariser.candidate_name(raw_name)?;
        let mut unknown_values = None;
        let reason = self.parse_enum(
            candidate.get("reason"),
            "reason",
            decision_id,
            &mut unknown_values,
        );
        let extra_fields = candidate
            .without(STANDARD_CANDIDATE_FIELDS, self.shape.arena)
            .non_empty();
        Some(Candidate {
            decision_id,
            name,
            rank: candidate.get("rank").integer(),
            score: candidate.get("score").float(),
            available: candidate.get("available").boolean(),
            expected_latency_ms: candidate.get("expected_latency_ms").float(),
            estimated_cost: candidate.get("estimated_cost").float(),
            selected: candidate.get("selected").boolean().unwrap_or(false),
            reason,
            constraint_name: constraint.name,
            constraint_field: constraint.field,
            constraint_op: constraint.comparison,
            constraint_limit: constraint.limit,
            constraint_actual: constraint.actual,
            fields: self
                .summariser
                .summary(extra_fields, context, EXTRA_FIELDS_LIMITS),
            other: unknown_values,
            ..Candidate::default()
        })
    }

    /// An action either names its decision's span in an attribute, or has that span as a child.
    pub(super) fn link_actions_to_envelopes(&mut self, envelopes: &mut [TimedDecision]) {
        let envelope_index_by_id: HashMap<SpanId, usize> = envelopes
            .iter()
            .enumerate()
            .map(|(index, envelope)| (envelope.decision.decision_id, index))
            .collect();
        let child_by_call = self.child_envelopes_by_call(envelopes);

        for (call_index, call) in self.shape.calls.iter().enumerate() {
            let reference = call.sdk_attributes.get(attribute::DECISION_SPAN);
            let named_id = self.read_span_reference(reference);
            let named = named_id.and_then(|id| envelope_index_by_id.get(&id).copied());
            let child = child_by_call
                .get(&call_index)
                .map(|child| child.envelope_index);
            let Some(envelope_index) = named.or(child) else {
                continue;
            };

            let decision = &mut envelopes[envelope_index].decision;
            // A decision is placed just before its first action, even if its span is inside it.
            if decision.actions == 0 {
                decision.after_position = call_index as i64;
            }
            decision.actions += 1;
            inherit_from_decision(&mut self.run.actions[call_index], decision);
        }
    }

    /// If an action has several envelopes as children, the first one that selects the action
    /// counts. If none selects it, the first child counts.
    fn child_envelopes_by_call(
        &self,
        envelopes: &[TimedDecision],
    ) -> HashMap<usize, ChildEnvelope> {
        let mut child_by_call: HashMap<usize, ChildEnvelope> = HashMap::default();
        for (envelope_index, envelope) in envelopes.iter().enumerate() {
            let Some(call_index) = self.parent_call(envelope.decision.decision_id) else {
                continue;
            };
            let action_name = &self.run.actions[call_index].name;
            let selects_action = envelope
                .candidates
                .iter()
                .any(|candidate| candidate.selected && candidate.name == *action_name);
            let is_best_so_far = match child_by_call.get(&call_index) {
                Some(earlier) => selects_action && !earlier.selects_action,
                None => true,
            };
            if is_best_so_far {
                let child = ChildEnvelope {
                    envelope_index,
                    selects_action,
                };
                child_by_call.insert(call_index, child);
            }
        }
        child_by_call
    }

    /// The index of the call whose span is the direct parent of this span.
    fn parent_call(&self, span_id: SpanId) -> Option<usize> {
        let span_index = self.shape.tree.index_of(span_id)?;
        let parent_index = self.shape.tree.nodes[span_index].parent?;
        self.call_reported_by(parent_index)
    }
}

/// Links an action to its decision, and fills in the columns that the action did not record itself.
fn inherit_from_decision(action: &mut Action, decision: &Decision) {
    action.decision_id = Some(decision.decision_id);
    action.decision_ms = decision.decision_ms;
    if action.rationale.is_none() {
        action.rationale = decision.rationale.clone();
        action.rationale_author = decision.rationale_author;
    }
    if action.state_summary.is_none() {
        action.state_summary = decision.state_summary.clone();
    }
    if action.policy_version.is_none() && decision.policy_version.is_some() {
        action.policy_version = decision.policy_version.clone();
        action.infer("policy_version");
    }
}
