//! Records one span together with its payload.
//!
//! A span's attributes may reach any tracing backend, so they hold nothing raw. Raw values go in
//! the payload, which is a log record that only Untaken receives.

use std::mem;
use std::time::SystemTime;

use opentelemetry::trace::{SpanBuilder, SpanContext, SpanId, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, StringValue, Value};
use serde::Serialize;
use untaken_vocabulary::{ClosedSet, SCHEMA_VERSION, SpanKind, attribute, payload};

use crate::delivery::{ExportItem, PayloadRecord, Priority, pipeline};
use crate::serialize::{JsonText, to_json_text};

/// The server cuts a line to 200 bytes. It needs more than that in order to redact a person's name
/// that starts before the cut and ends after it.
const MAX_LINE_BYTES: usize = 2000;
/// The number of attributes to allocate space for when a span starts.
const TYPICAL_ATTRIBUTE_COUNT: usize = 12;

/// A span that has started. Dropping it ends the span and queues it for export.
pub(crate) struct SpanRecorder {
    /// The parent's context, with this span as the current span.
    pub(crate) context: Context,
    pub(crate) span_context: SpanContext,
    /// The span of the run. If this span is dropped from the queue, the loss is reported there.
    pub(crate) run_span: SpanId,
    pub(crate) priority: Priority,
    attributes: Vec<KeyValue>,
    payload_attributes: Vec<(&'static str, Value)>,
    /// The names of the attributes whose values were shortened or replaced.
    cut_attributes: Vec<&'static str>,
}

impl SpanRecorder {
    /// Starts a span. `run_span` is `None` if the new span is itself the span of a run.
    pub(crate) fn start(
        kind: SpanKind,
        builder: SpanBuilder,
        parent: &Context,
        run_span: Option<SpanId>,
    ) -> Self {
        let builder = builder.with_attributes([
            KeyValue::new(attribute::SCHEMA, i64::from(SCHEMA_VERSION)),
            KeyValue::new(attribute::KIND, kind.as_str()),
        ]);
        let span = pipeline().tracer.build_with_context(builder, parent);
        let context = parent.with_span(span);
        let span_context = context.span().span_context().clone();
        let attributes = match kind {
            // An upstream span only times a tool's code, and gets no more attributes.
            SpanKind::Upstream => Vec::new(),
            _ => Vec::with_capacity(TYPICAL_ATTRIBUTE_COUNT),
        };
        Self {
            run_span: run_span.unwrap_or(span_context.span_id()),
            context,
            span_context,
            priority: Priority::Ordinary,
            attributes,
            payload_attributes: Vec::new(),
            cut_attributes: Vec::new(),
        }
    }

    pub(crate) fn id(&self) -> SpanId {
        self.span_context.span_id()
    }

    /// Sets an attribute that any backend may see.
    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.attributes.push(KeyValue::new(name, value));
    }

    pub(crate) fn set_text(&mut self, name: &'static str, text: &str) {
        self.set(name, text.to_owned());
    }

    pub(crate) fn set_enum(&mut self, name: &'static str, value: impl ClosedSet) {
        self.set(name, value.as_str());
    }

    /// Sets an attribute to a list of strings. An empty list sets nothing.
    pub(crate) fn set_list(&mut self, name: &'static str, items: &[impl ToString]) {
        if !items.is_empty() {
            self.set(name, string_array(items));
        }
    }

    /// Sets an attribute that only Untaken may see.
    pub(crate) fn set_payload(&mut self, name: &'static str, value: impl Into<Value>) {
        self.payload_attributes.push((name, value.into()));
    }

    /// Sets a payload attribute to a list of strings. An empty list sets nothing.
    pub(crate) fn set_payload_list(&mut self, name: &'static str, items: &[impl ToString]) {
        if !items.is_empty() {
            self.set_payload(name, string_array(items));
        }
    }

    pub(crate) fn set_payload_json<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) {
        self.set_payload_json_text(name, to_json_text(value));
    }

    pub(crate) fn set_payload_json_text(&mut self, name: &'static str, json: JsonText) {
        if json.is_cut {
            self.mark_cut(name);
        }
        self.set_payload(name, json.text);
    }

    /// Sets a payload attribute to plain text, which is cut to [`MAX_LINE_BYTES`].
    pub(crate) fn set_payload_line(&mut self, name: &'static str, line: &str) {
        self.set_payload_text(name, line, MAX_LINE_BYTES);
    }

    /// Sets a payload attribute to plain text, which is cut to `max_bytes`.
    pub(crate) fn set_payload_text(&mut self, name: &'static str, text: &str, max_bytes: usize) {
        if text.len() > max_bytes {
            self.mark_cut(name);
        }
        let end = text.floor_char_boundary(max_bytes);
        self.set_payload(name, text[..end].to_owned());
    }

    /// Records that an attribute does not hold its complete value.
    pub(crate) fn mark_cut(&mut self, name: &'static str) {
        self.cut_attributes.push(name);
    }

    /// Marks the span as failed. The message may hold raw values, so it goes only in the payload.
    pub(crate) fn set_error(&mut self, error_type: &str, message: &str) {
        self.context.span().set_status(Status::error(""));
        self.set_text("error.type", error_type);
        self.set_payload_line(payload::ERROR_MESSAGE, message);
    }
}

impl Drop for SpanRecorder {
    fn drop(&mut self) {
        let cut_attributes = mem::take(&mut self.cut_attributes);
        self.set_list(attribute::CUT, &cut_attributes);
        let attributes = mem::take(&mut self.attributes);
        self.context.span().set_attributes(attributes);

        let mut item = ExportItem::new(&self.span_context, self.run_span);
        item.priority = self.priority;
        if !self.payload_attributes.is_empty() {
            item.payload = Some(PayloadRecord {
                event_name: payload::EVENT,
                time: SystemTime::now(),
                attributes: mem::take(&mut self.payload_attributes),
            });
        }
        pipeline().end_span(&self.context, item);
    }
}

fn string_array(items: &[impl ToString]) -> Value {
    let strings: Vec<StringValue> = items.iter().map(|item| item.to_string().into()).collect();
    Value::Array(Array::from(strings))
}
