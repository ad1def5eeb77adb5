//! Redacts values for spans, which other backends may receive. See "Masking" in `sdk/README.md`.

use serde_json::Value;

/// Longer text is redacted even in a field that is declared safe.
const MAX_SAFE_TEXT_BYTES: usize = 256;
/// An object with more keys than this is taken for a map of data, and not for a set of arguments.
const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENT_NAME_BYTES: usize = 64;

/// Replaces a value by its type and size, such as `<text 14B>`. Null stays null.
pub(crate) fn redact(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => "<boolean>".into(),
        Value::Number(_) => "<number>".into(),
        Value::String(text) => format!("<text {}B>", text.len()).into(),
        Value::Array(items) => format!("<list {}>", items.len()).into(),
        Value::Object(fields) => format!("<object {}>", fields.len()).into(),
    }
}

/// Redacts a field's value, unless the field is declared safe and the value is a small scalar.
pub(crate) fn redact_field(name: &str, value: &Value, safe_fields: &[String]) -> Value {
    let is_small_scalar = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => text.len() <= MAX_SAFE_TEXT_BYTES,
        Value::Array(_) | Value::Object(_) => false,
    };
    if is_small_scalar && is_declared_safe(name, safe_fields) {
        value.clone()
    } else {
        redact(value)
    }
}

/// Redacts each of a call's arguments, and keeps their names.
///
/// The keys themselves can be data, as in a map from e-mail addresses to amounts. If they do not
/// all look like names, the object is redacted as a whole.
pub(crate) fn redact_arguments(arguments: &Value, safe_fields: &[String]) -> Value {
    let Value::Object(fields) = arguments else {
        return redact(arguments);
    };
    let is_name = |key: &String| is_declared_safe(key, safe_fields) || looks_like_identifier(key);
    if fields.len() > MAX_ARGUMENTS || !fields.keys().all(is_name) {
        return redact(arguments);
    }
    fields
        .iter()
        .map(|(name, value)| (name.clone(), redact_field(name, value, safe_fields)))
        .collect()
}

fn is_declared_safe(name: &str, safe_fields: &[String]) -> bool {
    safe_fields.iter().any(|safe_field| safe_field == name)
}

fn looks_like_identifier(key: &str) -> bool {
    let is_first_character = |first: char| first.is_ascii_alphabetic() || first == '_';
    let is_allowed_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    key.len() <= MAX_ARGUMENT_NAME_BYTES
        && key.starts_with(is_first_character)
        && key.bytes().all(is_allowed_byte)
}
