//! Takes a part of bounded size out of a conversation. Whatever is left out is said to be.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::entry::{Conversation, Cut, Entry, EntryBody, ModelCall};
use crate::message::Block;

/// The longest character of UTF-8, so that a stretch always gets past its start.
const MIN_VALUE_BYTES: usize = 4;

/// Which part of a conversation to take.
#[derive(Clone, Copy, Debug)]
pub struct PartLimits {
    pub first_entry: usize,
    pub max_entries: usize,
    /// The part ends with the entry that brings its values to this size.
    pub max_part_bytes: usize,
    /// A longer value is cut.
    pub max_value_bytes: usize,
    /// The byte at which each value begins.
    pub value_offset: usize,
}

/// Some consecutive entries. Every index counts from the start of the whole conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConversationPart {
    /// The index of the first of `entries`.
    pub first_entry: usize,
    /// The index at which the next part begins, unless this is the last.
    pub next_entry: Option<usize>,
    pub entry_count: usize,
    /// Whether any part has a message, an argument, a result or a document's text.
    pub has_content: bool,
    pub entries: Vec<Entry>,
    /// The model calls whose `position` is in this part.
    pub model_calls: Vec<ModelCall>,
}

impl Conversation {
    pub fn into_part(self, limits: PartLimits) -> ConversationPart {
        let entry_count = self.entries.len();
        let has_content = self.has_content();
        let first_entry = limits.first_entry.min(entry_count);

        let mut entries = Vec::new();
        let mut part_bytes = 0;
        for mut entry in self.entries.into_iter().skip(first_entry) {
            part_bytes += cut_entry(&mut entry, limits);
            entries.push(entry);
            if entries.len() >= limits.max_entries || part_bytes >= limits.max_part_bytes {
                break;
            }
        }

        let end = first_entry + entries.len();
        let next_entry = (end < entry_count).then_some(end);
        let mut model_calls = self.model_calls;
        model_calls.retain(|call| {
            call.position >= first_entry && next_entry.is_none_or(|next| call.position < next)
        });
        ConversationPart {
            first_entry,
            next_entry,
            entry_count,
            has_content,
            entries,
            model_calls,
        }
    }
}

/// Returns how many bytes of values the entry is left with.
fn cut_entry(entry: &mut Entry, limits: PartLimits) -> usize {
    let mut cutter = Cutter {
        limits,
        block: None,
        cuts: Vec::new(),
        kept_bytes: 0,
    };
    match &mut entry.body {
        EntryBody::Instructions { blocks }
        | EntryBody::User { blocks }
        | EntryBody::Reply { blocks } => cutter.cut_blocks(blocks),
        EntryBody::Call(call) => {
            if let Some(arguments) = &mut call.arguments {
                cutter.cut_value(arguments);
            }
        }
        EntryBody::Result(result) => {
            cutter.cut_value(&mut result.value);
            cutter.cut_blocks(&mut result.media);
        }
        EntryBody::Document(document) => {
            if let Some(text) = &mut document.text {
                cutter.cut_text(text, false);
            }
        }
        EntryBody::Missing { .. } => {}
    }
    entry.cuts = cutter.cuts;
    cutter.kept_bytes
}

struct Cutter {
    limits: PartLimits,
    block: Option<usize>,
    cuts: Vec<Cut>,
    kept_bytes: usize,
}

impl Cutter {
    fn cut_blocks(&mut self, blocks: &mut [Block]) {
        for (index, block) in blocks.iter_mut().enumerate() {
            self.block = Some(index);
            self.cut_block(block);
        }
    }

    fn cut_block(&mut self, block: &mut Block) {
        match block {
            Block::Text { text } => self.cut_text(text, false),
            Block::Media(media) => {
                if let Some(text) = media.data.as_mut().or(media.url.as_mut()) {
                    self.cut_text(text, false);
                }
            }
            Block::ToolCall {
                arguments: value, ..
            }
            | Block::ToolResult { content: value, .. }
            | Block::Other { value } => self.cut_value(value),
        }
    }

    fn cut_value(&mut self, value: &mut Value) {
        if let Value::String(text) = value {
            self.cut_text(text, false);
            return;
        }
        let mut text = value.to_string();
        let total_bytes = text.len();
        self.cut_text(&mut text, true);
        if text.len() < total_bytes {
            *value = Value::String(text);
        }
    }

    fn cut_text(&mut self, text: &mut String, is_json: bool) {
        let bytes = self.stretch_of(text);
        self.kept_bytes += bytes.len();
        if bytes.len() == text.len() {
            return;
        }
        let total_bytes = text.len();
        *text = text[bytes.clone()].to_owned();
        self.cuts.push(Cut {
            block: self.block,
            bytes,
            total_bytes,
            is_json,
        });
    }

    fn stretch_of(&self, text: &str) -> Range<usize> {
        let start = text.floor_char_boundary(self.limits.value_offset);
        let max_bytes = self.limits.max_value_bytes.max(MIN_VALUE_BYTES);
        start..text.floor_char_boundary(start.saturating_add(max_bytes))
    }
}
