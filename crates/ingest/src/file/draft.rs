//! Builds the spans that the items of another tool's file are converted to.

use bytes::Bytes;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use untaken_codec::proto::{
    Event, KeyValue, Resource, Scope, Span, Status, Value, encode, text_bytes,
};
use untaken_model::{RunId, SpanId};

use crate::batch::Origin;
use crate::otlp::json_fields::plain_value;

/// A span that is being built. Times are in nanoseconds since 1970.
pub(super) struct DraftSpan {
    pub(super) run_id: RunId,
    pub(super) id: SpanId,
    pub(super) span: Span,
}

impl DraftSpan {
    pub(super) fn new(run_id: RunId, id: SpanId, parent: Option<SpanId>, name: &str) -> Self {
        let parent_span_id = parent.map(|parent| Bytes::copy_from_slice(&parent.0));
        let span = Span {
            trace_id: Bytes::copy_from_slice(&run_id.0),
            span_id: Bytes::copy_from_slice(&id.0),
            parent_span_id: parent_span_id.unwrap_or_default(),
            name: text_bytes(name),
            ..Span::default()
        };
        Self { run_id, id, span }
    }

    pub(super) fn set_times(&mut self, start: u64, end: u64) {
        self.span.start = start;
        self.span.end = end;
    }

    /// Adds an attribute, unless the value is null. An array or an object becomes JSON text.
    pub(super) fn set(&mut self, key: &str, json: &Json) {
        if let Some(value) = plain_value(json) {
            self.span.attributes.push(KeyValue::new(key, Some(value)));
        }
    }

    pub(super) fn set_text(&mut self, key: &str, text: &str) {
        let value = Value::Text(text_bytes(text));
        self.span.attributes.push(KeyValue::new(key, Some(value)));
    }

    pub(super) fn add_event(&mut self, name: &str, time: u64, attributes: Vec<KeyValue>) {
        self.span.events.push(Event {
            time,
            name: text_bytes(name),
            attributes,
            dropped_attributes: 0,
        });
    }

    /// Gives the span the status of an error.
    pub(super) fn fail(&mut self, message: &str) {
        self.span.status = Some(Status {
            code: Status::ERROR,
            message: text_bytes(message),
        });
    }
}

/// The origin of spans that have this instrumentation scope and these attributes of a resource.
pub(super) fn origin(scope_name: &str, attributes: Vec<KeyValue>) -> Origin {
    let scope = Scope {
        name: text_bytes(scope_name),
        ..Scope::default()
    };
    Origin {
        resource: encode(&Resource { attributes }),
        scope: encode(&scope),
    }
}

/// A run id that depends only on these texts, so that importing a file again changes nothing.
pub(super) fn hashed_run_id(parts: &[&str]) -> RunId {
    RunId(hash(parts))
}

pub(super) fn hashed_span_id(parts: &[&str]) -> SpanId {
    SpanId(hash(parts))
}

fn hash<const BYTES: usize>(parts: &[&str]) -> [u8; BYTES] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part.as_bytes());
    }
    let mut id = [0; BYTES];
    hasher.finalize_xof().fill(&mut id);
    id
}

/// Reads a time as nanoseconds since 1970. It is either ISO 8601 text, which is in UTC unless it
/// says otherwise, or a number of seconds, milliseconds, microseconds or nanoseconds.
pub(super) fn parse_time(json: &Json) -> Option<u64> {
    let Some(text) = json.as_str() else {
        return match json.as_u64() {
            Some(count) => count.checked_mul(nanoseconds_per_unit(count as f64)),
            None => {
                let count = json.as_f64().filter(|count| *count >= 0.0)?;
                Some((count * nanoseconds_per_unit(count) as f64) as u64)
            }
        };
    };
    if let Ok(count) = text.parse::<u64>() {
        return parse_time(&count.into());
    }
    let timestamp = match text.parse::<Timestamp>() {
        Ok(timestamp) => timestamp,
        Err(_) => TimeZone::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()?,
    };
    u64::try_from(timestamp.as_nanosecond()).ok()
}

/// The size of a count shows its unit, for any time between the years 1973 and 2554.
fn nanoseconds_per_unit(count: f64) -> u64 {
    match count {
        ..1e11 => 1_000_000_000,
        1e11..1e14 => 1_000_000,
        1e14..1e17 => 1_000,
        _ => 1,
    }
}
