//! OpenTelemetry spans and log records that were written out as plain JSON objects.
//!
//! There is no standard for this. Python's console exporter, any-agent, Strands, CloudWatch, MLflow
//! and Phoenix all hold the same fields under slightly different names, so one reader knows them all.

use bytes::Bytes;
use serde_json::Value as Json;
use untaken_codec::proto::{
    AnyValue, KeyValue, Link, LogRecord, RecordKind, Resource, Scope, Span, Status, encode,
    text_bytes,
};
use untaken_model::{RunId, SpanId};

use super::fields::{
    decoded, elements, entries, first_of, is_blank, text_of, to_attributes, to_structured_value,
};
use super::{Form, FormError};
use crate::batch::Origin;
use crate::file::draft::{DraftSpan, parse_time};
use crate::file::ids::{read_run_id, read_span_id};
use crate::file::sink::Sink;
use crate::otlp::json_fields::{LazyObject, enum_field, key_matches, number_field};
use crate::otlp::json_messages;

const TRACE_ID: &[&str] = &[
    "context/traceId",
    "context.trace_id",
    "traceId",
    "_spanContext/traceId",
];
const SPAN_ID: &[&str] = &[
    "context/spanId",
    "context.span_id",
    "spanId",
    "_spanContext/spanId",
    "id",
];
const PARENT_ID: &[&str] = &[
    "parentSpanId",
    "parentId",
    "parent/spanId",
    "parentSpanContext/spanId",
];
const START: &[&str] = &["startTimeUnixNano", "startTime", "startTimeNs"];
const END: &[&str] = &["endTimeUnixNano", "endTime", "endTimeNs"];
const EVENT_TIME: &[&str] = &["timeUnixNano", "timestamp", "time", "observedTimeUnixNano"];
const SCOPE: &[&str] = &["scope", "instrumentationScope", "instrumentationLibrary"];

/// Other tools' records have ids, a name and times too, but keep what happened in fields like these.
const FOREIGN_CONTENT_KEYS: [&str; 7] = [
    "input",
    "inputs",
    "output",
    "outputs",
    "meta",
    "spanData",
    "spanAttributes",
];

/// OTLP's flags for "it is known whether the parent is remote" and "it is".
const REMOTE_PARENT_FLAGS: u32 = 0x300;

pub(super) struct SpanDump;

impl Form for SpanDump {
    fn name(&self) -> &'static str {
        "an OpenTelemetry span"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_ids = (item.has("traceId") && item.has("spanId"))
            || item.has("_spanContext")
            || item
                .get("context")
                .and_then(LazyObject::new)
                .is_some_and(|context| context.has("spanId"));
        has_ids
            && item.has("name")
            && START.iter().any(|key| item.has(key))
            && (item.has("attributes") || !FOREIGN_CONTENT_KEYS.iter().any(|key| item.has(key)))
            && !item.has("messages")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let draft = convert_span(&item)?;
        sink.note_loose_span(draft.run_id);
        add_span(&item, &draft, sink)
    }
}

/// Adds a span that [`convert_span`] made from `item`, with the log records that `item` holds.
pub(super) fn add_span(
    item: &Json,
    draft: &DraftSpan,
    sink: &mut Sink<'_>,
) -> Result<(), FormError> {
    // A call that has not ended has no status yet, and must not read as a success.
    if draft.span.end == 0 {
        sink.add_missing_span(draft.run_id, draft.id);
        return Ok(());
    }
    let has_foreign_content = |(key, value): (&String, &Json)| {
        FOREIGN_CONTENT_KEYS
            .iter()
            .any(|known| key_matches(key, known))
            && !is_blank(value)
    };
    if entries(item).any(has_foreign_content) {
        sink.add_gap(draft.run_id);
    }

    let origin = read_origin(item)?;
    for event in events(item).iter().filter(|event| is_log_record(event)) {
        add_log(event, draft.run_id, Some(draft.id), &origin, sink)?;
    }
    sink.add_span(&origin, draft);
    Ok(())
}

pub(super) fn convert_span(item: &Json) -> Result<DraftSpan, FormError> {
    let run_id = read_run_id(first_of(item, TRACE_ID)).ok_or(FormError::BadField("trace_id"))?;
    let parent = read_span_id(first_of(item, PARENT_ID));
    let id = read_span_id(first_of(item, SPAN_ID)).ok_or(FormError::BadField("span_id"))?;
    let mut draft = DraftSpan::new(run_id, id, parent, text_of(item, &["name"]));

    let start = read_time(first_of(item, START)).ok_or(FormError::BadField("start_time"))?;
    draft.set_times(start, read_time(first_of(item, END)).unwrap_or(0));
    let span = &mut draft.span;
    span.kind = enum_field(item, "kind", &Span::KIND_NAMES);
    span.status = Some(read_status(item));
    span.attributes = read_attributes(item)?;
    span.dropped_attributes = number_field(item, "droppedAttributesCount").unwrap_or_default();
    span.dropped_events = number_field(item, "droppedEventsCount").unwrap_or_default();
    for link in elements(&item["links"]) {
        span.links.extend(read_link(link));
    }
    if first_of(item, &["parent/isRemote", "parentSpanContext/isRemote"]) == true {
        span.flags = REMOTE_PARENT_FLAGS;
    } else {
        span.flags = number_field(item, "flags").unwrap_or_default();
    }

    for event in events(item).iter().filter(|event| !is_log_record(event)) {
        let time = read_time(first_of(event, EVENT_TIME)).unwrap_or(start);
        let name = text_of(event, &["name", "eventName"]);
        draft.add_event(name, time, read_attributes(event)?);
    }
    Ok(draft)
}

