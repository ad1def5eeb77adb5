//! Reads the prompt with which an SDK asks, from the form of the GenAI conventions.

use serde_json::Value;
use untaken_conversation::{Block, Message, Prompt, Speaker, ToolDefinition};

use crate::protocol::items_of;

/// Only what an edit can change is read, and the tool calls that give the results their names.
pub(crate) fn read_prompt(instructions: &Value, messages: &Value, tools: &Value) -> Prompt {
    let mut prompt = Prompt {
        tools: Some(items_of(tools).iter().filter_map(read_tool).collect()),
        ..Prompt::default()
    };
    let blocks = read_blocks(instructions);
    if !blocks.is_empty() {
        let role = Speaker::System;
        prompt.messages.push(Message { role, blocks });
    }
    for message in items_of(messages) {
        prompt.messages.push(Message {
            role: serde_json::from_value(message["role"].clone()).unwrap_or(Speaker::User),
            blocks: read_blocks(&message["parts"]),
        });
    }
    prompt
}

fn read_tool(tool: &Value) -> Option<ToolDefinition> {
    let tool = tool.get("function").unwrap_or(tool);
    Some(ToolDefinition {
        name: tool["name"].as_str()?.into(),
        description: tool["description"].as_str().map(String::from),
        ..ToolDefinition::default()
    })
}

fn read_blocks(parts: &Value) -> Vec<Block> {
    match parts {
        Value::String(text) => vec![Block::Text { text: text.clone() }],
        _ => items_of(parts).iter().map(read_block).collect(),
    }
}

fn read_block(part: &Value) -> Block {
    let text_at = |key: &str| part[key].as_str().map(String::from);
    match part["type"].as_str() {
        Some("text") => Block::Text {
            text: text_at("content").unwrap_or_default(),
        },
        Some("tool_call") => Block::ToolCall {
            id: text_at("id"),
            name: text_at("name").unwrap_or_default(),
            arguments: Value::Null,
        },
        Some("tool_call_response") => Block::ToolResult {
            id: text_at("id"),
            name: text_at("name"),
            content: part["response"].clone(),
            is_error: false,
        },
        _ => Block::Other { value: Value::Null },
    }
}
