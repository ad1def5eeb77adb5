//! Changes a document or another value that the agent's code has pasted into a prompt.

use std::fmt::Write;

use serde_json::Value;
use untaken_conversation::{Block, Prompt};
use untaken_vocabulary::PromptEdit;

/// A shorter text may be in a prompt by chance.
pub(crate) const MIN_PASTED_BYTES: usize = 20;

/// Takes the place of a text that would otherwise be left empty, which providers refuse.
const NOTHING: &str = "(nothing)";

/// The edits that make the prompt hold `new` where it holds `old`. Returns `None` if it does not
/// hold `old`, or if it cannot be told where a part of `new` would have gone.
pub(crate) fn edits_for_new_value(
    prompt: &Prompt,
    old: &Value,
    new: &Value,
) -> Option<Vec<PromptEdit>> {
    let whole = as_text(old);
    if whole.trim().len() >= MIN_PASTED_BYTES {
        let edits = edits_for_new_text(prompt, &whole, &as_text(new));
        if !edits.is_empty() {
            return Some(edits);
        }
    }

    let old_leaves = leaves_of(old);
    let new_leaves = leaves_of(new);
    let mut added_texts = Vec::new();
    for &leaf in &new_leaves {
        if old_leaves.contains(&leaf) || is_blank(leaf) {
            continue;
        }
        added_texts.push(long_text(leaf).or(new.as_str())?);
    }

    let mut replacement = added_texts.join("\n\n");
    let mut edits = Vec::new();
    for &leaf in &old_leaves {
        if let Some(text) = long_text(leaf)
            && !new_leaves.contains(&leaf)
        {
            let found = edits_for_new_text(prompt, text, &replacement);
            if !found.is_empty() {
                replacement.clear();
            }
            edits.extend(found);
        }
    }
    (!edits.is_empty()).then_some(edits)
}

/// The edits that replace a text, in each form in which the prompt holds it: as it is, or inside
/// JSON. There are none if the prompt does not hold it.
pub(crate) fn edits_for_new_text(prompt: &Prompt, old: &str, new: &str) -> Vec<PromptEdit> {
    let old = old.trim();
    let mut edits = Vec::new();
    if old.is_empty() {
        return edits;
    }

    let mut seen_forms = Vec::new();
    let forms: [fn(&str) -> String; 3] = [str::to_owned, escape_json, escape_json_to_ascii];
    for form in forms {
        let old = form(old);
        if seen_forms.contains(&old) || !prompt.texts().any(|text| text.contains(&old)) {
            continue;
        }
        let would_empty = new.trim().is_empty() && prompt.texts().any(|text| text.trim() == old);
        edits.push(PromptEdit::Text {
            old: old.clone(),
            new: if would_empty {
                NOTHING.into()
            } else {
                form(new)
            },
            nth: None,
        });
        seen_forms.push(old);
    }

    // An edit of text does not look inside a result that is not text.
    for block in prompt.messages.iter().flat_map(|message| &message.blocks) {
        if let Block::ToolResult {
            id: Some(id),
            content: content @ (Value::Array(_) | Value::Object(_)),
            ..
        } = block
        {
            let json = content.to_string();
            if json.contains(&escape_json(old)) {
                edits.push(PromptEdit::Result {
                    call_id: id.clone(),
                    content: json.replace(&escape_json(old), &escape_json(new)),
                });
            }
        }
    }
    edits
}

/// The forms in which a prompt may hold a text: as it is, or inside JSON.
pub(crate) fn pasted_forms(text: &str) -> [String; 3] {
    [text.into(), escape_json(text), escape_json_to_ascii(text)]
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn leaves_of(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves_of).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves_of).collect(),
        leaf => vec![leaf],
    }
}

fn long_text(leaf: &Value) -> Option<&str> {
    leaf.as_str()
        .filter(|text| text.trim().len() >= MIN_PASTED_BYTES)
}

/// True for what `--drop` leaves in place of a value.
fn is_blank(leaf: &Value) -> bool {
    leaf.is_null() || *leaf == "" || *leaf == 0 || *leaf == false
}

fn escape_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Python writes JSON in this way.
fn escape_json_to_ascii(text: &str) -> String {
    let mut escaped = String::new();
    for unit in escape_json(text).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => _ = write!(escaped, "\\u{unit:04x}"),
        }
    }
    escaped
}
