//! LiteLLM's `otel` callback.
//!
//! It writes a call's facts on a span of its own, `litellm_request`. If the app has a span open,
//! it borrows that span by default, and each call overwrites the facts of the one before. Either
//! way, each call also leaves a child span whose content is Python's `repr`, which is not read.

use std::collections::VecDeque;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

use crate::facts::{MessagePart, SpanFacts};
use crate::genai_names;
use crate::messages::{Speaker, read_parts};
use crate::raw_values::new_list;
use crate::span_reader::SpanReader;

const SCOPE: &str = "litellm";

/// The names of LiteLLM's functions that generate a reply. Most have an asynchronous twin.
const MODEL_CALL_TYPES: &[&str] = &[
    "completion",
    "acompletion",
    "text_completion",
    "atext_completion",
    "responses",
    "aresponses",
    "anthropic_messages",
    "generate_content",
    "agenerate_content",
    "generate_content_stream",
    "agenerate_content_stream",
];

pub(super) fn read(span: &mut SpanReader<'_>) {
    let has_own_scope = span.facts.scope.is(SCOPE);
    let is_own_span = has_own_scope || span.facts.name.is("litellm_request");
    if !is_own_span && span.attributes.peek("litellm.call_id").is_null() {
        return;
    }
    if has_own_scope && !span.has_prefix("gen_ai.") {
        read_raw_request(span);
        return;
    }

    let request = span.take_nested("llm.request.");
    let call_type = request
        .get("type")
        .or(span.attributes.peek(genai_names::OPERATION_NAME));
    if is_tool_or_agent(span) {
        keep_own_role(span);
    } else if call_type.among(MODEL_CALL_TYPES).is_some() {
        span.suggest_role(Role::Model);
    }
    span.tool_definitions.fill(request.get("functions"));
    read_calls_in_reply(span, is_own_span);
    read_cost_and_user(span);
}

/// Reads the child span, whose attributes are named `llm.<provider>.<field>`.
fn read_raw_request(span: &mut SpanReader<'_>) {
    let Some((_, fields)) = span.take_nested("llm.").entries().next() else {
        return;
    };
    let is_model_call = fields
        .any(&["messages", "contents", "choices", "output"])
        .is_some();
    span.suggest_role(if is_model_call {
        Role::Model
    } else {
        Role::Other
    });
    span.facts.model.name.fill(fields.get("model"));
}

/// Whether LiteLLM has borrowed a span that another instrumentation made for a tool or an agent.
fn is_tool_or_agent(span: &SpanReader<'_>) -> bool {
    let attributes = &span.attributes;
    let kind = attributes
        .peek("openinference.span.kind")
        .or(attributes.peek("traceloop.span.kind"));
    kind.among(&["tool", "agent"]).is_some() || attributes.peek(genai_names::TOOL_NAME).is_some()
}

/// LiteLLM has overwritten the span's operation name with its own.
fn keep_own_role(span: &mut SpanReader<'_>) {
    span.discard(&[genai_names::OPERATION_NAME]);
    if span.attributes.peek(genai_names::TOOL_NAME).is_some() {
        span.suggest_role(Role::Tool);
    }
}

/// A reply's messages lack its tool calls. Those are in attributes of their own, without ids.
fn read_calls_in_reply(span: &mut SpanReader<'_>, is_own_span: bool) {
    let arena = span.arena;
    let listed = span.take_nested("gen_ai.completion.");
    let messages = span
        .attributes
        .peek(genai_names::OUTPUT_MESSAGES)
        .json(arena);
    if !messages.is_list() {
        // Older versions flatten the whole reply.
        span.output_messages.fill(listed);
        return;
    }
    let parts = read_parts(messages, Speaker::Model, arena);
    if parts
        .iter()
        .any(|part| matches!(part, MessagePart::Call { .. }))
    {
        return;
    }

    let calls = if is_own_span {
        listed.items().to_vec()
    } else {
        calls_of_last_reply(listed.items(), messages, span)
    };
    let reply = messages.items().iter().copied().chain(calls);
    span.output_messages.fill(new_list(reply, arena));
}

/// A borrowed span keeps each call of an earlier reply that no later reply has overwritten.
fn calls_of_last_reply<'a>(
    listed: &[Raw<'a>],
    reply: Raw<'a>,
    span: &SpanReader<'a>,
) -> Vec<Raw<'a>> {
    if !reply.first().get("finish_reason").is("tool_calls") {
        return Vec::new();
    }
    let history = span
        .attributes
        .peek(genai_names::INPUT_MESSAGES)
        .json(span.arena);
    let mut earlier_calls = HashSet::default();
    for part in read_parts(history, Speaker::User, span.arena) {
        earlier_calls.extend(CallKey::of(part, span.arena));
    }

    let mut calls = Vec::new();
    for (index, &item) in listed.iter().enumerate() {
        let call = item.get("function_call");
        let key = CallKey {
            name: call.get("name"),
            arguments: call.get("arguments").json(span.arena),
        };
        if index == 0 || !earlier_calls.contains(&key) {
            calls.push(item);
        }
    }
    calls
}

