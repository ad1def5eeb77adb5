//! Reads a model's reply, and converts it to and from the form in which the engine holds replies.

use std::collections::HashSet;

use serde_json::{Value, json};
use untaken_conversation::{Block, Message, Speaker};

/// A call of a tool that a reply asks for.
#[derive(Clone, Debug)]
pub(super) struct ToolRequest {
    pub(super) id: Option<String>,
    pub(super) name: String,
    pub(super) arguments: Value,
}

pub(super) fn requests_in(reply: &Message) -> Vec<ToolRequest> {
    let mut requests = Vec::new();
    for block in &reply.blocks {
        if let Block::ToolCall {
            id,
            name,
            arguments,
        } = block
        {
            requests.push(ToolRequest {
                id: id.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            });
        }
    }
    requests
}

/// Some servers give a call no id, or the same id each time. Its result must refer to one that no
/// other call in the conversation has.
pub(super) fn give_unique_ids(reply: &mut Message, history: &[Message]) {
    let earlier_requests = history.iter().flat_map(requests_in);
    let mut used: HashSet<String> = earlier_requests.filter_map(|request| request.id).collect();
    for (index, block) in reply.blocks.iter_mut().enumerate() {
        let Block::ToolCall { id, .. } = block else {
            continue;
        };
        let id = id.get_or_insert_default();
        if id.is_empty() || used.contains(id) {
            *id = format!("call_{}_{index}", history.len());
        }
        used.insert(id.clone());
    }
}

pub(super) fn text_of(message: &Message) -> String {
    let mut texts = Vec::new();
    for block in &message.blocks {
        if let Block::Text { text } = block {
            texts.push(text.as_str());
        }
    }
    texts.join("\n").trim().into()
}

/// A message in the form of the GenAI conventions. Media and unknown blocks are left out.
pub(super) fn to_genai(message: &Message) -> Value {
    let mut parts = Vec::new();
    for block in &message.blocks {
        parts.push(match block {
            Block::Text { text } => json!({ "type": "text", "content": text }),
            Block::ToolCall {
                id,
                name,
                arguments,
            } => json!({ "type": "tool_call", "id": id, "name": name, "arguments": arguments }),
            Block::ToolResult { id, content, .. } => {
                json!({ "type": "tool_call_response", "id": id, "response": content })
            }
            Block::Media(_) | Block::Other { .. } => continue,
        });
    }
    json!({ "role": message.role, "parts": parts })
}

/// The reply in a list of messages that have the form of the GenAI conventions.
pub(super) fn from_genai(messages: &Value) -> Message {
    let parts = messages[0]["parts"].as_array().into_iter().flatten();
    let mut blocks = Vec::new();
    for part in parts {
        if part["type"] == "tool_call" {
            blocks.push(Block::ToolCall {
                id: part["id"].as_str().map(String::from),
                name: part["name"].as_str().unwrap_or_default().into(),
                arguments: part["arguments"].clone(),
            });
        } else if part["type"] == "text"
            && let Some(text) = part["content"].as_str()
        {
            blocks.push(Block::Text { text: text.into() });
        }
    }
    Message {
        role: Speaker::Assistant,
        blocks,
    }
}
