//! Deals with what is left after matching: results with no request, and requests with no span.
//!
//! A request with no span did not run if a policy or a person refused it. Nor did it run if it has
//! no result, in a trace that pauses or that has spans for other tools. Any other request is
//! assumed to have run in code that is not instrumented, and becomes a call without a span.

use foldhash::{HashMap, HashSet};
use untaken_dialects::{MessagePart, ToolCall, conventions};
use untaken_model::{Origin, Role};
use untaken_privacy::Raw;

use super::requests::ToolRequest;
use super::{ExternalInput, Joiner, StoppedBy, UnexecutedCall, UnmatchedResult};
use crate::refusal::is_refusal;
use crate::shape::calls::Call;
use crate::shape::derived_span_id;

impl<'a> Joiner<'_, 'a> {
    /// A result with no request belongs either to a tool span whose request was not captured, or to
    /// a call in another trace. In the second case it becomes an external input.
    pub(super) fn place_unmatched_results(&mut self, calls: &mut [Call<'a>]) {
        if self.unmatched_results.is_empty() {
            return;
        }
        let mut call_index_by_id = HashMap::default();
        let mut results_of_calls_without_id = HashSet::default();
        for (index, call) in calls.iter().enumerate() {
            if call.tool.call_id.is_some() {
                call_index_by_id.insert(call.tool.call_id, index);
            } else {
                results_of_calls_without_id.insert(call.tool.result);
            }
        }
        // A result with no id may repeat any result that is known.
        let mut known_results: HashSet<_> = calls.iter().map(|call| call.tool.result).collect();
        for result in self
            .requests
            .all()
            .iter()
            .filter_map(|request| request.result)
        {
            known_results.insert(result.value.parse_nested_json(self.arena));
        }
        // A result can appear twice, because an adapter and stock instrumentation each report the
        // history. These are the ids whose results have been dealt with.
        let requests = self.requests.all();
        let mut handled_ids: HashSet<_> = requests.iter().map(|request| request.call_id).collect();

        for &UnmatchedResult { call_id, result } in &self.unmatched_results {
            if let Some(&call_index) = call_index_by_id.get(&call_id) {
                let call = &mut calls[call_index];
                self.merge_result(call, result);
                call.result_shown_at.get_or_insert(result.shown_at);
                continue;
            }
            if result.value.is_null() {
                continue;
            }
            if call_id.is_some() {
                let is_new = handled_ids.insert(call_id);
                if !is_new {
                    continue;
                }
            }
            let value = result.value.parse_nested_json(self.arena);
            if results_of_calls_without_id.contains(&value)
                || (call_id.is_null() && known_results.contains(&value))
            {
                continue;
            }
            let history_call = self.history_calls_by_id.get(&call_id).copied();
            let history_call = history_call.unwrap_or_default();
            self.external_inputs.push(ExternalInput {
                origin: Origin::History,
                known_at: result.shown_at,
                value,
                call_id,
                tool_name: history_call.name,
                arguments: history_call.arguments.parse_nested_json(self.arena),
            });
        }
    }

    /// Adds to `calls` the requests that ran without leaving a span, and returns the requests that
    /// did not run.
    pub(super) fn resolve_unclaimed_requests(
        &self,
        calls: &mut Vec<Call<'a>>,
    ) -> Vec<UnexecutedCall<'a>> {
        let uses_framework =
            self.has_tool_spans || self.spans.iter().any(|span| span.role == Role::Agent);
        let is_paused = self
            .spans
            .iter()
            .any(|span| span.failure.is_interrupt || span.role == Role::Approval);
        let blocked = self.ids_and_names_blocked_by_verdicts();

        let mut unexecuted_calls = if uses_framework {
            self.calls_refused_on_resume(calls)
        } else {
            Vec::new()
        };
        for request in self.requests.all() {
            if request.is_claimed
                || request.name.is_null()
                || conventions::is_final_answer_tool(request.name)
            {
                continue;
            }
            let result = request.result.map_or(Raw::NULL, |result| result.value);
            let was_refused = blocked.contains(&request.call_id)
                || blocked.contains(&request.name)
                || (uses_framework && is_refusal(result));
            // A hand-off can take place without leaving a span or a result.
            let never_started = request.result.is_none()
                && (self.has_tool_spans || is_paused)
                && !conventions::has_handoff_prefix(request.name);

            if was_refused {
                unexecuted_calls.push(unexecuted_call(request, Some(who_refused(result))));
            } else if never_started {
                unexecuted_calls.push(unexecuted_call(request, None));
            } else {
                calls.push(self.call_without_span(request));
            }
        }
        unexecuted_calls
    }

    /// The calls that a policy's verdict did not allow. Each is identified by its call id, or by
    /// the tool's name if the verdict has no call id.
    fn ids_and_names_blocked_by_verdicts(&self) -> HashSet<Raw<'a>> {
        self.spans
            .iter()
            .flat_map(|span| &span.verdicts)
            .filter(|verdict| !conventions::verdict_allows(verdict.outcome))
            .filter_map(|verdict| verdict.call_id.or(verdict.name).some())
            .collect()
    }

    /// Finds the calls that were requested in an earlier trace, and that a person refused when
    /// resuming the run. The only sign of such a refusal is among the results at the very end of
    /// the history that the first model call is given.
    fn calls_refused_on_resume(&self, calls: &[Call<'a>]) -> Vec<UnexecutedCall<'a>> {
        let mut refused_calls = Vec::new();
        let Some(first_turn) = self.turns.first() else {
            return refused_calls;
        };
        // Each span holds only the parts of its input that no earlier span had.
        let history = self.spans[..first_turn.span_index]
            .iter()
            .flat_map(|span| &span.model.new_input_parts)
            .chain(&first_turn.model.new_input_parts);
        for part in history.rev() {
            let MessagePart::Result { id, value, .. } = *part else {
                break;
            };
            if is_refusal(value)
                && calls.iter().all(|call| call.tool.call_id != id)
                && let Some(history_call) = self.history_calls_by_id.get(&id)
            {
                refused_calls.push(UnexecutedCall {
                    turn_index: 0,
                    call_id: id,
                    name: history_call.name,
                    arguments: history_call.arguments.parse_nested_json(self.arena),
                    stopped_by: Some(StoppedBy::Person),
                });
            }
        }
        refused_calls
    }

    /// Makes a call from a request alone. The call is taken to last from the end of the model call
    /// that asked for it until a model is shown its result.
    fn call_without_span(&self, request: &ToolRequest<'a>) -> Call<'a> {
        let turn_span_index = self.turns[request.position.turn_index].span_index;
        let turn_span = &self.spans[turn_span_index];
        let start = if request.has_chooser {
            turn_span.end
        } else {
            turn_span.start
        };
        let mut call = Call {
            id: derived_span_id(turn_span.id, request.position.part_index),
            parent: Some(turn_span.id),
            chosen_by: request.has_chooser.then_some(request.position),
            start,
            end: start,
            agent: self.tree.nodes[turn_span_index].agent,
            tool: ToolCall {
                name: request.name,
                call_id: request.call_id,
                arguments: request.arguments,
                ..ToolCall::default()
            },
            ..Call::default()
        };
        if let Some(result) = request.result {
            call.end = start.max(self.time_answered(request, result.shown_at));
            self.merge_result(&mut call, result);
        }
        call
    }

    /// When a request had its result, given the time of the first captured input that shows it.
    fn time_answered(&self, request: &ToolRequest<'a>, shown_at: u64) -> u64 {
        let turn_index = request.position.turn_index;
        if !request.has_chooser {
            return self.spans[self.turns[turn_index].span_index].start;
        }
        // The next turn was shown the result too, even if its input was not captured.
        match self.turns.get(turn_index + 1) {
            Some(next) if next.model.new_input_parts.is_empty() => {
                shown_at.min(self.spans[next.span_index].start)
            }
            _ => shown_at,
        }
    }
}

fn who_refused(result: Raw<'_>) -> StoppedBy {
    if conventions::is_refusal_by_user(result) {
        StoppedBy::Person
    } else {
        StoppedBy::Policy
    }
}

fn unexecuted_call<'a>(
    request: &ToolRequest<'a>,
    stopped_by: Option<StoppedBy>,
) -> UnexecutedCall<'a> {
    UnexecutedCall {
        turn_index: request.position.turn_index,
        call_id: request.call_id,
        name: request.name,
        arguments: request.arguments,
        stopped_by,
    }
}
