//! Renders a run's raw content as JSON, for `untaken show --raw`.
//!
//! This is the only deliberate way for raw content to leave Untaken.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json, json};

use crate::proto::{Event, KeyValue, Link, Status, Value};
use crate::records::{DecodedLog, DecodedOrigin, DecodedSpan, Records};

impl Records {
    /// Returns the run's spans and log records, with their content as it was sent.
    pub fn to_raw_json(&self) -> Json {
        let mut spans = Vec::with_capacity(self.spans.len());
        for record in &self.spans {
            spans.push(span_to_json(record, &self.origins[record.origin_index]));
        }
        let mut logs = Vec::with_capacity(self.logs.len());
        for record in &self.logs {
            logs.push(log_to_json(record, &self.origins[record.origin_index]));
        }
        json!({ "spans": spans, "logs": logs })
    }
}

fn span_to_json(record: &DecodedSpan, origin: &DecodedOrigin) -> Json {
    let span = &record.span;
    let parent_span_id = if span.parent_span_id.is_empty() {
        None
    } else {
        Some(hex::encode(&span.parent_span_id))
    };
    let error = span
        .error_status()
        .map(|status| lossy_text(&status.message));
    let status_code = span
        .status
        .as_ref()
        .map_or(Status::UNSET, |status| status.code);
    let events: Json = span.events.iter().map(event_to_json).collect();
    let links: Json = span.links.iter().map(link_to_json).collect();
    json!({
        "span_id": record.id,
        "parent_span_id": parent_span_id,
        "name": lossy_text(&span.name),
        "start_time_unix_nano": span.start.to_string(),
        "end_time_unix_nano": span.end.to_string(),
        "error": error,
        "attributes": attributes_to_json(&span.attributes),
        "events": events,
        "kind": span.kind,
        "status_code": status_code,
        "trace_state": lossy_text(&span.trace_state),
        "links": links,
        "scope": lossy_text(&origin.scope.name),
        "scope_version": lossy_text(&origin.scope.version),
        "resource": attributes_to_json(&origin.resource.attributes),
    })
}

fn event_to_json(event: &Event) -> Json {
    json!({
        "name": lossy_text(&event.name),
        "time_unix_nano": event.time.to_string(),
        "attributes": attributes_to_json(&event.attributes),
    })
}

fn link_to_json(link: &Link) -> Json {
    json!({
        "trace_id": hex::encode(&link.trace_id),
        "span_id": hex::encode(&link.span_id),
        "attributes": attributes_to_json(&link.attributes),
    })
}

fn log_to_json(record: &DecodedLog, origin: &DecodedOrigin) -> Json {
    let log = &record.log;
    json!({
        "span_id": hex::encode(&log.span_id),
        "name": lossy_text(&log.event_name),
        "time_unix_nano": log.time.to_string(),
        "observed_time_unix_nano": log.observed_time.to_string(),
        "severity_number": log.severity_number,
        "severity_text": lossy_text(&log.severity_text),
        "body": value_to_json(log.body_value()),
        "attributes": attributes_to_json(&log.attributes),
        "scope": lossy_text(&origin.scope.name),
        "scope_version": lossy_text(&origin.scope.version),
        "resource": attributes_to_json(&origin.resource.attributes),
    })
}

fn attributes_to_json(attributes: &[KeyValue]) -> Json {
    let mut object = Map::with_capacity(attributes.len());
    for attribute in attributes {
        object.insert(lossy_text(&attribute.key), value_to_json(attribute.value()));
    }
    Json::Object(object)
}

fn value_to_json(value: Option<&Value>) -> Json {
    match value {
        None => Json::Null,
        Some(Value::Text(bytes)) => lossy_text(bytes).into(),
        Some(Value::Boolean(boolean)) => (*boolean).into(),
        Some(Value::Integer(integer)) => (*integer).into(),
        Some(Value::Float(float)) => (*float).into(),
        Some(Value::Array(array)) => array
            .values
            .iter()
            .map(|item| value_to_json(item.value.as_ref()))
            .collect(),
        Some(Value::Map(map)) => attributes_to_json(&map.values),
        Some(Value::Binary(bytes)) => BASE64_STANDARD.encode(bytes).into(),
    }
}

fn lossy_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
