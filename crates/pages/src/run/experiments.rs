//! Shows what `untaken blame` and `untaken replay` measured: how the risk of a bad outcome changed
//! along the run, and the leverage of each step, which is how much that step changed the risk.

use maud::{Markup, html};
use untaken_model::{Measure, Measurement, Run, SpanId};
use untaken_stats::Estimate;
use untaken_wording::{describe_measurement, format_difference, format_time, pluralize};

use super::{RunView, step_link};
use crate::chart::{self, percent};
use crate::table::{Header, scrolling_table};

/// A leverage is a difference of two probabilities, so it lies between -1 and 1.
const MAX_LEVERAGE: f64 = 1.0;

/// The plot area of the risk chart. Its top and height are pixels, and its left edge and width are
/// shares of the chart's width.
const PLOT_TOP: f64 = 14.0;
const PLOT_HEIGHT: f64 = 150.0;
const PLOT_LEFT: f64 = 0.1;
const PLOT_WIDTH: f64 = 0.88;
/// Each step has a slot in the plot. These are positions within the slot, as shares of its width.
const LINE_START: f64 = 0.15;
const SLOT_MIDDLE: f64 = 0.5;
const LINE_END: f64 = 0.85;
/// In a chart with more steps than this, only the cause is labelled.
const MAX_LABELLED_STEPS: usize = 30;

pub(super) fn estimate_of(measurement: &Measurement) -> Estimate {
    Estimate {
        value: measurement.value,
        low: measurement.low,
        high: measurement.high,
    }
}

/// Returns the measurements of each experiment, oldest first.
fn experiments(run: &Run) -> impl DoubleEndedIterator<Item = &[Measurement]> {
    run.experiments
        .chunk_by(|left, right| left.measured_at == right.measured_at)
}

/// Returns the measurements of the latest `untaken blame`. A replay measures only effects and choices.
pub(super) fn latest_blame(run: &Run) -> &[Measurement] {
    let is_from_blame = |measurement: &Measurement| {
        !matches!(measurement.measure, Measure::Effect | Measure::Choice)
    };
    experiments(run)
        .rfind(|measurements| measurements.iter().any(is_from_blame))
        .unwrap_or_default()
}

impl RunView<'_> {
    pub(super) fn latest_blame(&self) -> &[Measurement] {
        latest_blame(self.run)
    }

    pub(super) fn experiments_card(&self) -> Markup {
        if self.run.experiments.is_empty() {
            return Markup::default();
        }
        let blame = self.latest_blame();
        let leverages: Vec<&Measurement> = blame
            .iter()
            .filter(|measurement| measurement.measure == Measure::Leverage)
            .collect();
        html! {
            section.card #measured {
                h2 { span.measured { "Measured" } " by replay" }
                @if !leverages.is_empty() {
                    (self.leverage_figures(&leverages))
                }
                @for measurements in experiments(self.run).rev() {
                    (experiment_summary(measurements, blame))
                }
            }
        }
    }

    fn leverage_figures(&self, leverages: &[&Measurement]) -> Markup {
        html! {
            div.pair {
                figure {
                    figcaption {
                        h3 { "The chance of a bad outcome, as the run went on" }
                    }
                    (RiskChart::new(leverages).render())
                    p.muted {
                        "A line is one step: the chance before it, and after. "
                        "The band is the interval of that change."
                    }
                }
                figure {
                    figcaption {
                        h3 { "Each step’s leverage, with its 95% interval" }
                    }
                    (self.leverage_table(leverages))
                }
            }
        }
    }

    fn leverage_table(&self, leverages: &[&Measurement]) -> Markup {
        let headers = [
            Header::Text("Step"),
            Header::Text("−1 to +1"),
            Header::Number("Leverage"),
        ];
        let body = html! {
            tbody {
                @for (index, measurement) in leverages.iter().enumerate() {
                    (self.leverage_row(index, measurement))
                }
            }
        };
        scrolling_table("Leverage", &headers, body)
    }

    fn leverage_row(&self, index: usize, measurement: &Measurement) -> Markup {
        let estimate = estimate_of(measurement);
        let rollouts = pluralize(measurement.rollouts, "rollout");
        html! {
            tr {
                td {
                    span.muted { (letter_label(index)) " " }
                    @if let Some(span) = measurement.span_id {
                        (step_link(self.step_showing(span), &measurement.subject))
                    } @else {
                        (measurement.subject)
                    }
                    @if measurement.is_cause { " " b { "the cause" } }
                }
                td.wide { (chart::interval(estimate, MAX_LEVERAGE, measurement.is_cause)) }
                td.num title=(rollouts) { (format_difference(estimate)) }
            }
        }
    }

    /// Returns the step that shows a span. A decision is shown with the first action it led to.
    fn step_showing(&self, span: SpanId) -> SpanId {
        let mut actions = self.run.actions.iter();
        match actions.find(|action| action.decision_id == Some(span)) {
            Some(action) => action.span_id,
            None => span,
        }
    }
}

