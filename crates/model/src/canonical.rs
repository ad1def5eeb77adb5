//! Writes JSON in a canonical form, so that values can be compared as strings.

use serde_json::{Number, Value};

/// A whole float below this size is exactly an integer. The limit is a little under 2^53.
const EXACT_INTEGER_LIMIT: f64 = 9e15;

/// Writes a value as JSON. Equal values give the same string, whatever the order of their keys and
/// however their numbers are written.
pub fn canonical(value: &Value) -> String {
    let mut normalised = normalise_numbers(value);
    normalised.sort_all_objects();
    normalised.to_string()
}

/// Returns a copy in which whole floats are integers, so that `49.0` is written as `49`.
fn normalise_numbers(value: &Value) -> Value {
    match value {
        Value::Number(number) => match whole_float_as_integer(number) {
            Some(integer) => integer.into(),
            None => value.clone(),
        },
        Value::Array(items) => items.iter().map(normalise_numbers).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, child)| (key.clone(), normalise_numbers(child)))
            .collect(),
        _ => value.clone(),
    }
}

fn whole_float_as_integer(number: &Number) -> Option<i64> {
    if !number.is_f64() {
        return None;
    }
    let float = number.as_f64()?;
    let is_exact_integer = float.fract() == 0.0 && float.abs() < EXACT_INTEGER_LIMIT;
    is_exact_integer.then_some(float as i64)
}
