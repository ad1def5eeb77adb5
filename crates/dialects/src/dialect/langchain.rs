//! What LangChain and LangGraph add to a span, whichever of their three instrumentations made it.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::facts::{SpanFacts, SpanFailure};
use crate::span_reader::SpanReader;
use crate::tool_values::find_langchain_tool_message;

pub(super) fn read(span: &mut SpanReader<'_>) {
    if span.facts.scope.contains("langchain") {
        read_langchain_span(span);
    }
    // These exceptions also pass through spans that other instrumentations made.
    read_control_flow_exceptions(&mut span.facts.failure);
}

fn read_langchain_span(span: &mut SpanReader<'_>) {
    // A tool that handles its own error ends with a successful status.
    span.facts.tool.hides_failure = true;

    let metadata = span.take("metadata").json(span.arena);
    span.facts.user.fill(metadata.get("user_id"));
    span.facts
        .session
        .fill(metadata.any(&["session_id", "thread_id"]));
    read_thread_and_agent(&mut span.facts, metadata);

    if span.has_role(Role::Tool) {
        read_tool_call_id(&mut span.facts, metadata);
        let tool = &mut span.facts.tool;
        if tool.call_id.is_null() {
            let message = find_langchain_tool_message(tool.result.json(span.arena));
            tool.call_id = message.get("tool_call_id");
        }
    }
}

/// Reads the thread and the agent from LangChain's metadata. They replace any earlier values.
pub(super) fn read_thread_and_agent<'a>(facts: &mut SpanFacts<'a>, metadata: Raw<'a>) {
    facts.thread = metadata.get("thread_id").or(facts.thread);
    facts.agent = metadata.get("lc_agent_name").or(facts.agent);
}

/// Reads the call id from LangChain's metadata. Call this only for a tool's own span, because the
/// spans inside a tool inherit the same metadata.
pub(super) fn read_tool_call_id<'a>(facts: &mut SpanFacts<'a>, metadata: Raw<'a>) {
    facts.tool.call_id.fill(metadata.get("lc_tool_call_id"));
}

/// LangGraph raises exceptions to pause a graph and to hand over to a parent graph. Neither is a
/// failure.
fn read_control_flow_exceptions(failure: &mut SpanFailure<'_>) {
    if is_exception(failure, "GraphInterrupt")
        || is_exception(failure, "NodeInterrupt")
        || failure.text.starts_with("(Interrupt(")
    {
        failure.is_interrupt = true;
    }
    if failure.is_interrupt || is_exception(failure, "ParentCommand") {
        failure.has_failed = false;
    }
}

fn is_exception(failure: &SpanFailure<'_>, class_name: &str) -> bool {
    failure.kind.ends_with(class_name) || failure.text.starts_with(class_name)
}
