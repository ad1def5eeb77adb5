//! Comparing JSON values.

use serde_json::Value;

/// Equal for equal values, whatever the order of the keys and however a number is written.
pub fn canonical(value: &Value) -> String {
    fn plain(value: &Value) -> Value {
        match value {
            Value::Number(it) => it
                .as_f64()
                .filter(|n| it.is_f64() && n.fract() == 0.0 && n.abs() < 9e15)
                .map_or(value.clone(), |n| (n as i64).into()),
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (key.clone(), plain(value)))
                .collect(),
            _ => value.clone(),
        }
    }
    let mut value = plain(value);
    value.sort_all_objects();
    value.to_string()
}
