//! The tools that a request offers, with names and schemas that every API accepts.

use std::collections::HashMap;

use serde_json::{Value, json};
use untaken_conversation::ToolDefinition;

const MAX_NAME_BYTES: usize = 64;

/// Gemini writes a schema's types in capitals.
const CAPITAL_TYPES: &[&str] = &[
    "ARRAY", "BOOLEAN", "INTEGER", "NULL", "NUMBER", "OBJECT", "STRING",
];

#[derive(Default)]
pub(super) struct Tools {
    /// No hosted tool is among these, and each name is there once.
    pub(super) offered: Vec<ToolDefinition>,
    sent_by_recorded_name: HashMap<String, String>,
    recorded_by_sent_name: HashMap<String, String>,
}

impl Tools {
    pub(super) fn new(definitions: &[ToolDefinition]) -> Self {
        let mut tools = Self::default();
        for definition in definitions {
            if definition.is_hosted || tools.offers(&definition.name) {
                continue;
            }
            let mut name = valid_name(&definition.name);
            let mut number = tools.offered.len();
            while tools.recorded_by_sent_name.contains_key(&name) {
                number += 1;
                name = valid_name(&format!("{number}_{}", definition.name));
            }
            tools
                .sent_by_recorded_name
                .insert(definition.name.clone(), name.clone());
            tools
                .recorded_by_sent_name
                .insert(name.clone(), definition.name.clone());
            tools.offered.push(ToolDefinition {
                name,
                parameters: object_schema(&definition.parameters),
                // A schema that had to be made up does not keep the rules of strict mode.
                strict: if definition.parameters.is_object() {
                    definition.strict
                } else {
                    None
                },
                description: definition
                    .description
                    .clone()
                    .filter(|text| !text.is_empty()),
                is_hosted: false,
            });
        }
        tools
    }

    pub(super) fn offers(&self, recorded_name: &str) -> bool {
        self.sent_by_recorded_name.contains_key(recorded_name)
    }

    pub(super) fn sent_name(&self, recorded_name: &str) -> String {
        let name = self.sent_by_recorded_name.get(recorded_name).cloned();
        name.unwrap_or_else(|| valid_name(recorded_name))
    }

    pub(super) fn recorded_name(&self, sent_name: &str) -> String {
        let name = self.recorded_by_sent_name.get(sent_name);
        name.map_or(sent_name, String::as_str).to_owned()
    }
}

/// The characters of a tool's name, and of a call's id.
pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

pub(super) fn valid_name(name: &str) -> String {
    if name.is_empty() {
        return "tool".into();
    }
    let characters = name.chars().take(MAX_NAME_BYTES);
    characters
        .map(|character| {
            if is_name_character(character) {
                character
            } else {
                '_'
            }
        })
        .collect()
}

fn object_schema(recorded: &Value) -> Value {
    let mut schema = if recorded.is_object() {
        recorded.clone()
    } else {
        json!({})
    };
    lower_types(&mut schema);
    schema["type"] = "object".into();
    if schema["properties"].is_null() {
        schema["properties"] = json!({});
    }
    schema
}

fn lower_types(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(name)
                        if key == "type" && CAPITAL_TYPES.contains(&name.as_str()) =>
                    {
                        name.make_ascii_lowercase()
                    }
                    _ => lower_types(field),
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                lower_types(item);
            }
        }
        _ => {}
    }
}
