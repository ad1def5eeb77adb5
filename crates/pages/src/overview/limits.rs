//! Shows which constraints closed which candidates, and by how much the candidates missed.

use maud::{Markup, html};
use untaken_model::Comparison;
use untaken_reports::overview::{ConstraintStats, OVERSHOOT_BANDS, VerdictCount, WorkflowOverview};
use untaken_wording::{describe_policy_outcome, format_json_value, format_number, in_words};

use super::linked_count;
use crate::chart::percent;
use crate::table::{Header, scrolling_table};
use crate::urls::QueryParams;
use crate::widgets::or_dash;

/// The bars of the histogram stand on this line, and the tallest has this height, in pixels.
const BASELINE_Y: i64 = 36;
const MAX_BAR_HEIGHT: i64 = 22;
/// A bar leaves this share of its band empty on each side, and fills the rest.
const BAR_MARGIN: f64 = 0.08;
const BAR_WIDTH: f64 = 0.84;

pub(super) fn limits_card(overview: &WorkflowOverview, run_filter: &QueryParams) -> Markup {
    let whatif_url = QueryParams::default()
        .with_optional("workflow", overview.window.workflow.as_ref())
        .to_url("/whatif");
    html! {
        section.card {
            header {
                h2 { "What the limits closed" }
                @if !overview.closed.is_empty() {
                    a.button href=(whatif_url) { "Try other limits" }
                }
            }
            @if overview.closed.is_empty() {
                p.absent {
                    "No constraint is recorded. An SDK or an adapter records each one that fires."
                }
            } @else {
                (constraints_table(&overview.closed, run_filter))
            }
            @if !overview.verdicts.is_empty() {
                h3 { "Calls that a policy stopped or changed" }
                ul.facts {
                    @for verdict in &overview.verdicts {
                        (verdict_item(verdict, run_filter))
                    }
                }
            }
        }
    }
}

fn constraints_table(constraints: &[ConstraintStats], run_filter: &QueryParams) -> Markup {
    let headers = [
        Header::Text("Constraint"),
        Header::Text("Closed"),
        Header::Text("Reason"),
        Header::Number("Times"),
        Header::Number("Nearest miss"),
        Header::Text("Past the limit by"),
    ];
    let body = html! {
        tbody {
            @for stats in constraints {
                (constraint_row(stats, run_filter))
            }
        }
    };
    scrolling_table("Constraints", &headers, body)
}

fn constraint_row(stats: &ConstraintStats, run_filter: &QueryParams) -> Markup {
    let runs = run_filter
        .with("constraint", &stats.constraint)
        .with_optional("constraint_limit", stats.limit.as_ref())
        .with("rejected", &stats.candidate);
    let nearest_miss = stats
        .nearest
        .map(|nearest| format_json_value(&nearest.to_string()));
    html! {
        tr {
            td {
                b { (stats.constraint) }
                p.muted { (describe_condition(stats)) }
            }
            td {
                code { (stats.candidate) }
            }
            td.tight { (or_dash(stats.reason.map(in_words))) }
            td.num { (linked_count(stats.times, &runs)) }
            td.num { (or_dash(nearest_miss)) }
            td.bands { (overshoot_histogram(&stats.bands)) }
        }
    }
}

fn verdict_item(verdict: &VerdictCount, run_filter: &QueryParams) -> Markup {
    let runs = run_filter
        .with("action", &verdict.action)
        .with("policy_outcome", verdict.policy_outcome);
    html! {
        li {
            code { (verdict.action) } " "
            (describe_policy_outcome(verdict.policy_outcome)) ": "
            (linked_count(verdict.times, &runs))
        }
    }
}

/// For example, "expected_latency_ms ≤ 5,000".
fn describe_condition(stats: &ConstraintStats) -> String {
    let mut parts = Vec::new();
    if let Some(field) = &stats.field {
        parts.push(field.to_string());
    }
    if let Some(operator) = stats.op {
        let symbol = match operator {
            Comparison::Max => "≤",
            Comparison::Min => "≥",
            Comparison::Equals => "=",
            Comparison::OneOf => "among",
            Comparison::NoneOf => "not among",
        };
        parts.push(symbol.into());
    }
    if let Some(limit) = &stats.limit {
        parts.push(format_json_value(limit));
    }
    parts.join(" ")
}

fn band_label(band: usize) -> String {
    match OVERSHOOT_BANDS.get(band) {
        Some(upper_bound) => format!("≤{:.0}%", upper_bound * 100.0),
        None => "more".into(),
    }
}

/// Draws how many rejected values fell into each band past the limit.
fn overshoot_histogram(band_counts: &[i64]) -> Markup {
    let max_count = band_counts.iter().copied().max().unwrap_or(0);
    if max_count == 0 {
        return html! { span.absent { "not a number" } };
    }
    let band_width = 1.0 / band_counts.len() as f64;
    let descriptions: Vec<String> = band_counts
        .iter()
        .enumerate()
        .map(|(band, &times)| format!("{}: {}", band_label(band), format_number(times)))
        .collect();
    html! {
        svg.chart width="100%" height="50" role="img" aria-label=(descriptions.join(", ")) {
            @for (band, &times) in band_counts.iter().enumerate() {
                // An empty band still gets a thin line.
                @let height = 1 + MAX_BAR_HEIGHT * times / max_count;
                @let class = if times == 0 { "track" } else { "s-decide" };
                @let top = BASELINE_Y - height;
                @let left = percent((band as f64 + BAR_MARGIN) * band_width);
                @let middle = percent((band as f64 + 0.5) * band_width);
                @let width = percent(BAR_WIDTH * band_width);
                rect class=(class) x=(left) width=(width) y=(top) height=(height) {}
                @if times > 0 {
                    text.value x=(middle) y=(top - 3) text-anchor="middle" {
                        (format_number(times))
                    }
                }
                text x=(middle) y="48" text-anchor="middle" { (band_label(band)) }
            }
        }
    }
}
