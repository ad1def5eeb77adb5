//! Limits, and the dotted paths to the values that they test.

use std::cmp::Ordering;

use serde::Serialize;
use serde_json::{Map, Number, Value};

/// The values that a rule lets pass.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// Numbers up to and including this one.
    Max(Number),
    /// Numbers down to and including this one.
    Min(Number),
    /// This value.
    Equals(Value),
    /// These values.
    OneOf(Vec<Value>),
    /// All but these values.
    NoneOf(Vec<Value>),
}

impl Limit {
    pub(super) fn admits(&self, value: &Value) -> bool {
        let against = |limit: &Number| compare(value.as_number()?, limit);
        let equals = |other: &Value| {
            other.as_number().map_or(value == other, |it| {
                against(it).is_some_and(|it| it.is_eq())
            })
        };
        match self {
            Self::Max(limit) => against(limit).is_some_and(|order| order.is_le()),
            Self::Min(limit) => against(limit).is_some_and(|order| order.is_ge()),
            Self::Equals(other) => equals(other),
            Self::OneOf(others) => others.iter().any(equals),
            Self::NoneOf(others) => !others.iter().any(equals),
        }
    }

    /// Replaces each value at `path` that is past the limit. `None` if the path runs through what is no object.
    pub(super) fn mend(
        &self,
        value: &mut Value,
        path: Option<&str>,
        replacement: &Value,
    ) -> Option<()> {
        if let Value::Array(items) = value {
            return items
                .iter_mut()
                .try_for_each(|item| self.mend(item, path, replacement));
        }
        if find(value, path, &|it| !self.admits(it)).is_none() {
            return Some(());
        }
        let Some((first, rest)) = path.map(split) else {
            value.clone_from(replacement);
            return Some(());
        };
        if value.is_null() {
            *value = Map::new().into();
        }
        self.mend(
            value.as_object_mut()?.entry(first).or_insert(Value::Null),
            rest,
            replacement,
        )
    }
}

/// Whole numbers are compared as they are, since a float cannot tell two long account numbers apart.
fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    let against_float = |integer: i128, float: f64| {
        integer
            .cmp(&(float.floor() as i128))
            .then(if float.fract() == 0.0 {
                Ordering::Equal
            } else {
                Ordering::Less
            })
    };
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        (Some(a), None) => Some(against_float(a, b.as_f64()?)),
        (None, Some(b)) => Some(against_float(b, a.as_f64()?).reverse()),
        (None, None) => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

pub(super) fn split(path: &str) -> (&str, Option<&str>) {
    path.split_once('.')
        .map_or((path, None), |(first, rest)| (first, Some(rest)))
}

/// The first wanted value at `path`, through every item of each list on the way. What is missing is null.
pub(super) fn find<'v>(
    value: &'v Value,
    path: Option<&str>,
    is_wanted: &impl Fn(&Value) -> bool,
) -> Option<&'v Value> {
    match (value, path.map(split)) {
        (Value::Array(items), _) => items.iter().find_map(|item| find(item, path, is_wanted)),
        (_, Some((first, rest))) => find(&value[first], rest, is_wanted),
        (_, None) => is_wanted(value).then_some(value),
    }
}
