//! Joins the three places in which a tool call can appear: the model's request, the tool's span,
//! and the result that a later model call is shown.
//!
//! ```text
//! model span 1    output: call "c1", get_order {"id": 7}      the request
//! tool span       get_order, call id "c1"                     claims the request
//! model span 2    input: result of "c1", {"total": 30}        answers the request
//! ```
//!
//! The spans are read in order of their start. A tool span claims a request by its call id, or else
//! by the tool's name and arguments, or else by the name alone. The call then knows which model
//! call chose it, and takes from the messages whatever its own span lacks.
//!
//! Any of the three may be missing. [`unmatched`] deals with the requests that no span claims, and
//! with the results that answer no request. [`history`] finds the requests that only a later model
//! call's input shows.

mod delegation;
mod history;
mod messages;
mod requests;
mod unmatched;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_dialects::{SpanFacts, conventions};
use untaken_model::{ActionKind, Origin, Role};
use untaken_privacy::Raw;

use self::history::AgentLoop;
use self::requests::{RequestKey, Requests, ShownResult};
use super::calls::{Call, OutputPosition};
use super::tree::Tree;
use super::turns::ModelTurn;

/// The parts of the models' messages that belong to no call of this run.
pub(super) struct UnmatchedMessages<'a> {
    pub(super) unexecuted_calls: Vec<UnexecutedCall<'a>>,
    pub(super) external_inputs: Vec<ExternalInput<'a>>,
    /// The agents whose "user" is another agent, although no tool's span is around them.
    pub(super) sub_agent_spans: HashSet<usize>,
}

/// A call that a model asked for and that never ran.
pub(crate) struct UnexecutedCall<'a> {
    pub(crate) turn_index: usize,
    pub(crate) call_id: Raw<'a>,
    pub(crate) name: Raw<'a>,
    pub(crate) arguments: Raw<'a>,
    /// `None` if nothing shows that the call was refused. It may be waiting for an approval.
    pub(crate) stopped_by: Option<StoppedBy>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoppedBy {
    Policy,
    Person,
}

/// Content that reached a model from outside this trace: a user's message, or the result of a call
/// that was made in another trace.
pub(crate) struct ExternalInput<'a> {
    pub(crate) origin: Origin,
    pub(crate) known_at: u64,
    pub(crate) value: Raw<'a>,
    /// For a result, this and the next two fields describe the call that gave it. For a user's
    /// message they are null.
    pub(crate) call_id: Raw<'a>,
    pub(crate) tool_name: Raw<'a>,
    pub(crate) arguments: Raw<'a>,
}

/// A call as it appears in the message history that a model was given.
#[derive(Clone, Copy, Default)]
struct HistoryCall<'a> {
    name: Raw<'a>,
    arguments: Raw<'a>,
}

/// A result that answers no request of this trace.
struct UnmatchedResult<'a> {
    call_id: Raw<'a>,
    result: ShownResult<'a>,
}

struct Joiner<'s, 'a> {
    spans: &'s [SpanFacts<'a>],
    tree: &'s Tree<'a>,
    turns: &'s [ModelTurn<'a>],
    arena: &'a Bump,
    has_tool_spans: bool,
    /// When each tool span began, by call id.
    start_by_call_id: HashMap<Raw<'a>, u64>,
    requests: Requests<'a>,
    /// Each agent's loop, by the span that owns it.
    loops_by_owner: HashMap<Option<usize>, AgentLoop>,
    history_calls_by_id: HashMap<Raw<'a>, HistoryCall<'a>>,
    /// The agent spans that another agent gave a job to, with no tool span around them.
    sub_agent_spans: HashSet<usize>,
    external_inputs: Vec<ExternalInput<'a>>,
    unmatched_results: Vec<UnmatchedResult<'a>>,
}

/// Completes `calls` from the models' messages, adds the calls that have no tool span, and removes
/// the calls that only deliver a final answer.
pub(super) fn join_calls<'a>(
    calls: &mut Vec<Call<'a>>,
    spans: &[SpanFacts<'a>],
    tree: &Tree<'a>,
    turns: &[ModelTurn<'a>],
    arena: &'a Bump,
) -> UnmatchedMessages<'a> {
    let start_by_call_id = calls
        .iter()
        .filter(|call| call.tool.call_id.is_some())
        .map(|call| (call.tool.call_id, call.start))
        .collect();
    let mut joiner = Joiner {
        spans,
        tree,
        turns,
        arena,
        has_tool_spans: calls.iter().any(|call| !call.tool.is_memory),
        start_by_call_id,
        requests: Requests::default(),
        loops_by_owner: HashMap::default(),
        history_calls_by_id: HashMap::default(),
        sub_agent_spans: HashSet::default(),
        external_inputs: Vec::new(),
        unmatched_results: Vec::new(),
    };

    let claimed_requests = joiner.read_spans(calls);
    joiner.complete_calls(calls, claimed_requests);
    joiner.place_unmatched_results(calls);
    let unexecuted_calls = joiner.resolve_unclaimed_requests(calls);
    calls.retain(|call| !conventions::is_final_answer_tool(call.tool.name));

    UnmatchedMessages {
        unexecuted_calls,
        external_inputs: joiner.external_inputs,
        sub_agent_spans: joiner.sub_agent_spans,
    }
}

