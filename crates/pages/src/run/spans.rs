//! Every span of a run as a tree, and their payloads as they were sent.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::Value;
use untaken_model::{Role, Run, Span, SpanId};
use untaken_wording::{count, duration, summary};

use super::View;
use crate::marks::{badge, or_dash, percent};
use crate::{Page, Viewer, link};

const DEEPEST: usize = 12;

pub fn page(run: &Run, viewer: &Viewer) -> Page {
    let view = View::new(run, Some(viewer));
    view.page(html! {
        (view.heading())
        (table(run))
        @if viewer.may_open_payloads && !run.spans.is_empty() {
            form data-in-place method="post" action={ (link::run(run.run_id)) "/payloads" } {
                button { "Open the raw payloads" } " " span.muted { "The ledger notes who did." }
            }
        }
    })
}

/// Each after its parent, with its depth. The spans of a cycle come last.
fn in_order(spans: &[Span]) -> Vec<(usize, &Span)> {
    let mut children: HashMap<SpanId, Vec<&Span>> =
        spans.iter().map(|it| (it.span_id, Vec::new())).collect();
    let mut open = Vec::new();
    for span in spans.iter().rev() {
        match span
            .parent_span_id
            .and_then(|parent| children.get_mut(&parent))
        {
            Some(siblings) => siblings.push(span),
            None => open.push((0, span)),
        }
    }
    let mut all = Vec::new();
    while let Some((depth, span)) = open.pop() {
        open.extend(
            children
                .remove(&span.span_id)
                .into_iter()
                .flatten()
                .map(|child| (depth + 1, child)),
        );
        all.push((depth, span));
    }
    all.extend(
        spans
            .iter()
            .filter(|it| children.contains_key(&it.span_id))
            .map(|it| (0, it)),
    );
    all
}

pub(super) fn table(run: &Run) -> Markup {
    let share =
        |nanoseconds: i64| nanoseconds as f64 / 1e6 / run.overview.duration_ms.unwrap_or(0.0);
    let start = |span: &Span| {
        Some(share(
            span.started_at?
                .0
                .saturating_sub(run.overview.started_at?.0),
        ))
    };
    html! { section.card.spans {
        h2 { (count(run.spans.len(), "span")) }
        @for (at, stretch) in in_order(&run.spans).chunks(100).enumerate() { div.stretch.far[at > 0] { @for &(depth, span) in stretch {
            details {
                summary data-stop {
                    span.name { span.muted aria-hidden="true" { ("· ".repeat(depth.min(DEEPEST))) } (span.name) @if span.role != Role::Other { " " span.tag { (span.role) } }
                        @if span.error { " " (badge("bad", "✕", "error")) }
                    }
                    svg.meter height="8" aria-hidden="true" { @if let Some((start, length)) = start(span).zip(span.duration_ns) {
                        rect.s-decide x=(percent(start.min(0.995))) width=(percent(share(length).max(0.005))) height="8" rx="2" {}
                    } }
                    span.num { (or_dash(span.duration_ns.map(|it| duration(it as f64 / 1e6)))) }
                }
                p { code { (span.span_id) } @for it in [&span.service, &span.model].into_iter().flatten() { " · " (it) } }
                @if let Some(attributes) = &span.attributes { p { code { (summary(attributes)) } } }
            }
        } } }
    } }
}

/// Those of these spans and of the spans just inside them, or with none all of the run's.
pub fn payloads(run: &Run, raw: &Value, spans: &[SpanId], viewer: &Viewer) -> Page {
    let inside = run.spans.iter().filter(|it| {
        it.parent_span_id
            .is_some_and(|parent| spans.contains(&parent))
    });
    let wanted: std::collections::HashSet<_> = inside
        .map(|it| it.span_id)
        .chain(spans.iter().copied())
        .collect();
    let is_wanted = |record: &&Value| {
        spans.is_empty()
            || record["span_id"]
                .as_str()
                .and_then(SpanId::from_hex)
                .is_some_and(|id| wanted.contains(&id))
    };
    let of_kind = |(list, kind): (&str, _)| {
        raw[list]
            .as_array()
            .into_iter()
            .flatten()
            .filter(is_wanted)
            .map(move |it| (it, kind))
    };
    let records = Vec::from_iter(
        [("spans", "span"), ("logs", "log record")]
            .into_iter()
            .flat_map(of_kind),
    );
    let view = View::new(run, Some(viewer));
    view.page(html! { (view.heading()) div.payloads data-part {
        @for (record, kind) in &records { (payload(record, kind)) }
        @if records.is_empty() { p.absent { "This step was seen only in another span’s messages." } }
    } })
}

/// `kind` heads a record that has no name.
fn payload(record: &Value, kind: &str) -> Markup {
    let text = |value: &Value| match value.as_str().map(|text| (text, text.parse::<Value>())) {
        Some((_, Ok(json @ (Value::Array(_) | Value::Object(_))))) => format!("{json:#}"),
        Some((text, _)) => text.into(),
        None => format!("{value:#}"),
    };
    let own = ["error", "body"]
        .into_iter()
        .map(|name| (name, &record[name]))
        .filter(|(_, value)| !value.is_null());
    let attributes = record["attributes"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), value));
    html! {
        h4 { (record["name"].as_str().filter(|it| !it.is_empty()).unwrap_or(kind)) " " span.muted { (record["span_id"].as_str().unwrap_or_default()) } }
        dl { @for (name, value) in own.chain(attributes) { dt { (name) } dd { pre { (text(value)) } } } }
        @for event in record["events"].as_array().into_iter().flatten() { (payload(event, "event")) }
    }
}
