//! What the replies of all the APIs have in common. Local servers keep to the forms only loosely.

use serde_json::{Value, json};
use untaken_conversation::{Block, Message, Speaker};

use super::tools::Tools;
use crate::completion::{Completion, FinishReason, Usage};
use crate::error::{CallError, Unfinished};

pub(super) struct Reply {
    blocks: Vec<Block>,
    usage: Usage,
    pub(super) unfinished: Option<Unfinished>,
}

impl Reply {
    pub(super) fn new(usage: Usage) -> Self {
        Self {
            blocks: Vec::new(),
            usage,
            unfinished: None,
        }
    }

    pub(super) fn add_text(&mut self, text: &Value) {
        let text = text.as_str().unwrap_or_default();
        // A local server may leave the model's private reasoning in the text.
        let text = text
            .split_once("</think>")
            .map_or(text, |(_, rest)| rest.trim_start());
        if !text.trim().is_empty() {
            self.blocks.push(Block::Text { text: text.into() });
        }
    }

    /// `arguments` are JSON text, or the value itself. Returns `None` if the call has no name.
    pub(super) fn add_call(&mut self, id: &Value, name: &Value, arguments: &Value) -> Option<()> {
        let arguments = match arguments {
            Value::Null => json!({}),
            Value::String(text) if text.trim().is_empty() => json!({}),
            Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            _ => arguments.clone(),
        };
        self.blocks.push(Block::ToolCall {
            id: id.as_str().filter(|id| !id.is_empty()).map(String::from),
            name: name.as_str().filter(|name| !name.is_empty())?.into(),
            arguments,
        });
        Some(())
    }

    /// Some servers say that the model stopped when it called a tool, so the blocks decide.
    pub(super) fn into_completion(mut self, tools: &Tools) -> Result<Completion, CallError> {
        let usage = self.usage;
        if let Some(reason) = self.unfinished {
            return Err(CallError::Unfinished { reason, usage });
        }
        let mut finish_reason = FinishReason::Stop;
        for block in &mut self.blocks {
            if let Block::ToolCall { name, .. } = block {
                *name = tools.recorded_name(name);
                finish_reason = FinishReason::ToolCalls;
            }
        }
        let message = Message {
            role: Speaker::Assistant,
            blocks: self.blocks,
        };
        Ok(Completion {
            message,
            usage,
            finish_reason,
        })
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A count of tokens. It is bounded, so that adding counts cannot overflow.
pub(super) fn count(tokens: &Value) -> u64 {
    tokens.as_u64().unwrap_or_default().min(u32::MAX.into())
}
