//! The events of a CloudWatch log group, in which AgentCore keeps its spans and log records. Each
//! event holds one of them as JSON text.

use serde_json::Value as Json;
use untaken_privacy::big_int;

use super::fields::text_of;
use super::span_dump::{LogDump, SpanDump};
use super::{Form, FormError};
use crate::file::sink::Sink;
use crate::otlp::json_fields::{LazyObject, parse_json};

/// The API names the text `message`, and a download from Logs Insights names it `@message`.
const MESSAGE_KEYS: [&str; 2] = ["message", "@message"];

pub(super) struct CloudWatchEvents;

impl Form for CloudWatchEvents {
    fn name(&self) -> &'static str {
        "an event of CloudWatch Logs"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        item.has("ingestionTime") || item.has("@message")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        // Logs Insights parses a message that is JSON.
        let text = match &item["@message"] {
            object @ Json::Object(_) => big_int::to_string(object),
            _ => text_of(&item, &MESSAGE_KEYS).to_owned(),
        };
        let readers: [&mut dyn Form; 2] = [&mut SpanDump, &mut LogDump];
        if let Some(record) = LazyObject::parse(&text)
            && let Some(reader) = readers
                .into_iter()
                .find(|reader| reader.recognises(&record))
        {
            return reader.add(parse_json(&big_int::mark_in_json(&text))?, sink);
        }
        // The log group also has whatever the agent printed, which belongs to no run.
        if text.contains("\"spanId\"") {
            return Err(FormError::BadField("message"));
        }
        Ok(())
    }
}
