//! What Pydantic AI adds to the GenAI conventions: approvals and deferred tool calls.

use crate::facts::ApprovalAnswer;
use crate::span_reader::SpanReader;

pub(super) fn read(span: &mut SpanReader<'_>) {
    read_approval_events(span);
    if span.has_prefix("pydantic_ai.") || span.has_prefix("logfire.") {
        // These only repeat what other attributes say.
        span.discard(&[
            "pydantic_ai.all_messages",
            "model_request_parameters",
            "logfire.json_schema",
        ]);
        read_deferral(span);
    }
}

fn read_approval_events(span: &mut SpanReader<'_>) {
    for event in &span.events {
        if event.name == "pydantic_ai.approval.decision"
            && let Some(is_granted) = event.get("pydantic_ai.approval.approved").boolean()
        {
            span.facts.approval_answers.push(ApprovalAnswer {
                call_id: event.get("gen_ai.tool.call.id"),
                name: event.get("gen_ai.tool.name"),
                is_granted,
            });
        }
    }
}

/// A tool that defers its call ends without an error, although it has done nothing. The run then
/// ends too, and its output lists the calls that are waiting.
fn read_deferral(span: &mut SpanReader<'_>) {
    let deferral = span.take("pydantic_ai.tool.deferral.name");
    let run_output = span.take("final_result").json(span.arena);
    let run_awaits_approval = run_output.has("calls") && run_output.get("approvals").size() > 0;

    span.facts.tool.hides_failure |= deferral.is_some();
    span.facts.failure.is_interrupt |= deferral.is("ApprovalRequired") || run_awaits_approval;
}
