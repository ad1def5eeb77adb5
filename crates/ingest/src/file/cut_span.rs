//! Reads the ids of a span from a line of JSON Lines that was cut short.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value as Json};
use untaken_model::{RunId, SpanId};

use super::ids::{find_run_ids, read_run_id, read_span_id};

const TRACE_ID_KEYS: [&str; 3] = ["traceId", "trace_id", "context.trace_id"];

/// In order of preference: a form that has one of the others uses `id` for something else.
const SPAN_ID_KEYS: [&str; 4] = ["spanId", "span_id", "context.span_id", "id"];

#[derive(Clone, Copy)]
pub(super) struct CutSpan {
    pub(super) run_id: RunId,
    pub(super) span_id: SpanId,
}

impl CutSpan {
    /// Returns `None` unless the line is the start of one span, with both of its ids.
    pub(super) fn read(line: &str) -> Option<Self> {
        if find_run_ids(line.as_bytes()).len() != 1 {
            return None;
        }
        let mut fields = Map::new();
        let parsed =
            serde_json::Deserializer::from_str(line).deserialize_map(WholeFields(&mut fields));
        // After damage of any other kind, the rest of the line may be another span's.
        if !parsed.is_err_and(|error| error.is_eof()) {
            return None;
        }

        let context = fields.get("context").and_then(Json::as_object);
        context
            .and_then(Self::from_fields)
            .or_else(|| Self::from_fields(&fields))
    }

    fn from_fields(fields: &Map<String, Json>) -> Option<Self> {
        // A number may have lost its last digits.
        let text_under = |keys: &[&str]| {
            let value = keys.iter().find_map(|&key| fields.get(key));
            value.filter(|value| value.is_string())
        };
        Some(Self {
            run_id: read_run_id(text_under(&TRACE_ID_KEYS)?)?,
            span_id: read_span_id(text_under(&SPAN_ID_KEYS)?)?,
        })
    }
}

/// Keeps the fields of an object that come before an error.
struct WholeFields<'a>(&'a mut Map<String, Json>);

impl<'de> Visitor<'de> for WholeFields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, value)) = object.next_entry()? {
            self.0.insert(key, value);
        }
        Ok(())
    }
}
