//! Spans in version 2 of Zipkin's JSON.
//!
//! This reverses the mapping in OpenTelemetry's specification, which turns every attribute into a
//! text tag and every event into an annotation.

use serde_json::Value as Json;
use untaken_codec::proto::{KeyValue, Span};

use super::fields::{decoded, elements, entries, text_of, to_attribute_value, to_attributes};
use super::{Form, FormError};
use crate::file::draft::{DraftSpan, origin};
use crate::file::ids::{read_run_id, read_span_id};
use crate::file::sink::Sink;
use crate::otlp::json_fields::{LazyObject, enum_field, number_field};

const NANOSECONDS_PER_MICROSECOND: u64 = 1000;

/// Python's exporter copies the attributes of the resource into the tags.
const RESOURCE_TAGS: [&str; 3] = [
    "service.name",
    "service.version",
    "deployment.environment.name",
];

pub(super) struct ZipkinSpans;

impl Form for ZipkinSpans {
    fn name(&self) -> &'static str {
        "a Zipkin span"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_own_field = item.has("localEndpoint") || (item.has("duration") && item.has("tags"));
        has_own_field && item.has("traceId") && item.has("id") && !item.has("attributes")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let run_id = read_run_id(&item["traceId"]).ok_or(FormError::BadField("traceId"))?;
        let id = read_span_id(&item["id"]).ok_or(FormError::BadField("id"))?;
        let parent = read_span_id(&item["parentId"]);
        let mut draft = DraftSpan::new(run_id, id, parent, text_of(&item, &["name"]));
        let start = nanoseconds(&item, "timestamp")?;
        draft.set_times(start, start.saturating_add(nanoseconds(&item, "duration")?));
        draft.span.kind = enum_field(&item, "kind", &Span::KIND_NAMES);

        add_tags(&item["tags"], &mut draft)?;
        for annotation in elements(&item["annotations"]) {
            add_annotation(annotation, &mut draft)?;
        }
        let scope_name = text_of(&item["tags"], &["otel.scope.name", "otel.library.name"]);
        sink.note_loose_span(run_id);
        sink.add_span(&origin(scope_name, resource_attributes(&item)), &draft);
        Ok(())
    }
}

fn nanoseconds(object: &Json, key: &'static str) -> Result<u64, FormError> {
    let microseconds: u64 = number_field(object, key)?;
    Ok(microseconds.saturating_mul(NANOSECONDS_PER_MICROSECOND))
}

fn add_tags(tags: &Json, draft: &mut DraftSpan) -> Result<(), FormError> {
    if !tags.is_object() && !tags.is_null() {
        return Err(FormError::BadField("tags"));
    }
    for (key, value) in entries(tags) {
        if !key.starts_with("otel.") && key != "error" && !RESOURCE_TAGS.contains(&key.as_str()) {
            draft.set(key, value);
        }
    }
    draft.span.dropped_attributes = number_field(tags, "otel.dropped_attributes_count")?;
    draft.span.dropped_events = number_field(tags, "otel.dropped_events_count")?;

    // Zipkin takes any span with this tag for a failure, even if the tag is empty.
    let has_error_tag = !tags["error"].is_null() && tags["error"] != "false";
    if has_error_tag || tags["otel.status_code"] == "ERROR" {
        draft.fail(text_of(tags, &["error"]));
    }
    Ok(())
}

/// An event is written as `{"name": {attributes}}`, by some SDKs without the outer braces or the
/// quotes, or as its name alone.
fn add_annotation(annotation: &Json, draft: &mut DraftSpan) -> Result<(), FormError> {
    let time = nanoseconds(annotation, "timestamp")?;
    let text = text_of(annotation, &["value"]);
    if let Some((name, attributes)) = entries(&decoded(&annotation["value"])).next() {
        draft.add_event(name, time, to_attributes(attributes));
    } else if let Some((name, rest)) = text.split_once(':')
        && let attributes @ Json::Object(_) = decoded(&rest.into()).as_ref()
    {
        draft.add_event(name.trim_matches('"'), time, to_attributes(attributes));
    } else {
        draft.add_event(text, time, Vec::new());
    }
    Ok(())
}

fn resource_attributes(item: &Json) -> Vec<KeyValue> {
    let mut attributes = Vec::new();
    for key in RESOURCE_TAGS {
        let mut value = &item["tags"][key];
        if value.is_null() && key == "service.name" {
            value = &item["localEndpoint"]["serviceName"];
        }
        if !value.is_null() {
            attributes.push(KeyValue::new(key, to_attribute_value(value)));
        }
    }
    attributes
}
