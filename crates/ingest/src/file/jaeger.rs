//! The JSON that Jaeger's interface downloads, turned back into OTLP by the specification's mapping.

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value as Json;
use untaken_codec::proto::*;

use crate::Rejection;
use crate::batch::{Batch, Origin};
use crate::otlp::DecodeError;
use crate::otlp::json::{Shallow, list, number, parse, plain_value, string};

pub(super) fn add(trace: &Shallow<'_>, batch: &mut Batch) -> Result<(), DecodeError> {
    let processes = trace
        .get("processes")
        .and_then(|json| parse(json.get()).ok())
        .unwrap_or_default();
    let resources: HashMap<_, _> = processes
        .as_object()
        .into_iter()
        .flatten()
        .map(|(id, it)| (id.as_str(), resource(it)))
        .collect();
    for span in trace.list(&["spans"])? {
        let converted = parse(span.get()).and_then(|json| {
            let known = json["processID"]
                .as_str()
                .and_then(|id| resources.get(id))
                .cloned();
            let (scope, span) = convert(&json)?;
            Ok((
                Origin {
                    resource: known.unwrap_or_else(|| resource(&json["process"])),
                    scope: encoded(&scope),
                },
                span,
            ))
        });
        match converted {
            Ok((origin, span)) => batch.add_span(&origin, encoded(&span)),
            Err(rejection) => {
                batch.refuse(&Origin::default(), rejection, span.get().as_bytes(), false)
            }
        }
    }
    Ok(())
}

fn resource(process: &Json) -> Bytes {
    let mut attributes = tags(process, "tags").unwrap_or_default();
    attributes.push(KeyValue::new(
        "service.name",
        plain_value(&process["serviceName"]),
    ));
    encoded(&Resource { attributes })
}

fn convert(json: &Json) -> Result<(Scope, Span), Rejection> {
    let mut attributes = tags(json, "tags")?;
    let mut take = |key: &str| match attributes
        .extract_if(.., |tag| tag.key == key.as_bytes())
        .last()?
        .value?
        .value?
    {
        Value::Text(text) => Some(text),
        Value::Boolean(boolean) => Some(text(&boolean.to_string())),
        Value::Integer(integer) => Some(text(&integer.to_string())),
        _ => None,
    };
    let position = |names: &[&str], sent: Option<Bytes>| {
        sent.and_then(|sent| {
            names
                .iter()
                .position(|name| sent.eq_ignore_ascii_case(name.as_bytes()))
        })
        .unwrap_or(0) as i32
    };
    let scope = Scope {
        name: take("otel.scope.name")
            .or(take("otel.library.name"))
            .unwrap_or_default(),
        version: take("otel.scope.version")
            .or(take("otel.library.version"))
            .unwrap_or_default(),
        ..Scope::default()
    };
    let code = position(&Status::CODES, take("otel.status_code"));
    let status = Status {
        code: if take("error").is_some_and(|error| error == "true") {
            Status::ERROR
        } else {
            code
        },
        message: take("otel.status_description").unwrap_or_default(),
    };
    let kind = position(&Span::KINDS, take("span.kind"));
    let mut count = |key| {
        take(key)
            .and_then(|it| str::from_utf8(&it).ok()?.parse().ok())
            .unwrap_or(0)
    };
    let (dropped_attributes, dropped_events) = (
        count("otel.dropped_attributes_count"),
        count("otel.dropped_events_count"),
    );

    let references = json["references"].as_array().map_or(&[][..], Vec::as_slice);
    let in_trace = || {
        references
            .iter()
            .filter(|it| it["traceID"] == json["traceID"])
    };
    let parent = in_trace()
        .find(|it| it["refType"] == "CHILD_OF")
        .or(in_trace().next());
    let start = nanoseconds(json, "startTime")?;
    let span = Span {
        trace_id: id(&json["traceID"], 32).ok_or(Rejection::TraceId)?,
        span_id: id(&json["spanID"], 16).ok_or(Rejection::SpanId)?,
        parent_span_id: id(parent.map_or(&json["parentSpanID"], |it| &it["spanID"]), 16)
            .unwrap_or_default(),
        name: string(json, "operationName")?,
        kind,
        start,
        end: start.saturating_add(nanoseconds(json, "duration")?),
        attributes,
        dropped_attributes,
        events: list(json, "logs", event)?,
        dropped_events,
        status: Some(status),
        ..Span::default()
    };
    Ok((scope, span))
}

fn event(log: &Json) -> Result<Event, Rejection> {
    let mut attributes = tags(log, "fields")?;
    let name = match attributes
        .extract_if(.., |field| field.key == "event")
        .last()
        .and_then(|it| it.value?.value)
    {
        Some(Value::Text(name)) => name,
        _ => Bytes::new(),
    };
    Ok(Event {
        time: nanoseconds(log, "timestamp")?,
        name,
        attributes,
        dropped_attributes: 0,
    })
}

fn tags(json: &Json, key: &'static str) -> Result<Vec<KeyValue>, Rejection> {
    list(json, key, |tag| {
        Ok(KeyValue {
            key: string(tag, "key")?,
            value: Some(AnyValue {
                value: plain_value(&tag["value"]),
            }),
        })
    })
}

fn nanoseconds(json: &Json, microseconds: &'static str) -> Result<u64, Rejection> {
    Ok(number::<u64>(json, microseconds)?.saturating_mul(1000))
}

/// Jaeger leaves out an id's leading zeros.
fn id(json: &Json, digits: usize) -> Option<Bytes> {
    hex::decode(format!("{:0>digits$}", json.as_str()?))
        .ok()
        .map(Bytes::from)
}
