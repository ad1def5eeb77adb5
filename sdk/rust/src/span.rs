//! A span that is being recorded, together with its payload. It ends when it is dropped.

use std::borrow::Cow;
use std::time::SystemTime;

use opentelemetry::trace::{SpanBuilder, SpanContext, SpanId, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, StringValue, Value};
use serde::Serialize;
use untaken_vocabulary::{ClosedSet, SCHEMA_VERSION, SpanKind, attribute, payload};

use crate::delivery::{Item, Payload, Priority, pipeline};
use crate::value;

/// The server cuts a line to 200 bytes, but must see past that to mask a name that straddles the cut.
const MAX_LINE: usize = 2000;

pub(crate) struct Span {
    /// The parent's context, with this span current.
    pub(crate) context: Context,
    pub(crate) ids: SpanContext,
    /// The span that losses are reported under.
    pub(crate) run_span: SpanId,
    pub(crate) priority: Priority,
    attributes: Vec<KeyValue>,
    payload: Vec<(&'static str, Value)>,
    cut: Vec<&'static str>,
}

pub(crate) fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Option<Value> {
    let items: Vec<StringValue> = items
        .into_iter()
        .map(|item| item.to_string().into())
        .collect();
    (!items.is_empty()).then(|| Value::Array(Array::from(items)))
}

pub(crate) fn named(name: impl Into<Cow<'static, str>>) -> SpanBuilder {
    SpanBuilder::from_name(name)
}

impl Span {
    /// With no `run_span`, this span is the run's.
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
        let context = parent.with_span(pipeline().tracer.build_with_context(builder, parent));
        let ids = context.span().span_context().clone();
        Self {
            run_span: run_span.unwrap_or(ids.span_id()),
            context,
            ids,
            priority: Priority::Ordinary,
            attributes: Vec::with_capacity(if kind == SpanKind::Upstream { 0 } else { 12 }),
            payload: Vec::new(),
            cut: Vec::new(),
        }
    }

    pub(crate) fn id(&self) -> SpanId {
        self.ids.span_id()
    }

    /// Sets an attribute that any backend may see.
    pub(crate) fn set(&mut self, name: &'static str, value: Option<impl Into<Value>>) {
        self.attributes
            .extend(value.map(|value| KeyValue::new(name, value)));
    }

    pub(crate) fn set_text(&mut self, name: &'static str, text: &str) {
        self.set(name, Some(text.to_owned()));
    }

    pub(crate) fn set_member(&mut self, name: &'static str, member: impl ClosedSet) {
        self.set(name, Some(member.as_str()));
    }

    /// Sets an attribute that only Untaken may see.
    pub(crate) fn confide(&mut self, name: &'static str, value: Option<impl Into<Value>>) {
        self.payload.extend(value.map(|value| (name, value.into())));
    }

    pub(crate) fn confide_json<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) {
        self.confide_serialised(name, value::json(value));
    }

    pub(crate) fn confide_serialised(&mut self, name: &'static str, json: Result<String, String>) {
        let json = json.unwrap_or_else(|stand_in| {
            self.mark_cut(name);
            stand_in
        });
        self.confide(name, Some(json));
    }

    pub(crate) fn confide_line(&mut self, name: &'static str, line: Option<&str>) {
        if line.is_some_and(|line| line.len() > MAX_LINE) {
            self.mark_cut(name);
        }
        self.confide(
            name,
            line.map(|line| line[..line.floor_char_boundary(MAX_LINE)].to_owned()),
        );
    }

    pub(crate) fn mark_cut(&mut self, name: &'static str) {
        self.cut.push(name);
    }

    pub(crate) fn fail(&mut self, error_type: &str, message: &str) {
        self.context.span().set_status(Status::error(""));
        self.set_text("error.type", error_type);
        self.confide_line(payload::ERROR_MESSAGE, Some(message));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.set(attribute::CUT, texts(&self.cut));
        self.context
            .span()
            .set_attributes(std::mem::take(&mut self.attributes));
        let attributes =
            Some(std::mem::take(&mut self.payload)).filter(|payload| !payload.is_empty());
        let item = Item {
            payload: attributes.map(|attributes| Payload {
                event: payload::EVENT,
                time: SystemTime::now(),
                attributes,
            }),
            priority: self.priority,
            ..Item::new(self.ids.trace_id(), self.id(), self.run_span)
        };
        pipeline().end(&self.context, item);
    }
}
