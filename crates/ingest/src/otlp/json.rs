//! OTLP JSON, turned into protobuf record by record.
//!
//! It also takes what protobuf's own JSON mapping allows and OTLP does not, since converters write it: base64 ids, enum
//! names and `snake_case` keys. Errors are worded here, because serde's would quote the offending value.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use untaken_codec::id_bytes;
use untaken_codec::proto::*;
use untaken_privacy::{long, mend_json};

use super::{DecodeError, Signal};
use crate::Rejection;
use crate::batch::{Batch, Origin};

type Checked<T> = Result<T, Rejection>;

/// The keys that hold a request's resources. `batches` is Tempo's.
pub(crate) const RESOURCE_KEYS: [(&str, Signal); 4] = [
    ("resourceSpans", Signal::Traces),
    ("batches", Signal::Traces),
    ("resourceLogs", Signal::Logs),
    ("resourceMetrics", Signal::Metrics),
];

pub(crate) fn same_key(sent: &str, camel_case: &str) -> bool {
    let letters = sent
        .bytes()
        .filter(|&byte| byte != b'_')
        .map(|byte| byte.to_ascii_lowercase());
    sent == camel_case
        || sent.len() > camel_case.len()
            && letters.eq(camel_case.bytes().map(|it| it.to_ascii_lowercase()))
}

pub(super) fn decode(expected: Signal, body: &[u8], batch: &mut Batch) -> Result<(), DecodeError> {
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    if text.trim().is_empty() {
        return Ok(());
    }
    let request =
        serde_json::from_str(&text).map_err(|error| DecodeError::Json(error.to_string()))?;
    let request = Shallow::new(request, "the request")?;
    let present = || {
        RESOURCE_KEYS
            .into_iter()
            .filter(|(key, _)| request.get(key).is_some())
    };
    match (
        present().find(|&(_, signal)| signal == expected),
        present().next(),
    ) {
        (Some((key, _)), _) => request
            .list(&[key])?
            .into_iter()
            .try_for_each(|it| add_resource(expected, it, batch)),
        (None, Some((_, found))) => Err(DecodeError::WrongSignal { expected, found }),
        (None, None) => Ok(()),
    }
}

/// Adds one member of `resourceSpans` or `resourceLogs`.
pub(crate) fn add_resource(
    signal: Signal,
    json: &RawValue,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    let (scope_keys, record_key): (&[_], _) = match signal {
        Signal::Traces => (&["scopeSpans", "instrumentationLibrarySpans"], "spans"),
        Signal::Logs => (&["scopeLogs", "instrumentationLibraryLogs"], "logRecords"),
        Signal::Metrics => return Ok(()),
    };
    let parent = Shallow::new(json, "a resource's entry")?;
    let resource = convert(parent.get("resource"), |json| {
        Ok(Resource {
            attributes: attributes(json, "attributes")?,
        })
    });
    for scope in parent.list(scope_keys)? {
        let parent = Shallow::new(scope, "a scope's entry")?;
        let scope = convert(
            parent.get("scope").or(parent.get("instrumentationLibrary")),
            self::scope,
        );
        let origin = resource.clone().and_then(|resource| {
            Ok(Origin {
                resource,
                scope: scope?,
            })
        });
        for record in parent.list(&[record_key])? {
            let is_log = signal == Signal::Logs;
            let encoded = if is_log {
                convert(Some(record), log)
            } else {
                convert(Some(record), span)
            };
            match (&origin, encoded) {
                (Ok(origin), Ok(encoded)) if is_log => batch.add_log(origin, encoded),
                (Ok(origin), Ok(encoded)) => batch.add_span(origin, encoded),
                (Ok(origin), Err(rejection)) => {
                    batch.refuse(origin, rejection, record.get().as_bytes(), is_log)
                }
                (Err(rejection), _) => batch.refuse(
                    &Origin::default(),
                    *rejection,
                    record.get().as_bytes(),
                    is_log,
                ),
            }
        }
    }
    Ok(())
}

/// An object whose members have not been parsed yet.
pub(crate) struct Shallow<'j>(BTreeMap<String, Option<&'j RawValue>>);

impl<'j> Shallow<'j> {
    pub(crate) fn new(json: &'j RawValue, what: &'static str) -> Result<Self, DecodeError> {
        serde_json::from_str(json.get())
            .map(Self)
            .map_err(|_| DecodeError::Shape(what, "an object"))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'j RawValue> {
        *self.0.iter().find(|(sent, _)| same_key(sent, key))?.1
    }

