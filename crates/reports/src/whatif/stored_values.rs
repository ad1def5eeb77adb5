//! Turns stored candidates and arguments back into values that a policy can test.

use std::cmp::Ordering;

use serde_json::{Map, Value};
use untaken_model::Candidate;
use untaken_privacy::big_int;
use untaken_vocabulary::Candidate as PolicyCandidate;

/// The key that a summarised object has if some of its fields were left out.
const OMITTED_FIELDS_KEY: &str = "<more>";

pub(super) fn to_policy_candidate(stored: &Candidate) -> PolicyCandidate {
    let mut candidate = PolicyCandidate::new(stored.name.as_str());
    if let Some(score) = stored.score {
        candidate = candidate.field("score", score);
    }
    if let Some(available) = stored.available {
        candidate = candidate.field("available", available);
    }
    if let Some(latency_ms) = stored.expected_latency_ms {
        candidate = candidate.field("expected_latency_ms", latency_ms);
    }
    if let Some(cost) = stored.estimated_cost {
        candidate = candidate.field("estimated_cost", cost);
    }
    if let Some(json) = &stored.fields
        && let Ok(custom_fields) = serde_json::from_str::<Map<String, Value>>(json)
    {
        for (name, value) in custom_fields {
            candidate = candidate.field(name, value);
        }
    }
    candidate
}

pub(super) fn parse_arguments(json: &str) -> Option<Value> {
    let mut arguments = big_int::parse(json)?;
    replace_long_integers(&mut arguments);
    Some(arguments)
}

/// Replaces each integer that does not fit in 64 bits with a float, which a policy can compare.
fn replace_long_integers(value: &mut Value) {
    if let Some(digits) = big_int::digits(value) {
        *value = long_integer_to_float(digits).into();
        return;
    }
    match value {
        Value::Array(items) => {
            for item in items {
                replace_long_integers(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                replace_long_integers(field);
            }
        }
        _ => {}
    }
}

/// Converts an integer without letting it round onto a limit.
///
/// The float nearest to 10^20 + 1 is `1e20`, which would pass a maximum of `1e20`. So if the
/// nearest float differs from the integer, this returns the next float in the integer's direction.
fn long_integer_to_float(digits: &str) -> f64 {
    let nearest: f64 = digits.parse().unwrap_or(f64::MAX);
    let nearest_digits = nearest.to_string();
    // Both texts have the same sign, so length and then text order them by magnitude.
    let by_length = digits.len().cmp(&nearest_digits.len());
    let magnitude = match by_length.then(digits.cmp(&nearest_digits)) {
        Ordering::Less => nearest.abs().next_down(),
        Ordering::Equal => nearest.abs(),
        Ordering::Greater => nearest.abs().next_up(),
    };
    magnitude.copysign(nearest)
}

/// True if the field at a dotted path cannot be compared with a limit, because it is stored only as
/// a summary such as `<text 14B #3f61e5c0>`, or because it may be among the omitted fields.
pub(super) fn is_field_summarised(fields: &Map<String, Value>, path: &str) -> bool {
    let (name, nested_path) = match path.split_once('.') {
        Some((name, nested_path)) => (name, Some(nested_path)),
        None => (path, None),
    };
    let Some(value) = fields.get(name) else {
        return fields.contains_key(OMITTED_FIELDS_KEY);
    };
    is_value_summarised(value, nested_path)
}

fn is_value_summarised(value: &Value, nested_path: Option<&str>) -> bool {
    match value {
        Value::String(text) => untaken_privacy::is_summary(text),
        Value::Array(items) => items
            .iter()
            .any(|item| is_value_summarised(item, nested_path)),
        Value::Object(fields) => nested_path.is_some_and(|path| is_field_summarised(fields, path)),
        _ => false,
    }
}
