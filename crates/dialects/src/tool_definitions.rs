//! Reads the list of tools that a model was offered, in any provider's form.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_model::Effect;
use untaken_privacy::Raw;

use crate::facts::ToolDefinition;

/// The keys that hold the JSON Schema of a tool's arguments.
pub(crate) const SCHEMA_KEYS: &[&str] = &[
    "parameters",
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
];

/// The keys under which Gemini groups several functions in one item.
pub(crate) const DECLARATION_KEYS: &[&str] = &["function_declarations", "functionDeclarations"];

/// The keys under which an item has its definition.
pub(crate) const WRAPPER_KEYS: &[&str] = &["function", "custom", "toolSpec"];

/// Reads a list of definitions. The list, or each of its items, may be JSON text.
pub(crate) fn read_tool_definitions<'a>(
    list: Raw<'a>,
    arena: &'a Bump,
) -> &'a [ToolDefinition<'a>] {
    let mut definitions = ArenaVec::new_in(arena);
    for item in list.json(arena).items() {
        let item = item.json(arena);
        let declarations = item.any(DECLARATION_KEYS);
        if declarations.is_some() {
            for &declaration in declarations.items() {
                definitions.extend(read_definition(declaration, arena));
            }
        } else {
            definitions.extend(read_definition(item, arena));
        }
    }
    definitions.into_bump_slice()
}

/// Returns `None` if the tool has no name.
fn read_definition<'a>(definition: Raw<'a>, arena: &'a Bump) -> Option<ToolDefinition<'a>> {
    if definition.is_text() {
        // Text is the tool's name, unless it is JSON that the sender truncated.
        if definition.starts_with("{") {
            return None;
        }
        return Some(ToolDefinition {
            name: definition,
            description: Raw::NULL,
            schema: Raw::NULL,
            effect: None,
        });
    }
    let tool = definition.any(WRAPPER_KEYS).or(definition);
    let annotations = tool
        .get("annotations")
        .or(tool.get("metadata").get("annotations"));
    Some(ToolDefinition {
        name: tool.get("name").some()?,
        description: tool.get("description"),
        schema: tool.any(SCHEMA_KEYS).json(arena),
        effect: declared_effect(annotations),
    })
}

/// Reads a tool's effect from its MCP annotations.
///
/// By MCP's defaults a tool is destructive and not read-only. The defaults apply here only if at
/// least one hint is given, because a server that gives neither has declared nothing.
fn declared_effect(annotations: Raw<'_>) -> Option<Effect> {
    let is_read_only = annotations.get("readOnlyHint").boolean();
    let is_destructive = annotations.get("destructiveHint").boolean();
    if is_read_only.is_none() && is_destructive.is_none() {
        None
    } else if is_read_only == Some(true) {
        Some(Effect::Read)
    } else if is_destructive == Some(false) {
        Some(Effect::Reversible)
    } else {
        Some(Effect::Irreversible)
    }
}
