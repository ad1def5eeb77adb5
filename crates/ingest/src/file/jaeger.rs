//! Converts a trace that was downloaded from Jaeger's interface back to OTLP.
//!
//! This reverses the mapping in OpenTelemetry's specification. That mapping puts the fields which
//! Jaeger lacks, such as a span's status and scope, into tags.

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use untaken_codec::Rejection;
use untaken_codec::proto::{
    AnyValue, Event, KeyValue, RecordKind, Resource, SPAN_ID_BYTES, Scope, Span, Status,
    TRACE_ID_BYTES, Value, encode, text_bytes,
};

use crate::batch::{Batch, Origin};
use crate::otlp::DecodeError;
use crate::otlp::json_fields::{
    LazyObject, list_field, number_field, parse_json, plain_value, string_field,
};

const NANOSECONDS_PER_MICROSECOND: u64 = 1000;

/// The encoded resource for each of a trace's processes, by the id of the process.
type Resources = HashMap<String, Bytes>;

pub(super) fn is_trace(object: &LazyObject<'_>) -> bool {
    object.has("spans") && (object.has("traceID") || object.has("processes"))
}

pub(super) fn add(trace: &LazyObject<'_>, batch: &mut Batch) -> Result<(), DecodeError> {
    let resources = read_processes(trace);
    for json in trace.array(&["spans"])? {
        match convert_span(json, &resources) {
            Ok((origin, span)) => batch.add_record(RecordKind::Span, &origin, encode(&span)),
            Err(rejection) => {
                let text = json.get().as_bytes();
                batch.reject_record(RecordKind::Span, &Origin::default(), text, rejection);
            }
        }
    }
    Ok(())
}

fn read_processes(trace: &LazyObject<'_>) -> Resources {
    let mut resources = Resources::default();
    if let Some(json) = trace.get("processes")
        && let Ok(Json::Object(processes)) = parse_json(json.get())
    {
        for (id, process) in processes {
            resources.insert(id, encode_resource(&process));
        }
    }
    resources
}

fn encode_resource(process: &Json) -> Bytes {
    let mut attributes = list_field(process, "tags", convert_tag).unwrap_or_default();
    let service_name = plain_value(&process["serviceName"]);
    attributes.push(KeyValue::new("service.name", service_name));
    encode(&Resource { attributes })
}

/// A span either refers to one of the trace's processes or has its process inline.
fn resource_of_span(span: &Json, resources: &Resources) -> Bytes {
    if let Some(process_id) = span["processID"].as_str()
        && let Some(resource) = resources.get(process_id)
    {
        return resource.clone();
    }
    encode_resource(&span["process"])
}

fn convert_span(json: &RawValue, resources: &Resources) -> Result<(Origin, Span), Rejection> {
    let json = parse_json(json.get())?;

    let mut tags = Tags(list_field(&json, "tags", convert_tag)?);
    let scope = tags.take_scope();
    let status = tags.take_status();
    let kind = tags.take_enum("span.kind", &Span::KIND_NAMES);
    let dropped_attributes = tags.take_count("otel.dropped_attributes_count");
    let dropped_events = tags.take_count("otel.dropped_events_count");

    let start = nanoseconds_field(&json, "startTime")?;
    let span = Span {
        trace_id: decode_id(&json["traceID"], TRACE_ID_BYTES).ok_or(Rejection::InvalidTraceId)?,
        span_id: decode_id(&json["spanID"], SPAN_ID_BYTES).ok_or(Rejection::InvalidSpanId)?,
        parent_span_id: decode_id(parent_id(&json), SPAN_ID_BYTES).unwrap_or_default(),
        name: string_field(&json, "operationName")?,
        kind,
        start,
        end: start.saturating_add(nanoseconds_field(&json, "duration")?),
        attributes: tags.0,
        dropped_attributes,
        events: list_field(&json, "logs", convert_log)?,
        dropped_events,
        status: Some(status),
        ..Span::default()
    };
    let origin = Origin {
        resource: resource_of_span(&json, resources),
        scope: encode(&scope),
    };
    Ok((origin, span))
}

