//! Finds and replaces the values at a dotted path in JSON.
//!
//! A list anywhere along the path stands for each of its items. In
//! `{"lines": [{"amount": 1}, {"amount": 2}]}`, the path `lines.amount` reaches both 1 and 2. A key
//! that is missing gives null. A path of `None` has no keys left, and means the value itself.

use serde_json::{Map, Value};

/// The path leads through text, a number or a boolean, so there is nowhere to set a field.
pub(super) struct NotAnObject;

/// Splits a path into its first key and the remaining path.
pub(super) fn split_path(path: &str) -> (&str, Option<&str>) {
    match path.split_once('.') {
        Some((first_key, rest)) => (first_key, Some(rest)),
        None => (path, None),
    }
}

/// Returns the first value at `path` for which `is_match` is true.
pub(super) fn find_match<'a>(
    value: &'a Value,
    path: Option<&str>,
    is_match: &impl Fn(&Value) -> bool,
) -> Option<&'a Value> {
    if let Value::Array(items) = value {
        return items
            .iter()
            .find_map(|item| find_match(item, path, is_match));
    }
    let Some(path) = path else {
        return is_match(value).then_some(value);
    };
    let (first_key, rest) = split_path(path);
    find_match(&value[first_key], rest, is_match)
}

/// Replaces every value at `path` for which `is_match` is true. If a missing value matches, the
/// objects that lead to it are created.
pub(super) fn replace_matches(
    value: &mut Value,
    path: Option<&str>,
    is_match: &impl Fn(&Value) -> bool,
    replacement: &Value,
) -> Result<(), NotAnObject> {
    if let Value::Array(items) = value {
        for item in items {
            replace_matches(item, path, is_match, replacement)?;
        }
        return Ok(());
    }
    if find_match(value, path, is_match).is_none() {
        return Ok(());
    }
    let Some(path) = path else {
        value.clone_from(replacement);
        return Ok(());
    };
    if value.is_null() {
        *value = Value::Object(Map::new());
    }
    let object = value.as_object_mut().ok_or(NotAnObject)?;
    let (first_key, rest) = split_path(path);
    let child = object.entry(first_key).or_insert(Value::Null);
    replace_matches(child, rest, is_match, replacement)
}
