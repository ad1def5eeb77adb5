//! Span events and log records, which carry the same things under the same names.

use bumpalo::Bump;
use bytes::Bytes;
use untaken_codec::proto::{LogRecord, Value};
use untaken_codec::{Records, proto as otlp};
use untaken_model::{Role, SpanId};
use untaken_privacy::Raw;
use untaken_vocabulary::payload;

use crate::attributes::{self, Attribute, list, object, text};
use crate::messages::{self, Speaker};
use crate::reading::Reading;
use crate::{Evaluation, Note, Part, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub(super) name: &'a str,
    pub(super) time: u64,
    attributes: &'a [Attribute<'a>],
    body: Raw<'a>,
}

impl<'a> Event<'a> {
    pub(super) fn of_span(event: &'a otlp::Event, arena: &'a Bump) -> Self {
        let attributes = attributes::slice(&event.attributes, arena);
        Self {
            name: text(&event.name, arena),
            time: event.time,
            attributes,
            body: attributes.into(),
        }
    }

    pub(super) fn of_log(log: &'a LogRecord, arena: &'a Bump) -> Self {
        Self {
            name: text(name_of(log), arena),
            time: if log.time == 0 {
                log.observed_time
            } else {
                log.time
            },
            attributes: attributes::slice(&log.attributes, arena),
            body: attributes::value(
                log.body.as_ref().and_then(|body| body.value.as_ref()),
                arena,
            )
            .json(arena),
        }
    }

    pub(super) fn get(&self, key: &str) -> Raw<'a> {
        Raw::from(self.attributes).get(key).or(self.body.get(key))
    }
}

fn name_of(log: &LogRecord) -> &Bytes {
    match log
        .attributes
        .iter()
        .find(|it| it.key == "event.name")
        .and_then(|it| it.value())
    {
        Some(Value::Text(name)) if log.event_name.is_empty() => name,
        _ => &log.event_name,
    }
}

pub fn is_evaluation(log: &LogRecord) -> bool {
    name_of(log) == payload::EVALUATION_EVENT
}

/// A run's notes and scores. They stand apart from the steps, since one may come weeks after its span.
pub fn evaluations<'a>(records: &'a Records, arena: &'a Bump) -> Vec<Evaluation<'a>> {
    let of_logs = records.logs.iter().filter(|log| is_evaluation(log));
    let of_logs = of_logs.map(|log| (SpanId::from_bytes(&log.span_id), Event::of_log(log, arena)));
    let of_spans = records.spans.iter().flat_map(|record| {
        let events = record
            .span
            .events
            .iter()
            .filter(|event| event.name == payload::EVALUATION_EVENT);
        events.map(|event| (Some(record.id), Event::of_span(event, arena)))
    });
    let evaluation = |(span, it): (_, Event<'a>)| Evaluation {
        span,
        time: it.time,
        attributes: it.attributes.into(),
    };
    of_logs.chain(of_spans).map(evaluation).collect()
}

/// Some events only carry attributes that the sender kept off the span. Raw values outrank the span's summaries.
pub(super) fn merge_attributes(span: &mut Reading<'_>) {
    let payloads = span
        .events
        .iter()
        .filter(|event| event.name == payload::EVENT);
    let payload: Vec<_> = payloads
        .flat_map(|event| event.attributes)
        .copied()
        .collect();
    span.attributes.prepend(&payload);
    span.step.payload = object(payload, span.arena).non_empty();
    for event in span
        .events
        .iter()
        .filter(|event| event.name == "gen_ai.client.inference.operation.details")
    {
        span.attributes.append(event.attributes);
    }
}

pub(super) fn read(span: &mut Reading<'_>) {
    let arena = span.arena;
    let (mut input, mut output) = (Vec::new(), Vec::new());
    for event in &span.events {
        let role = match event.name {
            "exception" => {
                let fault = &mut span.step.fault;
                fault.kind = event.get("exception.type").or(fault.kind);
                fault.text = event.get("exception.message").non_empty().or(fault.text);
                continue;
            }
            "gen_ai.tool.call.decision" => {
                span.step.verdicts.push(Verdict {
                    time: event.time,
                    call_id: event.get("gen_ai.tool.call.id").or(span.step.tool.call_id),
                    name: event.get("gen_ai.tool.name").or(span.step.tool.name),
                    outcome: event.get("gen_ai.tool.call.decision.outcome"),
                });
                continue;
            }
            name if let Some(&name) = [payload::DRAW_EVENT, payload::EXPERIMENT_EVENT]
                .iter()
                .find(|&&it| it == name) =>
            {
                span.step.notes.push(Note {
                    event: name,
                    time: event.time,
                    attributes: event.attributes.into(),
                });
                continue;
            }
            "gen_ai.choice" => {
                output.extend(
                    content(
                        event.body.get("message").or(event.body.get("content")),
                        arena,
                    )
                    .some(),
                );
                continue;
            }
            "gen_ai.user.message" => "user",
            "gen_ai.assistant.message" => "assistant",
            "gen_ai.tool.message" => "tool",
            _ => continue,
        };
        let fields = [
            ("content", content(event.body.get("content"), arena)),
            ("tool_calls", event.body.get("tool_calls")),
        ];
        input.push(object(
            [("role", role.into()), ("id", event.body.get("id"))]
                .into_iter()
                .chain(fields),
            arena,
        ));
    }
    if span.step.is_missing && !output.is_empty() {
        span.suggest(Role::Model);
    }
    if span.is(Role::Tool) {
        read_strands_tool(span, &input, &output);
    } else {
        span.input.fill(list(input, arena).non_empty());
        span.output.fill(list(output, arena).non_empty());
    }
}

/// Strands sends content as JSON text, and ADK a placeholder when content is off.
fn content<'a>(content: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    if content.is("<elided>") {
        Raw::NULL
    } else {
        content.json(arena)
    }
}

/// Strands describes a tool's span as if it were a model's: the arguments are its input, and the result its output.
fn read_strands_tool<'a>(span: &mut Reading<'a>, input: &[Raw<'a>], output: &[Raw<'a>]) {
    let tool = &mut span.step.tool;
    tool.arguments.fill(
        input
            .first()
            .map_or(Raw::NULL, |message| message.get("content")),
    );
    tool.result
        .fill(output.first().copied().unwrap_or_default());
    if tool.arguments.is_null() || tool.result.is_null() {
        for part in [span.input, span.output]
            .iter()
            .flat_map(|it| messages::parts(it.json(span.arena), Speaker::Model, span.arena))
        {
            match part {
                Part::Call { arguments, .. } => tool.arguments.fill(arguments),
                Part::Result { value, .. } => tool.result.fill(value),
                Part::User(_) | Part::Reply(_) => {}
            }
        }
    }
}
