//! Infers the definitions of tools from calls of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use untaken_conversation::ToolDefinition;
use untaken_privacy::is_summary;

/// Values that are nested deeper than this get no schema.
const MAX_DEPTH: usize = 6;

/// One call of a tool. Its arguments may be summaries, as in a stored run's `actions`.
#[derive(Clone, Debug)]
pub struct SeenCall {
    pub name: String,
    pub arguments: Value,
}

/// The definitions hold the names and the types of the arguments, and none of their values.
pub(super) fn infer<'c>(calls: impl Iterator<Item = &'c SeenCall>) -> Vec<ToolDefinition> {
    let mut arguments_by_tool: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for call in calls {
        let seen = arguments_by_tool.entry(&call.name).or_default();
        if call.arguments.is_object() {
            seen.push(&call.arguments);
        }
    }

    let mut tools = Vec::new();
    for (name, arguments) in arguments_by_tool {
        tools.push(ToolDefinition {
            name: name.into(),
            parameters: object_schema(&arguments, 0),
            ..ToolDefinition::default()
        });
    }
    tools
}

/// A field is required if every one of the objects has it.
fn object_schema(objects: &[&Value], depth: usize) -> Value {
    let mut values_by_field: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for (field, value) in objects
        .iter()
        .filter_map(|object| object.as_object())
        .flatten()
    {
        if !is_summary(field) {
            values_by_field.entry(field).or_default().push(value);
        }
    }

    let mut properties = Map::new();
    let mut required = Vec::new();
    for (field, values) in values_by_field {
        if values.len() == objects.len() {
            required.push(field);
        }
        properties.insert(field.into(), schema_of(values, depth + 1));
    }
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A schema that says nothing, unless the values whose type is known all have the same.
fn schema_of(mut values: Vec<&Value>, depth: usize) -> Value {
    values.retain(|value| type_of(value).is_some());
    let types: BTreeSet<&str> = values.iter().filter_map(|value| type_of(value)).collect();
    let (Some(&only_type), 1, ..=MAX_DEPTH) = (types.first(), types.len(), depth) else {
        return json!({});
    };
    match only_type {
        "object" => object_schema(&values, depth),
        "array" => {
            let items = values.iter().filter_map(|value| value.as_array()).flatten();
            json!({ "type": "array", "items": schema_of(items.collect(), depth + 1) })
        }
        _ => json!({ "type": only_type }),
    }
}

/// A summary, such as `<text #d646>`, may stand for a value of another type.
fn type_of(value: &Value) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(text) if text.starts_with("<text") => Some("string"),
        Value::String(text) if text.starts_with("<number") => Some("number"),
        Value::String(text) if is_summary(text) => None,
        Value::String(_) => Some("string"),
        Value::Array(_) => Some("array"),
        Value::Object(_) => Some("object"),
    }
}
