//! Amazon Bedrock AgentCore, whose distribution of OpenTelemetry moves a span's content into a log
//! record: `{"input": {"messages": […]}, "output": {"messages": […]}}`.
//!
//! Each message has a role, and as its content either the attributes of a span event or the text
//! of a span attribute. The name of that event or attribute is lost, so this dialect runs once the
//! span's role is known. It puts the events back for the `events` dialect to read.

use untaken_model::Role;
use untaken_privacy::Raw;

use crate::event::Event;
use crate::model_bodies::{read_request, read_response};
use crate::raw_values::new_list;
use crate::span_reader::SpanReader;
use crate::tool_values::unwrap_arguments;

/// A record keeps only the last event of each name, and not their order.
const EVENTS_IN_ORDER: [&str; 4] = [
    "gen_ai.user.message",
    "gen_ai.assistant.message",
    "gen_ai.tool.message",
    "gen_ai.choice",
];

pub(super) fn read(span: &mut SpanReader<'_>) {
    let Some(&record) = span.events.iter().find(|event| holds_content(event)) else {
        return;
    };
    let inputs = record.body.get("input").get("messages").items();
    let outputs = record.body.get("output").get("messages").items();
    if span.facts.has_only_logs && inputs.iter().any(|&message| is_call_of_tool(message)) {
        span.suggest_role(Role::Tool);
    }

    for name in EVENTS_IN_ORDER {
        for &message in inputs.iter().chain(outputs) {
            if event_name(message) == Some(name) {
                let body = message.get("content");
                span.events.push(Event {
                    name,
                    body,
                    ..record
                });
            }
        }
    }
    match span.role {
        Some(Role::Model) => read_model_call(span, inputs, outputs),
        Some(Role::Tool | Role::Observation) => read_tool_call(span, inputs, outputs),
        Some(Role::Agent) => span.facts.input.fill(first_text(inputs, "user")),
        _ => {}
    }
}

fn holds_content(event: &Event<'_>) -> bool {
    event.body.any(&["input", "output"]).has("messages")
}

/// Strands gives the id of a call only in the event of the tool's own span.
fn is_call_of_tool(message: Raw<'_>) -> bool {
    message.get("role").is("tool") && message.get("content").has("id")
}

/// Returns `None` unless the message was a span event.
fn event_name(message: Raw<'_>) -> Option<&'static str> {
    let content = message.get("content");
    if !content.is_map() {
        return None;
    }
    Some(
        match message.get("role").among(&["user", "tool", "assistant"])? {
            "user" => "gen_ai.user.message",
            "tool" => "gen_ai.tool.message",
            _ if content.has("message") => "gen_ai.choice",
            _ => "gen_ai.assistant.message",
        },
    )
}

fn first_text<'a>(messages: &[Raw<'a>], role: &str) -> Raw<'a> {
    for message in messages {
        let content = message.get("content");
        if message.get("role").is(role) && content.is_text() {
            return content;
        }
    }
    Raw::NULL
}

/// A whole request or response replaces the span's own messages, which have lost their text.
fn read_model_call<'a>(span: &mut SpanReader<'a>, inputs: &'a [Raw<'a>], outputs: &'a [Raw<'a>]) {
    let arena = span.arena;
    let input_on_span = std::mem::take(&mut span.input_messages);
    let request = first_text(inputs, "user").json(arena);
    if request.is_text() {
        let texts = inputs
            .iter()
            .copied()
            .filter(|message| message.get("content").is_text());
        span.input_messages = new_list(texts, arena).non_empty();
    } else {
        read_request(span, request);
    }
    span.input_messages.fill(input_on_span);
    span.facts
        .model
        .instructions
        .fill(first_text(inputs, "system"));

    // Plain text is not read as the reply: it may be one of the model's earlier turns, and it does
    // not show the reply's tool calls.
    let output_on_span = std::mem::take(&mut span.output_messages);
    let response = first_text(outputs, "assistant").json(arena);
    if !response.is_text() {
        read_response(span, response);
    }
    span.output_messages.fill(output_on_span);
}

fn read_tool_call<'a>(span: &mut SpanReader<'a>, inputs: &[Raw<'a>], outputs: &[Raw<'a>]) {
    let input = first_text(inputs, "user").json(span.arena);
    let output = first_text(outputs, "assistant");
    // With the latest GenAI conventions, Strands sends a tool's call and result as messages.
    if input.first().has("parts") {
        span.input_messages.fill(input);
        span.output_messages.fill(output);
        return;
    }
    let tool = &mut span.facts.tool;
    tool.arguments.fill(unwrap_arguments(input, span.arena));
    tool.result.fill(output);
}
