//! Takes a tool's arguments and result out of the wrappers that frameworks put around them.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::provider_tools;
use crate::raw_values::new_list;

/// No framework puts more wrappers than this around a result.
const MAX_WRAPPERS: usize = 6;

/// An MCP result has `content`, `structuredContent`, `isError` and `_meta`. A client library may
/// add a field or two, such as the parsed content.
const MAX_MCP_RESULT_FIELDS: usize = 6;

/// Python's MCP libraries write the protocol's fields in snake case.
const MCP_ERROR_KEYS: &[&str] = &["isError", "is_error"];

/// The values of `type` in the wrapper that the Vercel AI SDK puts around a result.
pub(crate) const VERCEL_RESULT_TYPES: &[&str] =
    &["text", "json", "content", "error-text", "error-json"];

/// Returns the arguments that a tool was called with, given an instrumentation's record of the
/// call.
pub(crate) fn unwrap_arguments<'a>(recorded_call: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let call = recorded_call.json(arena);
    // OpenLLMetry's LangChain handler records all the arguments of its own callback.
    if call.has("input_str") {
        return call.get("inputs").or(call.get("input_str"));
    }

    // Python decorators record `args` and `kwargs`.
    let args = call.get("args");
    let kwargs = call.get("kwargs");
    if kwargs.is_map() && call.size() == 1 {
        return kwargs;
    }
    if !args.is_list() || !kwargs.is_map() {
        return call;
    }
    match args.items() {
        [] => kwargs,
        &[only_argument] if only_argument.is_map() && kwargs.size() == 0 => only_argument,
        positional => {
            let named = kwargs.non_empty().some();
            new_list(positional.iter().copied().chain(named), arena)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct UnwrappedResult<'a> {
    pub(crate) value: Raw<'a>,
    /// A wrapper marked the value as an error.
    pub(crate) is_error: bool,
}

impl<'a> UnwrappedResult<'a> {
    fn success(value: Raw<'a>) -> Self {
        Self {
            value,
            is_error: false,
        }
    }
}

/// Removes all the wrappers around a tool's result, parsing JSON text at each level.
pub(crate) fn unwrap_result<'a>(mut value: Raw<'a>, arena: &'a Bump) -> UnwrappedResult<'a> {
    let mut is_error = false;
    for _ in 0..MAX_WRAPPERS {
        value = value.json(arena);
        let Some(inner) = remove_one_wrapper(value) else {
            break;
        };
        // Null would mean that no result was recorded, but an empty wrapper shows that the tool
        // did return.
        value = inner.value.or("".into());
        is_error |= inner.is_error;
    }
    is_error |= provider_tools::reports_failure(value);
    UnwrappedResult { value, is_error }
}

/// Returns `None` if `value` is not a known wrapper.
fn remove_one_wrapper(value: Raw<'_>) -> Option<UnwrappedResult<'_>> {
    if let &[only_item] = value.items() {
        return content_of_block(only_item).map(UnwrappedResult::success);
    }
    if !value.is_map() {
        return None;
    }

    if let Some(message) = find_langchain_tool_message(value).some() {
        return Some(UnwrappedResult {
            value: message.get("content"),
            is_error: message.get("status").is("error"),
        });
    }
    // OpenLLMetry's LangChain handler records the output beside the arguments of its callback.
    if value.has("output") && value.has("kwargs") {
        return Some(UnwrappedResult::success(value.get("output")));
    }
    // The Vercel AI SDK writes `{"type": …, "value": …}`.
    let output_type = value.get("type").among(VERCEL_RESULT_TYPES);
    if let Some(output_type) = output_type
        && value.has("value")
        && value.size() == 2
    {
        return Some(UnwrappedResult {
            value: value.get("value"),
            is_error: output_type.starts_with("error"),
        });
    }
    if is_mcp_result(value) {
        return Some(UnwrappedResult {
            value: value.any(&["structuredContent", "structured_content", "content"]),
            is_error: value.any(MCP_ERROR_KEYS).boolean() == Some(true),
        });
    }
    // LlamaIndex's `ToolOutput`.
    if value.has("raw_output") && value.has("tool_name") {
        return Some(UnwrappedResult {
            value: value.any(&["raw_output", "blocks", "content"]),
            is_error: value.get("is_error").boolean() == Some(true),
        });
    }
    // ADK wraps any result that is not an object.
    if value.size() == 1 && value.has("result") {
        return Some(UnwrappedResult::success(value.get("result")));
    }
    None
}

/// Returns the content of a block such as `{"type": "text", "text": …}` or `{"json": …}`.
fn content_of_block(item: Raw<'_>) -> Option<Raw<'_>> {
    let block = item.get("message_content").or(item);
    let text_type = block
        .get("type")
        .among(&["text", "input_text", "output_text"]);
    if block.size() != 1 && text_type.is_none() {
        return None;
    }
    block.any(&["text", "json", "content"]).some()
}

fn is_mcp_result(value: Raw<'_>) -> bool {
    value.get("content").is_list()
        && value.size() <= MAX_MCP_RESULT_FIELDS
        && (value.any(MCP_ERROR_KEYS).is_some() || value.size() == 1)
}

/// Returns the fields of a LangChain `ToolMessage`, or null if `value` is not one.
///
/// Depending on how the message was serialised, its fields are under `data`, under `kwargs` or at
/// the top level.
pub(crate) fn find_langchain_tool_message(value: Raw<'_>) -> Raw<'_> {
    // OpenLLMetry wraps the message once more, as `{"output": …, "kwargs": …}`.
    let message = if value.has("kwargs") {
        value.get("output").or(value)
    } else {
        value
    };
    for fields in [message.get("data"), message.get("kwargs"), message] {
        if fields.has("tool_call_id") && fields.has("content") {
            return fields;
        }
    }
    Raw::NULL
}
