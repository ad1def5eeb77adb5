//! Shows the raw spans and log records of a run, as they were sent, each in a fold.

use std::collections::HashSet;

use maud::html;
use serde_json::Value;
use untaken_model::{Action, Run, SpanId};
use untaken_wording::LabelledRun;

use super::RunView;
use crate::content::{Content, Continuation, Fold, FoldList, Section};
use crate::page::Viewer;
use crate::urls::{QueryParams, payloads_url, run_url};

/// If there are at most this many records, they start open.
const MAX_OPEN_RECORDS: usize = 4;
/// A call first appears in the model's request for it, and next together with its result. Later
/// records only repeat it.
const RECORDS_PER_MENTIONED_CALL: usize = 2;

struct Record<'r> {
    /// The title if the record has no name.
    kind: &'static str,
    value: &'r Value,
}

/// Shows the payloads of the given spans and of their direct children, or all of the run's payloads
/// if `spans` is empty. `raw` is an object with the lists `spans` and `logs`.
///
/// Returns `None` if `params` ask for a part that does not exist.
pub fn payloads_page(
    run: &Run,
    raw: &Value,
    spans: &[SpanId],
    params: &QueryParams,
    viewer: &Viewer,
) -> Option<Continuation> {
    let spanless_call = call_without_span(run, spans);
    let records = select_records(run, raw, spans, spanless_call);
    let mut folds = Vec::new();
    for record in &records {
        add_folds(&mut folds, record, records.len() <= MAX_OPEN_RECORDS);
    }
    let span_params: Vec<(String, String)> = spans
        .iter()
        .map(|span| ("span".into(), span.to_string()))
        .collect();
    let url = QueryParams::from(span_params).to_url(&payloads_url(run.run_id));
    let list = FoldList { url, folds };
    if FoldList::is_continued_by(params) {
        return list.resume(params, run.run_id);
    }

    let content = html! {
        div.payloads data-part {
            @if let Some(call) = spanless_call {
                p {
                    "This call has no span of its own, and was seen in the messages of the records below. "
                    a href={ (run_url(run.run_id)) "#step-" (call.span_id) } {
                        "Read it in the conversation"
                    }
                    "."
                }
            }
            (list.render())
        }
    };
    let page = RunView::new(&LabelledRun::new(run), Some(viewer)).page_with_heading(content);
    Some(Continuation::Page(page))
}

fn call_without_span<'r>(run: &'r Run, spans: &[SpanId]) -> Option<&'r Action> {
    let first_span = *spans.first()?;
    if run.spans.iter().any(|span| span.span_id == first_span) {
        return None;
    }
    run.actions
        .iter()
        .find(|action| action.span_id == first_span)
}

/// Falls back on all of the records, so that a reader is never left with nothing.
fn select_records<'r>(
    run: &Run,
    raw: &'r Value,
    spans: &[SpanId],
    spanless_call: Option<&Action>,
) -> Vec<Record<'r>> {
    let wanted_spans = with_direct_children(run, spans);
    let call_name = spanless_call.map(|call| call.call_id.as_deref().unwrap_or(&call.name));
    let mut mentions = 0;
    let mut selected = Vec::new();
    for record in all_records(raw) {
        let is_mention = mentions < RECORDS_PER_MENTIONED_CALL
            && call_name.is_some_and(|name| record.value.to_string().contains(name));
        mentions += usize::from(is_mention);
        if is_mention || belongs_to_any(record.value, &wanted_spans) {
            selected.push(record);
        }
    }
    if selected.is_empty() {
        return all_records(raw).collect();
    }
    selected
}

fn all_records(raw: &Value) -> impl Iterator<Item = Record<'_>> {
    records_in(&raw["spans"], "span").chain(records_in(&raw["logs"], "log record"))
}

fn records_in<'r>(list: &'r Value, kind: &'static str) -> impl Iterator<Item = Record<'r>> {
    let values = list.as_array().into_iter().flatten();
    values.map(move |value| Record { kind, value })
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

/// Adds a fold for a span or a log record, and one for each of its events.
fn add_folds<'r>(folds: &mut Vec<Fold<'r>>, record: &Record<'r>, is_open: bool) {
    let value = record.value;
    let name = match value["name"].as_str() {
        None | Some("") => record.kind,
        Some(name) => name,
    };
    let span_id = value["span_id"].as_str().unwrap_or_default();

    let mut sections = Vec::new();
    for field in ["error", "body"] {
        if !value[field].is_null() {
            sections.push(Section::labelled(field, content_of(&value[field])));
        }
    }
    for (key, attribute) in value["attributes"].as_object().into_iter().flatten() {
        sections.push(Section::labelled(key, content_of(attribute)));
    }
    folds.push(Fold {
        title: html! { h4 { (name) " " span.muted { (span_id) } } },
        is_open,
        sections,
    });

    for event in records_in(&value["events"], "event") {
        add_folds(folds, &event, is_open);
    }
}

/// Attributes often hold JSON within a string. Such JSON is shown as a tree too.
fn content_of(value: &Value) -> Content<'_> {
    let parsed = value.as_str().and_then(Content::parse_json);
    parsed.unwrap_or_else(|| Content::of_value(value))
}
