//! Splits messages into the pieces that become entries, and gives each piece a fingerprint.
//!
//! A history seldom repeats a message byte for byte. Its blocks may be joined, its spaces trimmed
//! and the keys of its arguments sorted, so a fingerprint ignores all of that.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde_json::Value;
use untaken_conversation::{Block, EntryBody, Message, Speaker};
use untaken_dialects::conventions;

pub(super) type Fingerprint = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Author {
    Instructions,
    User,
    Model,
}

pub(super) struct Item {
    pub(super) fingerprint: Fingerprint,
    /// The fingerprint of the content alone, without its author or its id.
    pub(super) form: Fingerprint,
    pub(super) body: ItemBody,
}

pub(super) enum ItemBody {
    Text(TextItem),
    Call(CallItem),
    Result(ResultItem),
}

pub(super) struct TextItem {
    pub(super) author: Author,
    pub(super) blocks: Vec<Block>,
    /// The fingerprint of the blocks, whoever wrote them.
    pub(super) wording: Fingerprint,
}

pub(super) struct CallItem {
    pub(super) id: Option<String>,
    pub(super) name: String,
    pub(super) arguments: Value,
}

pub(super) struct ResultItem {
    pub(super) id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) content: Value,
    pub(super) media: Vec<Block>,
    pub(super) is_error: bool,
}

impl Item {
    fn new(body: ItemBody) -> Self {
        let form = match &body {
            ItemBody::Text(text) => text.wording,
            ItemBody::Call(call) => hash((&call.name, hash_value(&call.arguments))),
            ItemBody::Result(result) => hash_value(&result.content),
        };
        let fingerprint = match &body {
            ItemBody::Text(text) => hash((text.author, form)),
            ItemBody::Call(call) => hash((&call.id, form)),
            ItemBody::Result(result) => hash((&result.id, form)),
        };
        Self {
            fingerprint,
            form,
            body,
        }
    }

    pub(super) fn text(author: Author, blocks: Vec<Block>) -> Self {
        Self::new(ItemBody::Text(TextItem::new(author, blocks)))
    }

    pub(super) fn is_text_by(&self, author: Author) -> bool {
        matches!(&self.body, ItemBody::Text(text) if text.author == author)
    }

    /// Whether a model wrote it, or it answers what a model wrote.
    pub(super) fn is_step(&self) -> bool {
        !self.is_text_by(Author::User) && !self.is_text_by(Author::Instructions)
    }
}

impl ResultItem {
    /// Whether the sender recorded only that there was a result.
    pub(super) fn is_withheld(&self) -> bool {
        self.content.is_null() && self.media.is_empty()
    }
}

impl TextItem {
    pub(super) fn new(author: Author, blocks: Vec<Block>) -> Self {
        Self {
            author,
            wording: hash_blocks(&blocks),
            blocks,
        }
    }

    pub(super) fn to_entry_body(&self) -> EntryBody {
        let blocks = self.blocks.clone();
        match self.author {
            Author::Instructions => EntryBody::Instructions { blocks },
            Author::User => EntryBody::User { blocks },
            Author::Model => EntryBody::Reply { blocks },
        }
    }
}

/// A call of a tool that only delivers the final answer is a reply, and its result is left out.
pub(super) fn split_messages(messages: impl IntoIterator<Item = Message>) -> Vec<Item> {
    let mut splitter = Splitter::default();
    for message in messages {
        let author = match message.role {
            Speaker::System | Speaker::Developer => Author::Instructions,
            Speaker::User | Speaker::Tool => Author::User,
            Speaker::Assistant => Author::Model,
        };
        for block in message.blocks {
            splitter.add_block(block, author, message.role == Speaker::Tool);
        }
        splitter.end_text(author);
    }
    splitter.items
}

#[derive(Default)]
struct Splitter {
    items: Vec<Item>,
    /// The blocks of the text that is being read.
    blocks: Vec<Block>,
    /// The id of the latest call that delivered a final answer.
    final_answer: Option<Option<String>>,
}

impl Splitter {
    fn add_block(&mut self, block: Block, author: Author, is_from_tool: bool) {
        match block {
            Block::ToolCall {
                id,
                name,
                arguments,
            } if conventions::is_final_answer_tool(name.as_str().into()) => {
                self.end_text(author);
                self.final_answer = Some(id);
                let text =
                    only_text_of(&arguments).map_or_else(|| arguments.to_string(), Into::into);
                self.blocks.push(Block::Text { text });
            }
            Block::ToolCall {
                id,
                name,
                arguments,
            } => {
                self.end_text(author);
                self.items.push(Item::new(ItemBody::Call(CallItem {
                    id,
                    name,
                    arguments,
                })));
            }
            Block::ToolResult {
                id,
                name,
                content,
                is_error,
            } => {
                self.end_text(author);
                if self.final_answer.take_if(|answer| *answer == id).is_some() {
                    return;
                }
                self.items.push(Item::new(ItemBody::Result(ResultItem {
                    id,
                    name,
                    content,
                    media: Vec::new(),
                    is_error,
                })));
            }
            Block::Text { text } if text.trim().is_empty() => {}
            Block::Text { .. } | Block::Media(_) | Block::Other { .. } => {
                match self.items.last_mut().map(|item| &mut item.body) {
                    Some(ItemBody::Result(result)) if is_from_tool => result.media.push(block),
                    _ => self.blocks.push(block),
                }
            }
        }
    }

    fn end_text(&mut self, author: Author) {
        if !self.blocks.is_empty() {
            let blocks = std::mem::take(&mut self.blocks);
            self.items.push(Item::text(author, blocks));
        }
    }
}

/// The value itself if it is text, or else the text in an object that has nothing else.
pub(super) fn only_text_of(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) if fields.len() == 1 => only_text_of(fields.values().next()?),
        _ => value.as_str(),
    }
}

pub(super) fn texts_of(blocks: &[Block]) -> impl Iterator<Item = &str> {
    blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(text.as_str()),
        _ => None,
    })
}

pub(super) fn hash(value: impl Hash) -> Fingerprint {
    FixedState::default().hash_one(value)
}

fn hash_blocks(blocks: &[Block]) -> Fingerprint {
    let mut bytes = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text } => {
                bytes.extend(text.bytes().filter(|byte| !byte.is_ascii_whitespace()));
            }
            Block::Media(media) => bytes.extend(hash((&media.data, &media.url)).to_le_bytes()),
            Block::ToolCall {
                arguments: value, ..
            }
            | Block::ToolResult { content: value, .. }
            | Block::Other { value } => bytes.extend(hash_value(value).to_le_bytes()),
        }
    }
    hash(bytes)
}

/// The order of an object's keys makes no difference, and `1` is the same as `1.0`.
pub(super) fn hash_value(value: &Value) -> Fingerprint {
    match value {
        Value::Null => 0,
        Value::Bool(boolean) => hash(boolean),
        Value::Number(number) => hash(number.as_f64().map(f64::to_bits)),
        Value::String(text) => hash(text.trim()),
        Value::Array(items) => items
            .iter()
            .fold(1, |so_far, item| hash((so_far, hash_value(item)))),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| hash((key, hash_value(field))))
            .fold(2, u64::wrapping_add),
    }
}