fn read_cost_and_user(span: &mut SpanReader<'_>) {
    let cost = span.take_nested("gen_ai.cost.").get("total_cost");
    let user = span.take_any(&["llm.user", "metadata.user_api_key_end_user_id"]);
    span.discard(&["hidden_params", "metadata.usage_object"]);

    let facts = &mut span.facts;
    facts.model.usage.cost = facts.model.usage.cost.or(cost.float());
    facts.user.fill(user);
}

/// What tells a tool call from others when it has no id.
#[derive(PartialEq, Eq, Hash)]
struct CallKey<'a> {
    name: Raw<'a>,
    arguments: Raw<'a>,
}

impl<'a> CallKey<'a> {
    fn of(part: MessagePart<'a>, arena: &'a Bump) -> Option<Self> {
        let MessagePart::Call {
            name, arguments, ..
        } = part
        else {
            return None;
        };
        Some(Self {
            name,
            arguments: arguments.json(arena),
        })
    }
}

/// Completes the replies of a run's calls from the history that a later call was given.
pub(super) fn complete_replies<'a>(spans: &mut [SpanFacts<'a>], arena: &'a Bump) {
    let mut children_by_parent: HashMap<SpanId, Vec<usize>> = HashMap::default();
    let mut has_own_spans = false;
    for (index, span) in spans.iter().enumerate() {
        if span.role != Role::Model || !span.scope.is(SCOPE) {
            continue;
        }
        has_own_spans = true;
        if span.model.input.is_null()
            && let Some(parent) = span.parent
        {
            children_by_parent.entry(parent).or_default().push(index);
        }
    }
    if !has_own_spans {
        return;
    }
    for index in 0..spans.len() {
        if let Some(children) = children_by_parent.get(&spans[index].id) {
            share_out_history(spans, index, children, arena);
        }
    }
    copy_call_ids(spans, arena);
}

/// A borrowed span has only the last call's history. If that has, since the user last spoke, one
/// round of tool calls for each earlier child, then the children are the turns of one loop. Each
/// round is then that child's reply, chosen from the same tools.
fn share_out_history<'a>(
    spans: &mut [SpanFacts<'a>],
    borrowed: usize,
    children: &[usize],
    arena: &'a Bump,
) {
    let history = spans[borrowed].model.new_input_parts.clone();
    let is_call = |part: &MessagePart<'_>| matches!(part, MessagePart::Call { .. });
    let last_user_text = history
        .iter()
        .rposition(|part| matches!(part, MessagePart::UserText(_)));
    let (opening, rounds) = history.split_at(last_user_text.map_or(0, |index| index + 1));

    // These alternate between the calls of one reply and their results.
    let groups: Vec<&[MessagePart<'_>]> = rounds
        .chunk_by(|left, right| is_call(left) == is_call(right))
        .collect();
    let fits = rounds.first().is_some_and(is_call) && groups.len() == 2 * (children.len() - 1);
    if !fits {
        return;
    }

    let offered_tools = spans[borrowed].model.offered_tools;
    let tool_definitions = spans[borrowed].model.tool_definitions;
    let mut input = opening;
    for (round, &child) in groups.chunks_exact(2).zip(children) {
        spans[child].model.new_input_parts = input.to_vec();
        spans[child].model.output_parts = Some(round[0].to_vec());
        spans[child].model.offered_tools = offered_tools;
        spans[child].model.tool_definitions = tool_definitions;
        input = round[1];
    }
    spans[borrowed].model.new_input_parts = input.to_vec();
    share_out_messages(spans, borrowed, children, arena);
}

/// Each earlier child was sent the messages that come before its own reply.
fn share_out_messages<'a>(
    spans: &mut [SpanFacts<'a>],
    borrowed: usize,
    children: &[usize],
    arena: &'a Bump,
) {
    let instructions = spans[borrowed].model.instructions;
    let messages = spans[borrowed].model.input.json(arena).items();
    let replies = (0..messages.len()).filter(|&index| messages[index].get("role").is("assistant"));
    for (&child, reply_index) in children.iter().rev().skip(1).zip(replies.rev()) {
        let model = &mut spans[child].model;
        model.instructions = instructions;
        model.input = messages[..reply_index].into();
        model.output = messages[reply_index];
    }
}

/// Gives each call in a reply the id that it has in a later call's history, so that its result can
/// be found.
fn copy_call_ids<'a>(spans: &mut [SpanFacts<'a>], arena: &'a Bump) {
    // Going backwards, the ids at the front are those of the nearest later history.
    let mut later_ids: HashMap<CallKey<'a>, VecDeque<Raw<'a>>> = HashMap::default();
    for span in spans.iter_mut().rev() {
        for part in span.model.output_parts.iter_mut().flatten() {
            if let Some(key) = CallKey::of(*part, arena)
                && let MessagePart::Call { id, .. } = part
                && let Some(later_id) = later_ids.get_mut(&key).and_then(VecDeque::pop_front)
            {
                id.fill(later_id);
            }
        }
        for &part in span.model.new_input_parts.iter().rev() {
            if let MessagePart::Call { id, .. } = part
                && let Some(key) = CallKey::of(part, arena)
            {
                later_ids.entry(key).or_default().push_front(id);
            }
        }
    }
}
