//! Reads JSON values whose type the test knows.

use serde_json::Value;

#[track_caller]
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
