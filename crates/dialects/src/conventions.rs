//! Names and wordings that have a special meaning in a particular framework.
//!
//! Assembly calls these functions so that it does not have to know about any framework itself.

use serde_json::{Map, Value};
use untaken_privacy::Raw;

use crate::provider_tools::WITHHELD_RESULT_KEY;

const HANDOFF_PREFIX: &str = "transfer_to_";

const RESULT_PLACEHOLDER: &str = "[tool-result: ";

/// The name of a hand-off whose span names no tool.
pub const UNNAMED_HANDOFF: &str = "handoff";

/// The attribute of a GenAI `gen_ai.tool.call.decision` event that holds the policy's verdict.
pub const VERDICT_OUTCOME_ATTRIBUTE: &str = "gen_ai.tool.call.decision.outcome";

/// The prefixes that model providers and frameworks give to the ids of tool calls. An id with such
/// a prefix is stored without being masked.
pub const CALL_ID_PREFIXES: &[&str] = &[
    "call_",
    "toolu_",
    "tooluse_",
    "fc_",
    "adk-",
    "srvtoolu_",
    "mcptoolu_",
];

/// Phrases with which frameworks and policy layers tell a model that its call was not allowed to
/// run. For example, Pydantic AI says "The tool call was denied", LangChain says "User rejected
/// the tool call", and the OpenAI Agents SDK says "Tool execution was not approved".
pub const REFUSAL_PHRASES: &[&str] = &[
    "call was denied",
    "call denied",
    "denied by",
    "rejected the tool",
    "call was rejected",
    "not approved",
    "blocked by policy",
    "execution denied",
    "call was refused",
    "user declined",
    "user denied",
    "user rejected",
    "not permitted by",
];

/// The OpenAI Agents SDK gives this name to every workflow that the developer did not name.
pub fn is_default_workflow_name(name: Raw<'_>) -> bool {
    name.is("Agent workflow")
}

/// After a hand-off, ADK retells the other agent's turns in a message that has the user's role.
pub fn retells_other_agents(first_text: Raw<'_>) -> bool {
    first_text.starts_with("For context:")
}

/// Whether a message opens as those do in which an agent with no native tool calls gives a result.
pub fn is_labelled_as_result(first_text: Raw<'_>) -> bool {
    let labels = [
        "Observation",
        "OBSERVATION",
        "<returncode>",
        "<tool_response>",
        "<tool_result>",
        "<function_results>",
    ];
    labels.iter().any(|label| first_text.starts_with(label))
}

/// smolagents (`final_answer`) and Pydantic AI (`final_result`) make the model give its answer by
/// calling a tool. Such a call is a reply, not an action.
pub fn is_final_answer_tool(name: Raw<'_>) -> bool {
    name.is("final_answer") || name.starts_with("final_result")
}

/// The OpenAI Agents SDK and LangGraph name a hand-off tool `transfer_to_<agent>`. An ordinary
/// tool, such as `transfer_to_savings`, can have the same prefix.
pub fn has_handoff_prefix(tool_name: Raw<'_>) -> bool {
    tool_name.starts_with(HANDOFF_PREFIX)
}

