//! Anthropic's Messages.

use serde_json::{Value, json};

use super::ValidPrompt;
use super::media::{Attachment, Kind, Source, UNSUPPORTED};
use super::parameters::{Format, Parameters, ToolChoice, set};
use super::replies::{Reply, count};
use super::turns::{Call, NO_MESSAGE, Part, Turn};
use crate::completion::Usage;
use crate::error::Unfinished;

/// The API requires a limit on the reply's tokens. This one is sent if the record has none.
pub const ANTHROPIC_MAX_TOKENS: u64 = 4096;

const EFFORTS: &[&str] = &["low", "medium", "high", "xhigh", "max"];

/// The messages of a request. Neighbours that have the same role are merged.
#[derive(Default)]
struct Messages(Vec<WireMessage>);

struct WireMessage {
    role: &'static str,
    blocks: Vec<Value>,
}

impl Messages {
    fn push(&mut self, role: &'static str, block: Value) {
        match self.0.last_mut() {
            Some(last) if last.role == role => last.blocks.push(block),
            _ => self.0.push(WireMessage {
                role,
                blocks: vec![block],
            }),
        }
    }
}

pub(super) fn write_request(prompt: &ValidPrompt<'_>, parameters: &mut Parameters<'_>) -> Value {
    let mut tools = Vec::new();
    for tool in &prompt.tools.offered {
        let mut definition = json!({ "name": tool.name });
        set(&mut definition, "description", tool.description.as_deref());
        definition["input_schema"] = tool.parameters.clone();
        set(&mut definition, "strict", tool.strict);
        tools.push(definition);
    }

    let mut system = Vec::new();
    let mut turns = prompt.turns.as_slice();
    while let [Turn::Instructions { text, .. }, rest @ ..] = turns {
        system.push(text_block(text));
        turns = rest;
    }

    let mut body = json!({ "model": prompt.model });
    write_parameters(&mut body, turns, parameters);
    for (key, mut list) in [("tools", tools), ("system", system)] {
        if !list.is_empty() {
            mark_end_of_prefix(&mut list);
            body[key] = list.into();
        }
    }
    body["messages"] = write_messages(turns);
    body
}

/// The provider caches a prefix only if it ends at a marked block. A change to the messages then
/// leaves the tools and the instructions cached.
fn mark_end_of_prefix(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}

/// `temperature`, `top_p` and `top_k` are left out. The API's version 2026-10-21 has dropped them, and
/// its newer models refuse them in any version.
fn write_parameters(body: &mut Value, turns: &[Turn], parameters: &mut Parameters<'_>) {
    let max_tokens = parameters.max_tokens().unwrap_or(ANTHROPIC_MAX_TOKENS);
    body["max_tokens"] = max_tokens.into();
    let mut sequences = parameters.stop(usize::MAX).unwrap_or_default();
    sequences.retain(|sequence| !sequence.trim().is_empty());
    if !sequences.is_empty() {
        body["stop_sequences"] = sequences.into();
    }
    if let Some(effort) = parameters.word("reasoning_effort", EFFORTS) {
        body["output_config"]["effort"] = effort.into();
    }
    if let Some(Format::Schema(details)) = parameters.format() {
        body["output_config"]["format"] =
            json!({ "type": "json_schema", "schema": details["schema"] });
    }
    set(body, "tool_choice", write_tool_choice(parameters));

    // With a budget for thinking, a loop of tools must send back the reasoning, which is never read.
    let is_in_loop = matches!(turns.last(), Some(Turn::Assistant { .. }));
    let thinking = parameters.take("thinking", |thinking| match thinking["type"].as_str()? {
        mode @ ("adaptive" | "disabled") => Some(json!({ "type": mode })),
        "enabled" if !is_in_loop => {
            let budget = thinking["budget_tokens"]
                .as_u64()
                .filter(|&budget| budget < max_tokens)?;
            Some(json!({ "type": "enabled", "budget_tokens": budget }))
        }
        _ => None,
    });
    set(body, "thinking", thinking);
}

fn write_tool_choice(parameters: &mut Parameters<'_>) -> Option<Value> {
    let is_serial = parameters.parallel_tool_calls() == Some(false);
    let mut choice = match parameters.tool_choice() {
        Some(ToolChoice::Mode("none")) => return Some(json!({ "type": "none" })),
        Some(ToolChoice::Mode("required")) => json!({ "type": "any" }),
        Some(ToolChoice::Tool(name)) => json!({ "type": "tool", "name": name }),
        None if !is_serial => return None,
        Some(ToolChoice::Mode(_)) | None => json!({ "type": "auto" }),
    };
    if is_serial {
        choice["disable_parallel_tool_use"] = true.into();
    }
    Some(choice)
}

