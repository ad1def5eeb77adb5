//! Shows the raw spans and log records of a run, as they were sent.

use std::collections::HashSet;

use maud::{Markup, html};
use serde_json::Value;
use untaken_model::{Run, SpanId};

use super::RunView;
use crate::page::{Page, Viewer};

/// Shows the payloads of the given spans and of their direct children, or all of the run's payloads
/// if `spans` is empty. `raw` is an object with the lists `spans` and `logs`.
pub fn payloads_page(run: &Run, raw: &Value, spans: &[SpanId], viewer: &Viewer) -> Page {
    let wanted_spans = with_direct_children(run, spans);
    let mut records = Vec::new();
    for (list_name, record_kind) in [("spans", "span"), ("logs", "log record")] {
        for record in items_of(&raw[list_name]) {
            if spans.is_empty() || belongs_to_any(record, &wanted_spans) {
                records.push(render_record(record, record_kind));
            }
        }
    }

    let content = html! {
        div.payloads data-part {
            @for record in &records {
                (record)
            }
            @if records.is_empty() {
                p.absent { "This step was seen only in another span’s messages." }
            }
        }
    };
    RunView::new(run, Some(viewer)).page_with_heading(content)
}

fn with_direct_children(run: &Run, parents: &[SpanId]) -> HashSet<SpanId> {
    let mut spans: HashSet<SpanId> = parents.iter().copied().collect();
    for span in &run.spans {
        if let Some(parent) = span.parent_span_id
            && parents.contains(&parent)
        {
            spans.insert(span.span_id);
        }
    }
    spans
}

fn belongs_to_any(record: &Value, spans: &HashSet<SpanId>) -> bool {
    let span = record["span_id"].as_str().and_then(SpanId::from_hex);
    span.is_some_and(|span| spans.contains(&span))
}

/// Returns the items of an array, or nothing for any other value.
fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => &[],
    }
}

/// Shows a span, a log record or an event. `kind` is the title if the record has no name.
fn render_record(record: &Value, kind: &str) -> Markup {
    let title = match record["name"].as_str() {
        None | Some("") => kind,
        Some(name) => name,
    };
    let span_id = record["span_id"].as_str().unwrap_or_default();
    html! {
        h4 { (title) " " span.muted { (span_id) } }
        dl {
            @for name in ["error", "body"] {
                @if !record[name].is_null() {
                    (render_field(name, &record[name]))
                }
            }
            @if let Some(attributes) = record["attributes"].as_object() {
                @for (name, value) in attributes {
                    (render_field(name, value))
                }
            }
        }
        @for event in items_of(&record["events"]) {
            (render_record(event, "event"))
        }
    }
}

fn render_field(name: &str, value: &Value) -> Markup {
    html! {
        dt { (name) }
        dd {
            pre { (pretty_print(value)) }
        }
    }
}

/// Attributes often hold JSON within a string. Such JSON is indented too.
fn pretty_print(value: &Value) -> String {
    let Some(text) = value.as_str() else {
        return format!("{value:#}");
    };
    match text.parse::<Value>() {
        Ok(json) if json.is_array() || json.is_object() => format!("{json:#}"),
        _ => text.into(),
    }
}
