//! Rewrites the messages of OpenAI's Responses API, Vercel's UI and LangChain into OpenAI's chat
//! form. Messages that have that form, or Anthropic's, pass through almost unchanged.
//!
//! A transcript's run id is a hash of the normalised messages. If the output changes, even in the
//! order of its keys, a transcript that is imported again becomes a second run.

use foldhash::HashSet;
use serde_json::{Value as Json, json};

use super::forms::{array_items, content_blocks, has_tool_calls, is_call_block};
use crate::provider_tools::{ARGUMENT_KEYS, CALL_SUFFIX, OUTPUT_SUFFIX};

/// A normalised message.
pub struct NumberedMessage {
    /// The position, counted from 1, of the original message that this one came from.
    pub number: usize,
    pub message: Json,
}

/// Normalises a transcript's messages. One message may become several, and several may become one.
pub fn normalise(messages: Vec<Json>) -> Vec<NumberedMessage> {
    let mut normalised = Vec::new();
    let mut previous_was_call = false;
    let mut provider_calls = Vec::new();
    for (number, mut message) in (1..).zip(messages) {
        let item_kind = responses_item_kind(&message);
        if item_kind == Some(ResponsesItem::ProviderCall) {
            provider_calls.push(NumberedMessage { number, message });
            continue;
        }
        if item_kind != Some(ResponsesItem::Aside) {
            place_provider_calls(&mut provider_calls, &mut message, &mut normalised);
        }
        match item_kind {
            Some(ResponsesItem::Call) => {
                let arguments = first_non_null(&message, ARGUMENT_KEYS);
                let call = new_call(
                    &message["call_id"],
                    &responses_tool_name(&message),
                    arguments,
                );
                // Consecutive calls were made in parallel, so they go into one reply.
                if previous_was_call && let Some(calls) = calls_of_last_message(&mut normalised) {
                    calls.push(call);
                } else {
                    let message = new_reply(call);
                    normalised.push(NumberedMessage { number, message });
                }
            }
            Some(ResponsesItem::Output) => {
                let outcome = if message["status"] == "failed" {
                    Outcome::Error
                } else {
                    Outcome::Success
                };
                let call_id = first_non_null(&message, &["call_id", "id"]);
                let message = new_result(call_id, &message["output"], outcome);
                normalised.push(NumberedMessage { number, message });
            }
            Some(ResponsesItem::Aside | ResponsesItem::ProviderCall) => {
                let message = json!({ "role": "reasoning", "content": [message] });
                normalised.push(NumberedMessage { number, message });
            }
            None => {
                for message in split_off_vercel_calls(&mut message) {
                    normalised.push(NumberedMessage { number, message });
                }
                normalise_fields(&mut message);
                normalised.push(NumberedMessage { number, message });
            }
        }
        previous_was_call = item_kind == Some(ResponsesItem::Call);
    }
    place_provider_calls(&mut provider_calls, &mut Json::Null, &mut normalised);
    normalised
}

/// Moves the calls that the provider ran to the start of the reply that follows them, because they
/// were part of that model call. If no reply follows, they become a reply of their own.
fn place_provider_calls(
    calls: &mut Vec<NumberedMessage>,
    next_message: &mut Json,
    normalised: &mut Vec<NumberedMessage>,
) {
    let Some(number) = calls.first().map(|call| call.number) else {
        return;
    };
    let mut blocks: Vec<Json> = calls.drain(..).map(|call| call.message).collect();
    if next_message["role"] != "assistant" {
        let message = json!({ "role": "assistant", "content": blocks });
        normalised.push(NumberedMessage { number, message });
        return;
    }
    match next_message["content"].take() {
        Json::Array(content) => blocks.extend(content),
        content => blocks.push(content),
    }
    next_message["content"] = blocks.into();
}

/// A tool that is built into the Responses API is named only by the type of its call.
fn responses_tool_name(call: &Json) -> Json {
    match call["type"].as_str() {
        Some("function_call" | "custom_tool_call") | None => call["name"].clone(),
        Some(call_type) => json!(call_type.strip_suffix(CALL_SUFFIX)),
    }
}

/// OpenAI's Responses API lists each of these as an item of its own, which has no role.
#[derive(Clone, Copy, PartialEq)]
enum ResponsesItem {
    Call,
    /// A call that the provider ran, which holds its own result.
    ProviderCall,
    Output,
    /// Reasoning, or another item that is neither a message nor a call.
    Aside,
}

fn responses_item_kind(message: &Json) -> Option<ResponsesItem> {
    if !message["role"].is_null() {
        return None;
    }
    match message["type"].as_str()? {
        "function_call" | "custom_tool_call" => Some(ResponsesItem::Call),
        "reasoning"
        | "compaction"
        | "additional_tools"
        | "mcp_list_tools"
        | "mcp_approval_request"
        | "mcp_approval_response" => Some(ResponsesItem::Aside),
        "tool_search_output" => Some(ResponsesItem::Output),
        other if other.ends_with(OUTPUT_SUFFIX) => Some(ResponsesItem::Output),
        other if !other.ends_with(CALL_SUFFIX) => None,
        _ if message["call_id"].is_string() => Some(ResponsesItem::Call),
        _ if message["id"].is_string() || message["status"].is_string() => {
            Some(ResponsesItem::ProviderCall)
        }
        _ => None,
    }
}

