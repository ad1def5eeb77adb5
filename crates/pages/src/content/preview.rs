//! Walks JSON, to weigh it and to show its start on the one line of a closed fold.

use serde_json::Value;

use super::ELEMENT_BYTES;
use super::media::Attachment;

const MAX_PREVIEW_BYTES: usize = 140;

pub(super) struct Child<'v> {
    pub(super) index: usize,
    /// `None` for an item of a list.
    pub(super) key: Option<&'v str>,
    pub(super) value: &'v Value,
}

pub(super) fn children(parent: &Value) -> impl Iterator<Item = Child<'_>> {
    let items = parent.as_array().into_iter().flatten();
    let fields = parent.as_object().into_iter().flatten();
    let items = items.map(|value| (None, value));
    let fields = fields.map(|(key, value)| (Some(key.as_str()), value));
    let all = items.chain(fields).enumerate();
    all.map(|(index, (key, value))| Child { index, key, value })
}

pub(crate) fn weight_of_json(value: &Value) -> usize {
    let mut weight = ELEMENT_BYTES + value.as_str().map_or(0, str::len);
    for child in children(value) {
        weight += child.key.map_or(0, str::len) + weight_of_json(child.value);
    }
    weight
}

pub(crate) fn preview_of_text(text: &str) -> String {
    let mut line = String::new();
    push_text(&mut line, text);
    cut(line)
}

pub(crate) fn preview_of_json(value: &Value) -> String {
    let mut line = String::new();
    push_json(&mut line, value);
    cut(line)
}

/// Returns `None` unless one of the value's own fields is a text of several words.
pub(super) fn wordiest_field(value: &Value) -> Option<&str> {
    let texts = children(value).filter_map(|child| child.value.as_str());
    let phrases = texts.filter(|text| text.contains(' '));
    phrases.max_by_key(|text| text.split_whitespace().count())
}

fn cut(mut line: String) -> String {
    if line.len() > MAX_PREVIEW_BYTES {
        line.truncate(line.floor_char_boundary(MAX_PREVIEW_BYTES));
        line.push('…');
    }
    line
}

fn push_text(line: &mut String, text: &str) {
    if let Some(attachment) = Attachment::in_text(text) {
        *line += &attachment.describe();
        return;
    }
    for (index, word) in text.split_whitespace().enumerate() {
        if line.len() > MAX_PREVIEW_BYTES {
            return;
        }
        if index > 0 {
            line.push(' ');
        }
        *line += &word[..word.floor_char_boundary(2 * MAX_PREVIEW_BYTES)];
    }
}

fn push_json(line: &mut String, value: &Value) {
    let [open, close] = match value {
        Value::String(text) => return push_text(line, text),
        Value::Array(_) => ['[', ']'],
        Value::Object(_) => ['{', '}'],
        _ => return *line += &value.to_string(),
    };
    line.push(open);
    for child in children(value) {
        if line.len() > MAX_PREVIEW_BYTES {
            return;
        }
        if child.index > 0 {
            *line += ", ";
        }
        if let Some(key) = child.key {
            push_text(line, key);
            *line += ": ";
        }
        push_json(line, child.value);
    }
    line.push(close);
}
