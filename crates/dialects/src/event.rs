//! One view of span events and log records. Senders use the two interchangeably, with the same
//! names and the same attributes.

use bumpalo::Bump;
use bytes::Bytes;
use untaken_codec::proto::{self, LogRecord, Value};
use untaken_privacy::Raw;

use crate::raw_values::{Attribute, convert_attributes, convert_value, lossy_text};

#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub(crate) name: &'a str,
    pub(crate) time: u64,
    pub(crate) attributes: &'a [Attribute<'a>],
    /// A log record's body. A span event has no body, so its attributes take that place.
    pub(crate) body: Raw<'a>,
}

impl<'a> Event<'a> {
    pub(crate) fn from_span_event(event: &'a proto::Event, arena: &'a Bump) -> Self {
        let attributes = convert_attributes(&event.attributes, arena);
        Self {
            name: lossy_text(&event.name, arena),
            time: event.time,
            attributes,
            body: attributes.into(),
        }
    }

    pub(crate) fn from_log(log: &'a LogRecord, arena: &'a Bump) -> Self {
        let time = if log.time == 0 {
            log.observed_time
        } else {
            log.time
        };
        Self {
            name: lossy_text(log_event_name(log), arena),
            time,
            attributes: convert_attributes(&log.attributes, arena),
            body: convert_value(log.body_value(), arena).json(arena),
        }
    }

    /// Looks for `key` in the attributes and then in the body.
    pub(crate) fn get(&self, key: &str) -> Raw<'a> {
        Raw::from(self.attributes).get(key).or(self.body.get(key))
    }
}

/// Returns a log record's event name. Older senders put it in the attribute `event.name`.
pub(crate) fn log_event_name(log: &LogRecord) -> &Bytes {
    if !log.event_name.is_empty() {
        return &log.event_name;
    }
    let attribute = log
        .attributes
        .iter()
        .find(|attribute| attribute.key == "event.name");
    match attribute.and_then(proto::KeyValue::value) {
        Some(Value::Text(name)) => name,
        _ => &log.event_name,
    }
}
