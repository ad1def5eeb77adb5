//! What `blame` and `replay` measured: the risk along the run, and each step's leverage.

use maud::{Markup, html};
use untaken_model::{Finding, Measure};
use untaken_stats::Estimate;
use untaken_wording::{self as wording, count, difference, time};

use super::View;
use crate::chart;
use crate::marks::{heads, percent, scrolling};

pub(super) fn estimate(
    &Finding {
        value, low, high, ..
    }: &Finding,
) -> Estimate {
    Estimate { value, low, high }
}

impl View<'_> {
    fn experiments(&self) -> impl DoubleEndedIterator<Item = &[Finding]> {
        self.run
            .experiments
            .chunk_by(|a, b| a.measured_at == b.measured_at)
    }

    /// The findings of the latest one.
    pub(super) fn blame(&self) -> &[Finding] {
        self.experiments()
            .rfind(|all| all.iter().any(|it| it.measure != Measure::Effect))
            .unwrap_or_default()
    }

    pub(super) fn measured(&self) -> Markup {
        let blame = self.blame();
        let leverages = Vec::from_iter(blame.iter().filter(|it| it.measure == Measure::Leverage));
        let is_drawn = |it: &Finding| {
            it.measure == Measure::Leverage
                && (!it.is_cause
                    || blame
                        .first()
                        .is_some_and(|first| first.measured_at == it.measured_at))
        };
        html! { @if !self.run.experiments.is_empty() { section.card #measured {
            h2 { span.measured { "Measured" } " by replay" }
            @if !leverages.is_empty() { div.pair {
                figure { figcaption { h3 { "The chance of a bad outcome, as the run went on" } } (risk(&leverages)) p.muted { "A line is one step: the chance before it, and after. The band is the interval of that change." } }
                figure { figcaption { h3 { "Each step’s leverage, with its 95% interval" } } (scrolling("Leverage", html! {
                    (heads(&["Step", "−1 to +1", "#Leverage"]))
                    tbody { @for (it, at) in leverages.iter().zip(1..) { tr {
                        td { span.muted { (letter(at)) " " }
                            @if let Some(span) = it.span_id { (self.to_step(self.step_of(span), &it.subject)) } @else { (it.subject) }
                            @if it.is_cause { " " b { "the cause" } }
                        }
                        td.wide { (chart::interval(estimate(it), 1.0, it.is_cause)) }
                        td.num title=(count(it.rollouts, "rollout")) { (difference(estimate(it))) }
                    } } }
                })) }
            } }
            @for findings in self.experiments().rev() {
                h3 { "Bad means: " (findings[0].bad.as_deref().unwrap_or("not recorded"))
                    @if let Some(at) = findings[0].measured_at { span.muted { " · " (time(at)) " UTC" } }
                }
                dl.parts { @for finding in findings.iter().filter(|it| !is_drawn(it)) {
                    @let (label, words) = wording::finding(finding);
                    div { dt { (label) } dd { (words) ", on " (count(finding.rollouts, "rollout")) } }
                } }
            }
        } } }
    }

    /// A decision is shown with the first action that it led to.
    fn step_of(&self, span: untaken_model::SpanId) -> untaken_model::SpanId {
        self.run
            .actions
            .iter()
            .find(|it| it.decision_id == Some(span))
            .map_or(span, |it| it.span_id)
    }
}

/// Numbers would be taken for those of the steps.
fn letter(at: usize) -> String {
    let (round, letter) = ((at - 1) / 26, char::from(b'a' + ((at - 1) % 26) as u8));
    if round == 0 {
        letter.into()
    } else {
        format!("{letter}{round}")
    }
}

/// Each measured step takes the chance from where it stood to that plus its leverage. Between them it is not measured.
fn risk(leverages: &[&Finding]) -> Markup {
    let y = |chance: f64| format!("{:.1}", 14.0 + 150.0 * (1.0 - chance.clamp(0.0, 1.0)));
    let x = |at: f64| percent(0.1 + 0.88 * at / leverages.len() as f64);
    let moves = Vec::from_iter(
        leverages
            .iter()
            .zip(0..)
            .filter_map(|(it, at)| Some((f64::from(at), it.risk_before?, it))),
    );
    let told = Vec::from_iter(moves.iter().map(|(_, before, it)| {
        format!(
            "{}: {:.0}% to {:.0}%",
            it.subject,
            before * 100.0,
            (before + it.value) * 100.0
        )
    }));
    html! { svg.chart.risk width="100%" height="188" role="img" aria-label=(told.join("; ")) {
        @for chance in [0.0, 0.5, 1.0] {
            line.grid x1="10%" x2="100%" y1=(y(chance)) y2=(y(chance)) {}
            text x="8%" y=(y(chance)) dy="4" text-anchor="end" { (chance * 100.0) "%" }
        }
        @for pair in moves.windows(2) {
            line.between x1=(x(pair[0].0 + 0.85)) y1=(y(pair[0].1 + pair[0].2.value)) x2=(x(pair[1].0 + 0.15)) y2=(y(pair[1].1)) {}
        }
        @for (&(at, before, it), told) in moves.iter().zip(&told) { g.notable[it.is_cause] {
            title { (told) }
            line.range x1=(x(at + 0.85)) x2=(x(at + 0.85)) y1=(y(before + it.low)) y2=(y(before + it.high)) {}
            line.change x1=(x(at + 0.15)) y1=(y(before)) x2=(x(at + 0.85)) y2=(y(before + it.value)) {}
            circle cx=(x(at + 0.15)) cy=(y(before)) r="3" {} circle cx=(x(at + 0.85)) cy=(y(before + it.value)) r="3" {}
            @if leverages.len() <= 30 || it.is_cause { text x=(x(at + 0.5)) y="184" text-anchor="middle" { (letter(at as usize + 1)) @if it.is_cause { ", the cause" } } }
        } }
    } }
}
