//! MLflow Tracing, which encodes the value of every attribute as JSON.
//!
//! MLflow can also export the GenAI conventions, which `genai` reads. A span of a type that those
//! do not have then gets the type as its operation name, and loses its input and output.

use untaken_model::Role;
use untaken_privacy::Raw;

use super::platform::{Step, StepKind, read_step};
use crate::genai_names;
use crate::span_reader::SpanReader;
use crate::usage_objects::read_usage;

pub(super) fn read(span: &mut SpanReader<'_>) {
    let span_type = take_json(span, "mlflow.spanType");
    if span_type.is_null() && !span.facts.scope.starts_with("mlflow") {
        return;
    }
    read_context(span);
    read_model_call(span);

    let mut step = Step {
        kind: kind_of_type(span_type),
        name: span.facts.name,
        input: span.take("mlflow.spanInputs"),
        output: span.take("mlflow.spanOutputs"),
        metadata: take_json(span, "metadata"),
    };
    if span_type.is_null() {
        step.kind = kind_of_operation(span.attributes.peek(genai_names::OPERATION_NAME));
        step.name = Raw::NULL;
    }
    if step.kind == Some(StepKind::Tool) {
        step.output = step.output.json_scalar();
        let call_id = take_json(span, "tool_call_id");
        span.facts.tool.call_id.fill(call_id);
    }
    read_step(span, &step);

    span.discard(&[
        "mlflow.traceRequestId",
        "mlflow.spanFunctionName",
        "mlflow.spanLogLevel",
        "mlflow.message.format",
    ]);
    if span.has_role(Role::Model) {
        // Autologging copies a request's parameters onto its span.
        span.facts.model.parameters = span.take("invocation_params");
        span.discard(&["tools", "model", "user"]);
    }
}

fn take_json<'a>(span: &mut SpanReader<'a>, key: &str) -> Raw<'a> {
    let value = span.take(key);
    if value.is("null") {
        return Raw::NULL;
    }
    value.json(span.arena).non_empty()
}

fn kind_of_type(span_type: Raw<'_>) -> Option<StepKind> {
    const TYPES: &[&str] = &[
        "LLM",
        "CHAT_MODEL",
        "TOOL",
        "AGENT",
        "RETRIEVER",
        "CHAIN",
        "WORKFLOW",
        "TASK",
        "UNKNOWN",
        "PARSER",
        "EMBEDDING",
        "RERANKER",
        "MEMORY",
        "GUARDRAIL",
        "EVALUATOR",
    ];
    Some(match span_type.among(TYPES)? {
        "LLM" | "CHAT_MODEL" => StepKind::Model,
        "TOOL" => StepKind::Tool,
        "AGENT" => StepKind::Agent,
        "RETRIEVER" => StepKind::Retriever,
        "EMBEDDING" => StepKind::Embedding,
        "RERANKER" => StepKind::Reranker,
        "GUARDRAIL" => StepKind::Guardrail,
        "EVALUATOR" => StepKind::Evaluator,
        "MEMORY" => StepKind::Memory,
        "CHAIN" | "WORKFLOW" | "TASK" | "UNKNOWN" => StepKind::Chain,
        _ => StepKind::Other,
    })
}

fn kind_of_operation(operation: Raw<'_>) -> Option<StepKind> {
    if operation.is(genai_names::EXECUTE_TOOL) {
        Some(StepKind::Tool)
    } else if operation.is(genai_names::CHAT) || operation.is("generate_content") {
        Some(StepKind::Model)
    } else {
        kind_of_type(operation)
    }
}

fn read_context(span: &mut SpanReader<'_>) {
    let session = take_json(span, "session.id");
    let user = take_json(span, "user.id");
    span.facts.session.fill(session);
    span.facts.user.fill(user);
}

fn read_model_call(span: &mut SpanReader<'_>) {
    let name = take_json(span, "mlflow.llm.model");
    let tools = span.take("mlflow.chat.tools");
    let mut usage = read_usage(take_json(span, "mlflow.chat.tokenUsage"));
    usage.cost = take_json(span, "mlflow.llm.cost").get("total_cost").float();

    span.facts.model.name.fill(name);
    span.facts.model.usage.fill(usage);
    span.tool_definitions.fill(tools);
}
