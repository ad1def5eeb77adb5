//! Builds model calls from short messages, and writes a conversation as short lines.

use serde_json::{Value, json};
use untaken_conversation::{Block, CallState, Conversation, Entry, EntryBody};
use untaken_testkit::import::Import;
use untaken_testkit::spans::{Span, chat, tool};

pub(crate) fn system(text: &str) -> Value {
    json!({ "role": "system", "content": text })
}

pub(crate) fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

pub(crate) fn reply(text: &str) -> Value {
    json!({ "role": "assistant", "content": text })
}

/// A reply that asks for these calls, each given as its id, its tool and its arguments.
pub(crate) fn asks(calls: &[(&str, &str, Value)]) -> Value {
    let calls = calls.iter().map(|(id, name, arguments)| {
        json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
    });
    json!({ "role": "assistant", "tool_calls": calls.collect::<Value>() })
}

pub(crate) fn result(id: &str, content: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": content })
}

pub(crate) fn turn(number: u64, prompt: &[&Value], answer: &Value) -> Value {
    unanswered_turn(number, prompt).with(json!({ "gen_ai.output.messages": [answer] }))
}

pub(crate) fn unanswered_turn(number: u64, prompt: &[&Value]) -> Value {
    chat(number, json!({ "gen_ai.input.messages": prompt }))
}

pub(crate) fn executes(number: u64, id: &str, name: &str, arguments: Value, result: &str) -> Value {
    tool(number, name, arguments, json!(result)).with(json!({ "gen_ai.tool.call.id": id }))
}

/// Several runs are taken for one session.
pub(crate) fn conversation_of(spans: &[Value]) -> Conversation {
    Import::new().add_spans(spans).conversation()
}

#[track_caller]
pub(crate) fn check(spans: &[Value], expected: &[&str]) -> Conversation {
    let conversation = conversation_of(spans);
    assert_eq!(outline(&conversation), expected);
    conversation
}

pub(crate) fn outline(conversation: &Conversation) -> Vec<String> {
    conversation.entries.iter().map(line).collect()
}

/// The indexes of the entries that a model call was sent.
pub(crate) fn saw(conversation: &Conversation, model_call: usize) -> Vec<usize> {
    conversation.model_calls[model_call]
        .saw
        .iter()
        .cloned()
        .flatten()
        .collect()
}

pub(crate) fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().map(|block| match block {
        Block::Text { text } => text.as_str(),
        _ => "<not text>",
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn line(entry: &Entry) -> String {
    let body = match &entry.body {
        EntryBody::Instructions { blocks } => format!("system {}", text_of(blocks)),
        EntryBody::User { blocks } => format!("user {}", text_of(blocks)),
        EntryBody::Reply { blocks } => format!("reply {}", text_of(blocks)),
        EntryBody::Call(call) if call.state == CallState::Attempted => {
            format!("call {}", call.name)
        }
        EntryBody::Call(call) => format!("call {} {:?}", call.name, call.state),
        EntryBody::Result(result) if result.is_error => format!("error {}", plain(&result.value)),
        EntryBody::Result(result) => format!("result {}", plain(&result.value)),
        EntryBody::Document(document) => format!("document {}", document.name),
        EntryBody::Missing { part } => format!("missing {part:?}"),
    };
    let history = if entry.is_history { "history " } else { "" };
    let nested = if entry.is_nested { "> " } else { "" };
    format!("{nested}{history}{body}")
}

pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