/// The part of a tool's name after the hand-off prefix, or null if the name has no such prefix.
pub fn handoff_target(tool_name: Raw<'_>) -> Raw<'_> {
    tool_name.strip_prefix(HANDOFF_PREFIX)
}

/// Google ADK has one tool for all hand-offs, which takes the agent's name as an argument.
pub fn is_generic_handoff_tool(tool_name: Raw<'_>) -> bool {
    tool_name.is("transfer_to_agent")
}

/// In the OpenAI Agents SDK, a hand-off returns `{"assistant": "<agent>"}`.
pub fn is_handoff_result(result: Raw<'_>) -> bool {
    result.has("assistant")
}

/// Whether a tool's result is the text with which a framework tells the model of a failure.
pub fn is_tool_failure_message(result: Raw<'_>) -> bool {
    let from_openai_agents = result.starts_with("An error occurred");
    let from_pydantic_ai = result.starts_with("Unknown tool name")
        || result.ends_with("Fix the errors and try again.");
    from_openai_agents || from_pydantic_ai
}

/// Whether a result says only that a provider's tool completed, and not what it gave the model.
pub fn is_withheld_result(result: Raw<'_>) -> bool {
    result.size() == 1 && result.has(WITHHELD_RESULT_KEY)
}

/// Mastra's record of a model's input has `[tool-result: <name>]` in place of each result.
pub fn is_result_placeholder(result: Raw<'_>) -> bool {
    result.starts_with(RESULT_PLACEHOLDER)
}

/// Whether a model's input, as JSON text, has such a placeholder.
pub fn has_result_placeholder(input: Raw<'_>) -> bool {
    input.contains(RESULT_PLACEHOLDER)
}

/// VoltAgent records only a model's last ten messages, and says how many there were.
pub fn stated_message_count(attributes: Raw<'_>) -> Option<i64> {
    attributes.get("llm.messages.count").integer()
}

/// Claude Code wraps the message of a failed tool in a `<tool_use_error>` tag, so the name of the
/// tag is the first word of the result.
pub fn is_tool_error_tag(first_word: Raw<'_>) -> bool {
    first_word.among(&["tool_use_error"]).is_some()
}

/// The Vercel AI SDK gives a call that was not approved the result `{"type": "execution-denied"}`.
pub fn is_execution_denied(result: Raw<'_>) -> bool {
    result.get("type").is("execution-denied")
}

/// When a person, and not a policy, refuses a call, LangChain's message begins with "User".
pub fn is_refusal_by_user(message: Raw<'_>) -> bool {
    message.first_word().among(&["user"]).is_some()
}

/// OpenInference writes `__REDACTED__` in place of a value that it was configured to hide.
pub fn contains_redaction_marker(name: Raw<'_>) -> bool {
    name.contains("__REDACTED__")
}

/// OpenTelemetry's conventions set `error.type` to `_OTHER` when the type is not known.
pub fn is_unspecified_error_type(error_type: Raw<'_>) -> bool {
    error_type.is("_OTHER")
}

/// Whether the outcome of a GenAI `gen_ai.tool.call.decision` event lets the call run.
pub fn verdict_allows(outcome: Raw<'_>) -> bool {
    outcome.is("allow")
}

/// Whether the outcome of a GenAI `gen_ai.tool.call.decision` event asks for an approval.
pub fn verdict_requires_approval(outcome: Raw<'_>) -> bool {
    outcome.is("require_approval")
}

/// Whether a span's attributes name a tool, as the GenAI conventions do.
pub fn has_tool_name(attributes: Raw<'_>) -> bool {
    attributes.has("gen_ai.tool.name")
}

/// The id of the model response that a GenAI evaluation event is about.
pub fn evaluated_response_id(attributes: Raw<'_>) -> Raw<'_> {
    attributes.get("gen_ai.response.id")
}

/// Why a model stopped generating. The GenAI conventions record a list of reasons, of which this
/// returns the first, and OpenInference records a single reason.
pub fn finish_reason(attributes: Raw<'_>) -> Raw<'_> {
    let reasons = attributes.any(&["gen_ai.response.finish_reasons", "llm.finish_reason"]);
    reasons.first().or(reasons)
}

/// Whether a model stopped in order to call a tool: OpenAI says `tool_calls` or `function_call`,
/// and Anthropic says `tool_use`.
pub fn is_tool_call_finish_reason(reason: Raw<'_>) -> bool {
    reason.contains_any_near_start(&["tool", "function"])
}

/// Whether an object in a model request describes an MCP server that the provider calls itself.
/// OpenAI's has a `server_label`, and Anthropic's has an `authorization_token`.
pub fn is_hosted_mcp_server(object: &Map<String, Value>) -> bool {
    object.contains_key("server_label") || object.contains_key("authorization_token")
}

/// Whether this field of a hosted MCP server holds its access token. OpenAI calls the field
/// `authorization`, and Anthropic calls it `authorization_token`.
pub fn is_mcp_token_field(key: &str) -> bool {
    matches!(key, "authorization" | "authorization_token")
}
