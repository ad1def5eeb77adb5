//! The names from OpenTelemetry's GenAI conventions that Untaken writes as well as reads.
//!
//! Untaken writes them in the spans that it makes from a transcript, and in the summaries that it
//! exports. A name that is only read is spelt out in its dialect instead.

pub const OPERATION_NAME: &str = "gen_ai.operation.name";

// Values of `OPERATION_NAME`.
pub const INVOKE_AGENT: &str = "invoke_agent";
pub const CHAT: &str = "chat";
pub const EXECUTE_TOOL: &str = "execute_tool";

// Attributes that say what a span belongs to.
pub const WORKFLOW_NAME: &str = "gen_ai.workflow.name";
pub const CONVERSATION_ID: &str = "gen_ai.conversation.id";

// Attributes of a model call.
pub const REQUEST_MODEL: &str = "gen_ai.request.model";
pub const RESPONSE_ID: &str = "gen_ai.response.id";
pub const PREVIOUS_RESPONSE_ID: &str = "gen_ai.request.previous_response_id";
pub const SYSTEM_INSTRUCTIONS: &str = "gen_ai.system_instructions";
pub const TOOL_DEFINITIONS: &str = "gen_ai.tool.definitions";
pub const INPUT_MESSAGES: &str = "gen_ai.input.messages";
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";

// Attributes of a tool call.
pub const TOOL_NAME: &str = "gen_ai.tool.name";
pub const TOOL_CALL_ID: &str = "gen_ai.tool.call.id";
pub const TOOL_CALL_ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const TOOL_CALL_RESULT: &str = "gen_ai.tool.call.result";
