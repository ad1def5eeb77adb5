//! OpenAI's Responses.

use serde_json::{Value, json};

use super::ValidPrompt;
use super::media::{Attachment, Kind, PDF_NAME, Source, UNSUPPORTED};
use super::parameters::{Format, OPENAI_EFFORTS, Parameters, ToolChoice, VERBOSITIES, set};
use super::replies::{Reply, count, items};
use super::turns::{Call, Part, Turn};
use crate::completion::Usage;
use crate::error::Unfinished;

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) fn write_request(prompt: &ValidPrompt<'_>, parameters: &mut Parameters<'_>) -> Value {
    // By default the provider would keep the content.
    let mut body = json!({ "model": prompt.model, "store": false });
    let mut tools = Vec::new();
    for tool in &prompt.tools.offered {
        let mut function = json!({ "type": "function", "name": tool.name });
        set(&mut function, "description", tool.description.as_deref());
        function["parameters"] = tool.parameters.clone();
        function["strict"] = tool.strict.unwrap_or(false).into();
        tools.push(function);
    }
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    write_parameters(&mut body, parameters);

    let mut turns = prompt.turns.as_slice();
    if let [
        Turn::Instructions {
            role: "system",
            text,
        },
        rest @ ..,
    ] = turns
        && !rest.is_empty()
    {
        body["instructions"] = text.as_str().into();
        turns = rest;
    }
    let mut input = Vec::new();
    for turn in turns {
        match turn {
            Turn::Instructions { role, text } => {
                input.push(json!({ "role": role, "content": text }))
            }
            Turn::User(parts) => {
                input.push(json!({ "role": "user", "content": user_content(parts) }))
            }
            Turn::Assistant { text, calls } => add_reply(text, calls, &mut input),
        }
    }
    body["input"] = input.into();
    body
}

fn write_parameters(body: &mut Value, parameters: &mut Parameters<'_>) {
    for name in ["temperature", "top_p"] {
        set(body, name, parameters.number(name));
    }
    let max_tokens = parameters.max_tokens();
    set(
        body,
        "max_output_tokens",
        max_tokens.map(|count| count.max(MIN_OUTPUT_TOKENS)),
    );
    set(
        body,
        "parallel_tool_calls",
        parameters.parallel_tool_calls(),
    );
    if let Some(effort) = parameters.word("reasoning_effort", OPENAI_EFFORTS) {
        body["reasoning"]["effort"] = effort.into();
    }
    if let Some(verbosity) = parameters.word("verbosity", VERBOSITIES) {
        body["text"]["verbosity"] = verbosity.into();
    }

    let choice = parameters.tool_choice().map(|choice| match choice {
        ToolChoice::Mode(mode) => json!(mode),
        ToolChoice::Tool(name) => json!({ "type": "function", "name": name }),
    });
    set(body, "tool_choice", choice);
    match parameters.format() {
        Some(Format::AnyObject) => body["text"]["format"] = json!({ "type": "json_object" }),
        Some(Format::Schema(mut details)) => {
            details.insert("type".into(), "json_schema".into());
            body["text"]["format"] = details.into();
        }
        None => {}
    }
}

fn user_content(parts: &[Part]) -> Value {
    match parts {
        [Part::Text(text)] => text.as_str().into(),
        _ => parts.iter().map(input_part).collect(),
    }
}

fn input_part(part: &Part) -> Value {
    match part {
        Part::Text(text) => text_part(text),
        Part::Attachment(attachment) => attachment_part(attachment),
    }
}

fn text_part(text: &str) -> Value {
    json!({ "type": "input_text", "text": text })
}

fn attachment_part(attachment: &Attachment) -> Value {
    let url = attachment.url();
    match (attachment.kind, &attachment.source) {
        (Kind::Image, _) => json!({ "type": "input_image", "image_url": url, "detail": "auto" }),
        (Kind::Pdf, Source::Base64 { .. }) => {
            json!({ "type": "input_file", "filename": PDF_NAME, "file_data": url })
        }
        (Kind::Pdf, Source::Url(_)) => json!({ "type": "input_file", "file_url": url }),
        (Kind::Audio, _) => text_part(UNSUPPORTED),
    }
}

fn add_reply(text: &str, calls: &[Call], input: &mut Vec<Value>) {
    if !text.is_empty() {
        input.push(json!({ "role": "assistant", "content": text }));
    }
    for call in calls {
        input.push(json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments_as_text(),
        }));
    }
    for call in calls {
        let output: Value = if call.attachments.is_empty() {
            call.result.as_str().into()
        } else {
            let attachments = call.attachments.iter().map(input_part);
            std::iter::once(text_part(&call.result))
                .chain(attachments)
                .collect()
        };
        input.push(json!({ "type": "function_call_output", "call_id": call.id, "output": output }));
    }
}

/// Returns `None` if the body is not a reply of this API.
pub(super) fn read_reply(body: &Value) -> Option<Reply> {
    let mut reply = Reply::new(read_usage(&body["usage"]));
    for item in body["output"].as_array()? {
        if item["type"] == "function_call" {
            reply.add_call(&item["call_id"], &item["name"], &item["arguments"])?;
        } else if item["type"] == "message" {
            reply.add_text(&item["content"]);
            for part in items(&item["content"]) {
                if part["type"] == "refusal" {
                    reply.unfinished = Some(Unfinished::Refused);
                }
                reply.add_text(&part["text"]);
            }
        }
    }

    if body["status"]
        .as_str()
        .is_some_and(|status| status != "completed")
    {
        reply.unfinished = Some(match body["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => Unfinished::CutShort,
            Some("content_filter") => Unfinished::Filtered,
            _ => Unfinished::Other,
        });
    }
    Some(reply)
}

fn read_usage(usage: &Value) -> Usage {
    Usage {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        cached: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_written: count(&usage["input_tokens_details"]["cache_write_tokens"]),
    }
}