impl<'a> Joiner<'_, 'a> {
    /// Reads all the spans in order. Returns, for each call, the index of the request it claimed.
    fn read_spans(&mut self, calls: &mut Vec<Call<'a>>) -> Vec<Option<usize>> {
        let mut claimed_requests = vec![None; calls.len()];
        // Turns and calls are both in the order of their spans, so each list needs only a cursor.
        let mut next_turn = 0;
        let mut next_call = 0;
        for (span_index, span) in self.spans.iter().enumerate() {
            if let Some(turn) = self.turns.get(next_turn)
                && turn.span_index == span_index
            {
                self.read_turn(next_turn);
                next_turn += 1;
            } else if let Some(call) = calls.get_mut(next_call)
                && call.span_index == Some(span_index)
            {
                claimed_requests[next_call] = self.requests.claim_for_tool(&call.tool);
                if !call.tool.is_memory {
                    call.chosen_by = self.preceding_turn_without_output(span_index);
                }
                next_call += 1;
            } else if span.role == Role::Agent {
                if let Some(request_index) = self.claim_for_sub_agent(span_index) {
                    calls.push(self.sub_agent_call(span_index, request_index));
                    claimed_requests.push(Some(request_index));
                } else {
                    self.notice_delegation(span_index, &mut calls[..next_call]);
                }
                let input = &span.model.new_input_parts;
                self.read_input(span_index, input, &mut AgentLoop::default());
            }
        }
        claimed_requests
    }

    /// When a model's output was not captured, there are no requests to claim. The tools that run
    /// next in the same agent's loop are then assumed to have been chosen by that model call.
    fn preceding_turn_without_output(&self, span_index: usize) -> Option<OutputPosition> {
        let owner = self.tree.nodes[span_index].owner;
        let turn_index = self.loops_by_owner.get(&owner)?.latest_turn?;
        let model = &self.turns[turn_index].model;
        if model.output_parts.is_some() || model.covers_loop {
            return None;
        }
        Some(OutputPosition {
            turn_index,
            part_index: 0,
        })
    }

    /// Some frameworks run a sub-agent with no tool span around it. The agent's span then claims
    /// the request that has the agent's name.
    fn claim_for_sub_agent(&mut self, span_index: usize) -> Option<usize> {
        let agent_name = self.spans[span_index].agent.some()?;
        let key = RequestKey::Name(agent_name);
        let request_index = self.requests.claim(key, Raw::NULL)?;
        self.sub_agent_spans.insert(span_index);
        Some(request_index)
    }

    fn sub_agent_call(&self, span_index: usize, request_index: usize) -> Call<'a> {
        let request = &self.requests.all()[request_index];
        let requesting_turn = &self.turns[request.position.turn_index];
        Call {
            kind: ActionKind::SubAgent,
            // The call belongs to the agent that made it, not to the sub-agent.
            agent: self.tree.nodes[requesting_turn.span_index].agent,
            ..Call::from_span(span_index, &self.spans[span_index], self.tree)
        }
    }

    fn complete_calls(&mut self, calls: &mut [Call<'a>], claimed_requests: Vec<Option<usize>>) {
        for (call, mut request_index) in calls.iter_mut().zip(claimed_requests) {
            if request_index.is_none() {
                request_index = self.requests.claim_later_request(&call.tool);
            }
            if let Some(request_index) = request_index {
                self.complete_from_request(call, request_index);
            }
        }
    }

    /// Fills in what a call's span lacks from the request that the call claimed.
    fn complete_from_request(&self, call: &mut Call<'a>, request_index: usize) {
        let request = &self.requests.all()[request_index];
        if !request.is_from_history {
            call.chosen_by = Some(request.position);
        }
        call.tool.call_id.fill(request.call_id);
        if call.tool.is_handoff
            || call.tool.name.is_null()
            || call.tool.name.has_same_letters(request.name)
        {
            call.tool.name = request.name;
        }
        call.merge_arguments(request.arguments);

        if let Some(result) = request.result {
            self.merge_result(call, result);
            // A result that was matched without an id may belong to another call of the same tool,
            // so its time is not reliable enough to order calls by.
            if request.call_id.is_some() {
                call.result_shown_at = Some(result.shown_at);
            }
        }
    }

    /// Gives a call the result that a model was shown. If the call's span has a result, that one is
    /// kept, because a framework may reword an error before the model sees it.
    fn merge_result(&self, call: &mut Call<'a>, result: ShownResult<'a>) {
        if call.tool.result.is_null() {
            call.tool.result = result.value.parse_nested_json(self.arena);
        }
        call.has_result |= result.value.is_some() || call.span_index.is_none();
        call.failure.has_failed |= result.is_error;
        call.is_run_by_provider |= result.is_from_provider;
    }
}
