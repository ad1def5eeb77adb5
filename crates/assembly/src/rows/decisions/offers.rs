//! Infers a decision from each model call that was offered tools.
//!
//! The offered tools are the candidates, and the tools that the model called are selected:
//!
//! ```text
//! offered: get_order, issue_refund, escalate        called: issue_refund
//!
//! get_order       not_chosen
//! issue_refund    selected
//! escalate        not_chosen
//! ```
//!
//! The telemetry does not say why the model chose as it did, so no rationale is made up.

use foldhash::HashSet;
use untaken_dialects::{MessagePart, conventions};
use untaken_model::{Candidate, Decision, Evidence, Picker, RejectionReason, Text};
use untaken_privacy::Raw;

use super::TimedDecision;
use crate::rows::RunBuilder;
use crate::rows::times::duration_ms;
use crate::shape::{Call, ModelTurn};

/// A call, with the turn that chose it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChosenCall {
    turn_index: usize,
    call_index: usize,
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn infer_decisions_from_turns(&mut self, decisions: &mut Vec<TimedDecision>) {
        let shape = self.shape;
        let all_chosen_calls = chosen_calls_sorted_by_turn(&shape.calls);
        let mut remaining = all_chosen_calls.as_slice();
        for (turn_index, turn) in shape.turns.iter().enumerate() {
            let count = remaining.partition_point(|call| call.turn_index == turn_index);
            let (chosen_calls, rest) = remaining.split_at(count);
            remaining = rest;

            if let Some(decision) = self.infer_decision(turn, chosen_calls) {
                decisions.push(decision);
            }
        }
    }

    /// Returns the turn's decision, if it made one, and updates the actions that it chose.
    fn infer_decision(
        &mut self,
        turn: &ModelTurn<'a>,
        chosen_calls: &[ChosenCall],
    ) -> Option<TimedDecision> {
        let span = &self.shape.spans[turn.span_index];
        // A model call that failed before choosing anything made no decision.
        let failed_to_choose = span.failure.has_failed && chosen_calls.is_empty();
        let is_decision = !turn.model.offered_tools.is_empty()
            && !failed_to_choose
            && !self.is_covered_by_envelope(turn, chosen_calls);

        let mut action_count = 0;
        for chosen in chosen_calls {
            let action = &mut self.run.actions[chosen.call_index];
            if action.decision_id.is_some() {
                continue;
            }
            if is_decision {
                action.decision_id = Some(span.id);
                action_count += 1;
            }
            // The time that the model took to choose is known even if its tools are not.
            action.decision_ms = duration_ms(span);
            if action.decision_ms.is_some() {
                action.infer("decision_ms");
            }
        }
        if !is_decision {
            return None;
        }

        let candidates = self.candidates_of_turn(turn, chosen_calls);
        let name = Text::const_new(Decision::INFERRED_NAME);
        let decision = Decision {
            iteration: Some(turn.number),
            picker: Some(Picker::Model),
            actions: action_count,
            model: self.summariser.name(turn.model.name),
            ..self.decision_from_span(turn.span_index, name, Evidence::Inferred)
        };
        Some(TimedDecision {
            time: span.start,
            decision,
            candidates,
        })
    }

    /// Whether an SDK has already recorded the choice that this model call made.
    fn is_covered_by_envelope(&self, turn: &ModelTurn<'_>, chosen_calls: &[ChosenCall]) -> bool {
        if self.shape.tree.nodes[turn.span_index].is_under_decision {
            return true;
        }
        let has_decision =
            |chosen: &ChosenCall| self.run.actions[chosen.call_index].decision_id.is_some();
        !chosen_calls.is_empty() && chosen_calls.iter().all(has_decision)
    }

    /// Lists the offered tools, followed by any tools that the model called without being offered.
    fn candidates_of_turn(
        &self,
        turn: &ModelTurn<'a>,
        chosen_calls: &[ChosenCall],
    ) -> Vec<Candidate> {
        let chosen_names = self.chosen_tool_names(turn, chosen_calls);
        let selected_names: HashSet<Raw<'a>> = chosen_names.iter().copied().collect();
        let offered_names = turn.model.offered_tools.iter().map(|offer| offer.name);

        let decision_id = self.shape.spans[turn.span_index].id;
        let mut candidates = Vec::new();
        let mut seen_names = HashSet::default();
        for raw_name in offered_names.chain(chosen_names) {
            let is_new = seen_names.insert(raw_name);
            if !is_new || conventions::is_final_answer_tool(raw_name) {
                continue;
            }
            let Some(name) = self.summariser.name(raw_name) else {
                continue;
            };
            let selected = selected_names.contains(&raw_name);
            candidates.push(Candidate {
                decision_id,
                name,
                selected,
                reason: if selected {
                    None
                } else {
                    Some(RejectionReason::NotChosen)
                },
                ..Candidate::default()
            });
        }
        candidates
    }

    /// Both sources are needed: a requested call may not have run, and the model's output may not
    /// have been captured. The list can have repeats.
    fn chosen_tool_names(&self, turn: &ModelTurn<'a>, chosen_calls: &[ChosenCall]) -> Vec<Raw<'a>> {
        let mut names = Vec::new();
        for part in turn.output() {
            if let MessagePart::Call { name, .. } = *part {
                names.push(name);
            }
        }
        for chosen in chosen_calls {
            names.push(self.shape.calls[chosen.call_index].tool.name);
        }
        names
    }
}

fn chosen_calls_sorted_by_turn(calls: &[Call<'_>]) -> Vec<ChosenCall> {
    let mut chosen_calls = Vec::new();
    for (call_index, call) in calls.iter().enumerate() {
        if let Some(turn_index) = call.turn_index() {
            chosen_calls.push(ChosenCall {
                turn_index,
                call_index,
            });
        }
    }
    chosen_calls.sort_unstable();
    chosen_calls
}
