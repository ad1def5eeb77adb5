//! Finds the entries that hold the parts which `blame` measured, and draws their figures.
//!
//! A measurement points into the prompt of a model call. A part that no entry is known to hold, such as
//! a tool's description, is quoted at that model call.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::Value;
use untaken_conversation::{Block, Conversation, EntryBody, Exchange, ModelCall, ResolvedPart};
use untaken_model::{Measure, Measurement, PartKind, Run, RunId, SpanId};
use untaken_wording::{format_difference, pluralize};

use crate::run::experiments::{estimate_of, latest_blame};

/// A longer part is not marked word by word.
const MAX_MARKED_BYTES: usize = 8000;
const MAX_QUOTED_BYTES: usize = 240;

/// The model calls into whose prompts the run's latest blame points.
pub fn blamed_model_calls(run: &Run) -> Vec<SpanId> {
    let mut spans: Vec<SpanId> = parts_of(run).filter_map(|part| part.span_id).collect();
    spans.sort_unstable();
    spans.dedup();
    spans
}

fn parts_of(run: &Run) -> impl Iterator<Item = &Measurement> {
    let measurements = latest_blame(run).iter();
    measurements.filter(|measurement| measurement.part_kind.is_some())
}

struct BlamedPart<'r> {
    measurement: &'r Measurement,
    /// `None` if the measurement points to no text.
    text: Option<String>,
    /// True if it is all of its entry, and so needs no quotation.
    is_whole: bool,
}

#[derive(Default)]
pub(super) struct BlamedParts<'r> {
    by_entry: HashMap<usize, Vec<BlamedPart<'r>>>,
    by_span: HashMap<(RunId, SpanId), Vec<BlamedPart<'r>>>,
}

impl<'r> BlamedParts<'r> {
    /// `exchanges` are the run's [`blamed_model_calls`].
    pub(super) fn new(run: &'r Run, exchanges: &[Exchange], conversation: &Conversation) -> Self {
        let mut parts = Self::default();
        for measurement in parts_of(run) {
            let mut part = BlamedPart {
                measurement,
                text: None,
                is_whole: false,
            };
            let mut entry = None;
            for exchange in exchanges {
                if let Some(resolved) = exchange.resolve_part(measurement) {
                    entry = find_entry(conversation, run.run_id, exchange, measurement, &resolved);
                    part.text = Some(resolved.text);
                }
            }
            if let Some(index) = entry {
                let body = &conversation.entries[index].body;
                part.is_whole = matches!(body, EntryBody::Document(_))
                    || measurement.part_kind == Some(PartKind::Result)
                    || part
                        .text
                        .as_deref()
                        .is_some_and(|text| is_all_of(body, text));
                parts.by_entry.entry(index).or_default().push(part);
            } else if let Some(span) = measurement.span_id {
                parts
                    .by_span
                    .entry((run.run_id, span))
                    .or_default()
                    .push(part);
            }
        }
        parts
    }

    pub(super) fn has_entry(&self, index: usize) -> bool {
        self.by_entry.contains_key(&index)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_entry.is_empty() && self.by_span.is_empty()
    }

    pub(super) fn at_entry(&self, index: usize) -> Markup {
        html! { @for part in self.by_entry.get(&index).into_iter().flatten() { (part.render(true)) } }
    }

    pub(super) fn at_span(&self, run_id: RunId, span: SpanId) -> Markup {
        let parts = self.by_span.get(&(run_id, span)).into_iter().flatten();
        html! { @for part in parts { (part.render(false)) } }
    }
}

impl BlamedPart<'_> {
    /// The script marks the words of `data-passage` in the entry.
    fn render(&self, is_at_entry: bool) -> Markup {
        let measurement = self.measurement;
        let is_needed = measurement.measure == Measure::Needed;
        let text = self.text.as_deref();
        let passage = text.filter(|text| is_at_entry && text.len() <= MAX_MARKED_BYTES);
        html! {
            p.blamed.cause[!is_needed].needed[is_needed] data-passage=[passage] {
                b {
                    @if is_needed { "merely needed" }
                    @else if measurement.part_group.is_some() { "a cause, one of several that each suffice" }
                    @else { "tipped the choice" }
                }
                @if !is_at_entry && let Some(kind) = measurement.part_kind {
                    ": " (kind.describe(measurement.part_name.as_deref()))
                }
                " " span.measured { "effect " (format_difference(estimate_of(measurement))) } " "
                span.muted {
                    @if let Some(risk) = measurement.risk_before {
                        (format!("{:.0}%", risk * 100.0)) " bad without it, "
                    }
                    "on " (pluralize(measurement.rollouts, "rollout"))
                }
                @if !self.is_whole && let Some(text) = text {
                    q {
                        (text[..text.floor_char_boundary(MAX_QUOTED_BYTES)].trim())
                        @if text.len() > MAX_QUOTED_BYTES { "…" }
                    }
                }
            }
        }
    }
}

