//! Lists the texts of a conversation that a search reads: what was said, and the values in
//! arguments and results. The keys of JSON, the names of tools and the bytes of media are left out.

use serde_json::Value;
use untaken_conversation::{Block, Conversation, EntryBody, is_altered_by_parsing, sent_scalars};
use untaken_reports::search::TextSource;

/// How many levels of JSON inside a string inside JSON are decoded.
const MAX_STRING_LEVELS: u8 = 6;

/// The keys under which providers put the bytes of an image or a file.
const MEDIA_KEYS: [&str; 5] = ["data", "bytes", "blob", "base64", "b64_json"];
/// A shorter value under one of those keys may be an id or a word.
const MIN_MEDIA_BYTES: usize = 256;

pub(crate) fn visit_passages(conversation: &Conversation, visit: &mut dyn FnMut(TextSource, &str)) {
    for entry in &conversation.entries {
        match &entry.body {
            EntryBody::Instructions { blocks } => {
                visit_blocks(blocks, &mut |text| visit(TextSource::Instructions, text));
            }
            EntryBody::User { blocks } => {
                visit_blocks(blocks, &mut |text| visit(TextSource::User, text));
            }
            EntryBody::Reply { blocks } => {
                visit_blocks(blocks, &mut |text| visit(TextSource::Reply, text));
            }
            EntryBody::Call(call) => {
                if let Some(arguments) = &call.arguments {
                    visit_value(arguments, MAX_STRING_LEVELS, &mut |text| {
                        visit(TextSource::Argument, text);
                    });
                }
            }
            EntryBody::Result(result) => {
                visit_value(&result.value, MAX_STRING_LEVELS, &mut |text| {
                    visit(TextSource::Result, text);
                });
            }
            EntryBody::Missing { .. } => {}
            EntryBody::Document(document) => {
                for text in document.text.iter().chain([&document.name]) {
                    visit_text(text, MAX_STRING_LEVELS, &mut |text| {
                        visit(TextSource::Document, text);
                    });
                }
            }
        }
    }
}

fn visit_blocks(blocks: &[Block], visit: &mut dyn FnMut(&str)) {
    for block in blocks {
        match block {
            Block::Text { text } => visit_text(text, MAX_STRING_LEVELS, visit),
            Block::ToolCall {
                arguments: value, ..
            }
            | Block::ToolResult { content: value, .. }
            | Block::Other { value } => visit_value(value, MAX_STRING_LEVELS, visit),
            Block::Media(_) => {}
        }
    }
}

fn visit_value(value: &Value, levels_left: u8, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Number(number) => visit(&number.to_string()),
        Value::String(text) => visit_text(text, levels_left, visit),
        Value::Array(items) => {
            for item in items {
                visit_value(item, levels_left, visit);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if !is_media(key, field) {
                    visit_value(field, levels_left, visit);
                }
            }
        }
    }
}

fn visit_text(text: &str, levels_left: u8, visit: &mut dyn FnMut(&str)) {
    if levels_left > 0
        && text.trim_start().starts_with(['{', '[', '"'])
        && let Ok(value) = serde_json::from_str(text)
    {
        if is_altered_by_parsing(text, &value) {
            visit_as_sent(text, levels_left - 1, visit);
        } else {
            visit_value(&value, levels_left - 1, visit);
        }
        return;
    }
    if text.starts_with("data:") && text.contains(";base64,") && !text.contains(' ') {
        return;
    }

    visit(text);
    // In JSON that was cut short or pasted into prose, `\n` is a line break. In `C:\new` it is not.
    if text.contains('\\') {
        visit(&with_escapes_undone(text));
    }
}

/// Visits every value of a repeated key, and each number both as it was sent and as it parses.
fn visit_as_sent(json: &str, levels_left: u8, visit: &mut dyn FnMut(&str)) {
    for scalar in sent_scalars(json) {
        match serde_json::from_str(scalar.text) {
            Ok(string @ Value::String(_)) => {
                if !is_media(scalar.key, &string) {
                    visit_value(&string, levels_left, visit);
                }
            }
            Ok(number @ Value::Number(_)) => {
                visit(scalar.text);
                visit_value(&number, levels_left, visit);
            }
            _ => visit(scalar.text),
        }
    }
}

fn is_media(key: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    text.len() >= MIN_MEDIA_BYTES && MEDIA_KEYS.contains(&key) && text.bytes().all(is_base64)
}

/// Undoes the escapes of white space, quotes and slashes. Folding undoes those of other characters.
fn with_escapes_undone(text: &str) -> String {
    let mut undone = String::with_capacity(text.len());
    for character in text.chars() {
        let replacement = match character {
            'n' | 'r' | 't' => Some(' '),
            '"' | '\'' | '/' => Some(character),
            _ => None,
        };
        match replacement {
            Some(replacement) if undone.ends_with('\\') => {
                undone.truncate(undone.trim_end_matches('\\').len());
                undone.push(replacement);
            }
            _ => undone.push(character),
        }
    }
    undone
}