fn events(item: &Json) -> &[Json] {
    elements(first_of(item, &["events", "spanEvents"]))
}

/// Strands lists a span's log records among its events. Only they have a body.
fn is_log_record(event: &Json) -> bool {
    !is_blank(&event["body"])
}

/// JavaScript's SDK gives a time as a pair of seconds and nanoseconds.
fn read_time(json: &Json) -> Option<u64> {
    match elements(json) {
        [seconds, nanoseconds] => seconds
            .as_u64()?
            .checked_mul(1_000_000_000)?
            .checked_add(nanoseconds.as_u64()?),
        _ => parse_time(json),
    }
}

fn read_status(item: &Json) -> Status {
    let code = first_of(
        item,
        &["status/code", "status/statusCode", "statusCode", "status"],
    );
    let message = text_of(
        item,
        &["status/message", "status/description", "statusMessage"],
    );
    let fields = Json::from_iter([("code", code.clone())]);
    Status {
        code: enum_field(&fields, "code", &Status::CODE_NAMES),
        message: text_bytes(message),
    }
}

/// The attributes are an object, the JSON text of one, or OTLP's list of keys and values.
fn read_attributes(owner: &Json) -> Result<Vec<KeyValue>, FormError> {
    match decoded(&owner["attributes"]).as_ref() {
        Json::Null => Ok(Vec::new()),
        object @ Json::Object(_) => Ok(to_attributes(object)),
        Json::Array(_) => Ok(json_messages::attributes(owner)?),
        _ => Err(FormError::BadField("attributes")),
    }
}

fn read_link(link: &Json) -> Option<Link> {
    Some(Link {
        trace_id: Bytes::copy_from_slice(&read_run_id(first_of(link, TRACE_ID))?.0),
        span_id: Bytes::copy_from_slice(&read_span_id(first_of(link, SPAN_ID))?.0),
        attributes: read_attributes(link).ok()?,
        ..Link::default()
    })
}

fn read_origin(item: &Json) -> Result<Origin, FormError> {
    let resource = &item["resource"];
    let attributes = if resource.get("attributes").is_some() {
        read_attributes(resource)?
    } else {
        to_attributes(resource)
    };
    let scope = first_of(item, SCOPE);
    let scope = Scope {
        name: text_bytes(text_of(scope, &["name"])),
        version: text_bytes(text_of(scope, &["version"])),
        ..Scope::default()
    };
    Ok(Origin {
        resource: encode(&Resource { attributes }),
        scope: encode(&scope),
    })
}

/// The log records that go with such spans, and that often hold their messages.
pub(super) struct LogDump;

impl Form for LogDump {
    fn name(&self) -> &'static str {
        "an OpenTelemetry log record"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_log_field =
            item.has("severityNumber") || (item.has("body") && item.has("attributes"));
        has_log_field && (item.has("traceId") || item.has("resource")) && !item.has("messages")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        // The batch says what becomes of a record that has no trace.
        let run_id = read_run_id(first_of(&item, &["traceId"])).unwrap_or(RunId([0; 16]));
        let span_id = read_span_id(first_of(&item, &["spanId"]));
        add_log(&item, run_id, span_id, &read_origin(&item)?, sink)
    }
}

fn add_log(
    item: &Json,
    run_id: RunId,
    span_id: Option<SpanId>,
    origin: &Origin,
    sink: &mut Sink<'_>,
) -> Result<(), FormError> {
    let span_id = span_id.map(|id| Bytes::copy_from_slice(&id.0));
    let log = LogRecord {
        time: read_time(first_of(item, EVENT_TIME)).unwrap_or(0),
        severity_number: enum_field(item, "severityNumber", &[]),
        body: Some(AnyValue {
            value: to_structured_value(&item["body"]),
        }),
        attributes: read_attributes(item)?,
        trace_id: Bytes::copy_from_slice(&run_id.0),
        span_id: span_id.unwrap_or_default(),
        event_name: text_bytes(text_of(item, &["eventName"])),
        ..LogRecord::default()
    };
    sink.batch()
        .add_record(RecordKind::Log, origin, encode(&log));
    Ok(())
}
