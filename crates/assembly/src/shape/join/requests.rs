//! The tool calls that models have asked for, indexed so that spans and results can find them.

use std::collections::VecDeque;

use foldhash::HashMap;
use untaken_dialects::{ToolCall, conventions};
use untaken_privacy::Raw;

use crate::shape::calls::OutputPosition;

/// How many of the latest requests are searched for one whose name is spelt differently.
const SPELLING_SEARCH_WINDOW: usize = 64;

/// A tool call in a model's output, or in a history if the output was not captured.
pub(super) struct ToolRequest<'a> {
    pub(super) position: OutputPosition,
    pub(super) call_id: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) arguments: Raw<'a>,
    pub(super) is_from_history: bool,
    /// If this is false, no captured turn asked for the call, and `position` names one that came
    /// after it.
    pub(super) has_chooser: bool,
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
    /// The result is in a model's output, so the provider ran the tool.
    pub(super) is_from_provider: bool,
}

/// The ways of looking up a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RequestKey<'a> {
    CallId(Raw<'a>),
    NameAndArguments(Raw<'a>, Raw<'a>),
    Name(Raw<'a>),
    /// Any request that looks like a hand-off. A hand-off's span may not have the tool's name.
    Handoff,
    /// A request from a history, by name and arguments. The arguments are null to match any.
    InHistory(Raw<'a>, Raw<'a>),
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

    /// Adds a request that is read after its tool's span, if it has one.
    pub(super) fn add_from_history(&mut self, request: ToolRequest<'a>) {
        let request_index = self.all.len();
        // They are all queued as one turn, so that spans claim them in order.
        let mut await_span = |key| self.awaiting_span.push(key, 0, request_index);
        if request.call_id.is_some() {
            await_span(RequestKey::CallId(request.call_id));
        }
        await_span(RequestKey::InHistory(request.name, request.arguments));
        await_span(RequestKey::InHistory(request.name, Raw::NULL));

        let result_key = RequestKey::for_result(request.call_id, request.name);
        self.awaiting_result.push(result_key, 0, request_index);
        self.all.push(request);
    }

    /// Whether any model's output has asked for this tool.
    pub(super) fn has_output_request_for(&self, name: Raw<'a>) -> bool {
        self.awaiting_span.has_key(RequestKey::Name(name))
    }

    pub(super) fn has_request_without_id(&self, name: Raw<'a>) -> bool {
        self.awaiting_result.has_key(RequestKey::Name(name))
    }

    pub(super) fn has_equal_request(&self, name: Raw<'a>, arguments: Raw<'a>) -> bool {
        self.awaiting_span
            .has_key(RequestKey::NameAndArguments(name, arguments))
    }

    pub(super) fn set_result(&mut self, request_index: usize, result: ShownResult<'a>) {
        self.all[request_index].result = Some(result);
    }

    /// Claims a request that was read after the tool's span. A skewed clock can put a span before
    /// that of the model which chose it, and a history always comes later.
    pub(super) fn claim_later_request(&mut self, tool: &ToolCall<'a>) -> Option<usize> {
        let keys_best_first = [
            RequestKey::CallId(tool.call_id),
            RequestKey::InHistory(tool.name, tool.arguments),
            RequestKey::InHistory(tool.name, Raw::NULL),
        ];
        keys_best_first
            .into_iter()
            .find_map(|key| self.claim(key, tool.call_id))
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
        self.claim_under_other_spelling(tool)
    }

    /// A tool called `Ask a coworker` is offered to a model as `ask_a_coworker`, because providers
    /// allow few characters in a name.
    fn claim_under_other_spelling(&mut self, tool: &ToolCall<'a>) -> Option<usize> {
        let mut latest = self.all.iter().rev().take(SPELLING_SEARCH_WINDOW);
        let name = latest
            .find(|request| request.name.has_same_letters(tool.name))?
            .name;
        self.claim(
            RequestKey::NameAndArguments(name, tool.arguments),
            tool.call_id,
        )
        .or_else(|| self.claim(RequestKey::Name(name), tool.call_id))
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

    /// Gives a result to the request with this call id or tool name, and returns whether there was
    /// one. After a result with no value, the request still waits for one that has a value.
    pub(super) fn answer(
        &mut self,
        call_id: Raw<'a>,
        name: Raw<'a>,
        result: ShownResult<'a>,
    ) -> bool {
        let key = RequestKey::for_result(call_id, name);
        let request_index = if result.value.is_null() && !result.is_error {
            self.awaiting_result.peek(key)
        } else {
            self.awaiting_result.pop(key)
        };
        let Some(request_index) = request_index else {
            return false;
        };
        let request = &mut self.all[request_index];
        let is_from_provider = result.is_from_provider
            || request
                .result
                .is_some_and(|earlier| earlier.is_from_provider);
        request.result = Some(ShownResult {
            is_from_provider,
            ..result
        });
        true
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

    fn peek(&mut self, key: RequestKey<'a>) -> Option<usize> {
        let turns = self.turns_by_key.get_mut(&key)?;
        while turns.last()?.request_indexes.is_empty() {
            turns.pop();
        }
        turns.last()?.request_indexes.front().copied()
    }

    /// Whether a request was ever pushed under this key, even if it has since been popped.
    fn has_key(&self, key: RequestKey<'a>) -> bool {
        self.turns_by_key.contains_key(&key)
    }
}
