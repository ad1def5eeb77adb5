//! The attributes of OpenTelemetry's GenAI conventions, under their current and earlier names.

mod memory;

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::facts::Usage;
use crate::raw_values::new_map;
use crate::span_reader::SpanReader;
use crate::{conventions, genai_names, transcript};

const CACHE_READ_KEYS: &[&str] = &[
    "cache_read_input_tokens",
    "cache_read_tokens",
    "cached_tokens",
];

const CACHE_WRITE_KEYS: &[&str] = &[
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "cache_write_tokens",
];

pub(super) fn read(span: &mut SpanReader<'_>) {
    let operation = span.take(genai_names::OPERATION_NAME);
    if memory::is_operation(operation) {
        memory::read(span, operation);
    }
    if let Some(role) = role_of_operation(operation) {
        span.suggest_role(role);
    }
    span.facts.model.is_embedding |= is_embedding(operation);
    read_handoff(span, operation);
    read_usage(span);
    read_model_call(span);
    read_tool_call(span, operation);
    read_retrieval(span);
    read_context(span);
    read_error(span);
    span.take_tool_definition("gen_ai.tool.description", "gen_ai.tool.json_schema");
}

/// Senders make up operations of their own. Those get a role from what else the span has.
fn role_of_operation(operation: Raw<'_>) -> Option<Role> {
    const MODEL_OPERATIONS: &[&str] = &[genai_names::CHAT, "generate_content", "text_completion"];
    if operation.is_null() {
        None
    } else if operation.among(MODEL_OPERATIONS).is_some() {
        Some(Role::Model)
    } else if operation.is(genai_names::EXECUTE_TOOL) {
        Some(Role::Tool)
    } else if operation.is(genai_names::INVOKE_AGENT) || operation.is("invoke_workflow") {
        Some(Role::Agent)
    } else if operation.is("retrieval") {
        Some(Role::Observation)
    } else if operation.is("create_agent") || is_embedding(operation) {
        Some(Role::Other)
    } else {
        None
    }
}

fn is_embedding(operation: Raw<'_>) -> bool {
    operation.contains("embed")
}

/// The conventions have no operation for a hand-off, but several instrumentations agree on this one.
fn read_handoff<'a>(span: &mut SpanReader<'a>, operation: Raw<'a>) {
    if !operation.ends_with("handoff") {
        return;
    }
    span.suggest_role(Role::Tool);
    let from_agent = span.take("gen_ai.handoff.from_agent");
    let to_agent = span.take("gen_ai.handoff.to_agent");
    let tool_name = span.take(genai_names::TOOL_NAME);

    span.facts.agent.fill(from_agent);
    let tool = &mut span.facts.tool;
    tool.is_handoff = true;
    tool.name
        .fill(tool_name.or(conventions::UNNAMED_HANDOFF.into()));
    if to_agent.is_some() {
        tool.arguments
            .fill(new_map([("to_agent", to_agent)], span.arena));
    }
}

fn read_usage(span: &mut SpanReader<'_>) {
    if !span.has_prefix("gen_ai.usage.") {
        return;
    }
    let total = span.take_token_count(&["gen_ai.usage.total_tokens", "llm.usage.total_tokens"]);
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
        .or(other_usage.any(CACHE_READ_KEYS));
    let cache_written = other_usage
        .any(&["cache_creation", "cache_write"])
        .get("input_tokens")
        .or(details.get("cache_write_tokens"))
        .or(other_usage.any(CACHE_WRITE_KEYS));
    let reasoning = other_usage
        .get("reasoning")
        .get("output_tokens")
        .or(details.get("reasoning_tokens"))
        .or(details.get("thoughts_tokens"))
        .or(other_usage.any(&["reasoning_tokens", "thoughts_tokens"]))
        .or(span.take("llm.usage.reasoning_tokens"));
    let cost = span.take("operation.cost").or(other_usage.get("cost"));

    span.facts.model.usage.fill(Usage {
        input,
        output,
        cached: cached.integer(),
        cache_written: cache_written.integer(),
        reasoning: reasoning.integer(),
        total,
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
    let names_tool_work =
        operation.is_null() || arguments.or(result).is_some() || operation.contains("tool");
    if describes_call && names_tool_work {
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

fn read_retrieval(span: &mut SpanReader<'_>) {
    if !span.has_role(Role::Observation) {
        return;
    }
    let query = span.take("gen_ai.retrieval.query.text");
    let top_k = span.take_any(&["gen_ai.retrieval.top_k", "gen_ai.request.top_k"]);
    let step = span.document_step();
    step.query.fill(query);
    step.top_k = step.top_k.or(top_k.integer());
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
