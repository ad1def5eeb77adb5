//! Converts a CEL value to the short JSON that is shown beside a violation or in an error.

use cel::Value;
use cel::common::value::Val;
use cel::objects::Map;
use serde_json::Value as Json;

const MAX_LISTED_ITEMS: usize = 12;

pub(super) fn to_display_json(value: &Value) -> Json {
    match value {
        Value::Bool(boolean) => (*boolean).into(),
        Value::Int(integer) => (*integer).into(),
        Value::Float(float) => (*float).into(),
        Value::String(text) => text.as_str().into(),
        // Bytes hold the digits of a number that fits neither an integer nor a float.
        Value::Bytes(digits) => String::from_utf8_lossy(digits).into(),
        Value::List(items) => display_list(items, items.len()),
        Value::Map(map) => display_map(map),
        _ => Json::Null,
    }
}

/// Shows a list without converting more of it than is shown.
pub(super) fn display_long_list(items: &[Box<dyn Val>]) -> Json {
    let first_items: Vec<Value> = items
        .iter()
        .take(MAX_LISTED_ITEMS)
        .filter_map(|item| item.as_ref().try_into().ok())
        .collect();
    display_list(&first_items, items.len())
}

/// Shows the first items of a list of `length` items, and counts the rest.
fn display_list(items: &[Value], length: usize) -> Json {
    let mut listed: Vec<Json> = items
        .iter()
        .take(MAX_LISTED_ITEMS)
        .map(to_display_json)
        .collect();
    if length > MAX_LISTED_ITEMS {
        listed.push(format!("and {} more", length - MAX_LISTED_ITEMS).into());
    }
    listed.into()
}

/// Shows a map without its ids. A row that then has only a name is shown as that name.
fn display_map(map: &Map) -> Json {
    let mut fields: serde_json::Map<String, Json> = map
        .map
        .iter()
        .map(|(key, value)| (key.to_string(), to_display_json(value)))
        .collect();
    let span_id = fields.shift_remove("span_id");
    let decision_id = fields.shift_remove("decision_id");
    let is_row = span_id.is_some() || decision_id.is_some();
    fields.sort_keys();
    match fields.get("name") {
        Some(name) if is_row && fields.len() == 1 => name.clone(),
        _ => fields.into(),
    }
}
