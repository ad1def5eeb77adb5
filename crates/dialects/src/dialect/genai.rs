//! The attributes of OpenTelemetry's GenAI conventions, under their current and earlier names.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::facts::Usage;
use crate::span_reader::SpanReader;
use crate::{genai_names, transcript};

pub(super) fn read(span: &mut SpanReader<'_>) {
    let operation = span.take(genai_names::OPERATION_NAME);
    if operation.is_some() {
        span.suggest_role(role_of_operation(operation));
    }
    read_usage(span);
    read_model_call(span);
    read_tool_call(span, operation);
    read_context(span);
    read_error(span);
    span.discard(&["gen_ai.tool.description", "gen_ai.tool.json_schema"]);
}

fn role_of_operation(operation: Raw<'_>) -> Role {
    const MODEL_OPERATIONS: &[&str] = &[genai_names::CHAT, "generate_content", "text_completion"];
    if operation.among(MODEL_OPERATIONS).is_some() {
        Role::Model
    } else if operation.is(genai_names::EXECUTE_TOOL) {
        Role::Tool
    } else if operation.is(genai_names::INVOKE_AGENT) || operation.is("invoke_workflow") {
        Role::Agent
    } else if operation.is("retrieval") {
        Role::Observation
    } else {
        Role::Other
    }
}

fn read_usage(span: &mut SpanReader<'_>) {
    if !span.has_prefix("gen_ai.usage.") {
        return;
    }
    let input = span.take_token_count(&[genai_names::INPUT_TOKENS, "gen_ai.usage.prompt_tokens"]);
    let output =
        span.take_token_count(&[genai_names::OUTPUT_TOKENS, "gen_ai.usage.completion_tokens"]);

    // Instrumentations disagree on the names of the other figures.
    let other_usage = span.take_nested("gen_ai.usage.");
    let details = other_usage.get("details");
    let cached = other_usage
        .get("cache_read")
        .get("input_tokens")
        .or(details.get("cache_read_tokens"))
        .or(other_usage.any(&["cache_read_input_tokens", "cached_tokens"]));
    let reasoning = other_usage
        .get("reasoning")
        .get("output_tokens")
        .or(details.get("reasoning_tokens"))
        .or(other_usage.get("reasoning_tokens"));
    let cost = span.take("operation.cost").or(other_usage.get("cost"));

    span.facts.model.usage.fill(Usage {
        input,
        output,
        cached: cached.integer(),
        reasoning: reasoning.integer(),
        cost: cost.float(),
    });
}

fn read_model_call(span: &mut SpanReader<'_>) {
    let model_name = span.take_any(&[genai_names::REQUEST_MODEL, "gen_ai.response.model"]);
    let response_id = span.take("gen_ai.response.id");
    let instructions = span.take(genai_names::SYSTEM_INSTRUCTIONS);
    let input_messages = span.take(genai_names::INPUT_MESSAGES);
    let output_messages = span.take(genai_names::OUTPUT_MESSAGES);
    let tool_definitions = span.take_any(&[genai_names::TOOL_DEFINITIONS, "gen_ai.agent.tools"]);

    // Older instrumentations name no operation, but a model and output tokens imply a model call.
    if model_name.is_some() && span.facts.model.usage.output.is_some() {
        span.suggest_role(Role::Model);
    }
    span.facts.model.name.fill(model_name);
    span.facts.model.response_id.fill(response_id);
    span.facts.model.instructions.fill(instructions);
    span.input_messages.fill(input_messages);
    span.output_messages.fill(output_messages);
    span.tool_definitions.fill(tool_definitions);
}

/// Reads a tool call or a retrieval.
fn read_tool_call<'a>(span: &mut SpanReader<'a>, operation: Raw<'a>) {
    let tool_name = span.take(genai_names::TOOL_NAME).non_empty();
    if tool_name.is_null() && !matches!(span.role, Some(Role::Tool | Role::Observation)) {
        return;
    }
    let call_id = span.take(genai_names::TOOL_CALL_ID).non_empty();
    let arguments = span.take(genai_names::TOOL_CALL_ARGUMENTS);
    let call_result = span.take(genai_names::TOOL_CALL_RESULT);
    let documents = span.take("gen_ai.retrieval.documents");
    let data_source = span.take("gen_ai.data_source.id");
    let status = span.take("gen_ai.tool.status");
    let result = call_result.or(documents);

    let describes_call = call_id.is_some() || arguments.is_some() || result.is_some();
    if operation.is_null() && describes_call {
        span.suggest_role(Role::Tool);
    }

    let facts = &mut span.facts;
    let name_from_span = facts.name.strip_prefix("execute_tool ");
    facts
        .tool
        .name
        .fill(tool_name.or(data_source).or(name_from_span));
    facts.tool.call_id.fill(call_id);
    facts.tool.arguments.fill(arguments);
    facts.tool.result.fill(result);
    facts.failure.has_failed |= status.is("error");
    // Most transcripts have no way to mark a failed tool.
    facts.tool.hides_failure |= facts.scope.is(transcript::SCOPE);
}

/// Reads which agent, workflow, conversation and user the span belongs to.
fn read_context(span: &mut SpanReader<'_>) {
    let agent = span.take("gen_ai.agent.name").non_empty();
    let workflow = span.take(genai_names::WORKFLOW_NAME);
    let conversation = span.take(genai_names::CONVERSATION_ID).non_empty();
    let session = span.take("session.id").non_empty();
    let user = span.take_any(&["user.id", "enduser.id"]);

    let facts = &mut span.facts;
    facts.agent.fill(agent);
    facts.agent.fill(facts.name.strip_prefix("invoke_agent "));
    facts.workflow.fill(workflow);
    facts.session.fill(session.or(conversation));
    facts.thread.fill(conversation);
    facts.user.fill(user);
}

fn read_error(span: &mut SpanReader<'_>) {
    let error_type = span.take("error.type");
    span.facts.failure.has_failed |= error_type.non_empty().is_some();
    span.facts.failure.kind.fill(error_type);
}