/// Lists the measurements of one experiment. `measurements` must not be empty.
fn experiment_summary(measurements: &[Measurement], latest_blame: &[Measurement]) -> Markup {
    let first = &measurements[0];
    let is_latest_blame = latest_blame
        .first()
        .is_some_and(|measurement| measurement.measured_at == first.measured_at);
    // The figures show the leverages of the latest blame. Of older ones, only the cause is listed.
    let listed = measurements.iter().filter(|measurement| {
        measurement.measure != Measure::Leverage || (measurement.is_cause && !is_latest_blame)
    });
    html! {
        h3 {
            @if first.measure == Measure::Choice {
                "A decision, made again"
            } @else {
                "Bad means: " (first.bad.as_deref().unwrap_or("not recorded"))
            }
            @if let Some(measured_at) = first.measured_at {
                span.muted { " · " (format_time(measured_at)) " UTC" }
            }
        }
        dl.parts {
            @for measurement in listed {
                @let (label, description) = describe_measurement(measurement);
                div {
                    dt { (label) }
                    dd { (description) ", on " (pluralize(measurement.rollouts, "rollout")) }
                }
            }
        }
    }
}

/// Labels the measured steps a to z, then a1 to z1, and so on. Numbers would be mistaken for the
/// numbers of the run's steps.
fn letter_label(index: usize) -> String {
    const LETTERS: usize = 26;
    let letter = char::from(b'a' + (index % LETTERS) as u8);
    match index / LETTERS {
        0 => letter.into(),
        round => format!("{letter}{round}"),
    }
}

/// Draws each measured step as a line from the risk before it to the risk after it. The risk
/// between two steps is not measured, so a dotted line joins them.
struct RiskChart<'f> {
    slots: usize,
    changes: Vec<RiskChange<'f>>,
}

struct RiskChange<'f> {
    slot: usize,
    before: f64,
    after: f64,
    measurement: &'f Measurement,
}

impl RiskChange<'_> {
    fn describe(&self) -> String {
        let subject = &self.measurement.subject;
        let before = self.before * 100.0;
        let after = self.after * 100.0;
        format!("{subject}: {before:.0}% to {after:.0}%")
    }
}

impl<'f> RiskChart<'f> {
    fn new(leverages: &[&'f Measurement]) -> Self {
        let mut changes = Vec::new();
        for (slot, &measurement) in leverages.iter().enumerate() {
            if let Some(before) = measurement.risk_before {
                let after = before + measurement.value;
                changes.push(RiskChange {
                    slot,
                    before,
                    after,
                    measurement,
                });
            }
        }
        Self {
            slots: leverages.len(),
            changes,
        }
    }

    fn x(&self, change: &RiskChange<'_>, position_in_slot: f64) -> String {
        let position = change.slot as f64 + position_in_slot;
        percent(PLOT_LEFT + PLOT_WIDTH * position / self.slots as f64)
    }

    fn y(risk: f64) -> String {
        let y = PLOT_TOP + PLOT_HEIGHT * (1.0 - risk.clamp(0.0, 1.0));
        format!("{y:.1}")
    }

    fn render(&self) -> Markup {
        let descriptions: Vec<String> = self.changes.iter().map(RiskChange::describe).collect();
        let label = descriptions.join("; ");
        html! {
            svg.chart.risk width="100%" height="188" role="img" aria-label=(label) {
                @for risk in [0.0, 0.5, 1.0] {
                    @let y = Self::y(risk);
                    line.grid x1="10%" x2="100%" y1=(y) y2=(y) {}
                    text x="8%" y=(y) dy="4" text-anchor="end" { (risk * 100.0) "%" }
                }
                @for (previous, next) in self.changes.iter().zip(self.changes.iter().skip(1)) {
                    line.between x1=(self.x(previous, LINE_END)) y1=(Self::y(previous.after))
                        x2=(self.x(next, LINE_START)) y2=(Self::y(next.before)) {}
                }
                @for change in &self.changes {
                    (self.render_change(change))
                }
            }
        }
    }

    fn render_change(&self, change: &RiskChange<'_>) -> Markup {
        let measurement = change.measurement;
        let start_x = self.x(change, LINE_START);
        let end_x = self.x(change, LINE_END);
        let before_y = Self::y(change.before);
        let after_y = Self::y(change.after);
        let low_y = Self::y(change.before + measurement.low);
        let high_y = Self::y(change.before + measurement.high);
        html! {
            g.notable[measurement.is_cause] {
                title { (change.describe()) }
                line.range x1=(end_x) x2=(end_x) y1=(low_y) y2=(high_y) {}
                line.change x1=(start_x) y1=(before_y) x2=(end_x) y2=(after_y) {}
                circle cx=(start_x) cy=(before_y) r="3" {}
                circle cx=(end_x) cy=(after_y) r="3" {}
                @if self.slots <= MAX_LABELLED_STEPS || measurement.is_cause {
                    text x=(self.x(change, SLOT_MIDDLE)) y="184" text-anchor="middle" {
                        (letter_label(change.slot))
                        @if measurement.is_cause { ", the cause" }
                    }
                }
            }
        }
    }
}
