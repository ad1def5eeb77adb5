//! Converts the JSON form of each OTLP message to its protobuf form.
//!
//! A field of the wrong type causes its record to be rejected. The exceptions are attribute values
//! and minor fields such as flags, which are not worth losing a record for.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde_json::Value as Json;
use untaken_codec::Rejection;
use untaken_codec::proto::{
    AnyValue, Array, Event, KeyValue, Link, LogRecord, Map, Resource, Scope, Span, Status, Value,
};

use super::json_fields::{
    enum_field, field, float, id_field, integer, list_field, number_field, plain_value,
    string_field,
};

pub(super) fn resource(json: &Json) -> Result<Resource, Rejection> {
    Ok(Resource {
        attributes: attributes(json)?,
    })
}

pub(super) fn scope(json: &Json) -> Result<Scope, Rejection> {
    Ok(Scope {
        name: string_field(json, "name")?,
        version: string_field(json, "version")?,
        attributes: attributes(json)?,
    })
}

pub(super) fn span(json: &Json) -> Result<Span, Rejection> {
    Ok(Span {
        trace_id: id_field(json, "traceId").ok_or(Rejection::InvalidTraceId)?,
        span_id: id_field(json, "spanId").ok_or(Rejection::InvalidSpanId)?,
        parent_span_id: id_field(json, "parentSpanId").ok_or(Rejection::InvalidParentId)?,
        trace_state: string_field(json, "traceState")?,
        name: string_field(json, "name")?,
        kind: enum_field(json, "kind", &Span::KIND_NAMES),
        start: number_field(json, "startTimeUnixNano")?,
        end: number_field(json, "endTimeUnixNano")?,
        attributes: attributes(json)?,
        dropped_attributes: number_field(json, "droppedAttributesCount")?,
        events: list_field(json, "events", event)?,
        dropped_events: number_field(json, "droppedEventsCount")?,
        links: list_field(json, "links", link)?,
        dropped_links: number_field(json, "droppedLinksCount").unwrap_or_default(),
        flags: number_field(json, "flags").unwrap_or_default(),
        status: status_of_span(json)?,
    })
}

fn status_of_span(span: &Json) -> Result<Option<Status>, Rejection> {
    let Some(json) = field(span, "status") else {
        return Ok(None);
    };
    Ok(Some(Status {
        message: string_field(json, "message")?,
        code: enum_field(json, "code", &Status::CODE_NAMES),
    }))
}

fn event(json: &Json) -> Result<Event, Rejection> {
    Ok(Event {
        time: number_field(json, "timeUnixNano")?,
        name: string_field(json, "name")?,
        attributes: attributes(json)?,
        dropped_attributes: number_field(json, "droppedAttributesCount")?,
    })
}

fn link(json: &Json) -> Result<Link, Rejection> {
    Ok(Link {
        trace_id: id_field(json, "traceId").unwrap_or_default(),
        span_id: id_field(json, "spanId").unwrap_or_default(),
        trace_state: string_field(json, "traceState").unwrap_or_default(),
        attributes: attributes(json)?,
        dropped_attributes: number_field(json, "droppedAttributesCount").unwrap_or_default(),
        flags: number_field(json, "flags").unwrap_or_default(),
    })
}

pub(super) fn log_record(json: &Json) -> Result<LogRecord, Rejection> {
    Ok(LogRecord {
        time: number_field(json, "timeUnixNano")?,
        severity_number: enum_field(json, "severityNumber", &[]),
        severity_text: string_field(json, "severityText")?,
        body: field(json, "body").map(any_value),
        attributes: attributes(json)?,
        dropped_attributes: number_field(json, "droppedAttributesCount")?,
        trace_id: id_field(json, "traceId").ok_or(Rejection::InvalidTraceId)?,
        span_id: id_field(json, "spanId").unwrap_or_default(),
        flags: number_field(json, "flags").unwrap_or_default(),
        observed_time: number_field(json, "observedTimeUnixNano")?,
        event_name: string_field(json, "eventName")?,
    })
}

pub(crate) fn attributes(message: &Json) -> Result<Vec<KeyValue>, Rejection> {
    list_field(message, "attributes", key_value)
}

fn key_value(json: &Json) -> Result<KeyValue, Rejection> {
    Ok(KeyValue {
        key: string_field(json, "key")?,
        value: field(json, "value").map(any_value),
    })
}

/// Returns `None` if the JSON is not of the type that the function converts.
type ConvertValue = fn(&Json) -> Option<Value>;

/// The keys that say which type a value has, as in `{"intValue": "5"}`.
const VALUE_TYPES: [(&str, ConvertValue); 7] = [
    ("intValue", int_value),
    ("doubleValue", double_value),
    ("arrayValue", array_value),
    ("kvlistValue", map_value),
    ("bytesValue", bytes_value),
    ("stringValue", plain_value),
    ("boolValue", plain_value),
];

/// This never fails. A value that is not of its stated type, or that is not wrapped in an object at
/// all, is kept as the plain JSON that it is.
fn any_value(json: &Json) -> AnyValue {
    if !json.is_object() {
        let value = plain_value(json);
        return AnyValue { value };
    }
    for (key, convert) in VALUE_TYPES {
        if let Some(content) = field(json, key) {
            let value = convert(content).or_else(|| plain_value(content));
            return AnyValue { value };
        }
    }
    AnyValue { value: None }
}

fn int_value(json: &Json) -> Option<Value> {
    integer(json).map(Value::Integer)
}

fn double_value(json: &Json) -> Option<Value> {
    float(json).map(Value::Float)
}

fn array_value(json: &Json) -> Option<Value> {
    let values = list_field(json, "values", |item| Ok(any_value(item))).ok()?;
    Some(Value::Array(Array { values }))
}

fn map_value(json: &Json) -> Option<Value> {
    let values = list_field(json, "values", key_value).ok()?;
    Some(Value::Map(Map { values }))
}

/// Protobuf's JSON mapping allows both base64 alphabets, with or without padding.
fn bytes_value(json: &Json) -> Option<Value> {
    let base64 = json.as_str()?.trim_end_matches('=');
    let bytes = match BASE64_STANDARD_NO_PAD.decode(base64) {
        Ok(bytes) => bytes,
        Err(_) => BASE64_URL_SAFE_NO_PAD.decode(base64).ok()?,
    };
    Some(Value::Binary(bytes.into()))
}
