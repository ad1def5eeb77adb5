//! One view of a coding agent's spans, log records and lines of a session file.

use bumpalo::Bump;
use bytes::Bytes;
use untaken_codec::proto::{KeyValue, LogRecord, Value};
use untaken_codec::{DecodedOrigin, DecodedSpan, Records};
use untaken_model::RunId;
use untaken_privacy::Raw;

use super::report::{Channel, Place};
use super::{Agent, session_file};
use crate::raw_values::{convert_attributes, convert_value, lossy_text};

/// The attribute of a pointer that holds the id of the trace that it points to.
pub(super) const TRACE_KEY: &str = "pointer.trace_id";

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// It has no span id, because only the agent's reader knows which spans stand for steps.
    pub(super) place: Place<'a>,
    /// The name of the span or of the event.
    pub(super) name: &'a str,
    pub(super) attributes: Raw<'a>,
    pub(super) resource: Raw<'a>,
    /// A line of a session file, parsed.
    pub(super) line: Raw<'a>,
    pub(super) span: Option<&'a DecodedSpan>,
    pub(super) has_trace_id: bool,
    /// Set if the record only says that a prompt was sent as this trace.
    pub(super) points_to: Option<RunId>,
    pub(super) dropped_by_sender: u32,
}

impl<'a> Record<'a> {
    pub(super) fn get(&self, key: &str) -> Raw<'a> {
        self.attributes.get(key).non_empty()
    }

    pub(super) fn is_line(&self) -> bool {
        self.line.is_some()
    }

    /// Whether this is a record that the reader of a session file put between its lines.
    pub(super) fn is_mark(&self, name: &str) -> bool {
        self.place.channel == Channel::File && self.name == name
    }

    /// Times have only milliseconds, so records that are numbered go by their numbers too.
    pub(super) fn order(&self) -> (u64, Option<i64>) {
        (self.place.start, self.get("event.sequence").integer())
    }

    /// The place of the step that this span stands for.
    pub(super) fn step_place(&self) -> Place<'a> {
        Place {
            span_id: self.span.map(|sent| sent.id),
            ..self.place
        }
    }

    /// The message of the span's status, if the status is an error.
    pub(super) fn span_error(&self, arena: &'a Bump) -> Option<Raw<'a>> {
        let status = self.span?.span.error_status()?;
        Some(lossy_text(&status.message, arena).into())
    }

    /// The span's events, as records of their own.
    pub(super) fn events(self, arena: &'a Bump) -> impl Iterator<Item = Self> {
        let events = self.span.into_iter().flat_map(|sent| &sent.span.events);
        events.map(move |event| Self {
            place: place_at(Channel::Span, event.time),
            name: lossy_text(event_name(&event.attributes, &event.name), arena),
            attributes: convert_attributes(&event.attributes, arena).into(),
            span: None,
            ..self
        })
    }
}

/// Returns the records of the origins for which `is_own` is true, in order of their start.
pub(super) fn read_all<'a>(
    records: &'a Records,
    agent: Agent,
    is_own: impl Fn(usize) -> bool,
    arena: &'a Bump,
) -> Vec<Record<'a>> {
    let mut resources = vec![Raw::NULL; records.origins.len()];
    for (index, origin) in records.origins.iter().enumerate() {
        if is_own(index) {
            resources[index] = convert_attributes(&origin.resource.attributes, arena).into();
        }
    }

    let mut all = Vec::new();
    for sent in &records.spans {
        if is_own(sent.origin_index) && agent.made_span(&sent.span) {
            all.push(read_span(sent, resources[sent.origin_index], arena));
        }
    }
    for sent in &records.logs {
        if is_own(sent.origin_index) {
            let channel = channel_of_logs(&records.origins[sent.origin_index]);
            all.push(read_log(
                &sent.log,
                channel,
                resources[sent.origin_index],
                arena,
            ));
        }
    }
    all.sort_by_cached_key(Record::order);
    all
}

fn read_span<'a>(sent: &'a DecodedSpan, resource: Raw<'a>, arena: &'a Bump) -> Record<'a> {
    let span = &sent.span;
    Record {
        place: place_at(Channel::Span, span.end.max(span.start)).starting_at(span.start),
        name: lossy_text(&span.name, arena),
        attributes: convert_attributes(&span.attributes, arena).into(),
        resource,
        line: Raw::NULL,
        span: Some(sent),
        has_trace_id: true,
        points_to: None,
        dropped_by_sender: span.dropped_attributes.saturating_add(span.dropped_events),
    }
}

fn read_log<'a>(
    log: &'a LogRecord,
    channel: Channel,
    resource: Raw<'a>,
    arena: &'a Bump,
) -> Record<'a> {
    let mut line = Raw::NULL;
    if channel == Channel::File {
        line = convert_value(log.body_value(), arena).json(arena);
    }
    Record {
        place: place_at(channel, log_time(log)),
        name: lossy_text(event_name(&log.attributes, &log.event_name), arena),
        attributes: convert_attributes(&log.attributes, arena).into(),
        resource,
        line,
        span: None,
        has_trace_id: RunId::from_bytes(&log.trace_id).is_some(),
        points_to: pointed_trace(log),
        dropped_by_sender: log.dropped_attributes,
    }
}

pub(super) fn place_at<'a>(channel: Channel, time: u64) -> Place<'a> {
    Place {
        channel,
        start: time,
        end: time,
        ..Place::default()
    }
}

pub(super) fn channel_of_logs(origin: &DecodedOrigin) -> Channel {
    if origin
        .scope
        .name
        .starts_with(session_file::SCOPE_PREFIX.as_bytes())
    {
        Channel::File
    } else {
        Channel::Log
    }
}

pub(super) fn log_time(log: &LogRecord) -> u64 {
    if log.time == 0 {
        log.observed_time
    } else {
        log.time
    }
}

pub(super) fn pointed_trace(log: &LogRecord) -> Option<RunId> {
    match attribute(&log.attributes, TRACE_KEY)? {
        Value::Binary(id) => RunId::from_bytes(id),
        _ => None,
    }
}

/// The attribute comes first, because Codex puts a place in its source code in the name's own field.
pub(super) fn event_name<'a>(attributes: &'a [KeyValue], own_name: &'a Bytes) -> &'a [u8] {
    text_attribute(attributes, "event.name").unwrap_or(own_name)
}

pub(super) fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a Value> {
    attributes
        .iter()
        .find(|attribute| attribute.key == key)?
        .value()
}

/// The first value of this key that is text, and is not empty.
pub(super) fn text_attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a [u8]> {
    attributes
        .iter()
        .find_map(|attribute| match attribute.value() {
            Some(Value::Text(text)) if attribute.key == key && !text.is_empty() => Some(&text[..]),
            _ => None,
        })
}