    /// The array under the first of `keys` that is present.
    pub(crate) fn list(&self, keys: &[&'static str]) -> Result<Vec<&'j RawValue>, DecodeError> {
        let Some((key, json)) = keys.iter().find_map(|&key| Some((key, self.get(key)?))) else {
            return Ok(Vec::new());
        };
        serde_json::from_str(json.get()).map_err(|_| DecodeError::Shape(key, "an array"))
    }
}

/// The syntax has been checked already, so what remains to fail is the depth or a number's range.
pub(crate) fn parse(json: &str) -> Checked<Json> {
    let too_deep = |error: serde_json::Error| error.to_string().starts_with("recursion limit");
    serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&mend_json(json)))
        .map_err(|it| {
            if too_deep(it) {
                Rejection::TooDeep
            } else {
                Rejection::Malformed
            }
        })
}

fn convert<M: prost::Message>(
    json: Option<&RawValue>,
    to_message: fn(&Json) -> Checked<M>,
) -> Checked<Bytes> {
    json.map_or(Ok(Bytes::new()), |json| {
        Ok(encoded(&to_message(&parse(json.get())?)?))
    })
}

pub(super) fn scope(json: &Json) -> Checked<Scope> {
    Ok(Scope {
        name: string(json, "name")?,
        version: string(json, "version")?,
        attributes: attributes(json, "attributes")?,
    })
}

pub(super) fn span(json: &Json) -> Checked<Span> {
    let status = |json| {
        Ok(Status {
            message: string(json, "message")?,
            code: named(json, "code", &Status::CODES),
        })
    };
    Ok(Span {
        trace_id: id(json, "traceId").ok_or(Rejection::TraceId)?,
        span_id: id(json, "spanId").ok_or(Rejection::SpanId)?,
        parent_span_id: id(json, "parentSpanId").ok_or(Rejection::ParentId)?,
        trace_state: string(json, "traceState")?,
        name: string(json, "name")?,
        kind: named(json, "kind", &Span::KINDS),
        start: number(json, "startTimeUnixNano")?,
        end: number(json, "endTimeUnixNano")?,
        attributes: attributes(json, "attributes")?,
        dropped_attributes: number(json, "droppedAttributesCount")?,
        events: list(json, "events", event)?,
        dropped_events: number(json, "droppedEventsCount")?,
        links: list(json, "links", link)?,
        dropped_links: number(json, "droppedLinksCount").unwrap_or_default(),
        flags: number(json, "flags").unwrap_or_default(),
        status: field(json, "status").map(status).transpose()?,
    })
}

fn event(json: &Json) -> Checked<Event> {
    Ok(Event {
        time: number(json, "timeUnixNano")?,
        name: string(json, "name")?,
        attributes: attributes(json, "attributes")?,
        dropped_attributes: number(json, "droppedAttributesCount")?,
    })
}

fn link(json: &Json) -> Checked<Link> {
    let id = |key| id(json, key).unwrap_or_default();
    Ok(Link {
        trace_id: id("traceId"),
        span_id: id("spanId"),
        trace_state: string(json, "traceState").unwrap_or_default(),
        attributes: attributes(json, "attributes")?,
        dropped_attributes: number(json, "droppedAttributesCount").unwrap_or_default(),
        flags: number(json, "flags").unwrap_or_default(),
    })
}

fn log(json: &Json) -> Checked<LogRecord> {
    Ok(LogRecord {
        time: number(json, "timeUnixNano")?,
        severity_number: named(json, "severityNumber", &[]),
        severity_text: string(json, "severityText")?,
        body: field(json, "body").map(any_value),
        attributes: attributes(json, "attributes")?,
        dropped_attributes: number(json, "droppedAttributesCount")?,
        trace_id: id(json, "traceId").ok_or(Rejection::TraceId)?,
        span_id: id(json, "spanId").unwrap_or_default(),
        flags: number(json, "flags").unwrap_or_default(),
        observed_time: number(json, "observedTimeUnixNano")?,
        event_name: string(json, "eventName")?,
    })
}

pub(super) fn attributes(json: &Json, key: &'static str) -> Checked<Vec<KeyValue>> {
    list(json, key, |json| {
        Ok(KeyValue {
            key: string(json, "key")?,
            value: field(json, "value").map(any_value),
        })
    })
}

