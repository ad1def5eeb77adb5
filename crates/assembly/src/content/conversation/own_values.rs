//! Reads what an agent's own span says that it was started with, and what it answered.
//!
//! This may be plain text, a list of messages, or any state of the application.

use serde_json::Value;
use untaken_conversation::{Block, Message, Speaker};
use untaken_dialects::content::find_messages;
use untaken_dialects::{MessagePart, SpanFacts};
use untaken_model::Role;
use untaken_privacy::Raw;

use super::items::{Author, Item, only_text_of, split_messages};
use crate::content::reader::ContentReader;
use crate::shape::Shape;

#[derive(Default)]
pub(super) struct OwnValue {
    pub(super) items: Vec<Item>,
    /// It is not known to be a message, and is given as JSON.
    pub(super) is_structured: bool,
}

/// The agents' spans that have an input or an answer, and have no such span above them.
pub(super) fn outer_spans(shape: &Shape<'_>) -> Vec<usize> {
    let mut is_covered = vec![false; shape.spans.len()];
    let mut outer = Vec::new();
    for &index in &shape.tree.top_down {
        let span = &shape.spans[index];
        let node = &shape.tree.nodes[index];
        let is_inside = node.parent.is_some_and(|parent| is_covered[parent])
            || node.enclosing_tool.is_some()
            || shape.sub_agent_spans.contains(&index);
        let has_values = span.role == Role::Agent
            && (span
                .input
                .or(span.model.input)
                .or(recorded_answer(span))
                .is_some()
                || !span.model.new_input_parts.is_empty());
        if has_values && !is_inside {
            outer.push(index);
        }
        is_covered[index] = has_values || is_inside;
    }
    outer.sort_unstable();
    outer
}

/// Of a list of messages, only the user's last are taken. The rest is history, which a model's prompt
/// tells better.
pub(super) fn read_input<'a>(reader: &ContentReader<'_, 'a>, span: &SpanFacts<'a>) -> OwnValue {
    let listed = span
        .model
        .input
        .or(find_messages(span.input, reader.shape.arena));
    if listed.is_some() {
        return last_texts(reader.messages(listed), Author::User);
    }
    let mut parts = span.model.new_input_parts.clone();
    parts.retain(|part| matches!(part, MessagePart::UserText(_)));
    if parts.is_empty() {
        return read_value(reader, span.input, Author::User);
    }
    let message = Message {
        role: Speaker::User,
        blocks: reader.blocks_of_parts(&parts),
    };
    last_texts(vec![message], Author::User)
}

pub(super) fn read_answer<'a>(reader: &ContentReader<'_, 'a>, span: &SpanFacts<'a>) -> OwnValue {
    let answer = recorded_answer(span);
    let listed = find_messages(answer, reader.shape.arena);
    if listed.is_some() {
        return last_texts(
            reader.messages_of(listed, Speaker::Assistant),
            Author::Model,
        );
    }
    read_value(reader, answer, Author::Model)
}

fn recorded_answer<'a>(span: &SpanFacts<'a>) -> Raw<'a> {
    let result = if span.tool.is_summarised {
        Raw::NULL
    } else {
        span.tool.result
    };
    span.reply.or(span.model.output).or(result)
}

fn last_texts(messages: Vec<Message>, author: Author) -> OwnValue {
    let mut items = split_messages(messages);
    items.retain(|item| !item.is_text_by(Author::Instructions));
    let other = items.iter().rposition(|item| !item.is_text_by(author));
    OwnValue {
        items: items.split_off(other.map_or(0, |position| position + 1)),
        is_structured: false,
    }
}

fn read_value<'a>(reader: &ContentReader<'_, 'a>, recorded: Raw<'a>, author: Author) -> OwnValue {
    let recorded = recorded.json(reader.shape.arena).non_empty();
    if recorded.is_null() || recorded.is_redacted() {
        return OwnValue::default();
    }
    let value = reader.revealer.value(recorded);
    let only_text = if recorded.is_unclosed_json() {
        None
    } else {
        only_text_of(&value)
    };
    let text = only_text.map_or_else(|| json_text(&value), Into::into);
    OwnValue {
        is_structured: only_text.is_none(),
        items: vec![Item::text(author, vec![Block::Text { text }])],
    }
}

fn json_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
