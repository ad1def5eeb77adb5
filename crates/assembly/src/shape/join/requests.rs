//! The tool calls that models have asked for, indexed so that spans and results can find them.

use std::collections::VecDeque;

use foldhash::HashMap;
use untaken_dialects::{ToolCall, conventions};
use untaken_privacy::Raw;

use crate::shape::calls::OutputPosition;

/// A tool call in a model's output.
pub(super) struct ToolRequest<'a> {
    pub(super) position: OutputPosition,
    pub(super) call_id: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) arguments: Raw<'a>,
    /// Whether a span has been matched with this request.
    pub(super) is_claimed: bool,
    pub(super) result: Option<ShownResult<'a>>,
}

/// A tool's result as it appears in a model's messages.
#[derive(Clone, Copy)]
pub(super) struct ShownResult<'a> {
    pub(super) shown_at: u64,
    pub(super) value: Raw<'a>,
    pub(super) is_error: bool,
}

/// The ways of looking up a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RequestKey<'a> {
    CallId(Raw<'a>),
    NameAndArguments(Raw<'a>, Raw<'a>),
    Name(Raw<'a>),
    /// Any request that looks like a hand-off. A hand-off's span may not have the tool's name.
    Handoff,
}

impl<'a> RequestKey<'a> {
    /// The key by which a result finds its request.
    fn for_result(call_id: Raw<'a>, name: Raw<'a>) -> Self {
        if call_id.is_some() {
            Self::CallId(call_id)
        } else {
            Self::Name(name)
        }
    }
}

#[derive(Default)]
pub(super) struct Requests<'a> {
    all: Vec<ToolRequest<'a>>,
    /// A request is queued here under several keys. When it is claimed through one key it stays in
    /// the other queues, and is discarded when it reaches their front.
    awaiting_span: RequestQueues<'a>,
    awaiting_result: RequestQueues<'a>,
}

impl<'a> Requests<'a> {
    /// Every request so far, in the order in which they were made.
    pub(super) fn all(&self) -> &[ToolRequest<'a>] {
        &self.all
    }

    pub(super) fn add(&mut self, request: ToolRequest<'a>) {
        let request_index = self.all.len();
        let turn_index = request.position.turn_index;

        let mut await_span = |key| self.awaiting_span.push(key, turn_index, request_index);
        if request.call_id.is_some() {
            await_span(RequestKey::CallId(request.call_id));
        }
        await_span(RequestKey::NameAndArguments(
            request.name,
            request.arguments,
        ));
        await_span(RequestKey::Name(request.name));
        if conventions::has_handoff_prefix(request.name) {
            await_span(RequestKey::Handoff);
        }

        let result_key = RequestKey::for_result(request.call_id, request.name);
        self.awaiting_result
            .push(result_key, turn_index, request_index);
        self.all.push(request);
    }

    /// Whether any request so far has had this call id.
    pub(super) fn has_call_id(&self, call_id: Raw<'a>) -> bool {
        self.awaiting_result.has_key(RequestKey::CallId(call_id))
    }

    /// Claims the request that best matches a tool's span, and returns its index.
    pub(super) fn claim_for_tool(&mut self, tool: &ToolCall<'a>) -> Option<usize> {
        let keys_best_first = [
            RequestKey::CallId(tool.call_id),
            RequestKey::NameAndArguments(tool.name, tool.arguments),
            RequestKey::Name(tool.name),
        ];
        for key in keys_best_first {
            if let Some(request_index) = self.claim(key, tool.call_id) {
                return Some(request_index);
            }
        }
        if tool.is_handoff {
            return self.claim(RequestKey::Handoff, tool.call_id);
        }
        None
    }

    /// Claims the next unclaimed request under `key`, and returns its index. If both the span and
    /// the request have a call id, the ids must be equal.
    pub(super) fn claim(&mut self, key: RequestKey<'a>, call_id: Raw<'a>) -> Option<usize> {
        loop {
            let request_index = self.awaiting_span.pop(key)?;
            let request = &mut self.all[request_index];
            let ids_agree =
                call_id.is_null() || request.call_id.is_null() || request.call_id == call_id;
            if ids_agree && !request.is_claimed {
                request.is_claimed = true;
                return Some(request_index);
            }
        }
    }

    /// Takes the request that a result with this call id and tool name answers.
    pub(super) fn take_awaiting_result(
        &mut self,
        call_id: Raw<'a>,
        name: Raw<'a>,
    ) -> Option<&mut ToolRequest<'a>> {
        let key = RequestKey::for_result(call_id, name);
        let request_index = self.awaiting_result.pop(key)?;
        Some(&mut self.all[request_index])
    }
}

/// For each key, a stack of turns, and for each turn a queue of its requests.
///
/// Several requests can have the same key, because call ids repeat and a retry has the same
/// arguments. The latest turn is then served first, and within a turn the first request.
#[derive(Default)]
struct RequestQueues<'a> {
    turns_by_key: HashMap<RequestKey<'a>, Vec<TurnQueue>>,
}

struct TurnQueue {
    turn_index: usize,
    request_indexes: VecDeque<usize>,
}

impl<'a> RequestQueues<'a> {
    fn push(&mut self, key: RequestKey<'a>, turn_index: usize, request_index: usize) {
        let turns = self.turns_by_key.entry(key).or_default();
        if let Some(latest) = turns.last_mut()
            && latest.turn_index == turn_index
        {
            latest.request_indexes.push_back(request_index);
        } else {
            turns.push(TurnQueue {
                turn_index,
                request_indexes: VecDeque::from([request_index]),
            });
        }
    }

    fn pop(&mut self, key: RequestKey<'a>) -> Option<usize> {
        let turns = self.turns_by_key.get_mut(&key)?;
        while let Some(latest) = turns.last_mut() {
            if let Some(request_index) = latest.request_indexes.pop_front() {
                return Some(request_index);
            }
            turns.pop();
        }
        None
    }

    /// Whether a request was ever pushed under this key, even if it has since been popped.
    fn has_key(&self, key: RequestKey<'a>) -> bool {
        self.turns_by_key.contains_key(&key)
    }
}
