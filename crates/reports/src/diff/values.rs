//! Compares two summaries of a value whose digests differ, to say where it differs.

use serde_json::{Map, Value};
use untaken_model::canonical;
use untaken_privacy::{big_int, is_summary, may_describe, names_an_id};

/// What each side has where the two differ.
pub(super) struct DifferingParts {
    pub(super) a: String,
    pub(super) b: String,
    /// True if only ids and masked values differ, as they do for any two customers.
    pub(super) are_only_identifiers: bool,
}

/// Returns `None` if the summaries show no difference. Of two objects, only the fields that differ
/// are listed, and the ids and masked values among them come last.
pub(super) fn differing_parts(a: Option<&str>, b: Option<&str>) -> Option<DifferingParts> {
    let value_a = a.and_then(big_int::parse);
    let value_b = b.and_then(big_int::parse);
    let are_only_identifiers = match (&value_a, &value_b) {
        (Some(Value::Object(fields_a)), Some(Value::Object(fields_b))) => {
            return differing_fields(fields_a, fields_b);
        }
        (Some(value_a), Some(value_b)) => match compare("", value_a, value_b) {
            Difference::NoneShown => return None,
            difference => difference == Difference::Identifiers,
        },
        _ if a == b => return None,
        _ => false,
    };
    Some(DifferingParts {
        a: a.unwrap_or("not recorded").into(),
        b: b.unwrap_or("not recorded").into(),
        are_only_identifiers,
    })
}

fn differing_fields(a: &Map<String, Value>, b: &Map<String, Value>) -> Option<DifferingParts> {
    let mut telling_keys = Vec::new();
    let mut identifying_keys = Vec::new();
    for key in keys_of_both(a, b) {
        match compare_field(key, a, b) {
            Difference::NoneShown => {}
            Difference::Identifiers => identifying_keys.push(key),
            Difference::Content => telling_keys.push(key),
        }
    }
    let are_only_identifiers = telling_keys.is_empty();
    let keys = [telling_keys, identifying_keys].concat();
    if keys.is_empty() {
        return None;
    }
    Some(DifferingParts {
        a: describe_fields(&keys, a),
        b: describe_fields(&keys, b),
        are_only_identifiers,
    })
}

fn describe_fields(keys: &[&String], fields: &Map<String, Value>) -> String {
    let mut descriptions = Vec::new();
    for &key in keys {
        descriptions.push(match fields.get(key) {
            Some(value) => format!("{key}: {}", big_int::to_string(value)),
            None => format!("no {key}"),
        });
    }
    descriptions.join(", ")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    NoneShown,
    Identifiers,
    Content,
}

/// The key under which a summary that was cut counts the fields that it left out.
const OMITTED_FIELDS_KEY: &str = "<more>";

fn keys_of_both<'m>(
    a: &'m Map<String, Value>,
    b: &'m Map<String, Value>,
) -> impl Iterator<Item = &'m String> {
    let only_in_b = b.keys().filter(|key| !a.contains_key(*key));
    a.keys()
        .chain(only_in_b)
        .filter(|key| *key != OMITTED_FIELDS_KEY)
}

fn compare_field(key: &str, a: &Map<String, Value>, b: &Map<String, Value>) -> Difference {
    // Where a summary is cut depends on the length of its values, so a missing field may be there.
    let may_be_cut = |fields: &Map<String, Value>| {
        !fields.contains_key(key) && fields.contains_key(OMITTED_FIELDS_KEY)
    };
    match (a.get(key), b.get(key)) {
        (Some(value_a), Some(value_b)) => compare(key, value_a, value_b),
        _ if may_be_cut(a) || may_be_cut(b) => Difference::NoneShown,
        _ if is_summary(key) => Difference::Identifiers,
        _ => Difference::Content,
    }
}

fn compare(key: &str, a: &Value, b: &Value) -> Difference {
    let largest = match (a, b) {
        _ if canonical(a) == canonical(b) => None,
        (Value::Object(a), Value::Object(b)) => {
            keys_of_both(a, b).map(|key| compare_field(key, a, b)).max()
        }
        (Value::Array(a), Value::Array(b)) => return compare_lists(key, a, b),
        // One run may have been stored by a release that masked what the other keeps.
        (Value::String(a), Value::String(b)) if may_describe(a, b) || may_describe(b, a) => None,
        _ if names_an_id(key) || (is_masked_text(a) && is_masked_text(b)) => {
            Some(Difference::Identifiers)
        }
        _ => Some(Difference::Content),
    };
    largest.unwrap_or(Difference::NoneShown)
}

fn compare_lists(key: &str, a: &[Value], b: &[Value]) -> Difference {
    let is_cut_mark = |item: &Value| item.as_str().is_some_and(|text| text.ends_with(" more>"));
    let mut largest = Difference::NoneShown;
    for (item_a, item_b) in a.iter().zip(b) {
        if is_cut_mark(item_a) || is_cut_mark(item_b) {
            return largest;
        }
        largest = largest.max(compare(key, item_a, item_b));
    }
    if a.len() == b.len() {
        largest
    } else {
        Difference::Content
    }
}

/// The range of a number and the size of a list say something, and so do not count.
fn is_masked_text(value: &Value) -> bool {
    let is_telling = |text: &str| {
        ["<number", "<list", "<object"]
            .iter()
            .any(|start| text.starts_with(start))
    };
    value
        .as_str()
        .is_some_and(|text| is_summary(text) && !is_telling(text))
}
