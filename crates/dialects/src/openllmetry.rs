//! Traceloop's OpenLLMetry. Its model spans use the GenAI keys; older versions flatten `gen_ai.prompt.N`.

use untaken_model::Role;

use crate::reading::Reading;
use crate::results::call_arguments;

pub(super) fn read(span: &mut Reading<'_>) {
    if span.attributes.has_prefix("llm.request.") || span.attributes.has_prefix("gen_ai.prompt.0") {
        read_flattened(span);
    }
    if !span.attributes.has_prefix("traceloop.") {
        return;
    }
    let arena = span.arena;
    let properties = span
        .attributes
        .take_tree("traceloop.association.properties.", arena);
    let (kind, name) = (
        span.take("traceloop.span.kind"),
        span.take("traceloop.entity.name"),
    );
    let input = span.take_any(&["traceloop.entity.input", "gen_ai.task.input"]);
    let output = span.take_any(&["traceloop.entity.output", "gen_ai.task.output"]);
    let workflow = span.take("traceloop.workflow.name");
    let step = &mut span.step;
    step.workflow.fill(workflow);
    step.session = properties.get("session_id");
    step.user = properties.get("user_id");
    crate::langchain::read_metadata(span, properties, kind.is("tool"));

    if kind.is("tool") {
        span.suggest(Role::Tool);
        let arguments = span.take("gen_ai.tool.call.arguments").or(input);
        let tool = &mut span.step.tool;
        (tool.name, tool.arguments, tool.result) = (name, call_arguments(arguments, arena), output);
    } else if kind.is("agent") || kind.is("workflow") {
        span.suggest(Role::Agent);
        span.step.agent.fill(name);
        span.step.input = input;
        span.step.resume = crate::resume::read(input, arena);
    }
}

fn read_flattened(span: &mut Reading<'_>) {
    let arena = span.arena;
    let kind = span.take("llm.request.type");
    span.input = span.attributes.take_tree("gen_ai.prompt.", arena);
    span.output = span.attributes.take_tree("gen_ai.completion.", arena);
    span.offers = span.attributes.take_tree("llm.request.functions.", arena);
    if kind.is("chat") || kind.is("completion") || kind.is_null() && span.input.is_some() {
        span.suggest(Role::Model);
    }
}
