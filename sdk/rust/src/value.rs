//! An app's values as JSON: whole for the payload, and masked for the span.

use std::io;

use serde::Serialize;
use serde_json::Value;

const MAX_VALUE: usize = 4 << 20;
/// How much of a longer value is kept.
const KEPT_START: usize = 64 << 10;
const MAX_SAFE_TEXT: usize = 256;

/// The JSON text of a value, or `Err` with what stands for one that is too long or cannot be serialised.
pub(crate) fn json<T: Serialize + ?Sized>(value: &T) -> Result<String, String> {
    let mut written = Capped(Vec::with_capacity(128));
    let outcome = serde_json::to_writer(&mut written, value);
    match outcome {
        Ok(()) => String::from_utf8(written.0).map_err(|_| unserialisable::<T>().to_string()),
        Err(error) if error.is_io() => Err(Value::from(String::from_utf8_lossy(
            &written.0[..KEPT_START.min(written.0.len())],
        ))
        .to_string()),
        Err(_) => Err(unserialisable::<T>().to_string()),
    }
}

pub(crate) fn unserialisable<T: ?Sized>() -> Value {
    format!("<unserialisable {}>", std::any::type_name::<T>()).into()
}

pub(crate) fn to_value<T: Serialize + ?Sized>(value: &T) -> Value {
    serde_json::to_value(value).unwrap_or_else(|_| unserialisable::<T>())
}

/// Stops serialising at the limit, so that a huge value costs no more than a large one.
struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = bytes.len().min(MAX_VALUE - self.0.len());
        self.0.extend_from_slice(&bytes[..room]);
        Ok(room)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Its type and size, unless it is small and declared safe.
pub(crate) fn masked(value: &Value, is_safe: bool) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) | Value::Number(_) if is_safe => value.clone(),
        Value::String(text) if is_safe && text.len() <= MAX_SAFE_TEXT => value.clone(),
        Value::Bool(_) => "<boolean>".into(),
        Value::Number(_) => "<number>".into(),
        Value::String(text) => format!("<text {}B>", text.len()).into(),
        Value::Array(items) => format!("<list {}>", items.len()).into(),
        Value::Object(fields) => format!("<object {}>", fields.len()).into(),
    }
}

pub(crate) fn masked_arguments(arguments: &Value, safe: &[String]) -> Value {
    // A key that no programmer would type is data, as in a map from e-mail addresses to amounts.
    let is_typed = |key: &String| {
        let is_word = key.len() <= 64
            && key
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
        safe.contains(key)
            || (is_word
                && key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_'))
    };
    match arguments
        .as_object()
        .filter(|fields| fields.len() <= 256 && fields.keys().all(is_typed))
    {
        Some(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), masked(value, safe.contains(key))))
            .collect(),
        None => masked(arguments, false),
    }
}

/// The text or number at a dotted path.
pub(crate) fn text_at(value: &Value, path: &str) -> Option<String> {
    match path.split('.').fold(value, |value, key| &value[key]) {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
