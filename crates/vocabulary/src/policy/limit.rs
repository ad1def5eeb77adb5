//! Compares a value with the limit of a rule.

use std::cmp::Ordering;

use serde::Serialize;
use serde_json::{Number, Value};

/// The values that a rule allows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// Numbers that are less than or equal to this one.
    Max(Number),
    /// Numbers that are greater than or equal to this one.
    Min(Number),
    /// Only this value.
    Equals(Value),
    /// Any of these values.
    OneOf(Vec<Value>),
    /// Any value except these.
    NoneOf(Vec<Value>),
}

impl Limit {
    pub(super) fn allows(&self, value: &Value) -> bool {
        match self {
            Self::Max(max) => compare_with_number(value, max).is_some_and(Ordering::is_le),
            Self::Min(min) => compare_with_number(value, min).is_some_and(Ordering::is_ge),
            Self::Equals(allowed) => values_equal(value, allowed),
            Self::OneOf(allowed) => allowed.iter().any(|other| values_equal(value, other)),
            Self::NoneOf(forbidden) => !forbidden.iter().any(|other| values_equal(value, other)),
        }
    }
}

/// Unlike `==` on JSON values, this treats `1` and `1.0` as equal.
fn values_equal(value: &Value, other: &Value) -> bool {
    match other {
        Value::Number(number) => compare_with_number(value, number) == Some(Ordering::Equal),
        _ => value == other,
    }
}

/// Returns `None` if `value` is not a number.
///
/// Integers are never converted to floats, which cannot tell two long account numbers apart.
fn compare_with_number(value: &Value, right: &Number) -> Option<Ordering> {
    let left = value.as_number()?;
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        (Some(left), None) => Some(compare_integer_with_float(left, right.as_f64()?)),
        (None, Some(right)) => Some(compare_integer_with_float(right, left.as_f64()?).reverse()),
        (None, None) => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

fn compare_integer_with_float(integer: i128, float: f64) -> Ordering {
    let floor = float.floor() as i128;
    if integer == floor && float.fract() != 0.0 {
        return Ordering::Less;
    }
    integer.cmp(&floor)
}
