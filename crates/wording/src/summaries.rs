//! Formats the JSON summaries of arguments and results for reading.
//!
//! In a summary, a value that may not be stored is replaced by a placeholder with its class, size
//! and hash, such as `<text 14B #3f61e5c0>`, or by its short label.

use serde_json::{Map, Value};
use untaken_privacy::big_int;

use crate::format::{format_number, pluralize};
use crate::short_labels::is_label_of_description;

/// The key under which a summarised object has the number of fields that were left out.
const OMITTED_FIELDS_KEY: &str = "<more>";
/// This much of a placeholder's hash is enough to compare two values by eye.
const SHOWN_HASH_DIGITS: usize = 4;

/// Formats a summary without its quotes and outer braces. A summary that is not JSON was written by
/// the application, and is returned unchanged.
pub fn format_summary(json: &str) -> String {
    match big_int::parse(json) {
        Some(value) => render_top_level(&value),
        None => json.into(),
    }
}

/// Like [`format_summary`], but the fields that hold only a placeholder are counted, not listed.
pub fn format_brief_summary(json: &str) -> String {
    let Some(mut value) = big_int::parse(json) else {
        return json.into();
    };
    omit_placeholders(&mut value);
    render_top_level(&value)
}

/// Formats a single JSON value. A whole number gets thousands separators.
pub fn format_json_value(json: &str) -> String {
    match json.parse::<u64>() {
        Ok(whole_number) => format_number(whole_number),
        Err(_) => format_summary(json),
    }
}

fn omit_placeholders(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                omit_placeholders(item);
            }
        }
        Value::Object(fields) => omit_placeholder_fields(fields),
        _ => {}
    }
}

fn omit_placeholder_fields(fields: &mut Map<String, Value>) {
    let mut original_count = fields.len() as u64;
    let omitted_entry = fields.shift_remove(OMITTED_FIELDS_KEY);
    if let Some(already_omitted) = omitted_entry.as_ref().and_then(Value::as_u64) {
        // The entry itself has been counted as one field.
        original_count += already_omitted - 1;
    }

    fields.retain(|_, value| !value.as_str().is_some_and(is_description));
    for value in fields.values_mut() {
        omit_placeholders(value);
    }

    let omitted = original_count - fields.len() as u64;
    if omitted > 0 {
        fields.insert(OMITTED_FIELDS_KEY.into(), omitted.into());
    }
}

fn is_description(text: &str) -> bool {
    Placeholder::parse(text).is_some() || is_label_of_description(text)
}

struct Placeholder<'t> {
    class: &'t str,
    short_hash: &'t str,
}

impl<'t> Placeholder<'t> {
    fn parse(text: &'t str) -> Option<Self> {
        let inner = text.strip_prefix('<')?.strip_suffix('>')?;
        let (class, size_and_hash) = inner.split_once(' ')?;
        let (_size, hash) = size_and_hash.split_once("B #")?;
        let short_hash = hash.get(..SHOWN_HASH_DIGITS)?;
        Some(Self { class, short_hash })
    }
}

/// Renders a value without the braces around an object.
fn render_top_level(value: &Value) -> String {
    match value {
        Value::Object(fields) => render_fields(fields),
        _ => render_value(value),
    }
}

fn render_value(value: &Value) -> String {
    if let Some(digits) = big_int::digits(value) {
        return digits.into();
    }
    match value {
        // An empty string keeps its quotes, or it would be invisible.
        Value::String(text) if !text.is_empty() => render_text(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(render_value).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => format!("{{{}}}", render_fields(fields)),
        _ => value.to_string(),
    }
}

fn render_fields(fields: &Map<String, Value>) -> String {
    let mut parts = Vec::with_capacity(fields.len());
    for (key, value) in fields {
        let part = if key != OMITTED_FIELDS_KEY {
            format!("{}: {}", render_text(key), render_value(value))
        } else if fields.len() == 1 {
            pluralize(value.as_u64().unwrap_or(0), "field")
        } else {
            format!("{value} more")
        };
        parts.push(part);
    }
    parts.join(", ")
}

fn render_text(text: &str) -> String {
    match Placeholder::parse(text) {
        Some(Placeholder { class, short_hash }) => format!("<{class} #{short_hash}>"),
        None => text.into(),
    }
}
