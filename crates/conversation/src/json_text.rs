//! Tells when parsed JSON does not say what its text said, and reads the values from the text.

use serde_json::{Number, Value};

/// A string or a number, as it stands in the text. A string has its quotes and escapes.
pub struct SentScalar<'t> {
    /// The latest key before it, without its quotes.
    pub key: &'t str,
    pub text: &'t str,
}

/// Whether parsing `json` into `parsed` dropped a repeated key, or rewrote a number such as `19.90`.
pub fn is_altered_by_parsing(json: &str, parsed: &Value) -> bool {
    let mut key_count = 0;
    for token in tokens(json) {
        if token == ":" {
            key_count += 1;
        } else if !token.starts_with('"') && !is_written_back(token) {
            return true;
        }
    }
    key_count != count_keys(parsed)
}

/// The strings and numbers of valid JSON, without its keys.
pub fn sent_scalars(json: &str) -> Vec<SentScalar<'_>> {
    let mut scalars: Vec<SentScalar<'_>> = Vec::new();
    let mut key = "";
    for text in tokens(json) {
        if text != ":" {
            scalars.push(SentScalar { key, text });
        } else if let Some(name) = scalars.pop() {
            key = name.text.trim_matches('"');
        }
    }
    scalars
}

fn is_written_back(number: &str) -> bool {
    number
        .parse::<Number>()
        .is_ok_and(|parsed| parsed.to_string() == number)
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_keys).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        _ => 0,
    }
}

/// The strings, numbers and colons of valid JSON.
fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(|first| matches!(first, '"' | ':' | '-' | '0'..='9'))?..];
        let length = match rest.as_bytes()[0] {
            b':' => 1,
            b'"' => string_length(rest)?,
            _ => rest
                .find(|next| !matches!(next, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'))
                .unwrap_or(rest.len()),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(token)
    })
}

fn string_length(text: &str) -> Option<usize> {
    let mut position = 1;
    loop {
        match text.as_bytes().get(position)? {
            b'"' => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}
