//! Finds the calls that only the history in a model's input shows.
//!
//! A history also repeats calls that other traces made, which must not be counted again. So a call
//! counts only if it comes after the user's last message, and the trace shows that it had the chance
//! to make it: an earlier model call of the same agent, or enough time before the first one.

use untaken_dialects::{MessagePart, SpanFacts};
use untaken_model::Role;
use untaken_privacy::Raw;

use super::Joiner;
use super::requests::ToolRequest;
use crate::refusal::is_refusal;
use crate::shape::calls::OutputPosition;

/// The least time in which a model can ask for a tool and the tool can answer.
const MIN_ROUND_NS: u64 = 100_000_000;

/// The ids of calls are derived from their places in a model's output. Those from its input are
/// numbered from here, so that the two cannot collide.
const FIRST_PART_INDEX: usize = 1 << 30;

/// What has been read so far of one agent's loop.
#[derive(Default)]
pub(super) struct AgentLoop {
    pub(super) latest_turn: Option<usize>,
    /// Whether the input of any turn was captured.
    pub(super) has_seen_input: bool,
    /// The start of the first turn.
    pub(super) started_at: Option<u64>,
    /// The turns whose output was not captured, from the latest whose input was.
    pub(super) turns_without_output: Vec<usize>,
    /// The requests that a result with no id may answer.
    pub(super) open_requests: Vec<usize>,
}

/// A call in a history.
struct RetoldCall<'a> {
    part_index: usize,
    id: Raw<'a>,
    name: Raw<'a>,
    arguments: Raw<'a>,
}

impl<'a> Joiner<'_, 'a> {
    /// Adds a request for each call in a turn's input that no model's output has shown.
    pub(super) fn add_requests_from_history(
        &mut self,
        turn_index: usize,
        agent_loop: &mut AgentLoop,
    ) {
        let rounds = self.unknown_rounds(turn_index, agent_loop);
        if rounds.is_empty() || !self.had_chance_to_call(turn_index, rounds.len(), agent_loop) {
            return;
        }

        // The last round was asked for by the last turn whose output is missing, and so on back.
        let possible_choosers = &agent_loop.turns_without_output;
        let round_count = rounds.len();
        for (round_index, round) in rounds.into_iter().enumerate() {
            let chooser = possible_choosers
                .len()
                .checked_sub(round_count - round_index)
                .map(|index| possible_choosers[index]);
            // With no chooser, the round is placed before the earliest turn that it may precede.
            let nearest_turn = possible_choosers.first().copied().unwrap_or(turn_index);
            for call in round {
                agent_loop.open_requests.push(self.requests.all().len());
                self.requests.add_from_history(ToolRequest {
                    position: OutputPosition {
                        turn_index: chooser.unwrap_or(nearest_turn),
                        part_index: FIRST_PART_INDEX + call.part_index,
                    },
                    call_id: call.id,
                    name: call.name,
                    arguments: call.arguments.parse_nested_json(self.arena),
                    is_from_history: true,
                    has_chooser: chooser.is_some(),
                    is_claimed: false,
                    result: None,
                });
            }
        }
    }

    /// The calls since the user's last message that are not yet known. A round is the calls that
    /// the model asked for together.
    fn unknown_rounds(
        &self,
        turn_index: usize,
        agent_loop: &AgentLoop,
    ) -> Vec<Vec<RetoldCall<'a>>> {
        let mut rounds: Vec<Vec<RetoldCall<'a>>> = Vec::new();
        let mut starts_round = true;
        let parts = &self.turns[turn_index].model.new_input_parts;
        for (part_index, &part) in parts.iter().enumerate() {
            match part {
                MessagePart::UserText(_) => {
                    rounds.clear();
                    starts_round = true;
                }
                MessagePart::Result { .. } => starts_round = true,
                MessagePart::Call {
                    id,
                    name,
                    arguments,
                } => {
                    let call = RetoldCall {
                        part_index,
                        id,
                        name,
                        arguments,
                    };
                    if self.resumes_with(id, turn_index, agent_loop) {
                        return Vec::new();
                    }
                    if self.is_known(&call, agent_loop) {
                        continue;
                    }
                    match rounds.last_mut() {
                        Some(round) if !starts_round => round.push(call),
                        _ => rounds.push(vec![call]),
                    }
                    starts_round = false;
                }
                MessagePart::ModelText(_) => {}
            }
        }
        rounds
    }

    /// Whether this call ran before the agent's first turn, as the approved call of a resumed run
    /// does. The history up to it is then that of the trace which paused.
    fn resumes_with(&self, call_id: Raw<'a>, turn_index: usize, agent_loop: &AgentLoop) -> bool {
        let turn_start = self.spans[self.turns[turn_index].span_index].start;
        let first_start = agent_loop.started_at.unwrap_or(turn_start);
        self.start_by_call_id
            .get(&call_id)
            .is_some_and(|&start| start <= first_start)
    }

    /// Whether a call may be one that has been read already. Ids do not settle this alone, because
    /// some senders leave them out of the output or of the history, or rewrite them.
    fn is_known(&self, call: &RetoldCall<'a>, agent_loop: &AgentLoop) -> bool {
        let requests = &self.requests;
        if call.name.is_null() {
            return true;
        }
        if call.id.is_null() {
            return requests.has_output_request_for(call.name);
        }
        if requests.has_call_id(call.id)
            || self.history_calls_by_id.contains_key(&call.id)
            || requests.has_request_without_id(call.name)
        {
            return true;
        }
        agent_loop.turns_without_output.is_empty()
            && requests.has_equal_request(call.name, call.arguments.parse_nested_json(self.arena))
    }

    fn had_chance_to_call(
        &self,
        turn_index: usize,
        round_count: usize,
        agent_loop: &AgentLoop,
    ) -> bool {
        if agent_loop.has_seen_input || agent_loop.turns_without_output.len() >= round_count {
            return true;
        }
        // The history may be that of a run which paused, or of one that has a trace for each step.
        // Only the first history of a trace is given the benefit of the doubt.
        let is_first_history = self.history_calls_by_id.is_empty();
        if !is_first_history || self.has_tool_spans || self.spans.iter().any(is_about_approval) {
            return false;
        }
        let turn = &self.turns[turn_index];
        let ends_with_refusal = matches!(
            turn.model.new_input_parts.last(),
            Some(&MessagePart::Result { value, .. }) if is_refusal(value)
        );
        if ends_with_refusal {
            return false;
        }

        let span = &self.spans[turn.span_index];
        let time_before = span.start - self.spans[0].start;
        // A sender that writes each model call onto the same outer span leaves only the last.
        let is_child = |other: &&SpanFacts<'_>| other.parent == Some(span.id);
        time_before / MIN_ROUND_NS >= round_count as u64
            || self.spans.iter().filter(is_child).count() > round_count
    }
}

fn is_about_approval(span: &SpanFacts<'_>) -> bool {
    span.resume.is_some() || span.role == Role::Approval || !span.approval_answers.is_empty()
}