fn find_entry(
    conversation: &Conversation,
    run_id: RunId,
    exchange: &Exchange,
    measurement: &Measurement,
    part: &ResolvedPart,
) -> Option<usize> {
    let mut calls = conversation.model_calls.iter();
    let call = calls.find(|call| call.run_id == run_id && call.span_id == exchange.span_id)?;
    if matches!(
        measurement.part_kind?,
        PartKind::Document | PartKind::Observation
    ) && let Some(index) = find_document(conversation, call, measurement, &part.text)
    {
        return Some(index);
    }

    // Several blocks may read alike, as two results of "ok" do. They are told apart by their order.
    let place = part.place.as_ref()?;
    let messages = &exchange.prompt.messages;
    let text = messages[place.message].blocks[place.block].text()?;
    let earlier = messages[..place.message]
        .iter()
        .flat_map(|message| &message.blocks);
    let earlier_copies = earlier
        .filter(|block| block.text().as_ref() == Some(&text))
        .count();
    let seen = || call.saw.iter().cloned().flatten();
    let body_of = |index: usize| conversation.entries.get(index).map(|entry| &entry.body);
    let mut copies =
        seen().filter(|&index| body_of(index).is_some_and(|body| has_block(body, &text)));
    if let Some(index) = copies.nth(earlier_copies) {
        return Some(index);
    }

    // The model may have been sent the entry in another form, as a wrapped or shortened result is.
    let mut holders =
        seen().filter(|&index| body_of(index).is_some_and(|body| holds(body, &part.text)));
    let only = holders.next()?;
    holders.next().is_none().then_some(only)
}

/// The latest document before the call that has the part's text. One of the part's name is preferred.
fn find_document(
    conversation: &Conversation,
    call: &ModelCall,
    measurement: &Measurement,
    passage: &str,
) -> Option<usize> {
    let unescaped = serde_json::from_str::<String>(&format!("\"{passage}\""));
    let passage = unescaped.as_deref().unwrap_or(passage).trim();
    let mut namesakes = Vec::new();
    let mut same_texts = Vec::new();
    for (index, entry) in conversation.entries.iter().enumerate().take(call.position) {
        let EntryBody::Document(document) = &entry.body else {
            continue;
        };
        let text = document.text.as_deref().unwrap_or_default().trim();
        let has_name = measurement.part_name.as_deref() == Some(&document.name);
        if has_name && !text.is_empty() && (text.contains(passage) || passage.contains(text)) {
            namesakes.push(index);
        } else if text == passage {
            same_texts.push(index);
        }
    }
    namesakes.pop().or(same_texts.pop())
}

fn texts_of(body: &EntryBody) -> Vec<String> {
    match body {
        EntryBody::Instructions { blocks }
        | EntryBody::User { blocks }
        | EntryBody::Reply { blocks } => blocks
            .iter()
            .filter_map(Block::text)
            .map(String::from)
            .collect(),
        EntryBody::Result(result) => match &result.value {
            Value::String(text) => vec![text.clone()],
            value => vec![value.to_string()],
        },
        EntryBody::Call(_) | EntryBody::Document(_) | EntryBody::Missing { .. } => Vec::new(),
    }
}

fn has_block(body: &EntryBody, text: &str) -> bool {
    if let EntryBody::Result(result) = body
        && text
            .parse::<Value>()
            .is_ok_and(|value| value == result.value)
    {
        return true;
    }
    texts_of(body).iter().any(|own| own.trim() == text.trim())
}

fn holds(body: &EntryBody, passage: &str) -> bool {
    texts_of(body).iter().any(|text| text.contains(passage))
}

fn is_all_of(body: &EntryBody, passage: &str) -> bool {
    matches!(texts_of(body).as_slice(), [text] if text.trim() == passage.trim())
}
