//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::ValidPrompt;
use super::media::{Attachment, Kind, PDF_NAME, Source, UNSUPPORTED};
use super::parameters::{Format, OPENAI_EFFORTS, Parameters, ToolChoice, VERBOSITIES, set};
use super::replies::{Reply, count, items};
use super::turns::{Call, Part, Turn};
use crate::completion::Usage;
use crate::error::Unfinished;

const MAX_STOP_SEQUENCES: usize = 4;

pub(super) fn write_request(prompt: &ValidPrompt<'_>, parameters: &mut Parameters<'_>) -> Value {
    let mut body = json!({ "model": prompt.model });
    let mut tools = Vec::new();
    for tool in &prompt.tools.offered {
        let mut function = json!({ "name": tool.name });
        set(&mut function, "description", tool.description.as_deref());
        function["parameters"] = tool.parameters.clone();
        set(&mut function, "strict", tool.strict);
        tools.push(json!({ "type": "function", "function": function }));
    }
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    write_parameters(&mut body, prompt.model, parameters);

    let mut messages = Vec::new();
    for turn in &prompt.turns {
        match turn {
            Turn::Instructions { role, text } => {
                messages.push(json!({ "role": role, "content": text }))
            }
            Turn::User(parts) => messages.push(user_message(parts.iter().collect())),
            Turn::Assistant { text, calls } => add_reply(text, calls, &mut messages),
        }
    }
    body["messages"] = messages.into();
    body
}

fn write_parameters(body: &mut Value, model: &str, parameters: &mut Parameters<'_>) {
    for name in [
        "temperature",
        "top_p",
        "frequency_penalty",
        "presence_penalty",
    ] {
        set(body, name, parameters.number(name));
    }
    set(body, max_tokens_name(model), parameters.max_tokens());
    set(body, "stop", parameters.stop(MAX_STOP_SEQUENCES));
    set(body, "seed", parameters.take("seed", Value::as_i64));
    set(
        body,
        "reasoning_effort",
        parameters.word("reasoning_effort", OPENAI_EFFORTS),
    );
    set(body, "verbosity", parameters.word("verbosity", VERBOSITIES));
    set(
        body,
        "parallel_tool_calls",
        parameters.parallel_tool_calls(),
    );

    let choice = parameters.tool_choice().map(|choice| match choice {
        ToolChoice::Mode(mode) => json!(mode),
        ToolChoice::Tool(name) => json!({ "type": "function", "function": { "name": name } }),
    });
    set(body, "tool_choice", choice);
    let format = parameters.format().map(|format| match format {
        Format::AnyObject => json!({ "type": "json_object" }),
        Format::Schema(details) => json!({ "type": "json_schema", "json_schema": details }),
    });
    set(body, "response_format", format);
}

/// OpenAI's reasoning models refuse the older name, and some other servers know no other.
fn max_tokens_name(model: &str) -> &'static str {
    let name = model.rsplit('/').next().unwrap_or(model);
    let version = name.strip_prefix("gpt-").or(name.strip_prefix('o'));
    if version.is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit())) {
        "max_completion_tokens"
    } else {
        "max_tokens"
    }
}

fn user_message(parts: Vec<&Part>) -> Value {
    if let [Part::Text(text)] = parts[..] {
        return json!({ "role": "user", "content": text });
    }
    let content = parts.into_iter().map(|part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Attachment(attachment) => attachment_part(attachment),
    });
    json!({ "role": "user", "content": Value::from_iter(content) })
}

fn attachment_part(attachment: &Attachment) -> Value {
    match (attachment.kind, &attachment.source) {
        (Kind::Image, _) => {
            json!({ "type": "image_url", "image_url": { "url": attachment.url() } })
        }
        (Kind::Pdf, Source::Base64 { .. }) => {
            json!({ "type": "file", "file": { "filename": PDF_NAME, "file_data": attachment.url() } })
        }
        (Kind::Audio, Source::Base64 { media_type, data }) => {
            let format = if *media_type == "audio/wav" {
                "wav"
            } else {
                "mp3"
            };
            json!({ "type": "input_audio", "input_audio": { "data": data, "format": format } })
        }
        (Kind::Pdf | Kind::Audio, Source::Url(_)) => json!({ "type": "text", "text": UNSUPPORTED }),
    }
}

fn add_reply(text: &str, calls: &[Call], messages: &mut Vec<Value>) {
    let content = if text.is_empty() { None } else { Some(text) };
    let mut reply = json!({ "role": "assistant", "content": content });
    if !calls.is_empty() {
        let listed = calls.iter().map(|call| {
            let function = json!({ "name": call.name, "arguments": call.arguments_as_text() });
            json!({ "id": call.id, "type": "function", "function": function })
        });
        reply["tool_calls"] = listed.collect();
    }
    messages.push(reply);

    for call in calls {
        messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": call.result }));
    }
    // A tool's message can hold only text.
    let attachments: Vec<&Part> = calls.iter().flat_map(|call| &call.attachments).collect();
    if !attachments.is_empty() {
        messages.push(user_message(attachments));
    }
}

/// Returns `None` if the body is not a reply of this API.
pub(super) fn read_reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    let message = &choice["message"];
    let mut reply = Reply::new(read_usage(&body["usage"]));
    reply.unfinished = match choice["finish_reason"].as_str().unwrap_or_default() {
        _ if message["refusal"]
            .as_str()
            .is_some_and(|text| !text.is_empty()) =>
        {
            Some(Unfinished::Refused)
        }
        "length" | "model_length" | "max_tokens" => Some(Unfinished::CutShort),
        "content_filter" => Some(Unfinished::Filtered),
        "error" | "abort" | "insufficient_system_resource" | "malformed_function_call" => {
            Some(Unfinished::Other)
        }
        _ => None,
    };
    if reply.unfinished.is_some() {
        return Some(reply);
    }

    message.as_object()?;
    reply.add_text(&message["content"]);
    for part in items(&message["content"]) {
        if part["type"] == "text" {
            reply.add_text(&part["text"]);
        }
    }
    for call in items(&message["tool_calls"]) {
        reply.add_call(
            &call["id"],
            &call["function"]["name"],
            &call["function"]["arguments"],
        )?;
    }
    let older_call = &message["function_call"];
    if older_call.is_object() && items(&message["tool_calls"]).is_empty() {
        reply.add_call(&Value::Null, &older_call["name"], &older_call["arguments"])?;
    }
    Some(reply)
}

fn read_usage(usage: &Value) -> Usage {
    Usage {
        input: count(&usage["prompt_tokens"]),
        output: count(&usage["completion_tokens"]),
        cached: count(&usage["prompt_tokens_details"]["cached_tokens"]),
        cache_written: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
    }
}
