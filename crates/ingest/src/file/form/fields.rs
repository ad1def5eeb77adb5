//! Looks up the fields of an item, which each version of a tool may name or encode in its own way.

use std::borrow::Cow;

use serde_json::Value as Json;
use untaken_codec::proto::{AnyValue, Array, KeyValue, Map, Value};
use untaken_privacy::big_int;

use crate::otlp::json_fields::{field, plain_value};

/// Returns the first of the fields that is not null. A path's keys are separated by `/`, and each
/// is written in `camelCase` and also matches its `snake_case` spelling.
pub(super) fn first_of<'a>(item: &'a Json, paths: &[&str]) -> &'a Json {
    for path in paths {
        if let Some(value) = path.split('/').try_fold(item, field) {
            return value;
        }
    }
    &Json::Null
}

/// Like [`first_of`], for text. It is empty if there is none.
pub(super) fn text_of<'a>(item: &'a Json, paths: &[&str]) -> &'a str {
    first_of(item, paths).as_str().unwrap_or_default()
}

/// Anything but an array has no elements.
pub(super) fn elements(json: &Json) -> &[Json] {
    json.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Anything but an object has no entries.
pub(super) fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

/// Whether the value is null, or is a text, an array or an object with nothing in it.
pub(super) fn is_blank(json: &Json) -> bool {
    match json {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.is_empty(),
        Json::Bool(_) | Json::Number(_) => false,
    }
}

/// Many exports hold JSON as text. Returns what the text encodes, or else the value as it is.
pub(super) fn decoded(json: &Json) -> Cow<'_, Json> {
    match json.as_str().and_then(big_int::parse) {
        Some(inner) => Cow::Owned(inner),
        None => Cow::Borrowed(json),
    }
}

/// Converts each entry of an object to an attribute, and leaves out those that are null.
pub(super) fn to_attributes(object: &Json) -> Vec<KeyValue> {
    let mut attributes = Vec::new();
    for (key, json) in entries(object) {
        if !json.is_null() {
            attributes.push(KeyValue::new(key, to_attribute_value(json)));
        }
    }
    attributes
}

/// A list of scalars stays a list, as an SDK sends it. Anything deeper becomes JSON text.
pub(super) fn to_attribute_value(json: &Json) -> Option<Value> {
    let is_scalar = |element: &Json| !element.is_array() && !element.is_object();
    match json {
        Json::Array(items) if items.iter().all(is_scalar) => to_structured_value(json),
        _ => plain_value(json),
    }
}

/// Keeps arrays and objects as they are, as the body of a log record does.
pub(super) fn to_structured_value(json: &Json) -> Option<Value> {
    match json {
        Json::Array(items) => {
            let values = items.iter().map(|item| AnyValue {
                value: to_structured_value(item),
            });
            Some(Value::Array(Array {
                values: values.collect(),
            }))
        }
        Json::Object(fields) => {
            let values = fields
                .iter()
                .map(|(key, item)| KeyValue::new(key, to_structured_value(item)));
            Some(Value::Map(Map {
                values: values.collect(),
            }))
        }
        _ => plain_value(json),
    }
}
