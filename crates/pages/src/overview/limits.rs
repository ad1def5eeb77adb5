//! Which constraints close what, and how narrowly.

use maud::{Markup, html};
use untaken_model::Comparison;
use untaken_reports::overview::{BANDS, Closed, Overview};
use untaken_wording::{self as wording, number, spoken};

use super::linked;
use crate::Query;
use crate::marks::{heads, or_dash, percent, scrolling};

pub(super) fn section(overview: &Overview, runs: &Query) -> Markup {
    let try_another = Query::default()
        .with_some("workflow", overview.window.workflow.as_ref())
        .at("/whatif");
    html! { section.card {
        header { h2 { "What the limits closed" } @if !overview.closed.is_empty() { a.button href=(try_another) { "Try other limits" } } }
        @if overview.closed.is_empty() { p.absent { "No constraint is recorded. An SDK or an adapter records each one that fires." } }
        @else { (scrolling("Constraints", html! {
            (heads(&["Constraint", "Closed", "Reason", "#Times", "#Nearest miss", "Past the limit by"]))
            tbody { @for it in &overview.closed { tr {
                td { b { (it.constraint) } p.muted { (test(it)) } }
                td { code { (it.candidate) } }
                td.tight { (or_dash(it.reason.map(spoken))) }
                td.num { (linked(it.times, &runs.with("constraint", &it.constraint).with_some("constraint_limit", it.limit.as_ref()).with("rejected", &it.candidate))) }
                td.num { (or_dash(it.nearest.map(|it| wording::value(&it.to_string())))) }
                td.bands { (bands(it)) }
            } } }
        })) }
        @if !overview.verdicts.is_empty() {
            h3 { "Calls that a policy stopped or changed" }
            ul.facts { @for it in &overview.verdicts { li {
                code { (it.action) } " " (wording::policy(it.policy_outcome)) ": "
                (linked(it.times, &runs.with("action", &it.action).with("policy_outcome", it.policy_outcome)))
            } } }
        }
    } }
}

fn test(it: &Closed) -> String {
    let relation = it.op.map(|op| match op {
        Comparison::Max => "≤",
        Comparison::Min => "≥",
        Comparison::Equals => "=",
        Comparison::OneOf => "among",
        Comparison::NoneOf => "not among",
    });
    let parts = [
        it.field.as_deref().map(String::from),
        relation.map(String::from),
        it.limit.as_deref().map(wording::value),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn bands(it: &Closed) -> Markup {
    let name = |band: usize| {
        BANDS
            .get(band)
            .map_or("more".into(), |most| format!("≤{:.0}%", most * 100.0))
    };
    let (most, width) = (
        it.bands.iter().copied().max().unwrap_or(0),
        1.0 / it.bands.len() as f64,
    );
    let told = Vec::from_iter(
        it.bands
            .iter()
            .enumerate()
            .map(|(band, &times)| format!("{}: {}", name(band), number(times))),
    );
    html! { @if most == 0 { span.absent { "not a number" } } @else {
        svg.chart width="100%" height="50" role="img" aria-label=(told.join(", ")) { @for (band, &times) in it.bands.iter().enumerate() {
            @let (height, middle) = (1 + 22 * times / most, percent((band as f64 + 0.5) * width));
            rect class=(if times == 0 { "track" } else { "s-decide" }) x=(percent((band as f64 + 0.08) * width)) width=(percent(0.84 * width)) y=(36 - height) height=(height) {}
            @if times > 0 { text.value x=(middle) y=(33 - height) text-anchor="middle" { (number(times)) } }
            text x=(middle) y="48" text-anchor="middle" { (name(band)) }
        } }
    } }
}
