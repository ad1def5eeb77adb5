//! Genkit, whose every span has a kind, and an input and an output as JSON.
//!
//! ```text
//! support_agent            an action with the subtype `agent`, or `flow`
//! └─ generate              one round of the loop. It repeats the last reply and its tokens
//!    ├─ openai/gpt-4o      an action with the subtype `model`
//!    ├─ get_order          an action with the subtype `tool`. It has no call id
//!    └─ generate           the next round
//! ```

use untaken_privacy::Raw;

use super::platform::{Step, StepKind, read_step};
use crate::facts::Usage;
use crate::span_reader::{SpanReader, token_count};
use crate::usage_objects::read_usage;

/// The subtype of a tool that returns its value beside other parts, such as images.
const MULTIPART_TOOL: &str = "tool.v2";

pub(super) fn read(span: &mut SpanReader<'_>) {
    let span_type = span.attributes.peek("genkit:type");
    if span_type.is_null() {
        return;
    }
    read_interrupt(span);
    let subtype = span.attributes.peek("genkit:metadata:subtype");
    let Some(kind) = kind_of_step(subtype.or(span_type)) else {
        return;
    };

    let mut step = Step {
        kind: Some(kind),
        name: span.take("genkit:name").or(span.facts.name),
        input: span.take("genkit:input"),
        output: span.take("genkit:output"),
        metadata: Raw::NULL,
    };
    let session = span.take("genkit:metadata:agent:sessionId");
    span.facts.session.fill(session);
    span.attributes.remove_prefixed("genkit:");

    if kind == StepKind::Model {
        step.output = step.output.json(span.arena);
        span.facts.model.name.fill(step.name);
        span.facts.model.usage.fill(usage_of(step.output));
    } else if kind == StepKind::Agent {
        step.output = step.output.json(span.arena);
        read_agent_failure(span, step.output);
        step.output = step.output.get("message").get("content");
    } else if kind == StepKind::Tool {
        // A model knows the tool `billing/issue_refund` as `issue_refund`.
        step.name = step.name.after_last('/');
        if subtype.is(MULTIPART_TOOL) {
            let parts = step.output.json(span.arena);
            step.output = parts.any(&["output", "content"]).or(parts);
        }
    }
    read_step(span, &step);
}

fn kind_of_step(name: Raw<'_>) -> Option<StepKind> {
    let known_name = name.among(&[
        "model",
        "tool",
        MULTIPART_TOOL,
        "agent",
        "retriever",
        "reranker",
        "embedder",
        "flow",
        "flowStep",
        "util",
        "prompt",
        "promptTemplate",
        "dotprompt",
        "executable-prompt",
        "dynamic-action-provider",
    ])?;
    Some(match known_name {
        "model" => StepKind::Model,
        "tool" | MULTIPART_TOOL => StepKind::Tool,
        "agent" => StepKind::Agent,
        "retriever" => StepKind::Retriever,
        "reranker" => StepKind::Reranker,
        "embedder" => StepKind::Embedding,
        "flow" => StepKind::Chain,
        _ => StepKind::Other,
    })
}

/// Genkit counts characters and images beside the tokens, so only the tokens' keys are read. Some
/// plugins leave the details in the provider's own response.
fn usage_of(response: Raw<'_>) -> Usage {
    let counts = response.get("usage");
    let provider_usage = read_usage(response.any(&["raw", "custom"]).get("usage"));
    Usage {
        input: token_count(counts.get("inputTokens")),
        output: token_count(counts.get("outputTokens")),
        cached: token_count(counts.get("cachedContentTokens")).or(provider_usage.cached),
        reasoning: token_count(counts.get("thoughtsTokens")).or(provider_usage.reasoning),
        total: token_count(counts.get("totalTokens")),
        ..Usage::default()
    }
}

/// An agent catches what its turn throws, so its span succeeds and only its output has the error.
fn read_agent_failure<'a>(span: &mut SpanReader<'a>, output: Raw<'a>) {
    if output.get("finishReason").is("failed") {
        let failure = &mut span.facts.failure;
        failure.has_failed = true;
        failure.text.fill(output.get("error").get("message"));
    }
}

/// A tool, or the middleware that asks for its approval, throws in order to wait for a person.
fn read_interrupt(span: &mut SpanReader<'_>) {
    let mut events = span.events.iter();
    span.facts.failure.is_interrupt |=
        events.any(|event| event.get("exception.type").is("ToolInterruptError"));
}
