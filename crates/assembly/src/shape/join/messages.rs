//! Reads the requests, the results and the users' messages out of a model's input and output.

use untaken_dialects::MessagePart;
use untaken_model::Origin;
use untaken_privacy::Raw;

use super::requests::{ShownResult, ToolRequest};
use super::{ExternalInput, HistoryCall, Joiner, UnmatchedResult};
use crate::shape::calls::OutputPosition;

impl<'a> Joiner<'_, 'a> {
    pub(super) fn read_turn(&mut self, turn_index: usize) {
        let turn = &self.turns[turn_index];
        let owner = self.tree.nodes[turn.span_index].owner;
        self.latest_turn_by_owner.insert(owner, turn_index);
        self.read_input(turn.span_index, &turn.model.new_input_parts);

        for (part_index, &part) in turn.output().iter().enumerate() {
            match part {
                MessagePart::Call {
                    id,
                    name,
                    arguments,
                } => self.requests.add(ToolRequest {
                    position: OutputPosition {
                        turn_index,
                        part_index,
                    },
                    call_id: id,
                    name,
                    arguments: arguments.parse_nested_json(self.arena),
                    is_claimed: false,
                    result: None,
                }),
                // A result in the output is from a tool that the provider ran inside the model
                // call.
                MessagePart::Result { .. } => self.read_input(turn.span_index, &[part]),
                MessagePart::UserText(_) | MessagePart::ModelText(_) => {}
            }
        }
    }

    /// Reads the new parts of the input of a model call or an agent.
    pub(super) fn read_input(&mut self, span_index: usize, parts: &[MessagePart<'a>]) {
        let is_in_sub_agent = self.is_in_sub_agent(span_index);
        let times = self.times_known(parts, self.spans[span_index].start);
        for (&part, known_at) in parts.iter().zip(times) {
            match part {
                // A sub-agent's "user" messages were written by the agent that called it.
                MessagePart::UserText(_) if is_in_sub_agent => {}
                MessagePart::UserText(value) => self.external_inputs.push(ExternalInput {
                    origin: Origin::User,
                    known_at,
                    value,
                    call_id: Raw::NULL,
                    tool_name: Raw::NULL,
                    arguments: Raw::NULL,
                }),
                MessagePart::Call {
                    id,
                    name,
                    arguments,
                } => {
                    let call = HistoryCall { name, arguments };
                    self.history_calls_by_id.insert(id, call);
                }
                MessagePart::Result {
                    id,
                    name,
                    value,
                    is_error,
                } => {
                    let result = ShownResult {
                        shown_at: known_at,
                        value,
                        is_error,
                    };
                    self.record_result(id, name, result);
                }
                MessagePart::ModelText(_) => {}
            }
        }
    }

    fn record_result(&mut self, call_id: Raw<'a>, name: Raw<'a>, result: ShownResult<'a>) {
        match self.requests.take_awaiting_result(call_id, name) {
            Some(request) => request.result = Some(result),
            None => self
                .unmatched_results
                .push(UnmatchedResult { call_id, result }),
        }
    }

    fn is_in_sub_agent(&self, span_index: usize) -> bool {
        let node = &self.tree.nodes[span_index];
        let is_sub_agent = |index: usize| self.sub_agent_spans.contains(&index);
        node.enclosing_tool.is_some()
            || node.owner.is_some_and(is_sub_agent)
            || is_sub_agent(span_index)
    }

    /// For each part of an input, the time by which the agent must have known it.
    ///
    /// That is usually `span_start`. A resumed run is the exception: it begins with a tool call
    /// that was chosen in an earlier trace, and its first model call comes afterwards. Everything
    /// that precedes that tool call in the history was already known when the tool's span began.
    fn times_known(&self, parts: &[MessagePart<'a>], span_start: u64) -> Vec<u64> {
        let mut times = vec![span_start; parts.len()];
        let mut known_at = span_start;
        for (index, part) in parts.iter().enumerate().rev() {
            if let MessagePart::Call { id, .. } = *part
                && !self.requests.has_call_id(id)
                && let Some(&tool_start) = self.start_by_call_id.get(&id)
            {
                known_at = known_at.min(tool_start);
            }
            times[index] = known_at;
        }
        times
    }
}
