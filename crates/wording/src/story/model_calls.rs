//! Describes the model calls of a run that has no steps, and so would show nothing else.

use std::collections::HashSet;

use untaken_model::{Role, Span, SpanId};

use super::Story;
use crate::format::{format_duration, format_number, pluralize};

pub struct ModelCallLine {
    /// For example, "model call 2".
    pub title: String,
    /// For example, "gpt-4o · 1.2 s · 830 tokens in · 41 out".
    pub facts: String,
}

impl Story<'_> {
    pub fn describe_model_calls(&self) -> Vec<ModelCallLine> {
        let model_spans = || {
            self.run
                .spans
                .iter()
                .filter(|span| span.role == Role::Model)
        };
        let ids: HashSet<SpanId> = model_spans().map(|span| span.span_id).collect();
        let is_outermost = |span: &&Span| {
            span.parent_span_id
                .is_none_or(|parent| !ids.contains(&parent))
        };
        let calls: Vec<&Span> = model_spans().filter(is_outermost).collect();

        // Several spans may report one call, or the spans may not have been kept.
        let count = self.run.overview.model_calls;
        if count > 0 && calls.len() as i64 != count {
            return vec![ModelCallLine {
                title: pluralize(count, "model call"),
                facts: String::new(),
            }];
        }
        let mut lines = Vec::new();
        for (index, span) in calls.into_iter().enumerate() {
            lines.push(ModelCallLine {
                title: format!("model call {}", index + 1),
                facts: facts_of(span).join(" · "),
            });
        }
        lines
    }
}

fn facts_of(span: &Span) -> Vec<String> {
    let mut facts = Vec::new();
    if span.error {
        facts.push("failed".into());
    }
    if let Some(model) = &span.model {
        facts.push(model.to_string());
    }
    if let Some(nanos) = span.duration_ns {
        facts.push(format_duration(nanos as f64 / 1e6));
    }
    if let Some(tokens) = span.input_tokens {
        facts.push(format!("{} tokens in", format_number(tokens)));
    }
    if let Some(tokens) = span.output_tokens {
        facts.push(format!("{} out", format_number(tokens)));
    }
    facts
}
