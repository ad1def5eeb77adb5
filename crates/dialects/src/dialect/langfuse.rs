//! Langfuse's SDKs for Python and JavaScript, which call a step an observation.
//!
//! These attributes are also added to the spans of other instrumentations. So this dialect runs
//! after those, and only fills in what they left out.

use untaken_model::Role;
use untaken_privacy::Raw;

use super::platform::{Step, StepKind, read_step};
use crate::raw_values::new_list;
use crate::span_reader::SpanReader;
use crate::usage_objects::read_usage;

/// A tool's definition has one of these keys, and its result rarely does.
const DEFINITION_KEYS: &[&str] = &[
    "function",
    "parameters",
    "input_schema",
    "toolSpec",
    "function_declarations",
];

pub(super) fn read(span: &mut SpanReader<'_>) {
    if !span.has_prefix("langfuse.") {
        return;
    }
    read_trace(span);
    read_level(span);
    read_model_call(span);

    let observation_type = span.take("langfuse.observation.type");
    let step = Step {
        kind: kind_of_type(observation_type, span),
        name: span.facts.name,
        input: span.take_any(&["langfuse.observation.input", "langfuse.trace.input"]),
        output: span.take_any(&["langfuse.observation.output", "langfuse.trace.output"]),
        metadata: take_metadata(span),
    };
    read_step(span, &step);
    if span.has_role(Role::Model) {
        separate_tool_definitions(span);
    }
}

fn kind_of_type(observation_type: Raw<'_>, span: &SpanReader<'_>) -> Option<StepKind> {
    if observation_type.is_null() {
        // Langfuse takes a span that names a model for a generation.
        let is_generation = span.facts.model.name.is_some() && span.facts.model.usage.has_tokens();
        return is_generation.then_some(StepKind::Model);
    }
    const TYPES: &[&str] = &[
        "generation",
        "tool",
        "agent",
        "retriever",
        "span",
        "chain",
        "embedding",
        "guardrail",
        "evaluator",
        "event",
    ];
    Some(match observation_type.among(TYPES)? {
        "generation" => StepKind::Model,
        "tool" => StepKind::Tool,
        "agent" => StepKind::Agent,
        "retriever" => StepKind::Retriever,
        "embedding" => StepKind::Embedding,
        "guardrail" => StepKind::Guardrail,
        "evaluator" => StepKind::Evaluator,
        "span" | "chain" => StepKind::Chain,
        _ => StepKind::Other,
    })
}

fn read_trace(span: &mut SpanReader<'_>) {
    let name = span.take("langfuse.trace.name");
    let session = span.take("langfuse.session.id");
    let user = span.take("langfuse.user.id");
    let release = span.take("langfuse.release");
    span.attributes.remove_prefixed("langfuse.internal.");

    let facts = &mut span.facts;
    facts.workflow.fill(name.non_empty());
    facts.session.fill(session.non_empty());
    facts.user.fill(user.non_empty());
    facts.release.fill(release.non_empty());
}

fn read_level(span: &mut SpanReader<'_>) {
    let is_error = span.take("langfuse.observation.level").is("ERROR");
    let message = span.take("langfuse.observation.status_message");

    let failure = &mut span.facts.failure;
    failure.has_failed |= is_error;
    // A pause of a LangGraph graph keeps the default level, and only its message shows it.
    if is_error || message.contains("Interrupt(") {
        failure.text.fill(message.non_empty());
    }
}

fn read_model_call(span: &mut SpanReader<'_>) {
    let name = span.take("langfuse.observation.model.name");
    let usage_details = span.take("langfuse.observation.usage_details");
    let cost_details = span.take("langfuse.observation.cost_details");
    let parameters = span.take("langfuse.observation.model.parameters");

    let mut usage = read_usage(usage_details.json(span.arena));
    usage.cost = total_cost(cost_details.json(span.arena));
    span.facts.model.name.fill(name);
    span.facts.model.parameters.fill(parameters);
    span.facts.model.usage.fill(usage);
}

fn total_cost(details: Raw<'_>) -> Option<f64> {
    let parts = details.entries().filter_map(|(_, cost)| cost.float());
    let sum = parts.reduce(|sum, cost| sum + cost);
    details.get("total").float().or(sum)
}

/// The metadata is flattened into one attribute for each key, whose value may be JSON.
fn take_metadata<'a>(span: &mut SpanReader<'a>) -> Raw<'a> {
    let flattened = span.take_nested("langfuse.observation.metadata.");
    let whole = span.take("langfuse.observation.metadata");
    flattened.or(whole).parse_nested_json(span.arena)
}

/// The LangChain handler appends the tools that a model was offered to its messages, each as if it
/// were a tool's result.
fn separate_tool_definitions(span: &mut SpanReader<'_>) {
    let all = span.input_messages.items();
    let count = all
        .iter()
        .rev()
        .take_while(|&&item| is_definition(item))
        .count();
    if count == 0 {
        return;
    }
    let (messages, definitions) = all.split_at(all.len() - count);
    let contents = definitions.iter().map(|message| message.get("content"));
    span.input_messages = messages.into();
    span.tool_definitions.fill(new_list(contents, span.arena));
}

fn is_definition(message: Raw<'_>) -> bool {
    let content = message.get("content");
    message.get("role").is("tool")
        && !message.has("tool_call_id")
        && DEFINITION_KEYS.iter().any(|key| content.has(key))
}
