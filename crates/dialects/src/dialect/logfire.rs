//! Pydantic's Logfire: what it adds to the GenAI conventions for a model's client, and its spans
//! for the OpenAI Agents SDK, whose attributes have bare names such as `name` and `input`.

use std::collections::VecDeque;
use std::mem;

use foldhash::HashMap;
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;

use crate::conventions::UNNAMED_HANDOFF;
use crate::facts::SpanFacts;
use crate::model_bodies::{read_request, read_response};
use crate::raw_values::new_map;
use crate::span_reader::SpanReader;
use crate::usage_objects::read_usage;

/// The name of the span that Logfire makes once a streamed reply has been read starts with this.
const END_OF_STREAM: &str = "streaming response from ";

pub(super) fn read(span: &mut SpanReader<'_>) {
    if !span.has_prefix("logfire.") {
        return;
    }
    // A pending span announces a span that has begun, and has a copy of its attributes.
    if span.attributes.peek("logfire.span_type").is("pending_span") {
        span.role = Some(Role::Other);
        return;
    }
    let raw_usage = span.take("gen_ai.usage.raw").json(span.arena);
    let details = read_usage(raw_usage);
    let usage = &mut span.facts.model.usage;
    usage.cached = usage.cached.or(details.cached);
    usage.reasoning = usage.reasoning.or(details.reasoning);

    if span.facts.scope.is("logfire.openai_agents") {
        read_agents_span(span);
    } else if span.facts.scope.starts_with("logfire.") {
        read_client_call(span);
    }
}

/// Before it took up the GenAI conventions' messages, Logfire sent the request and the response.
fn read_client_call(span: &mut SpanReader<'_>) {
    let request = span.take("request_data").json(span.arena);
    let response = span.take("response_data").json(span.arena);
    let is_embedding = span.facts.name.starts_with("Embedding");
    if is_embedding || request.any(&["messages", "input"]).is_null() {
        return;
    }
    span.suggest_role(Role::Model);
    span.facts.model.request = request;
    if span.attributes.peek("gen_ai.input.messages").is_null() {
        read_request(span, request);
    }
    if span.attributes.peek("gen_ai.output.messages").is_null() {
        read_response(span, response);
    }
}

fn read_agents_span(span: &mut SpanReader<'_>) {
    let template = span.take("logfire.msg_template").or(span.facts.name);
    let name = span.take("name");
    read_agents_error(span);
    span.facts.model.parameters = span.take("model_settings");
    span.discard(&["logfire.msg", "events", "request_data"]);

    if template.starts_with("Function:") {
        span.suggest_role(Role::Tool);
        span.facts.tool.name = name;
        span.facts.tool.arguments = span.take("input");
        span.facts.tool.result = span.take("output");
    } else if template.starts_with("Handoff:") {
        span.suggest_role(Role::Tool);
        span.facts.tool.name = UNNAMED_HANDOFF.into();
        span.facts.tool.is_handoff = true;
    } else if template.starts_with("Responses API") || template.starts_with("Chat completion") {
        read_agents_model_call(span);
    } else if template.starts_with("Guardrail ") {
        span.suggest_role(Role::Other);
        span.facts.name = name.or(span.facts.name);
        let triggered = span.take("triggered");
        span.report_guardrail(new_map([("triggered", triggered)], span.arena));
    } else if template.starts_with("Agent run:") {
        span.suggest_role(Role::Agent);
        span.facts.agent = name;
        span.tool_definitions = span.take("tools");
    } else if template.starts_with("OpenAI Agents trace:") {
        span.suggest_role(Role::Other);
        span.facts.workflow = name;
        span.facts.session = take_unless_null(span, "group_id");
    } else if !template.starts_with("OpenAI agents:") {
        // That template is for the kinds of span that Logfire itself does not know.
        span.suggest_role(Role::Other);
    }
}

fn read_agents_model_call(span: &mut SpanReader<'_>) {
    span.suggest_role(Role::Model);
    let input = span.take("raw_input").or(take_unless_null(span, "input"));
    let response = span.take("response").json(span.arena);
    let output = response.or(take_unless_null(span, "output"));

    span.input_messages.fill(input);
    read_response(span, output);
    // A response repeats the instructions, the tools and the parameters of its request.
    span.facts.model.request.fill(response);
    span.facts
        .model
        .instructions
        .fill(response.get("instructions"));
    span.tool_definitions
        .fill(response.get("tools").non_empty());
}

fn read_agents_error(span: &mut SpanReader<'_>) {
    let error = span.take("error").json(span.arena);
    let failure = &mut span.facts.failure;
    failure.has_failed |= error.is_map();
    failure
        .text
        .fill(error.get("data").get("error").or(error.get("message")));
}

/// Logfire writes Python's `None` as the text `null`.
fn take_unless_null<'a>(span: &mut SpanReader<'a>, key: &str) -> Raw<'a> {
    let value = span.take(key);
    if value.is("null") { Raw::NULL } else { value }
}

/// What the two spans of a streamed call have in common.
#[derive(PartialEq, Eq, Hash)]
struct StreamKey<'a> {
    parent: Option<SpanId>,
    input: Raw<'a>,
}

/// A streamed call leaves two spans side by side. The first ends when the stream opens, and the
/// second has the reply. This moves the reply to the first, so that the call counts once.
pub(super) fn join_streamed_calls(spans: &mut [SpanFacts<'_>]) {
    let mut open_streams: HashMap<StreamKey<'_>, VecDeque<usize>> = HashMap::default();
    for index in 0..spans.len() {
        let span = &spans[index];
        if span.role != Role::Model || !span.scope.starts_with("logfire.") {
            continue;
        }
        let key = StreamKey {
            parent: span.parent,
            input: span.model.input,
        };
        if span.name.starts_with(END_OF_STREAM) {
            if let Some(start) = open_streams.get_mut(&key).and_then(VecDeque::pop_front) {
                move_reply(spans, index, start);
            }
        } else if span.model.output_parts.is_none() && !span.failure.has_failed {
            open_streams.entry(key).or_default().push_back(index);
        }
    }
}

fn move_reply(spans: &mut [SpanFacts<'_>], from: usize, to: usize) {
    spans[from].role = Role::Other;
    let reply = mem::take(&mut spans[from].model);
    let failure = spans[from].failure;

    let call = &mut spans[to];
    call.failure = failure;
    call.model.output = reply.output;
    call.model.output_parts = reply.output_parts;
    call.model.usage.fill(reply.usage);
    call.model.response_id.fill(reply.response_id);
}
