//! Records what a policy or a person said about a proposed call, outside any envelope.
//!
//! A verdict on a call that ran becomes the `policy_outcome` of the call's action. A call that was
//! stopped has no action, so it becomes a decision named `check_call`, with the tool as its only
//! candidate.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use untaken_dialects::{PolicyVerdict, conventions};
use untaken_model::{Candidate, Decision, Evidence, PolicyOutcome, RejectionReason, SpanId, Text};
use untaken_privacy::Raw;

use super::TimedDecision;
use crate::rows::{ARGUMENT_LIMITS, RunBuilder};
use crate::shape::{Call, StoppedBy, UnexecutedCall, derived_span_id};

/// The ids of these decisions are derived from indexes that count down from here. The ids of calls
/// that are derived from the same span count up from 0, so the two cannot collide.
const FIRST_DECISION_INDEX: usize = u32::MAX as usize;

/// A proposed call that did not go ahead.
struct StoppedCall<'a> {
    /// The span that reports that the call was stopped.
    span_index: usize,
    /// Distinguishes this from the other stopped calls that the span reports.
    number_in_span: usize,
    time: u64,
    call_id: Raw<'a>,
    tool_name: Raw<'a>,
    /// Null if the model's request was not captured.
    arguments: Raw<'a>,
    /// `None` if a person stopped the call. That refusal is recorded among the approvals.
    policy_outcome: Option<PolicyOutcome>,
    evidence: Evidence,
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn apply_verdicts(&mut self, decisions: &mut Vec<TimedDecision>) {
        let calls_with_verdict = self.apply_recorded_verdicts(decisions);
        self.infer_verdicts_from_refusals(&calls_with_verdict, decisions);
    }

    /// Returns the calls that have a verdict. Each is identified by its call id, or by the tool's
    /// name if the verdict has no call id.
    fn apply_recorded_verdicts(&mut self, decisions: &mut Vec<TimedDecision>) -> HashSet<Raw<'a>> {
        let shape = self.shape;
        // Most runs have no verdicts, so this map is built on first use.
        let call_index_by_id = LazyCell::new(|| call_indexes_by_call_id(&shape.calls));
        let arguments_by_key = LazyCell::new(|| arguments_by_id_and_name(&shape.unexecuted_calls));
        let mut seen_verdicts = HashSet::default();
        for (span_index, span) in shape.spans.iter().enumerate() {
            for (verdict_index, verdict) in span.verdicts.iter().enumerate() {
                let Some(outcome) = self.read_verdict_outcome(verdict, span.id) else {
                    continue;
                };
                let call_key = verdict.call_id.or(verdict.name);
                let is_first = seen_verdicts.insert((call_key, outcome));

                let call_with_id = call_index_by_id.get(&verdict.call_id).copied();
                let call_of_span = self
                    .call_reported_by(span_index)
                    .filter(|&call_index| shape.calls[call_index].tool.name == verdict.name);
                if let Some(call_index) = call_with_id.or(call_of_span) {
                    // An `allow` that follows an approval does not mean that none was needed. The
                    // outcome is then not the last one that was sent, so it counts as inferred.
                    let action = &mut self.run.actions[call_index];
                    let is_overruled = action.policy_outcome > Some(outcome);
                    if is_overruled && !action.is_inferred("policy_outcome") {
                        action.infer("policy_outcome");
                    }
                    action.policy_outcome = action.policy_outcome.max(Some(outcome));
                    continue;
                }

                // Without a call id, two equal verdicts may be about different calls.
                let is_repeat = !is_first && verdict.call_id.is_some();
                if outcome != PolicyOutcome::Allow && !is_repeat {
                    decisions.push(self.decision_for_stopped_call(StoppedCall {
                        span_index,
                        number_in_span: verdict_index,
                        time: verdict.time.max(span.start),
                        call_id: verdict.call_id,
                        tool_name: verdict.name,
                        arguments: arguments_by_key.get(&call_key).copied().unwrap_or_default(),
                        policy_outcome: Some(outcome),
                        evidence: Evidence::Recorded,
                    }));
                }
            }
        }
        seen_verdicts
            .into_iter()
            .map(|(call_key, _)| call_key)
            .collect()
    }

    fn read_verdict_outcome(
        &mut self,
        verdict: &PolicyVerdict<'_>,
        span_id: SpanId,
    ) -> Option<PolicyOutcome> {
        if conventions::verdict_requires_approval(verdict.outcome) {
            return Some(PolicyOutcome::Approve);
        }
        let attribute_name = conventions::VERDICT_OUTCOME_ATTRIBUTE;
        self.parse_enum(verdict.outcome, attribute_name, span_id, &mut None)
    }

    /// Adds a decision for each call that has no verdict, but whose result says that it was
    /// refused.
    fn infer_verdicts_from_refusals(
        &mut self,
        calls_with_verdict: &HashSet<Raw<'a>>,
        decisions: &mut Vec<TimedDecision>,
    ) {
        for (index, call) in self.shape.unexecuted_calls.iter().enumerate() {
            let policy_outcome = match call.stopped_by {
                Some(StoppedBy::Policy) => Some(PolicyOutcome::Deny),
                Some(StoppedBy::Person) => None,
                None => continue,
            };
            if calls_with_verdict.contains(&call.call_id) || calls_with_verdict.contains(&call.name)
            {
                continue;
            }
            let span_index = self.shape.turns[call.turn_index].span_index;
            let span = &self.shape.spans[span_index];
            decisions.push(self.decision_for_stopped_call(StoppedCall {
                span_index,
                number_in_span: span.verdicts.len() + index,
                time: span.end,
                call_id: call.call_id,
                tool_name: call.name,
                arguments: call.arguments,
                policy_outcome,
                evidence: Evidence::Inferred,
            }));
        }
    }

    fn decision_for_stopped_call(&mut self, call: StoppedCall<'a>) -> TimedDecision {
        let span_id = self.shape.spans[call.span_index].id;
        let decision_id = derived_span_id(span_id, FIRST_DECISION_INDEX - call.number_in_span);
        if let Some(key) = call.call_id.or(call.tool_name).some() {
            self.stopped_call_decisions.insert(key, decision_id);
        }
        let tool_name = self.summariser.name(call.tool_name).unwrap_or_default();
        let mut entities = Vec::new();
        self.summariser.entities(
            call.arguments,
            &tool_name,
            ARGUMENT_LIMITS.max_depth,
            &mut entities,
        );

        let name = Text::const_new("check_call");
        let decision = Decision {
            decision_id,
            after_position: self.shape.count_calls_before(call.time) as i64,
            policy_outcome: call.policy_outcome,
            decision_ms: None,
            entities: (!entities.is_empty()).then_some(entities),
            ..self.decision_from_span(call.span_index, name, call.evidence)
        };

        let is_denied = call.policy_outcome == Some(PolicyOutcome::Deny);
        let candidate = Candidate {
            decision_id,
            name: tool_name,
            reason: is_denied.then_some(RejectionReason::ForbiddenByPolicy),
            // When a person refused the call, the agent itself had still selected it.
            selected: call.policy_outcome.is_none(),
            ..Candidate::default()
        };
        TimedDecision {
            time: call.time,
            decision,
            candidates: vec![candidate],
        }
    }
}

/// A name that several of the calls have stands for none of them.
fn arguments_by_id_and_name<'a>(calls: &[UnexecutedCall<'a>]) -> HashMap<Raw<'a>, Raw<'a>> {
    let mut arguments_by_key = HashMap::default();
    for call in calls {
        for key in [call.call_id, call.name] {
            arguments_by_key
                .entry(key)
                .and_modify(|arguments| *arguments = Raw::NULL)
                .or_insert(call.arguments);
        }
    }
    arguments_by_key
}

fn call_indexes_by_call_id<'a>(calls: &[Call<'a>]) -> HashMap<Raw<'a>, usize> {
    calls
        .iter()
        .enumerate()
        .filter(|(_, call)| call.tool.call_id.is_some())
        .map(|(index, call)| (call.tool.call_id, index))
        .collect()
}