fn calls_of_last_message(messages: &mut [NumberedMessage]) -> Option<&mut Vec<Json>> {
    let last = messages.last_mut()?;
    last.message["tool_calls"].as_array_mut()
}

/// Removes the tool invocations from a message of Vercel's UI, where each invocation holds both a
/// call and its result. Returns a reply for each call, followed by the call's result if it has one.
fn split_off_vercel_calls(message: &mut Json) -> Vec<Json> {
    // Version 4 lists the same invocations under both keys.
    let from_parts = take_vercel_invocations(message, "parts");
    let from_list = take_vercel_invocations(message, "toolInvocations");
    let parts = if from_parts.is_empty() {
        from_list
    } else {
        from_parts
    };

    let mut messages = Vec::new();
    for part in &parts {
        let invocation = part.get("toolInvocation").unwrap_or(part);
        let id = &invocation["toolCallId"];
        let arguments = first_non_null(invocation, &["input", "args"]);
        let call = new_call(id, &vercel_tool_name(invocation), arguments);
        messages.push(new_reply(call));

        let outcome = match invocation["state"].as_str() {
            Some("output-available" | "result") => Outcome::Success,
            Some("output-error") => Outcome::Error,
            _ => continue,
        };
        let content = first_non_null(invocation, &["output", "result", "errorText"]);
        messages.push(new_result(id, content, outcome));
    }
    messages
}

/// Removes and returns the tool invocations in the array under `key`.
fn take_vercel_invocations(message: &mut Json, key: &str) -> Vec<Json> {
    let Some(Json::Array(parts)) = message.get_mut(key) else {
        return Vec::new();
    };
    parts
        .extract_if(.., |part| is_vercel_invocation(part))
        .collect()
}

fn is_vercel_invocation(part: &Json) -> bool {
    part["toolInvocation"].is_object()
        || (part["toolCallId"].is_string() && part["state"].is_string())
}

/// The name is either in `toolName` or in a type such as `tool-get_weather`.
fn vercel_tool_name(invocation: &Json) -> Json {
    if let Some(name) = invocation.get("toolName") {
        return name.clone();
    }
    let part_type = invocation["type"].as_str().unwrap_or_default();
    json!(part_type.strip_prefix("tool-"))
}

/// Gives a message's fields and its role the names that OpenAI uses. A message that has no role is
/// left as it is.
fn normalise_fields(message: &mut Json) {
    let Some(role) = stated_role(message) else {
        return;
    };
    if !has_tool_calls(message)
        && let Some(calls) = calls_under_other_keys(message)
    {
        message["tool_calls"] = calls.clone();
    }
    if message["tool_call_id"].is_null()
        && let Some(id) = message.get("toolCallId")
    {
        message["tool_call_id"] = id.clone();
    }
    remove_calls_repeated_from_content(message);

    // Only a model calls tools, whatever role the transcript gives it.
    let role = if has_tool_calls(message) {
        "assistant"
    } else {
        openai_role(&role)
    };
    message["role"] = role.into();
}

/// Returns the message's role in lower case. LangChain gives the role under `type`.
fn stated_role(message: &Json) -> Option<String> {
    if let Some(role) = message["role"].as_str() {
        return Some(role.trim().to_ascii_lowercase());
    }
    match message["type"].as_str()? {
        role @ ("human" | "ai" | "tool" | "system") => Some(role.to_owned()),
        _ => None,
    }
}

fn openai_role(role: &str) -> &str {
    match role {
        "model" | "ai" | "agent" | "bot" => "assistant",
        "human" | "customer" => "user",
        other => other,
    }
}

fn calls_under_other_keys(message: &Json) -> Option<&Json> {
    let candidates = [
        &message["toolCalls"],
        &message["additional_kwargs"]["tool_calls"],
    ];
    candidates
        .into_iter()
        .find(|calls| !array_items(calls).is_empty())
}

/// LangChain keeps Anthropic's call blocks in the content and also lists them under `tool_calls`.
/// This removes them from the list, so that each call counts once.
fn remove_calls_repeated_from_content(message: &mut Json) {
    let mut ids_in_content = HashSet::default();
    for block in content_blocks(message) {
        if is_call_block(block)
            && let Some(id) = block["id"].as_str()
        {
            ids_in_content.insert(id.to_owned());
        }
    }
    if let Some(Json::Array(calls)) = message.get_mut("tool_calls") {
        calls.retain(|call| {
            call["id"]
                .as_str()
                .is_none_or(|id| !ids_in_content.contains(id))
        });
    }
}

fn first_non_null<'a>(object: &'a Json, keys: &[&str]) -> &'a Json {
    for key in keys {
        if !object[key].is_null() {
            return &object[key];
        }
    }
    &Json::Null
}

fn new_call(id: &Json, name: &Json, arguments: &Json) -> Json {
    json!({ "id": id, "function": { "name": name, "arguments": arguments } })
}

fn new_reply(call: Json) -> Json {
    json!({ "role": "assistant", "tool_calls": [call] })
}

#[derive(PartialEq)]
enum Outcome {
    Success,
    Error,
}

fn new_result(call_id: &Json, content: &Json, outcome: Outcome) -> Json {
    let is_error = outcome == Outcome::Error;
    json!({ "role": "tool", "tool_call_id": call_id, "content": content, "is_error": is_error })
}
