//! LangSmith's SDKs, when they export their runs as OpenTelemetry spans.
//!
//! The spans also have a GenAI operation name, which misleads: a prompt template's is `chat`, and a
//! retriever's is `embeddings`. So this dialect runs before `genai`.

use untaken_model::Role;
use untaken_privacy::Raw;

use super::platform::{Step, StepKind, read_step};
use crate::span_reader::SpanReader;
use crate::usage_objects::read_usage;

pub(super) fn read(span: &mut SpanReader<'_>) {
    let run_type = span.take("langsmith.span.kind");
    if run_type.is_null() {
        return;
    }
    let kind = kind_of_run_type(run_type);
    let metadata = span.take_nested("langsmith.metadata.");
    let mut step = Step {
        kind,
        name: span.take("langsmith.trace.name").or(span.facts.name),
        input: span.take("gen_ai.prompt"),
        output: span.take("gen_ai.completion"),
        metadata,
    };
    // The headers of a request to a model can hold its key.
    span.discard(&["langsmith.request.headers", "gen_ai.serialized.name"]);

    match kind {
        Some(StepKind::Model | StepKind::Embedding) => read_model_metadata(span, metadata),
        Some(StepKind::Tool | StepKind::Retriever) => {
            step.input = unwrap_input(step.input.json(span.arena));
            step.output = unwrap_output(step.output.json(span.arena));
        }
        Some(StepKind::Chain) => step.input = unwrap_command(step.input, span),
        _ => {}
    }
    read_step(span, &step);

    // A run that was cancelled, or that never ended, is exported with a successful status.
    if span.has_role(Role::Tool) && step.output.is_null() {
        span.facts.tool.hides_failure = true;
    }
}

fn kind_of_run_type(run_type: Raw<'_>) -> Option<StepKind> {
    const TYPES: &[&str] = &[
        "llm",
        "tool",
        "retriever",
        "chain",
        "embedding",
        "prompt",
        "parser",
    ];
    Some(match run_type.among(TYPES)? {
        "llm" => StepKind::Model,
        "tool" => StepKind::Tool,
        "retriever" => StepKind::Retriever,
        "embedding" => StepKind::Embedding,
        "chain" => StepKind::Chain,
        _ => StepKind::Other,
    })
}

fn read_model_metadata<'a>(span: &mut SpanReader<'a>, metadata: Raw<'a>) {
    let from_javascript = span.take("langsmith.usage_metadata");
    let usage_metadata = from_javascript
        .or(metadata.get("usage_metadata"))
        .json(span.arena);
    let mut usage = read_usage(usage_metadata);
    usage.cost = usage_metadata.get("total_cost").float();
    span.facts.model.usage.fill(usage);
    span.facts.model.name.fill(metadata.get("ls_model_name"));
}

/// A run's inputs are always an object, so LangChain puts a tool's arguments under `input` if it
/// has them only as text.
fn unwrap_input(inputs: Raw<'_>) -> Raw<'_> {
    let text = inputs.get("input");
    if inputs.size() == 1 && text.starts_with("{") {
        text
    } else {
        inputs
    }
}

/// A run's outputs are always an object, so any other value is put under `output`, or under
/// `outputs` in JavaScript.
fn unwrap_output(outputs: Raw<'_>) -> Raw<'_> {
    if outputs.size() == 1 && (outputs.has("output") || outputs.has("outputs")) {
        // Null would mean that no result was recorded.
        outputs.any(&["output", "outputs"]).or("".into())
    } else {
        outputs
    }
}

/// The `Command` that resumes a graph is put under `input` too.
fn unwrap_command<'a>(inputs: Raw<'a>, span: &SpanReader<'a>) -> Raw<'a> {
    if inputs.starts_with("{\"input\":") {
        inputs.json(span.arena).get("input")
    } else {
        inputs
    }
}