/// The parent is the first `CHILD_OF` reference within the same trace. Failing that, it is the first
/// reference of any type within the trace, and failing that, it is given by `parentSpanID`.
fn parent_id(span: &Json) -> &Json {
    let mut first_in_trace = None;
    if let Some(references) = span["references"].as_array() {
        for reference in references {
            if reference["traceID"] != span["traceID"] {
                continue;
            }
            if reference["refType"] == "CHILD_OF" {
                return &reference["spanID"];
            }
            first_in_trace.get_or_insert(&reference["spanID"]);
        }
    }
    first_in_trace.unwrap_or(&span["parentSpanID"])
}

/// Jaeger calls a span's events logs, and gives the name of each in its field `event`.
fn convert_log(log: &Json) -> Result<Event, Rejection> {
    let mut fields = Tags(list_field(log, "fields", convert_tag)?);
    let name = match fields.take("event") {
        Some(Value::Text(name)) => name,
        _ => Bytes::new(),
    };
    Ok(Event {
        time: nanoseconds_field(log, "timestamp")?,
        name,
        attributes: fields.0,
        dropped_attributes: 0,
    })
}

fn convert_tag(tag: &Json) -> Result<KeyValue, Rejection> {
    let value = plain_value(&tag["value"]);
    Ok(KeyValue {
        key: string_field(tag, "key")?,
        value: Some(AnyValue { value }),
    })
}

/// Reads a time or a duration, which Jaeger gives in microseconds.
fn nanoseconds_field(object: &Json, key: &'static str) -> Result<u64, Rejection> {
    let microseconds: u64 = number_field(object, key)?;
    Ok(microseconds.saturating_mul(NANOSECONDS_PER_MICROSECOND))
}

/// Decodes an id in hex, from which Jaeger leaves out the leading zeros.
fn decode_id(json: &Json, id_bytes: usize) -> Option<Bytes> {
    let text = json.as_str()?;
    let digit_count = 2 * id_bytes;
    let id = hex::decode(format!("{text:0>digit_count$}")).ok()?;
    Some(id.into())
}

/// The tags of a span, or the fields of a log. Those that stand for OTLP's own fields are taken
/// out, and the remaining ones become attributes.
struct Tags(Vec<KeyValue>);

impl Tags {
    /// Removes every tag that has this key, and returns the value of the last.
    fn take(&mut self, key: &str) -> Option<Value> {
        let last_tag = self
            .0
            .extract_if(.., |tag| tag.key == key.as_bytes())
            .last()?;
        last_tag.value?.value
    }

    /// Like [`Self::take`], but a boolean or an integer is converted to text.
    fn take_text(&mut self, key: &str) -> Option<Bytes> {
        match self.take(key)? {
            Value::Text(text) => Some(text),
            Value::Boolean(boolean) => Some(text_bytes(&boolean.to_string())),
            Value::Integer(integer) => Some(text_bytes(&integer.to_string())),
            _ => None,
        }
    }

    /// Returns the index of the tag's value in `names`, or zero if it is not among them.
    fn take_enum(&mut self, key: &str, names: &[&str]) -> i32 {
        let text = self.take_text(key).unwrap_or_default();
        let index = names
            .iter()
            .position(|name| text.eq_ignore_ascii_case(name.as_bytes()));
        index.unwrap_or(0) as i32
    }

    /// Returns zero if the tag is absent or is not a count.
    fn take_count(&mut self, key: &str) -> u32 {
        let text = self.take_text(key).unwrap_or_default();
        String::from_utf8_lossy(&text).parse().unwrap_or(0)
    }

    fn take_scope(&mut self) -> Scope {
        let name = self.take_text("otel.scope.name");
        let version = self.take_text("otel.scope.version");
        // These are the older names of the same tags. They are removed even if they are not needed.
        let library_name = self.take_text("otel.library.name");
        let library_version = self.take_text("otel.library.version");
        Scope {
            name: name.or(library_name).unwrap_or_default(),
            version: version.or(library_version).unwrap_or_default(),
            ..Scope::default()
        }
    }

    fn take_status(&mut self) -> Status {
        let stated_code = self.take_enum("otel.status_code", &Status::CODE_NAMES);
        let has_error_tag = self.take_text("error").is_some_and(|text| text == "true");
        Status {
            code: if has_error_tag {
                Status::ERROR
            } else {
                stated_code
            },
            message: self
                .take_text("otel.status_description")
                .unwrap_or_default(),
        }
    }
}
