//! What people and experiments have said about a step, and what its record lacks.
//!
//! Every row of a step, an observation or a model call ends with [`Annotations::beside`], so a new
//! kind of measurement of a step needs to be drawn only there. A row is lit if it holds an element of
//! the class `cause`.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_model::{Aspect, Gap, GapKind, Measure, Measurement, Note, Run, RunId, Span, SpanId};
use untaken_wording::{describe_note, format_difference};

use crate::run::RunView;
use crate::run::experiments::estimate_of;

#[derive(Default)]
struct OfSpan<'r> {
    span: Option<&'r Span>,
    measurements: Vec<Measurement>,
    notes: Vec<&'r Note>,
    gaps: Vec<&'r Gap>,
}

#[derive(Default)]
pub(super) struct Annotations<'r>(HashMap<(RunId, SpanId), OfSpan<'r>>);

impl<'r> Annotations<'r> {
    pub(super) fn new(views: &[RunView<'r>]) -> Self {
        let mut annotations = Self::default();
        for view in views {
            annotations.add_rows(view.run);
            for measurement in view.latest_blame() {
                let is_notable = measurement.is_cause || measurement.low > 0.0;
                if measurement.measure == Measure::Leverage
                    && is_notable
                    && let Some(span) = measurement.span_id
                {
                    annotations
                        .of(view.run, span)
                        .measurements
                        .push(measurement.clone());
                }
            }
        }
        annotations
    }

    fn add_rows(&mut self, run: &'r Run) {
        for span in &run.spans {
            self.of(run, span.span_id).span = Some(span);
        }
        for note in run.notes.iter().filter(|note| note.is_current) {
            if let Some(span) = note.span_id {
                self.of(run, span).notes.push(note);
            }
        }
        for gap in run.gaps.iter().filter(|gap| affects_reading(gap.kind)) {
            if let Some(span) = gap.span_id {
                self.of(run, span).gaps.push(gap);
            }
        }
    }

    fn of(&mut self, run: &Run, span: SpanId) -> &mut OfSpan<'r> {
        self.0.entry((run.run_id, span)).or_default()
    }

    pub(super) fn span(&self, run_id: RunId, span: SpanId) -> Option<&'r Span> {
        self.0.get(&(run_id, span))?.span
    }

    pub(super) fn beside(&self, view: &RunView<'_>, spans: &[SpanId]) -> Markup {
        let run_id = view.run.run_id;
        html! {
            @for annotations in spans.iter().filter_map(|&span| self.0.get(&(run_id, span))) {
                @for measurement in &annotations.measurements {
                    p.cause[measurement.is_cause] {
                        span.measured {
                            @if measurement.is_cause { b { "the cause: " } }
                            "leverage " (format_difference(estimate_of(measurement)))
                        }
                    }
                }
                @for note in &annotations.notes {
                    p.remark {
                        i aria-hidden="true" { "⚑ " } b { (describe_note(note)) }
                        @if let Some(text) = &note.text { " " (text) }
                    }
                }
                @for gap in &annotations.gaps {
                    p.gap { "Gap: " (gap.described()) }
                }
            }
        }
    }
}

/// The other gaps, such as a count of tokens, are listed only at the foot of the page.
pub(super) fn affects_reading(kind: GapKind) -> bool {
    let hidden = kind.hides();
    [Aspect::Steps, Aspect::Order, Aspect::Content]
        .iter()
        .any(|aspect| hidden.contains(aspect))
}
