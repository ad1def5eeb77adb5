//! Reads the requests, the results and the users' messages out of a model's input and output.

use untaken_dialects::MessagePart;
use untaken_model::Origin;
use untaken_privacy::Raw;

use super::history::AgentLoop;
use super::requests::{ShownResult, ToolRequest};
use super::{ExternalInput, HistoryCall, Joiner, UnmatchedResult};
use crate::shape::calls::OutputPosition;

struct ResultWithoutId<'a> {
    name: Raw<'a>,
    result: ShownResult<'a>,
}

impl<'a> Joiner<'_, 'a> {
    pub(super) fn read_turn(&mut self, turn_index: usize) {
        let turn = &self.turns[turn_index];
        let span = &self.spans[turn.span_index];
        let owner = self.tree.nodes[turn.span_index].owner;
        let mut agent_loop = self.loops_by_owner.remove(&owner).unwrap_or_default();

        let input = &turn.model.new_input_parts;
        if !input.is_empty() {
            self.add_requests_from_history(turn_index, &mut agent_loop);
            self.read_input(turn.span_index, input, &mut agent_loop);
            agent_loop.has_seen_input = true;
            agent_loop.turns_without_output.clear();
        }
        self.read_output(turn_index, &mut agent_loop);

        if turn.model.output_parts.is_none() && !span.failure.has_failed {
            agent_loop.turns_without_output.push(turn_index);
        }
        agent_loop.started_at.get_or_insert(span.start);
        agent_loop.latest_turn = Some(turn_index);
        self.loops_by_owner.insert(owner, agent_loop);
    }

    fn read_output(&mut self, turn_index: usize, agent_loop: &mut AgentLoop) {
        let turn = &self.turns[turn_index];
        for (part_index, &part) in turn.output().iter().enumerate() {
            match part {
                MessagePart::Call {
                    id,
                    name,
                    arguments,
                } => {
                    agent_loop.open_requests.push(self.requests.all().len());
                    self.requests.add(ToolRequest {
                        position: OutputPosition {
                            turn_index,
                            part_index,
                        },
                        call_id: id,
                        name,
                        arguments: arguments.parse_nested_json(self.arena),
                        is_from_history: false,
                        has_chooser: true,
                        is_claimed: false,
                        result: None,
                    });
                }
                // A result in the output is from a tool that the provider ran inside the model
                // call.
                MessagePart::Result {
                    id,
                    name,
                    value,
                    is_error,
                } => {
                    let result = ShownResult {
                        shown_at: self.spans[turn.span_index].start,
                        value,
                        is_error,
                        is_from_provider: true,
                    };
                    if !self.requests.answer(id, name, result) {
                        self.unmatched_results.push(UnmatchedResult {
                            call_id: id,
                            result,
                        });
                    }
                }
                MessagePart::UserText(_) | MessagePart::ModelText(_) => {}
            }
        }
    }

    /// Reads the new parts of the input of a model call or an agent.
    pub(super) fn read_input(
        &mut self,
        span_index: usize,
        parts: &[MessagePart<'a>],
        agent_loop: &mut AgentLoop,
    ) {
        let is_in_sub_agent = self.is_in_sub_agent(span_index);
        let mut times = self.times_known(parts, self.spans[span_index].start);
        // If this is the first input that was captured, the turns before it were given its start.
        if !agent_loop.has_seen_input
            && let Some(started_at) = agent_loop.started_at
        {
            let opening_count = parts.iter().position(|part| self.is_of_this_trace(part));
            for time in &mut times[..opening_count.unwrap_or(0)] {
                *time = started_at.min(*time);
            }
        }

        let mut results_without_id = Vec::new();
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
                        is_from_provider: false,
                    };
                    if self.requests.answer(id, name, result) {
                        continue;
                    }
                    if id.is_null() {
                        results_without_id.push(ResultWithoutId { name, result });
                    } else {
                        self.unmatched_results.push(UnmatchedResult {
                            call_id: id,
                            result,
                        });
                    }
                }
                MessagePart::ModelText(_) => {}
            }
        }
        self.answer_in_order(results_without_id, agent_loop);
    }

    /// Results come in the order of their requests. They are paired from the end, because a history
    /// may begin with results from earlier traces.
    fn answer_in_order(&mut self, results: Vec<ResultWithoutId<'a>>, agent_loop: &mut AgentLoop) {
        if results.is_empty() {
            return;
        }
        let mut open_requests = std::mem::take(&mut agent_loop.open_requests);
        open_requests.retain(|&index| self.requests.all()[index].result.is_none());
        for ResultWithoutId { name, result } in results.into_iter().rev() {
            match open_requests.pop() {
                Some(index) if name.is_null() || name == self.requests.all()[index].name => {
                    self.requests.set_result(index, result);
                }
                _ => self.unmatched_results.push(UnmatchedResult {
                    call_id: Raw::NULL,
                    result,
                }),
            }
        }
    }

    /// Whether a part is a call or a result, and may be one of this trace.
    fn is_of_this_trace(&self, part: &MessagePart<'a>) -> bool {
        match *part {
            MessagePart::Call { id, .. } | MessagePart::Result { id, .. } => {
                id.is_null() || self.requests.has_call_id(id)
            }
            MessagePart::UserText(_) | MessagePart::ModelText(_) => false,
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
