//! Laminar, and the way in which OpenHands uses it. Its model spans follow the GenAI conventions.

use untaken_model::Role;
use untaken_privacy::Raw;

use super::platform::{Step, StepKind, read_step};
use crate::span_reader::SpanReader;

pub(super) fn read(span: &mut SpanReader<'_>) {
    if !span.has_prefix("lmnr.") {
        return;
    }
    let properties = span.take_nested("lmnr.association.properties.");
    let span_type = span.take("lmnr.span.type");
    let mut step = Step {
        kind: kind_of_type(span_type, span.facts.name),
        name: span.facts.name,
        input: span.take("lmnr.span.input"),
        output: span.take("lmnr.span.output"),
        metadata: properties.get("metadata"),
    };
    span.attributes.remove_prefixed("lmnr.span.");
    span.facts.session.fill(properties.get("session_id"));
    span.facts.user.fill(properties.get("user_id"));

    if step.kind == Some(StepKind::Tool) {
        step.output = step.output.json(span.arena);
        unwrap_openhands_action(&mut step, span);
    }
    read_step(span, &step);
    if span.has_role(Role::Tool) {
        span.facts.failure.has_failed |= step.output.get("is_error").boolean() == Some(true);
    }
}

fn kind_of_type(span_type: Raw<'_>, name: Raw<'_>) -> Option<StepKind> {
    const TYPES: &[&str] = &[
        "LLM",
        "TOOL",
        "DEFAULT",
        "EXECUTOR",
        "PIPELINE",
        "EVALUATION",
        "EVALUATOR",
        "HUMAN_EVALUATOR",
    ];
    Some(match span_type.among(TYPES)? {
        "LLM" => StepKind::Model,
        // OpenHands makes this span inside the span of the same call.
        "TOOL" if name.is("MCPToolExecutor.call_tool") => StepKind::Other,
        "TOOL" => StepKind::Tool,
        "DEFAULT" | "EXECUTOR" => StepKind::Chain,
        "EVALUATOR" => StepKind::Evaluator,
        _ => StepKind::Other,
    })
}

/// OpenHands names a tool's span after the class of its arguments, as in `FileEditorAction`. The
/// tool's own name is in the model's request. With no call id to find that by, the class gives it.
fn unwrap_openhands_action<'a>(step: &mut Step<'a>, span: &SpanReader<'a>) {
    let class_stem = step.name.strip_suffix("Action");
    let action = step.input.json(span.arena).get("action");
    if class_stem.is_null() || !action.is_map() {
        return;
    }
    step.input = if class_stem.is("MCPTool") {
        action.get("data")
    } else {
        action.without(&["kind"], span.arena)
    };
    step.name = if step.metadata.has("tool_call_id") {
        Raw::NULL
    } else {
        class_stem.to_snake_case(span.arena)
    };
}
