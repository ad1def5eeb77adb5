//! Arize's OpenInference, which flattens messages into one attribute a field.

use untaken_model::Role;

use crate::Usage;
use crate::attributes::list;
use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    let kind = span.take("openinference.span.kind");
    if kind.is_null() {
        return;
    }
    span.suggest(match kind.among(&["LLM", "TOOL", "AGENT", "RETRIEVER"]) {
        Some("LLM") => Role::Model,
        Some("TOOL") => Role::Tool,
        Some("AGENT") => Role::Agent,
        Some(_) => Role::Observation,
        None => Role::Other,
    });
    let arena = span.arena;
    let (input, output) = (span.take("input.value"), span.take("output.value"));
    span.take_any(&[
        "input.mime_type",
        "output.mime_type",
        "llm.invocation_parameters",
        "tool.description",
        "tool.parameters",
    ]);
    let agent = span.take("agent.name");
    span.step.agent.fill(agent);
    read_model(span);
    if span.is(Role::Agent) || kind.is("CHAIN") {
        span.step.resume = crate::resume::read(input, arena);
    }

    if span.is(Role::Tool) {
        let (name, call_id) = (
            span.take("tool.name"),
            span.take_any(&["tool.id", "tool_call.id"]),
        );
        let tool = &mut span.step.tool;
        tool.is_handoff = name.is_null() && span.step.name.starts_with("handoff");
        tool.name = name.or(span.step.name);
        tool.call_id = call_id;
        if !tool.is_handoff {
            (tool.arguments, tool.result) = (crate::results::call_arguments(input, arena), output);
        }
    } else if span.is(Role::Observation) {
        span.step.tool.result = span
            .attributes
            .take_tree("retrieval.documents.", arena)
            .or(output);
    } else if span.is(Role::Agent) {
        // smolagents names its span `<agent>.run`. OpenAI Agents wraps its agents in one that is a whole workflow.
        let name = span.step.name;
        if !name.is("Agent workflow") {
            span.step.agent.fill(name.strip_suffix(".run").or(name));
        }
        (span.step.input, span.step.tool.result) = (input, output);
    }
}

fn read_model(span: &mut Reading<'_>) {
    let arena = span.arena;
    span.step.model.name = span.take("llm.model_name");
    span.step.model.usage = Usage {
        input: span.count(&["llm.token_count.prompt"]),
        output: span.count(&["llm.token_count.completion"]),
        cached: span.count(&["llm.token_count.prompt_details.cache_read"]),
        reasoning: span.count(&["llm.token_count.completion_details.reasoning"]),
        cost: span.take("llm.cost.total").float(),
    };
    span.input = span.attributes.take_tree("llm.input_messages.", arena);
    span.output = span.attributes.take_tree("llm.output_messages.", arena);
    let tools = span.attributes.take_tree("llm.tools.", arena);
    span.offers = list(
        tools
            .items()
            .iter()
            .map(|it| it.get("tool").get("json_schema")),
        arena,
    )
    .non_empty();
}
