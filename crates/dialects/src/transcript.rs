//! A transcript's messages, brought to the forms of OpenAI's chat API and of Anthropic's.

use serde_json::{Value as Json, json};

pub fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}

/// Anthropic puts the kind of tool in front, as in `server_tool_use` and `web_search_tool_result`.
pub fn is_type(block: &Json, ending: &str) -> bool {
    block["type"]
        .as_str()
        .is_some_and(|kind| kind.ends_with(ending))
}

pub fn calls(message: &Json) -> impl Iterator<Item = &Json> {
    let uses = items(&message["content"]).filter(|block| is_type(block, "tool_use"));
    items(&message["tool_calls"])
        .chain(uses)
        .chain(Some(&message["function_call"]).filter(|call| call.is_object()))
}

/// What holds a call's name and arguments.
pub fn function(call: &Json) -> &Json {
    ["function", "custom"]
        .iter()
        .find_map(|&key| call.get(key).filter(|it| it.is_object()))
        .unwrap_or(call)
}

/// The first of these fields that has a value.
fn any<'j>(object: &'j Json, keys: &[&str]) -> &'j Json {
    keys.iter()
        .map(|&key| &object[key])
        .find(|it| !it.is_null())
        .unwrap_or(&Json::Null)
}

/// Each comes after its place among those that were given, from 1.
pub fn usual(given: Vec<Json>) -> Vec<(usize, Json)> {
    let (mut all, mut follows_call) = (Vec::<(usize, Json)>::new(), false);
    for (number, mut message) in (1..).zip(given) {
        // OpenAI's Responses API has an item for each call, result and piece of reasoning.
        let item = message["type"]
            .as_str()
            .filter(|_| message["role"].is_null());
        let is_call = matches!(item, Some("function_call" | "custom_tool_call"));
        match item {
            _ if is_call => {
                let call = call(
                    &message["call_id"],
                    &message["name"],
                    any(&message, &["arguments", "input"]),
                );
                match all
                    .last_mut()
                    .filter(|_| follows_call)
                    .and_then(|(_, last)| last["tool_calls"].as_array_mut())
                {
                    Some(together) => together.push(call),
                    None => all.push((number, reply(call))),
                }
            }
            Some("function_call_output" | "custom_tool_call_output") => all.push((
                number,
                result(&message["call_id"], &message["output"], false),
            )),
            Some("reasoning") => {
                all.push((number, json!({ "role": "reasoning", "content": [message] })))
            }
            _ => {
                let answered = take_answered_calls(&mut message);
                name_fields(&mut message);
                all.extend(answered.into_iter().chain([message]).map(|it| (number, it)));
            }
        }
        follows_call = is_call;
    }
    all
}

fn call(id: &Json, name: &Json, arguments: &Json) -> Json {
    json!({ "id": id, "function": { "name": name, "arguments": arguments } })
}

fn reply(call: Json) -> Json {
    json!({ "role": "assistant", "tool_calls": [call] })
}

fn result(id: &Json, content: &Json, is_error: bool) -> Json {
    json!({ "role": "tool", "tool_call_id": id, "content": content, "is_error": is_error })
}

/// A message of Vercel's UI holds each call together with its result.
fn take_answered_calls(message: &mut Json) -> Vec<Json> {
    let is_call = |part: &mut Json| {
        part["toolInvocation"].is_object()
            || part["toolCallId"].is_string() && part["state"].is_string()
    };
    let mut take = |key| {
        let parts = message.get_mut(key).and_then(Json::as_array_mut);
        Vec::from_iter(
            parts
                .into_iter()
                .flat_map(|parts| parts.extract_if(.., is_call)),
        )
    };
    // Version 4 has them in both.
    let (parts, listed) = (take("parts"), take("toolInvocations"));
    let pair = |part: &Json| {
        let part = part.get("toolInvocation").unwrap_or(part);
        let of_type = || {
            json!(
                part["type"]
                    .as_str()
                    .and_then(|it| it.strip_prefix("tool-"))
            )
        };
        let (id, name) = (
            &part["toolCallId"],
            part.get("toolName").cloned().unwrap_or_else(of_type),
        );
        let is_error = part["state"] == "output-error";
        let has_ended =
            is_error || part["state"] == "output-available" || part["state"] == "result";
        let answer =
            has_ended.then(|| result(id, any(part, &["output", "result", "errorText"]), is_error));
        [reply(call(id, &name, any(part, &["input", "args"])))]
            .into_iter()
            .chain(answer)
    };
    if parts.is_empty() { listed } else { parts }
        .iter()
        .flat_map(pair)
        .collect()
}

/// Gives its fields and its role their usual names. Whoever calls a tool is the assistant.
fn name_fields(message: &mut Json) {
    // LangChain gives the role as a type.
    let role = message["role"].as_str().or(message["type"]
        .as_str()
        .filter(|it| ["human", "ai", "tool", "system"].contains(it)));
    let Some(role) = role.map(|role| role.trim().to_ascii_lowercase()) else {
        return;
    };
    let elsewhere = [
        &message["toolCalls"],
        &message["additional_kwargs"]["tool_calls"],
    ];
    let listed = elsewhere
        .into_iter()
        .find(|it| items(it).next().is_some())
        .cloned();
    if let Some(listed) = listed.filter(|_| calls(message).next().is_none()) {
        message["tool_calls"] = listed;
    }
    if let Some(id) = message
        .get("toolCallId")
        .filter(|_| message["tool_call_id"].is_null())
    {
        message["tool_call_id"] = id.clone();
    }
    // It also lists again the calls that are blocks of the content.
    let blocks = items(&message["content"]).filter(|it| is_type(it, "tool_use"));
    let in_content: foldhash::HashSet<_> = blocks
        .filter_map(|it| it["id"].as_str().map(String::from))
        .collect();
    if let Some(listed) = message.get_mut("tool_calls").and_then(Json::as_array_mut) {
        listed.retain(|call| {
            call["id"]
                .as_str()
                .is_none_or(|id| !in_content.contains(id))
        });
    }
    message["role"] = match role.as_str() {
        _ if calls(message).next().is_some() => "assistant",
        "model" | "ai" | "agent" | "bot" => "assistant",
        "human" | "customer" => "user",
        other => other,
    }
    .into();
}

/// The instrumentation scope of the spans that are made from a transcript.
pub const SCOPE: &str = "untaken.transcript";
