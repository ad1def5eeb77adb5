//! Builds the results that take the place of a site's recorded result.

use serde_json::{Value, json};
use untaken_assembly::fixture::{ModelRequest, StepRequest};
use untaken_vocabulary::Picker;

use crate::error::InputError;
use crate::protocol::StepResult;
use crate::site::Site;

/// The result with which a decision selects the candidate `name`, or with which a model calls the
/// tool `name` with these arguments. It is an error if that choice was not open at the site.
pub(crate) fn substitute_choice(
    site: &Site,
    name: &str,
    arguments: &Value,
) -> Result<StepResult, InputError> {
    if let StepRequest::Decision {
        picker: Picker::Router,
        ..
    } = site.step.asked
    {
        let site = site.key.clone();
        return Err(InputError::DecidedByRouter { site });
    }
    let open_choices = open_choices(site);
    if !open_choices.contains(&name) {
        return Err(InputError::CandidateNotOpen {
            name: name.into(),
            site: site.key.clone(),
            open: open_choices.into_iter().map(String::from).collect(),
        });
    }
    match site.step.asked {
        StepRequest::Model(_) => Ok(reply_calling_tool(name, arguments)),
        _ => Ok(json!([name]).into()),
    }
}

/// The candidates that were open at a decision, or the tools that a model was offered.
pub(crate) fn open_choices(site: &Site) -> Vec<&str> {
    match &site.step.asked {
        StepRequest::Decision { eligible, .. } => eligible.iter().map(String::as_str).collect(),
        StepRequest::Model(request) => offered_tools(request),
        _ => Vec::new(),
    }
}

/// A request lists each tool either as its name or as a definition with a name.
fn offered_tools(request: &ModelRequest) -> Vec<&str> {
    let tools = request.tools.as_deref().unwrap_or_default();
    tools
        .iter()
        .filter_map(|tool| tool.as_str().or(tool["name"].as_str()))
        .collect()
}

fn reply_calling_tool(name: &str, arguments: &Value) -> StepResult {
    let arguments = if arguments.is_null() {
        &json!({})
    } else {
        arguments
    };
    let call = json!({
        "type": "tool_call",
        "id": "call_substituted",
        "name": name,
        "arguments": arguments,
    });
    StepResult {
        messages: json!([{ "role": "assistant", "parts": [call] }]),
        ..StepResult::default()
    }
}

/// A value that holds no information, but has the structure that the app's code expects.
pub(crate) fn blank_like(value: &Value) -> Value {
    match value {
        Value::String(_) => "".into(),
        Value::Array(_) => json!([]),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), blank_like(field)))
            .collect(),
        Value::Number(_) => 0.into(),
        Value::Bool(_) => false.into(),
        Value::Null => Value::Null,
    }
}