fn write_messages(turns: &[Turn]) -> Value {
    let mut messages = Messages::default();
    if matches!(turns.first(), None | Some(Turn::Assistant { .. })) {
        messages.push("user", text_block(NO_MESSAGE));
    }
    for turn in turns {
        match turn {
            // Not every model takes instructions in the middle of a conversation.
            Turn::Instructions { text, .. } => messages.push("user", text_block(text)),
            Turn::User(parts) => {
                for part in parts {
                    messages.push("user", part_block(part));
                }
            }
            Turn::Assistant { text, calls } => add_reply(text, calls, &mut messages),
        }
    }
    // Current models refuse to continue a reply of their own.
    if messages
        .0
        .last()
        .is_some_and(|last| last.role == "assistant")
    {
        messages.push("user", text_block(NO_MESSAGE));
    }

    if let Some(last) = messages.0.last_mut() {
        mark_end_of_prefix(&mut last.blocks);
    }
    let listed = messages.0.into_iter();
    listed
        .map(|message| json!({ "role": message.role, "content": message.blocks }))
        .collect()
}

fn add_reply(text: &str, calls: &[Call], messages: &mut Messages) {
    if !text.is_empty() {
        messages.push("assistant", text_block(text));
    }
    for call in calls {
        let input = match &call.arguments {
            Value::Object(_) => call.arguments.clone(),
            _ if call.arguments_as_text() == "{}" => json!({}),
            other => json!({ "input": other }),
        };
        let block = json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input });
        messages.push("assistant", block);
    }
    for call in calls {
        messages.push("user", result_block(call));
    }
}

fn result_block(call: &Call) -> Value {
    let mut block = json!({ "type": "tool_result", "tool_use_id": call.id });
    let has_text = !call.result.trim().is_empty();
    if !call.attachments.is_empty() {
        let text = has_text.then(|| text_block(&call.result));
        block["content"] = text
            .into_iter()
            .chain(call.attachments.iter().map(part_block))
            .collect();
    } else if has_text {
        block["content"] = call.result.as_str().into();
    } else if call.is_error {
        // An error must have content.
        block["content"] = "Error".into();
    }
    if call.is_error {
        block["is_error"] = true.into();
    }
    block
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn part_block(part: &Part) -> Value {
    match part {
        Part::Text(text) => text_block(text),
        Part::Attachment(attachment) => attachment_block(attachment),
    }
}

fn attachment_block(attachment: &Attachment) -> Value {
    let source = match &attachment.source {
        Source::Base64 { media_type, data } => {
            json!({ "type": "base64", "media_type": media_type, "data": data })
        }
        Source::Url(url) => json!({ "type": "url", "url": url }),
    };
    match attachment.kind {
        Kind::Image => json!({ "type": "image", "source": source }),
        Kind::Pdf => json!({ "type": "document", "source": source }),
        Kind::Audio => text_block(UNSUPPORTED),
    }
}

/// Returns `None` if the body is not a reply of this API.
pub(super) fn read_reply(body: &Value) -> Option<Reply> {
    let mut reply = Reply::new(read_usage(&body["usage"]));
    for block in body["content"].as_array()? {
        if block["type"] == "text" {
            reply.add_text(&block["text"]);
        } else if block["type"] == "tool_use" {
            reply.add_call(&block["id"], &block["name"], &block["input"])?;
        }
    }
    reply.unfinished = match body["stop_reason"].as_str() {
        None | Some("end_turn" | "stop_sequence" | "tool_use") => None,
        Some("max_tokens" | "model_context_window_exceeded") => Some(Unfinished::CutShort),
        Some("refusal") => Some(Unfinished::Refused),
        Some(_) => Some(Unfinished::Other),
    };
    Some(reply)
}

/// The API counts the cached tokens apart from the others.
fn read_usage(usage: &Value) -> Usage {
    let cached = count(&usage["cache_read_input_tokens"]);
    let cache_written = count(&usage["cache_creation_input_tokens"]);
    Usage {
        input: count(&usage["input_tokens"]) + cached + cache_written,
        output: count(&usage["output_tokens"]),
        cached,
        cache_written,
    }
}
