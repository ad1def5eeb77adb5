//! The facts that are sent as span events or log records instead of as attributes: exceptions,
//! policy verdicts, Untaken's SDK records, and the message events of the GenAI conventions.

use bumpalo::Bump;
use untaken_model::Role;
use untaken_privacy::Raw;
use untaken_vocabulary::payload;

use super::strands;
use crate::event::Event;
use crate::facts::{PolicyVerdict, SdkEvent, SpanFacts, SpanFailure};
use crate::messages::SENT_CONTENT_KEY;
use crate::raw_values::{new_list, new_map};
use crate::span_reader::SpanReader;

/// Some events only carry attributes that the sender kept off the span. This adds them to the
/// span's attributes, and must run before any dialect does.
pub(super) fn merge_attributes_into_span(span: &mut SpanReader<'_>) {
    let mut payload_attributes = Vec::new();
    for event in &span.events {
        match event.name {
            payload::EVENT => payload_attributes.extend_from_slice(event.attributes),
            "gen_ai.client.inference.operation.details" => span.attributes.append(event.attributes),
            _ => {}
        }
    }
    // A payload has the raw values, which take precedence over the summaries on the span.
    span.attributes.prepend(&payload_attributes);
    span.facts.payload_attributes = new_map(payload_attributes, span.arena).non_empty();
}

pub(super) fn read(span: &mut SpanReader<'_>) {
    let arena = span.arena;
    let facts = &mut span.facts;
    let mut inputs = Vec::new();
    let mut outputs = Vec::new();
    for event in &span.events {
        match event.name {
            "exception" => read_exception(&mut facts.failure, event),
            "gen_ai.tool.call.decision" => add_verdict(facts, event),
            payload::DRAW_EVENT => add_sdk_event(facts, payload::DRAW_EVENT, event),
            payload::EXPERIMENT_EVENT => add_sdk_event(facts, payload::EXPERIMENT_EVENT, event),
            "gen_ai.system.message" => inputs.push(input_message("system", event, arena)),
            "gen_ai.developer.message" => inputs.push(input_message("developer", event, arena)),
            "gen_ai.user.message" => inputs.push(input_message("user", event, arena)),
            "gen_ai.assistant.message" => inputs.push(input_message("assistant", event, arena)),
            "gen_ai.tool.message" => inputs.push(input_message("tool", event, arena)),
            "gen_ai.choice" => outputs.extend(output_message(event, arena)),
            _ => {}
        }
    }

    // A reply shows that a model was called, even if the span itself has not arrived.
    if facts.has_only_logs && !outputs.is_empty() {
        span.suggest_role(Role::Model);
    }
    if span.has_role(Role::Tool) {
        strands::read_tool_messages(span, &inputs, &outputs);
    } else {
        span.input_messages
            .fill(new_list(inputs, arena).non_empty());
        span.output_messages
            .fill(new_list(outputs, arena).non_empty());
    }
}

/// An exception's details replace those from the span's status and from earlier exceptions.
fn read_exception<'a>(failure: &mut SpanFailure<'a>, event: &Event<'a>) {
    failure.kind = event.get("exception.type").or(failure.kind);
    failure.text = event.get("exception.message").non_empty().or(failure.text);
}

fn add_verdict<'a>(facts: &mut SpanFacts<'a>, event: &Event<'a>) {
    facts.verdicts.push(PolicyVerdict {
        time: event.time,
        call_id: event.get("gen_ai.tool.call.id").or(facts.tool.call_id),
        name: event.get("gen_ai.tool.name").or(facts.tool.name),
        outcome: event.get("gen_ai.tool.call.decision.outcome"),
    });
}

fn add_sdk_event<'a>(facts: &mut SpanFacts<'a>, name: &'static str, event: &Event<'a>) {
    facts.sdk_events.push(SdkEvent {
        event: name,
        time: event.time,
        attributes: event.attributes.into(),
    });
}

/// Builds a message in OpenAI's chat form from an event.
fn input_message<'a>(role: &'static str, event: &Event<'a>, arena: &'a Bump) -> Raw<'a> {
    let fields = [
        ("role", role.into()),
        ("id", event.body.any(&["id", "tool_call_id"])),
        ("content", parse_content(event.body.get("content"), arena)),
        (SENT_CONTENT_KEY, sent_content(event)),
        ("tool_calls", event.body.get("tool_calls")),
    ];
    new_map(
        fields.into_iter().filter(|(_, value)| value.is_some()),
        arena,
    )
}

/// Returns null unless the content is text, which [`parse_content`] may take for JSON.
fn sent_content<'a>(event: &Event<'a>) -> Raw<'a> {
    let content = event.body.get("content");
    if content.is_text() && !content.is("<elided>") {
        content
    } else {
        Raw::NULL
    }
}

fn output_message<'a>(event: &Event<'a>, arena: &'a Bump) -> Option<Raw<'a>> {
    let message = event.body.any(&["message", "content"]);
    parse_content(message, arena).some()
}

/// Strands sends content as JSON text. ADK sends a placeholder when content capture is off.
fn parse_content<'a>(content: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    if content.is("<elided>") {
        Raw::NULL
    } else {
        content.json(arena)
    }
}
