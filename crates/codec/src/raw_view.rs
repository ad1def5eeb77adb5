//! The one deliberate way out for raw content: what `untaken show --raw` prints.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json, json};

use crate::Records;
use crate::proto::{KeyValue, Status, Value};

impl Records {
    /// The run's spans and log records as they were sent, in plain JSON.
    pub fn reveal(&self) -> Json {
        let spans = self.spans.iter().map(|record| {
            let (span, (resource, scope)) = (&record.span, &self.origins[record.origin]);
            let events = span.events.iter().map(|it| {
                json!({ "name": text(&it.name), "time_unix_nano": it.time.to_string(), "attributes": object(&it.attributes) })
            });
            let links = span.links.iter().map(|it| {
                json!({ "trace_id": hex::encode(&it.trace_id), "span_id": hex::encode(&it.span_id), "attributes": object(&it.attributes) })
            });
            let status = span.status.as_ref().filter(|status| status.code == Status::ERROR);
            json!({
                "span_id": record.id,
                "parent_span_id": Some(hex::encode(&span.parent_span_id)).filter(|id| !id.is_empty()),
                "name": text(&span.name),
                "start_time_unix_nano": span.start.to_string(),
                "end_time_unix_nano": span.end.to_string(),
                "error": status.map(|status| text(&status.message)),
                "attributes": object(&span.attributes),
                "events": events.collect::<Json>(),
                "kind": span.kind,
                "status_code": span.status.as_ref().map_or(0, |status| status.code),
                "trace_state": text(&span.trace_state),
                "links": links.collect::<Json>(),
                "scope": text(&scope.name),
                "scope_version": text(&scope.version),
                "resource": object(&resource.attributes),
            })
        });
        let logs = self
            .logs
            .iter()
            .zip(&self.log_origins)
            .map(|(log, &origin)| {
                let (resource, scope) = &self.origins[origin];
                json!({
                    "span_id": hex::encode(&log.span_id),
                    "name": text(&log.event_name),
                    "time_unix_nano": log.time.to_string(),
                    "observed_time_unix_nano": log.observed_time.to_string(),
                    "severity_number": log.severity_number,
                    "severity_text": text(&log.severity_text),
                    "body": value(log.body.as_ref().and_then(|body| body.value.as_ref())),
                    "attributes": object(&log.attributes),
                    "scope": text(&scope.name),
                    "scope_version": text(&scope.version),
                    "resource": object(&resource.attributes),
                })
            });
        json!({ "spans": spans.collect::<Json>(), "logs": logs.collect::<Json>() })
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn object(attributes: &[KeyValue]) -> Json {
    attributes
        .iter()
        .map(|it| (text(&it.key), value(it.value())))
        .collect::<Map<_, _>>()
        .into()
}

fn value(value: Option<&Value>) -> Json {
    match value {
        None => Json::Null,
        Some(Value::Text(bytes)) => text(bytes).into(),
        Some(Value::Boolean(boolean)) => (*boolean).into(),
        Some(Value::Integer(integer)) => (*integer).into(),
        Some(Value::Float(float)) => (*float).into(),
        Some(Value::Array(array)) => array
            .values
            .iter()
            .map(|item| self::value(item.value.as_ref()))
            .collect(),
        Some(Value::Map(map)) => object(&map.values),
        Some(Value::Binary(bytes)) => BASE64_STANDARD.encode(bytes).into(),
    }
}
