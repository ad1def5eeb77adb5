//! Reads the whole body of a request to a model, or of its response, in any provider's form.
//!
//! Tracing platforms record these bodies as they are. A body of an unknown form gives no messages,
//! so that a reply that was not understood never reads as a reply that called no tool.

pub(crate) mod langchain;

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::facts::ContentSide;
use crate::raw_values::{new_list, new_map};
use crate::span_reader::SpanReader;
use crate::tool_values::unwrap_arguments;
use crate::usage_objects::read_usage;

/// The keys under which a request has its messages.
const INPUT_KEYS: &[&str] = &["messages", "input", "contents", "prompts", "prompt"];

/// The keys under which a request, or its `config`, has its instructions.
const INSTRUCTION_KEYS: &[&str] = &[
    "instructions",
    "system",
    "system_instruction",
    "systemInstruction",
];

/// A message, or a block of one, has at least one of these keys.
const MESSAGE_KEYS: &[&str] = &["role", "type", "content", "parts", "message", "tool_calls"];

/// Reads the messages, instructions, tools, model and user of a request. `body` may also be the
/// messages alone.
pub(crate) fn read_request<'a>(span: &mut SpanReader<'a>, body: Raw<'a>) {
    let arena = span.arena;
    let request = unwrap_arguments(body, arena);
    if request.is_cut_json() {
        span.facts.truncated_sides.push(ContentSide::Input);
        return;
    }
    if !request.is_map() || request.has("role") {
        span.input_messages
            .fill(langchain::with_roles(flatten_batch(request), arena));
        return;
    }

    span.facts.model.request.fill(request);
    let messages = flatten_batch(request.any(INPUT_KEYS));
    let config = request.get("config");
    let instructions = request
        .any(INSTRUCTION_KEYS)
        .or(config.any(INSTRUCTION_KEYS));
    let tools = request
        .any(&["tools", "functions"])
        .or(config.get("tools"))
        .or(request.get("toolConfig").get("tools"));

    span.input_messages
        .fill(langchain::with_roles(messages, arena));
    span.tool_definitions.fill(tools.non_empty());
    span.facts.model.instructions.fill(instructions);
    span.facts.model.name.fill(text_only(request.get("model")));
    span.facts.user.fill(text_only(request.get("user")));
}

/// Reads the reply, usage, model and id of a response. `body` may also be the reply alone.
pub(crate) fn read_response<'a>(span: &mut SpanReader<'a>, body: Raw<'a>) {
    let arena = span.arena;
    let response = body.json(arena);
    if response.is_cut_json() {
        span.facts.truncated_sides.push(ContentSide::Output);
        return;
    }
    let reply = find_reply(response, arena);
    span.output_messages
        .fill(langchain::with_roles(reply, arena));

    let usage = response
        .any(&["usage", "usage_metadata", "usageMetadata"])
        .or(langchain::fields_of(reply.first().or(reply)).get("usage_metadata"))
        .or(response.get("llm_output").get("token_usage"));
    let model = &mut span.facts.model;
    model.usage.fill(read_usage(usage));
    if usage.is_some() {
        model.name.fill(text_only(response.get("model")));
        model.response_id.fill(response.get("id"));
    }
}

/// Returns the messages of a response, or null if its form is not known.
fn find_reply<'a>(response: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    if response.is_text() {
        return new_map([("role", "assistant".into()), ("content", response)], arena);
    }
    if response.is_list() {
        let are_messages = response.items().iter().all(|&item| is_message(item));
        return if are_messages { response } else { Raw::NULL };
    }

    // A LangChain generation has its text twice, and only its message has the tool calls.
    if let Some(generations) = response.get("generations").some() {
        let items = flatten_batch(generations).items().iter();
        return new_list(items.map(|&item| item.get("message").or(item)), arena);
    }
    if let Some(inner) = response
        .any(&["choices", "candidates", "output", "outputs", "messages"])
        .some()
    {
        return find_reply(inner, arena);
    }
    if is_message(response) {
        response
    } else {
        Raw::NULL
    }
}

fn is_message(value: Raw<'_>) -> bool {
    value.is_text() || value.has("text") || MESSAGE_KEYS.iter().any(|key| value.has(key))
}

/// LangChain sends a batch of conversations, which nearly always has just one.
fn flatten_batch(messages: Raw<'_>) -> Raw<'_> {
    match messages.items() {
        &[conversation] if conversation.is_list() => conversation,
        _ => messages,
    }
}

fn text_only(value: Raw<'_>) -> Raw<'_> {
    if value.is_text() {
        value.non_empty()
    } else {
        Raw::NULL
    }
}
