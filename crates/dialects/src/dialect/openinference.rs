//! Arize's OpenInference, which flattens messages into one attribute for each field.

mod decisions;
mod frameworks;

use untaken_model::Role;
use untaken_privacy::Raw;

use super::langgraph_resume;
use crate::facts::Usage;
use crate::raw_values::new_list;
use crate::span_reader::SpanReader;
use crate::tool_values::unwrap_arguments;

pub(super) fn read(span: &mut SpanReader<'_>) {
    let kind = span.take("openinference.span.kind");
    if kind.is_null() {
        return;
    }
    let role = frameworks::corrected_role(span, kind).unwrap_or_else(|| role_of_kind(kind));
    span.suggest_role(role);
    span.facts.model.is_embedding = kind.is("EMBEDDING");
    span.discard(&["input.mime_type", "output.mime_type"]);
    span.take_tool_definition("tool.description", "tool.parameters");

    let input = span.take("input.value");
    let output = span.take("output.value");
    let agent = span.take("agent.name");
    span.facts.agent.fill(agent);
    read_model_call(span);
    if span.has_role(Role::Agent) || kind.is("CHAIN") {
        span.facts.resume = langgraph_resume::read_answer(input, span.arena);
    }

    decisions::read(span, kind, input, output);

    match span.role {
        Some(Role::Tool) => read_tool_call(span, input, output),
        Some(Role::Agent) => read_agent(span, input, output),
        Some(Role::Observation) => {
            let documents = span.take_nested("retrieval.documents.");
            span.facts.tool.result = documents.or(output);
        }
        _ => {}
    }
}

fn role_of_kind(kind: Raw<'_>) -> Role {
    match kind.among(&["LLM", "TOOL", "AGENT", "RETRIEVER", "RERANKER", "DECISION"]) {
        Some("LLM" | "DECISION") => Role::Model,
        Some("TOOL") => Role::Tool,
        Some("AGENT") => Role::Agent,
        Some("RETRIEVER" | "RERANKER") => Role::Observation,
        _ => Role::Other,
    }
}

fn read_model_call(span: &mut SpanReader<'_>) {
    span.facts.model.name = span.take_any(&["llm.model_name", "embedding.model_name"]);
    span.facts.model.usage = Usage {
        input: span.take_token_count(&["llm.token_count.prompt"]),
        output: span.take_token_count(&["llm.token_count.completion"]),
        cached: span.take_token_count(&["llm.token_count.prompt_details.cache_read"]),
        reasoning: span.take_token_count(&["llm.token_count.completion_details.reasoning"]),
        cache_written: span.take_token_count(&["llm.token_count.prompt_details.cache_write"]),
        total: span.take_token_count(&["llm.token_count.total"]),
        cost: read_cost(span),
    };
    span.facts.model.parameters = span.take("llm.invocation_parameters");
    span.input_messages = span.take_nested("llm.input_messages.");
    span.output_messages = span.take_nested("llm.output_messages.");

    let tools = span.take_nested("llm.tools.");
    let definitions = tools
        .items()
        .iter()
        .map(|item| item.get("tool").get("json_schema"));
    span.tool_definitions = new_list(definitions, span.arena).non_empty();
}

/// The total, or else the sum of its two parts. One part alone would understate it.
fn read_cost(span: &mut SpanReader<'_>) -> Option<f64> {
    let cost = span.take_nested("llm.cost.");
    if let Some(total) = cost.get("total").float() {
        return Some(total);
    }
    let prompt = cost.get("prompt").float()?;
    if span.facts.model.is_embedding {
        return Some(prompt);
    }
    Some(prompt + cost.get("completion").float()?)
}

fn read_tool_call<'a>(span: &mut SpanReader<'a>, input: Raw<'a>, output: Raw<'a>) {
    let tool_name = span.take("tool.name");
    let call_id = span.take_any(&["tool.id", "tool_call.id"]);
    let span_name = span.facts.name;

    let tool = &mut span.facts.tool;
    tool.name = tool_name.or(frameworks::without_method(span_name));
    tool.call_id = call_id;
    tool.is_handoff = tool_name.is_null() && span_name.starts_with("handoff");
    if !tool.is_handoff {
        tool.arguments = unwrap_arguments(input, span.arena);
        tool.result = output;
    }
}

fn read_agent<'a>(span: &mut SpanReader<'a>, input: Raw<'a>, output: Raw<'a>) {
    let span_name = span.facts.name;
    // OpenAI Agents wraps a whole workflow in a span with this name, which is not an agent's name.
    if !span_name.is("Agent workflow") {
        span.facts.agent.fill(frameworks::without_method(span_name));
    }
    span.facts.reply = frameworks::reply(span, output);
    span.facts.input = input;
    span.facts.tool.result = output;
}
