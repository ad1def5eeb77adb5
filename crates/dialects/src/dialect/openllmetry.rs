//! Traceloop's OpenLLMetry.
//!
//! Its current model spans follow the GenAI conventions, so `genai` reads them. This module reads
//! its tool, agent and workflow spans, and the model spans of its older versions.

use untaken_model::Role;

use super::{langchain, langgraph_resume};
use crate::span_reader::SpanReader;
use crate::tool_values::unwrap_arguments;

pub(super) fn read(span: &mut SpanReader<'_>) {
    if span.has_prefix("llm.request.") || span.has_prefix("gen_ai.prompt.0") {
        read_flattened_model_call(span);
    }
    if span.has_prefix("traceloop.") {
        read_entity(span);
    }
}

/// Older versions flatten the messages into attributes such as `gen_ai.prompt.0.role`.
fn read_flattened_model_call(span: &mut SpanReader<'_>) {
    let request_type = span.take("llm.request.type");
    span.input_messages = span.take_nested("gen_ai.prompt.");
    span.output_messages = span.take_nested("gen_ai.completion.");
    span.tool_definitions = span.take_nested("llm.request.functions.");

    let is_model_call = if request_type.is_some() {
        request_type.is("chat") || request_type.is("completion")
    } else {
        span.input_messages.is_some()
    };
    if is_model_call {
        span.suggest_role(Role::Model);
    }
}

/// An entity is OpenLLMetry's word for a workflow, an agent, a task or a tool.
fn read_entity(span: &mut SpanReader<'_>) {
    let properties = span.take_nested("traceloop.association.properties.");
    let kind = span.take("traceloop.span.kind");
    let name = span.take("traceloop.entity.name");
    let input = span.take_any(&["traceloop.entity.input", "gen_ai.task.input"]);
    let output = span.take_any(&["traceloop.entity.output", "gen_ai.task.output"]);
    let workflow = span.take("traceloop.workflow.name");

    span.facts.workflow.fill(workflow);
    span.facts.session = properties.get("session_id");
    span.facts.user = properties.get("user_id");
    // In a LangChain app, the properties are LangChain's metadata.
    langchain::read_thread_and_agent(&mut span.facts, properties);

    if kind.is("tool") {
        span.suggest_role(Role::Tool);
        langchain::read_tool_call_id(&mut span.facts, properties);
        let arguments = span.take("gen_ai.tool.call.arguments").or(input);
        span.facts.tool.name = name;
        span.facts.tool.arguments = unwrap_arguments(arguments, span.arena);
        span.facts.tool.result = output;
    } else if kind.is("agent") || kind.is("workflow") {
        span.suggest_role(Role::Agent);
        span.facts.agent.fill(name);
        span.facts.input = input;
        span.facts.resume = langgraph_resume::read_answer(input, span.arena);
    }
}
