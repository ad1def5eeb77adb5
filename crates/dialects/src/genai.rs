//! OpenTelemetry's GenAI conventions, under their current and earlier names.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::Usage;
use crate::reading::Reading;
use crate::transcript::SCOPE as TRANSCRIPT_SCOPE;

pub(super) fn read(span: &mut Reading<'_>) {
    let operation = span.take("gen_ai.operation.name");
    if operation
        .among(&["chat", "generate_content", "text_completion"])
        .is_some()
    {
        span.suggest(Role::Model);
    } else if operation.is("execute_tool") {
        span.suggest(Role::Tool);
    } else if operation.is("invoke_agent") || operation.is("invoke_workflow") {
        span.suggest(Role::Agent);
    } else if operation.is("retrieval") {
        span.suggest(Role::Observation);
    } else if operation.is_some() {
        span.suggest(Role::Other);
    }
    read_usage(span);
    read_model(span);
    read_tool(span, operation);
    read_context(span);
}

fn read_usage(span: &mut Reading<'_>) {
    if !span.attributes.has_prefix("gen_ai.usage.") {
        return;
    }
    let mut usage = Usage {
        input: span.count(&["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"]),
        output: span.count(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
        ]),
        ..Usage::default()
    };
    let rest = span.attributes.take_tree("gen_ai.usage.", span.arena);
    let details = rest.get("details");
    let cached = rest
        .get("cache_read")
        .get("input_tokens")
        .or(details.get("cache_read_tokens"));
    let reasoning = rest
        .get("reasoning")
        .get("output_tokens")
        .or(details.get("reasoning_tokens"));
    usage.cached = cached
        .or(rest.any(&["cache_read_input_tokens", "cached_tokens"]))
        .integer();
    usage.reasoning = reasoning.or(rest.get("reasoning_tokens")).integer();
    usage.cost = span.take("operation.cost").or(rest.get("cost")).float();
    span.step.model.usage.fill(usage);
}

fn read_model(span: &mut Reading<'_>) {
    let name = span.take_any(&["gen_ai.request.model", "gen_ai.response.model"]);
    let response_id = span.take("gen_ai.response.id");
    let input = span.take("gen_ai.input.messages");
    let output = span.take("gen_ai.output.messages");
    let offers = span.take_any(&["gen_ai.tool.definitions", "gen_ai.agent.tools"]);
    // Older instrumentations name no operation.
    if name.is_some() && span.step.model.usage.output.is_some() {
        span.suggest(Role::Model);
    }
    span.step.model.name.fill(name);
    span.step.model.instructions = span.take("gen_ai.system_instructions");
    span.step.model.response_id.fill(response_id);
    span.input.fill(input);
    span.output.fill(output);
    span.offers.fill(offers);
}

fn read_tool<'a>(span: &mut Reading<'a>, operation: Raw<'a>) {
    let name = span.take("gen_ai.tool.name").non_empty();
    if name.is_null() && !matches!(span.role, Some(Role::Tool | Role::Observation)) {
        return;
    }
    let call_id = span.take("gen_ai.tool.call.id").non_empty();
    let arguments = span.take("gen_ai.tool.call.arguments");
    let result = span
        .take("gen_ai.tool.call.result")
        .or(span.take("gen_ai.retrieval.documents"));
    let source = span.take("gen_ai.data_source.id");
    if operation.is_null() && call_id.or(arguments).or(result).is_some() {
        span.suggest(Role::Tool);
    }
    span.step.fault.is_marked |= span.take("gen_ai.tool.status").is("error");
    let tool = &mut span.step.tool;
    tool.name.fill(
        name.or(source)
            .or(span.step.name.strip_prefix("execute_tool ")),
    );
    tool.call_id.fill(call_id);
    tool.arguments.fill(arguments);
    tool.result.fill(result);
    tool.hides_failure |= span.step.scope.is(TRANSCRIPT_SCOPE);
}

fn read_context(span: &mut Reading<'_>) {
    let agent = span.take("gen_ai.agent.name").non_empty();
    let workflow = span.take("gen_ai.workflow.name");
    let conversation = span.take("gen_ai.conversation.id").non_empty();
    let session = span.take("session.id").non_empty();
    let user = span.take_any(&["user.id", "enduser.id"]);
    let error_type = span.take("error.type");
    // Content that no question needs. It stays in the archive.
    span.take_any(&["gen_ai.tool.description", "gen_ai.tool.json_schema"]);

    let step = &mut span.step;
    step.agent
        .fill(agent.or(step.name.strip_prefix("invoke_agent ")));
    step.workflow.fill(workflow);
    step.session.fill(session.or(conversation));
    step.thread.fill(conversation);
    step.user.fill(user);
    step.fault.is_marked |= error_type.non_empty().is_some();
    step.fault.kind.fill(error_type);
}
