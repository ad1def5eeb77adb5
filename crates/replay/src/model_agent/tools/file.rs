//! Reads a file of tools' definitions, in the form of Chat Completions, Responses, Anthropic
//! Messages or MCP.

use serde_json::{Value, json};
use untaken_conversation::ToolDefinition;

/// The field in which each form has the schema of the arguments.
const SCHEMA_FIELDS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// Each message is worded to follow the file's path. Tools are numbered from 1.
#[derive(Debug, thiserror::Error)]
pub enum ToolsFileError {
    #[error("it is not valid JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("it must be a list of tools, or an object that has one in `tools`")]
    NoList,
    #[error("it lists no tool")]
    Empty,
    #[error("tool {number} has no `name`")]
    Unnamed { number: usize },
    #[error("the schema of `{name}` is not an object")]
    InvalidSchema { name: String },
    #[error("it lists `{name}` twice")]
    Duplicate { name: String },
}

/// The list may be the whole file, or the `tools` of a request or of MCP's answer to `tools/list`.
pub fn parse_tools(text: &str) -> Result<Vec<ToolDefinition>, ToolsFileError> {
    let file: Value = text.parse()?;
    let places = [&file, &file["tools"], &file["result"]["tools"]];
    let entries = places.into_iter().find_map(Value::as_array);

    let mut tools: Vec<ToolDefinition> = Vec::new();
    for (entry, number) in entries.ok_or(ToolsFileError::NoList)?.iter().zip(1..) {
        let tool = read_tool(entry, number)?;
        if !tool.is_hosted && tools.iter().any(|other| other.name == tool.name) {
            return Err(ToolsFileError::Duplicate { name: tool.name });
        }
        tools.push(tool);
    }
    if tools.is_empty() {
        return Err(ToolsFileError::Empty);
    }
    Ok(tools)
}

fn read_tool(entry: &Value, number: usize) -> Result<ToolDefinition, ToolsFileError> {
    let fields = entry.get("function").unwrap_or(entry);
    let name = fields["name"].as_str().filter(|name| !name.is_empty());
    // Every other type is one of the provider's own tools.
    if let Some(kind) = entry["type"].as_str()
        && !matches!(kind, "function" | "custom")
    {
        return Ok(ToolDefinition {
            name: name.unwrap_or(kind).into(),
            is_hosted: true,
            ..ToolDefinition::default()
        });
    }

    let name = name.ok_or(ToolsFileError::Unnamed { number })?.to_owned();
    let mut schemas = SCHEMA_FIELDS.iter().map(|&field| &fields[field]);
    let parameters = match schemas.find(|schema| !schema.is_null()) {
        Some(schema) if schema.is_object() => schema.clone(),
        Some(_) => return Err(ToolsFileError::InvalidSchema { name }),
        None => json!({ "type": "object", "properties": {} }),
    };
    Ok(ToolDefinition {
        name,
        description: fields["description"].as_str().map(String::from),
        parameters,
        strict: fields["strict"].as_bool(),
        is_hosted: false,
    })
}
