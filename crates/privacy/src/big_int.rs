//! Carries integers that do not fit in an `i64`, such as amounts in wei, inside a [`Value`].
//!
//! `serde_json` would round such an integer to a float. So this module turns the integer into a
//! string that consists of a marker and the digits, and turns it back when writing JSON. The marker
//! is random and never leaves the process, so no input can imitate it.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::pattern::constant_regex;

/// Every integer with no more digits than this fits in an `i64`.
const MAX_SAFE_DIGITS: usize = 18;

/// A Unicode noncharacter followed by sixteen random hex digits.
static MARKER: LazyLock<String> =
    LazyLock::new(|| format!("\u{fdd0}{:016x}", RandomState::new().hash_one(())));

/// Matches a string or a number in JSON. Strings are matched whole so that the digits inside them
/// are never taken for a number.
pub(crate) static STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"(?s)"(?:[^"\\]|\\.)*"|[-0-9][-+.0-9eE]*"#));

/// Parses JSON without losing any digit of a big integer.
pub fn parse(json: &str) -> Option<Value> {
    mark_in_json(json).parse().ok()
}

/// Replaces each big integer in `json` with a marked string, so that parsing will lose no digits.
pub fn mark_in_json(json: &str) -> Cow<'_, str> {
    static NINETEEN_DIGITS: LazyLock<Regex> = LazyLock::new(|| constant_regex("[0-9]{19}"));
    if !NINETEEN_DIGITS.is_match(json) {
        return json.into();
    }
    STRING_OR_NUMBER.replace_all(json, |captures: &Captures<'_>| mark_token(&captures[0]))
}

fn mark_token(token: &str) -> String {
    if is_big_integer(token) {
        from_digits(token).to_string()
    } else {
        token.into()
    }
}

/// Writes a value as JSON, in which each big integer is a plain number again.
pub fn to_string(value: &Value) -> String {
    let json = value.to_string();
    if !contains_big_integer(value) {
        return json;
    }
    STRING_OR_NUMBER
        .replace_all(&json, |captures: &Captures<'_>| unmark_token(&captures[0]))
        .into()
}

fn unmark_token(token: &str) -> String {
    let unquoted = token.trim_matches('"');
    strip_marker(unquoted).unwrap_or(token).to_owned()
}

/// If the value is a big integer, returns its digits and its sign.
pub fn digits(value: &Value) -> Option<&str> {
    strip_marker(value.as_str()?)
}

/// Returns the marked string that stands for a big integer.
pub(crate) fn from_digits(digits: &str) -> Value {
    format!("{}{digits}", *MARKER).into()
}

/// True if a JSON token is an integer that does not fit in an `i64`.
pub(crate) fn is_big_integer(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    digits.len() > MAX_SAFE_DIGITS
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && token.parse::<i64>().is_err()
}

/// Replaces each big integer with the nearest number that `serde_json` can hold. Use this before
/// handing a value to a reader that does not know the marker.
pub(crate) fn round_all(value: Value) -> Value {
    if let Some(digits) = digits(&value) {
        // An integer that is too large even for a float becomes a plain string.
        return digits.parse().unwrap_or_else(|_| digits.into());
    }
    match value {
        Value::Array(items) => items.into_iter().map(round_all).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, child)| (key, round_all(child)))
            .collect(),
        _ => value,
    }
}

fn strip_marker(text: &str) -> Option<&str> {
    text.strip_prefix(MARKER.as_str())
        .filter(|digits| is_big_integer(digits))
}

fn contains_big_integer(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(contains_big_integer),
        Value::Object(fields) => fields.values().any(contains_big_integer),
        _ => digits(value).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn big_integers_survive_a_round_trip_and_text_stays_text() {
        let json = r#"{"a":[25000000000000000001,-9223372036854775809,9223372036854775807,0.5],"b":"\" 25000000000000000002"}"#;
        let value = parse(json).unwrap();
        assert_eq!(digits(&value["a"][0]), Some("25000000000000000001"));
        assert_eq!(digits(&value["a"][2]), None);
        assert_eq!(to_string(&value), json);
        assert_eq!(round_all(value)["a"][0], 2.5e19);
    }

    #[test]
    fn input_cannot_imitate_the_marker() {
        assert_eq!(digits(&"\u{fdd0}25000000000000000001".into()), None);
    }
}
