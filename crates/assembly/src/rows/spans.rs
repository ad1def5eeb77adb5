//! Builds the `spans` table, which has one row for each span that arrived.

use untaken_dialects::{SpanFacts, Usage};
use untaken_model::{Role, Span, Text};
use untaken_privacy::{Raw, Summariser};

use super::RunBuilder;
use super::times::{duration_ns, started_at};

impl RunBuilder<'_, '_> {
    pub(super) fn add_spans(&mut self) {
        let shape = self.shape;
        let summariser = self.summariser;
        let mut turns = shape.turns.iter().peekable();
        let mut attribute_cache = AttributeCache::default();
        self.run.spans.reserve(shape.spans.len());
        for (span_index, span) in shape.spans.iter().enumerate() {
            // Only the span that represents a model call gets its tokens, so they are counted once.
            let usage = match turns.next_if(|turn| turn.span_index == span_index) {
                Some(turn) => turn.model.usage,
                None if shape.has_own_embedding_tokens(span_index) => span.model.usage,
                None => Usage::default(),
            };
            if span.has_only_logs {
                continue;
            }
            let attributes = attribute_cache.summarise(span.unknown_attributes, summariser);
            let name = summariser.span_name(span.name, subject_name(span));
            self.run.spans.push(Span {
                span_id: span.id,
                parent_span_id: span.parent,
                name: name.unwrap_or_default(),
                role: span.role,
                service: summariser.name(span.service),
                started_at: started_at(span),
                duration_ns: duration_ns(span),
                error: span.failure.has_error_status,
                model: summariser.name(span.model.name),
                input_tokens: usage.input,
                output_tokens: usage.output,
                attributes,
            });
        }
    }
}

/// The name of the tool, model or agent that a span is about.
fn subject_name<'a>(span: &SpanFacts<'a>) -> Raw<'a> {
    match span.role {
        Role::Tool => span.tool.name,
        Role::Model => span.model.name,
        _ => span.agent,
    }
}

/// Remembers the last attributes that were summarised, since neighbouring spans often have the
/// same.
#[derive(Default)]
struct AttributeCache<'a> {
    attributes: Raw<'a>,
    summary: Option<Text>,
}

impl<'a> AttributeCache<'a> {
    fn summarise(&mut self, attributes: Raw<'a>, summariser: &Summariser<'_>) -> Option<Text> {
        if attributes.is_null() {
            return None;
        }
        if attributes != self.attributes {
            self.attributes = attributes;
            self.summary = summariser.attributes(attributes);
        }
        self.summary.clone()
    }
}
