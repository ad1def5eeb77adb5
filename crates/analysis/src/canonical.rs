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
            Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
            _ => value.clone(),
        }
    }
    let mut value = plain(value);
    value.sort_all_objects();
    value.to_string()
}

/// Whether this stands for a value that was not kept, as `<text 14B #3f61e5c0>` and `<email:8c1d40aa91f2>` do.
pub fn is_summary(text: &str) -> bool {
    let inner = text.strip_prefix('<').and_then(|text| text.strip_suffix('>'));
    inner.is_some_and(|inner| !inner.is_empty() && !inner.contains(['<', '>']))
}