/// A value that does not fit its tag is kept as the JSON that it is, and so never costs the span.
fn any_value(json: &Json) -> AnyValue {
    let Some(object) = json.as_object() else {
        return AnyValue {
            value: plain_value(json),
        };
    };
    let tagged = |tag| {
        object
            .iter()
            .find(|(sent, value)| same_key(sent, tag) && !value.is_null())
            .map(|(_, value)| value)
    };
    let value = if let Some(value) = tagged("intValue") {
        integer(value)
            .map(Value::Integer)
            .or_else(|| plain_value(value))
    } else if let Some(value) = tagged("doubleValue") {
        value
            .as_f64()
            .or_else(|| value.as_str()?.parse().ok())
            .map(Value::Float)
            .or_else(|| plain_value(value))
    } else if let Some(value) = tagged("arrayValue") {
        let array = list(value, "values", |json| Ok(any_value(json)));
        array
            .map(|values| Value::Array(Array { values }))
            .ok()
            .or_else(|| plain_value(value))
    } else if let Some(value) = tagged("kvlistValue") {
        attributes(value, "values")
            .map(|values| Value::Map(Map { values }))
            .ok()
            .or_else(|| plain_value(value))
    } else if let Some(value) = tagged("bytesValue") {
        let bytes = value.as_str().and_then(|text| {
            // Protobuf's mapping allows both alphabets, with padding or without.
            let text = text.trim_end_matches('=');
            BASE64_STANDARD_NO_PAD
                .decode(text)
                .or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text))
                .ok()
        });
        bytes
            .map(|bytes| Value::Binary(bytes.into()))
            .or_else(|| plain_value(value))
    } else {
        tagged("stringValue")
            .or(tagged("boolValue"))
            .and_then(plain_value)
    };
    AnyValue { value }
}

/// Ordinary JSON as an attribute's value. Arrays and objects become JSON text.
pub(crate) fn plain_value(json: &Json) -> Option<Value> {
    match json {
        Json::Null => None,
        Json::Bool(boolean) => Some(Value::Boolean(*boolean)),
        Json::Number(number) => number
            .as_i64()
            .map(Value::Integer)
            .or(number.as_f64().map(Value::Float)),
        Json::String(string) => Some(Value::Text(text(long::digits(json).unwrap_or(string)))),
        Json::Array(_) | Json::Object(_) => Some(Value::Text(long::to_string(json).into())),
    }
}

fn field<'j>(json: &'j Json, key: &str) -> Option<&'j Json> {
    json.as_object()?
        .iter()
        .find(|(sent, value)| same_key(sent, key) && !value.is_null())
        .map(|(_, value)| value)
}

pub(crate) fn list<T>(
    json: &Json,
    key: &'static str,
    each: impl FnMut(&Json) -> Checked<T>,
) -> Checked<Vec<T>> {
    field(json, key).map_or(Ok(Vec::new()), |it| {
        it.as_array()
            .ok_or(Rejection::WrongType(key))?
            .iter()
            .map(each)
            .collect()
    })
}

pub(crate) fn string(json: &Json, key: &'static str) -> Checked<Bytes> {
    field(json, key).map_or(Ok(Bytes::new()), |it| {
        it.as_str().map(text).ok_or(Rejection::WrongType(key))
    })
}

fn integer(json: &Json) -> Option<i64> {
    let whole = |float: f64| {
        (float.fract() == 0.0 && float.abs() < i64::MAX as f64).then_some(float as i64)
    };
    match json.as_str() {
        Some(text) => text.parse().ok().or_else(|| whole(text.parse().ok()?)),
        None => json.as_i64().or_else(|| whole(json.as_f64()?)),
    }
}

pub(crate) fn number<N: TryFrom<i128> + Default>(json: &Json, key: &'static str) -> Checked<N> {
    let unsigned = |json: &Json| {
        json.as_u64()
            .or_else(|| json.as_str()?.parse().ok())
            .map(i128::from)
    };
    let fitting = |json| {
        unsigned(json)
            .or_else(|| integer(json).map(i128::from))?
            .try_into()
            .ok()
    };
    field(json, key).map_or(Ok(N::default()), |it| {
        fitting(it).ok_or(Rejection::WrongType(key))
    })
}

/// An enum, by its number or by a name that ends in one of `names`.
fn named(json: &Json, key: &str, names: &[&str]) -> i32 {
    let by_name = |sent: &str| {
        names
            .iter()
            .position(|name| sent.to_ascii_uppercase().ends_with(name))
    };
    field(json, key)
        .and_then(|it| integer(it).or_else(|| Some(by_name(it.as_str()?)? as i64)))
        .unwrap_or(0) as i32
}

/// Base64 of 8 or 16 bytes ends in `=`, so it is never mistaken for hex.
fn id(json: &Json, key: &str) -> Option<Bytes> {
    let text = field(json, key).map_or(Some(""), Json::as_str)?;
    id_bytes(text).map(Bytes::from)
}
