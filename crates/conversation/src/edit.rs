//! Changes to a request that is about to go to a model.

use serde_json::Value;
use untaken_vocabulary::PromptEdit;

use crate::message::Block;
use crate::prompt::Prompt;

impl Prompt {
    /// Applies the edits in order, and returns how many of them found their target.
    pub fn apply(&mut self, edits: &[PromptEdit]) -> usize {
        let mut applied = 0;
        for edit in edits {
            let has_applied = match edit {
                PromptEdit::Text { old, new, nth } => self.replace_text(old, new, *nth),
                PromptEdit::Result { call_id, content } => self.replace_result(call_id, content),
                PromptEdit::Description { tool, text } => self.replace_description(tool, text),
            };
            applied += usize::from(has_applied);
        }
        applied
    }

    /// The texts of the messages and the results that are text, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let blocks = self.messages.iter().flat_map(|message| &message.blocks);
        blocks.filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            Block::ToolResult { content, .. } => content.as_str(),
            Block::Media(_) | Block::ToolCall { .. } | Block::Other { .. } => None,
        })
    }

    fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.messages
            .iter_mut()
            .flat_map(|message| &mut message.blocks)
    }

    fn replace_text(&mut self, old: &str, new: &str, nth: Option<usize>) -> bool {
        let texts = self.blocks_mut().filter_map(|block| match block {
            Block::Text { text }
            | Block::ToolResult {
                content: Value::String(text),
                ..
            } => Some(text),
            _ => None,
        });
        if let Some(nth) = nth {
            let Some(text) = texts.filter(|text| *text == old).nth(nth) else {
                return false;
            };
            new.clone_into(text);
            return true;
        }

        let mut has_applied = false;
        for text in texts {
            if !old.is_empty() && text.contains(old) {
                *text = text.replace(old, new);
                has_applied = true;
            }
        }
        has_applied
    }

    fn replace_result(&mut self, call_id: &str, new: &str) -> bool {
        let mut has_applied = false;
        for block in self.blocks_mut() {
            if let Block::ToolResult { id, content, .. } = block
                && id.as_deref() == Some(call_id)
            {
                *content = new.into();
                has_applied = true;
            }
        }
        has_applied
    }

    fn replace_description(&mut self, name: &str, text: &str) -> bool {
        let mut tools = self.tools.iter_mut().flatten();
        let Some(tool) = tools.find(|tool| tool.name == name) else {
            return false;
        };
        tool.description = Some(text.into());
        true
    }
}
