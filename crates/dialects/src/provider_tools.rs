//! Reads the calls of tools that are built into a provider's API, such as a web search or a hosted
//! MCP server. The provider runs most of them inside the model call, so they have no span.
//!
//! Each call that the provider ran is followed by a result, whose value is null if the reply does
//! not show it. That tells the call from a request that the application never carried out.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::facts::MessagePart;
use crate::raw_values::new_map;

/// In OpenAI's Responses API, the type of a call is the tool's name with this suffix.
pub(crate) const CALL_SUFFIX: &str = "_call";
pub(crate) const OUTPUT_SUFFIX: &str = "_call_output";

/// The keys under which the calls of OpenAI's Responses API have their arguments.
pub(crate) const ARGUMENT_KEYS: &[&str] = &["arguments", "input", "action", "actions", "operation"];

/// The only key of the result of a call that succeeded, and whose content the provider kept back.
pub(crate) const WITHHELD_RESULT_KEY: &str = "provider_status";

/// Some instrumentations report a provider's call as an ordinary one, with its type as its name.
const TYPES_USED_AS_NAMES: &[&str] = &[
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
];

const ANTHROPIC_ID_PREFIXES: &[&str] = &["srvtoolu_", "mcptoolu_"];

/// LangChain gives this type to a request that it could not parse, and so never ran.
const UNPARSABLE_CALL_TYPE: &str = "invalid_tool_call";

/// The name of Gemini's tool that runs code, whose parts do not name it.
const CODE_EXECUTION: &str = "code_execution";

/// Adds the parts of `block` and returns true, if it is a built-in tool's call or result.
pub(crate) fn collect_parts<'a>(
    block: Raw<'a>,
    arena: &'a Bump,
    parts: &mut Vec<MessagePart<'a>>,
) -> bool {
    let block_type = block.get("type");
    if block_type.is_null() {
        return collect_gemini_parts(block, parts);
    }
    let id = block.any(&["call_id", "id"]).non_empty();
    if block_type.is("server_tool_call") {
        let details = block.get("server_tool_call");
        let name = block.get("name").or(details.get("type"));
        let arguments = details.without(&["type"], arena).or(block.get("args"));
        add_call(id, name, arguments, parts);
    } else if block_type.is("server_tool_call_response") {
        let details = block.get("server_tool_call_response");
        let is_error = has_error(details);
        parts.push(result(
            id,
            Raw::NULL,
            details.without(&["type"], arena),
            is_error,
        ));
    } else if block_type.is("server_tool_use") || block_type.is("mcp_tool_use") {
        add_call(id, block.get("name"), block.get("input"), parts);
    } else if block_type.ends_with(CALL_SUFFIX) && !block_type.is(UNPARSABLE_CALL_TYPE) {
        collect_responses_call(block, arena, parts);
    } else if block_type.ends_with(OUTPUT_SUFFIX) {
        let value = block.get("output").or(withheld_result(block, arena));
        parts.push(result(id, Raw::NULL, value, has_error(block)));
    } else {
        return false;
    }
    true
}

/// Whether a call in the form of an ordinary one was run by the provider.
pub(crate) fn was_run_by_provider(id: Raw<'_>, name: Raw<'_>) -> bool {
    name.among(TYPES_USED_AS_NAMES).is_some()
        || ANTHROPIC_ID_PREFIXES
            .iter()
            .any(|prefix| id.starts_with(prefix))
}

/// Adds a call that the provider ran.
pub(crate) fn add_call<'a>(
    id: Raw<'a>,
    name: Raw<'a>,
    arguments: Raw<'a>,
    parts: &mut Vec<MessagePart<'a>>,
) {
    parts.push(MessagePart::Call {
        id,
        name,
        arguments,
    });
    parts.push(result(id, name, Raw::NULL, false));
}

/// Whether the value that a built-in tool returned says that it failed.
pub(crate) fn reports_failure(value: Raw<'_>) -> bool {
    let is_not_zero = |code: Raw<'_>| code.integer().is_some_and(|code| code != 0);
    // OpenAI's shell gives an outcome for each command.
    if value.first().has("outcome") {
        return value.items().iter().any(|command| {
            let outcome = command.get("outcome");
            outcome.get("type").is("timeout") || is_not_zero(outcome.get("exit_code"))
        });
    }
    let value_type = value.get("type");
    value_type.ends_with("_tool_result_error")
        || (value_type.ends_with("code_execution_result") && is_not_zero(value.get("return_code")))
}

fn collect_responses_call<'a>(item: Raw<'a>, arena: &'a Bump, parts: &mut Vec<MessagePart<'a>>) {
    let name = item
        .get("name")
        .or(item.get("type").strip_suffix(CALL_SUFFIX));
    let inline_arguments = ["queries", "code", "revised_prompt"]
        .into_iter()
        .filter(|key| item.get(key).is_some())
        .map(|key| (key, item.get(key)));
    let arguments = item
        .any(ARGUMENT_KEYS)
        .or(new_map(inline_arguments, arena).non_empty());

    // A call with a `call_id` is answered by an item of its own.
    if let Some(id) = item.get("call_id").some() {
        parts.push(MessagePart::Call {
            id,
            name,
            arguments,
        });
        return;
    }
    let id = item.get("id");
    // The `result` of an image generation is the image, which is not read.
    let content = item.any(&["error", "output", "outputs", "results"]);
    let value = content.or(withheld_result(item, arena));
    parts.push(MessagePart::Call {
        id,
        name,
        arguments,
    });
    parts.push(result(id, name, value, has_error(item)));
}

/// Returns null unless the item says that its call completed.
fn withheld_result<'a>(item: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let status = item.get("status");
    if !status.is("completed") {
        return Raw::NULL;
    }
    new_map([(WITHHELD_RESULT_KEY, status)], arena)
}

fn has_error(item: Raw<'_>) -> bool {
    item.get("error").non_empty().is_some() || item.get("status").is("failed")
}

fn collect_gemini_parts<'a>(part: Raw<'a>, parts: &mut Vec<MessagePart<'a>>) -> bool {
    if part.has("role") {
        return false;
    }
    let tool_name = |tool: Raw<'a>| tool.any(&["toolName", "tool_name", "toolType", "tool_type"]);
    if let Some(code) = part.any(&["executableCode", "executable_code"]).some() {
        add_call(code.get("id"), CODE_EXECUTION.into(), code, parts);
    } else if let Some(run) = part
        .any(&["codeExecutionResult", "code_execution_result"])
        .some()
    {
        let outcome = run.get("outcome");
        let is_error = outcome.contains("FAILED") || outcome.contains("DEADLINE");
        let output = run.get("output").or("".into());
        parts.push(result(
            run.get("id"),
            CODE_EXECUTION.into(),
            output,
            is_error,
        ));
    } else if let Some(call) = part.any(&["toolCall", "tool_call"]).some()
        && tool_name(call).is_some()
    {
        add_call(call.get("id"), tool_name(call), call.get("args"), parts);
    } else if let Some(answer) = part.any(&["toolResponse", "tool_response"]).some() {
        parts.push(result(
            answer.get("id"),
            tool_name(answer),
            answer.get("response"),
            false,
        ));
    } else {
        return false;
    }
    true
}

fn result<'a>(id: Raw<'a>, name: Raw<'a>, value: Raw<'a>, is_error: bool) -> MessagePart<'a> {
    MessagePart::Result {
        id,
        name,
        value,
        is_error,
    }
}
