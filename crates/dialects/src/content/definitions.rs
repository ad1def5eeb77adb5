//! Reads the tools that a model was offered, with their descriptions.

use bumpalo::Bump;
use untaken_conversation::ToolDefinition;
use untaken_privacy::{Raw, Revealer};

use crate::facts::SpanFacts;
use crate::tool_definitions::{DECLARATION_KEYS, SCHEMA_KEYS, WRAPPER_KEYS};

/// The values of `type` of a tool that the application runs, and whose definition is complete.
const FUNCTION_TYPES: &[&str] = &["function", "custom", "tool", "function_tool", "dynamic"];

/// Reads a list of definitions. The list, or each of its items, may be JSON text. Returns `None` if
/// there is no list, or if the sender cut it short.
///
/// A hosted tool has only its name, so the credentials of an MCP server are never read.
pub fn read_definitions<'a>(
    list: Raw<'a>,
    revealer: &Revealer,
    arena: &'a Bump,
) -> Option<Vec<ToolDefinition>> {
    let list = list.json(arena);
    if !list.is_list() {
        return None;
    }
    let mut definitions = Vec::new();
    for item in list.items() {
        let item = item.json(arena);
        if item.starts_with("{") || item.is_redacted() {
            return None;
        }
        match item.any(DECLARATION_KEYS).some() {
            Some(declarations) => {
                for &declaration in declarations.items() {
                    definitions.extend(read_definition(declaration, revealer, arena));
                }
            }
            None => definitions.extend(read_definition(item, revealer, arena)),
        }
    }
    Some(definitions)
}

/// Fills in what a definition lacks from the span of a call of that tool.
pub fn complete_definition(
    definition: &mut ToolDefinition,
    call: &SpanFacts<'_>,
    revealer: &Revealer,
) {
    if definition.description.is_none() {
        definition.description = revealer.text(call.tool_description.non_empty());
    }
    let arena = Bump::new();
    let schema = call.tool_schema.json(&arena);
    if definition.parameters.is_null() && schema.get("type").among(&["object"]).is_some() {
        definition.parameters = revealer.schema(schema);
    }
}

fn read_definition<'a>(
    definition: Raw<'a>,
    revealer: &Revealer,
    arena: &'a Bump,
) -> Option<ToolDefinition> {
    if definition.is_text() {
        return Some(ToolDefinition {
            name: revealer.text(definition)?,
            ..ToolDefinition::default()
        });
    }
    let tool = definition.any(WRAPPER_KEYS).or(definition);
    let schema = tool.any(SCHEMA_KEYS).json(arena);
    // Bedrock wraps the schema once more.
    let schema = schema.get("json").json(arena).or(schema);

    let tool_type = definition.get("type");
    let has_own_type = tool_type.is_some() && tool_type.among(FUNCTION_TYPES).is_none();
    if tool.get("name").is_null() || (has_own_type && schema.non_empty().is_null()) {
        // Gemini names a hosted tool by its only key, as in `{"googleSearch": {}}`.
        let first_key = definition.entries().find(|(_, value)| value.is_some());
        let name = definition
            .any(&["name", "server_label", "type"])
            .or(first_key.map_or(Raw::NULL, |(key, _)| key));
        return Some(ToolDefinition {
            name: revealer.text(name)?,
            is_hosted: true,
            ..ToolDefinition::default()
        });
    }
    Some(ToolDefinition {
        name: revealer.text(tool.get("name"))?,
        description: revealer.text(tool.get("description").non_empty()),
        parameters: revealer.schema(if schema.is_map() { schema } else { Raw::NULL }),
        strict: tool.get("strict").boolean(),
        is_hosted: false,
    })
}
