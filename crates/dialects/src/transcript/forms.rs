//! Finds tool calls and results in a message that has OpenAI's chat form or Anthropic's form.

use serde_json::Value as Json;

/// Returns the items of an array, or nothing if `json` is not an array.
pub(super) fn array_items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn content_blocks(message: &Json) -> &[Json] {
    array_items(&message["content"])
}

/// Tests only the end of a block's type, because Anthropic puts the kind of tool in front, as in
/// `server_tool_use` and `web_search_tool_result`.
pub(super) fn has_type_suffix(block: &Json, suffix: &str) -> bool {
    block["type"]
        .as_str()
        .is_some_and(|block_type| block_type.ends_with(suffix))
}

pub(super) fn is_call_block(block: &Json) -> bool {
    has_type_suffix(block, "tool_use")
}

pub(super) fn is_result_block(block: &Json) -> bool {
    has_type_suffix(block, "tool_result")
}

/// Returns a message's tool calls: OpenAI's `tool_calls`, then Anthropic's content blocks, and then
/// OpenAI's older `function_call`.
pub(super) fn tool_calls(message: &Json) -> impl Iterator<Item = &Json> {
    let listed_calls = array_items(&message["tool_calls"]).iter();
    let call_blocks = content_blocks(message)
        .iter()
        .filter(|block| is_call_block(block));
    let function_call = message.get("function_call").filter(|call| call.is_object());
    listed_calls.chain(call_blocks).chain(function_call)
}

pub(super) fn has_tool_calls(message: &Json) -> bool {
    tool_calls(message).next().is_some()
}
