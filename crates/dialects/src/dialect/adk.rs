//! Google's Agent Development Kit (ADK).
//!
//! ADK follows the GenAI conventions, so `genai` has already read the span. This module adds ADK's
//! legacy attributes and corrects for its quirks.

use bumpalo::Bump;
use untaken_model::Role;
use untaken_privacy::Raw;

use crate::span_reader::SpanReader;

const PREFIX: &str = "gcp.vertex.agent.";

pub(super) fn read(span: &mut SpanReader<'_>) {
    if !span.has_prefix(PREFIX) {
        return;
    }
    let attributes = span.take_nested(PREFIX);
    span.facts.session.fill(attributes.get("session_id"));

    if span.has_role(Role::Tool) {
        read_tool_call(span, attributes);
    } else if attributes.has("llm_request") {
        read_model_call(span, attributes);
    }
}

fn read_tool_call<'a>(span: &mut SpanReader<'a>, attributes: Raw<'a>) {
    let tool = &mut span.facts.tool;
    if tool.name.is("(merged tools)") {
        // This span summarises several parallel calls, each of which has its own span.
        span.role = Some(Role::Other);
        return;
    }
    tool.hides_failure = true;
    let response = parse_content(attributes.get("tool_response"), span.arena);
    tool.result.fill(response);

    let arguments = attributes.get("tool_call_args");
    if tool.result.is_some() {
        // Content is being captured, so an empty object means a call without arguments.
        tool.arguments.fill(arguments);
    } else {
        tool.arguments.fill(parse_content(arguments, span.arena));
    }
}

fn read_model_call<'a>(span: &mut SpanReader<'a>, attributes: Raw<'a>) {
    span.suggest_role(Role::Model);
    let request = parse_content(attributes.get("llm_request"), span.arena);
    let response = parse_content(attributes.get("llm_response"), span.arena);
    let model = &mut span.facts.model;
    model.request.fill(request);
    model
        .instructions
        .fill(request.get("config").get("system_instruction"));
    span.input_messages.fill(request.get("contents"));
    span.tool_definitions
        .fill(request.get("config").get("tools"));
    span.output_messages.fill(response.get("content"));
}

/// Parses JSON text. Returns null for the empty object that ADK sends when content capture is off.
fn parse_content<'a>(content: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    content.json(arena).non_empty()
}
