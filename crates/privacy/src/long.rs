//! Integers past 64 bits, such as amounts in wei, in a [`Value`]. serde_json would round them, so they travel as
//! strings behind a mark. The mark is random and never leaves the process, so no input can imitate it.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::detect::regex;

static MARK: LazyLock<String> =
    LazyLock::new(|| format!("\u{fdd0}{:016x}", RandomState::new().hash_one(())));

/// A string or a number in JSON.
pub(crate) static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)"(?:[^"\\]|\\.)*"|[-0-9][-+.0-9eE]*"#));

pub(crate) fn is_long(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    digits.len() > 18
        && digits.bytes().all(|it| it.is_ascii_digit())
        && token.parse::<i64>().is_err()
}

/// The same JSON, ready to be parsed with no digit lost.
pub fn marked(json: &str) -> Cow<'_, str> {
    static MAY_HAVE_ONE: LazyLock<Regex> = LazyLock::new(|| regex("[0-9]{19}"));
    let mark = |found: &Captures<'_>| {
        if is_long(&found[0]) {
            of(&found[0]).to_string()
        } else {
            found[0].into()
        }
    };
    if MAY_HAVE_ONE.is_match(json) {
        TOKEN.replace_all(json, mark)
    } else {
        json.into()
    }
}

pub fn parse(json: &str) -> Option<Value> {
    marked(json).parse().ok()
}

pub(crate) fn of(digits: &str) -> Value {
    format!("{}{digits}", *MARK).into()
}

pub fn digits(value: &Value) -> Option<&str> {
    behind_mark(value.as_str()?)
}

fn behind_mark(text: &str) -> Option<&str> {
    text.strip_prefix(MARK.as_str()).filter(|it| is_long(it))
}

fn is_in(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_in),
        Value::Object(fields) => fields.values().any(is_in),
        _ => digits(value).is_some(),
    }
}

/// As JSON, in which they are numbers again.
pub fn to_string(value: &Value) -> String {
    let unmark = |found: &Captures<'_>| {
        behind_mark(found[0].trim_matches('"'))
            .unwrap_or(&found[0])
            .to_owned()
    };
    if is_in(value) {
        TOKEN.replace_all(&value.to_string(), unmark).into()
    } else {
        value.to_string()
    }
}

/// For a reader that knows nothing of the mark.
pub(crate) fn rounded(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(rounded).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, rounded(value)))
            .collect(),
        _ => digits(&value)
            .map(|it| it.parse().unwrap_or_else(|_| it.into()))
            .unwrap_or(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_digit_comes_back_and_text_stays_text() {
        let json = r#"{"a":[25000000000000000001,-9223372036854775809,9223372036854775807,0.5],"b":"\" 25000000000000000002"}"#;
        let value = parse(json).unwrap();
        assert_eq!(
            (digits(&value["a"][0]), digits(&value["a"][2])),
            (Some("25000000000000000001"), None)
        );
        assert_eq!(to_string(&value), json);
        assert_eq!(rounded(value)["a"][0], 2.5e19);
        assert_eq!(digits(&"\u{fdd0}25000000000000000001".into()), None);
    }
}
