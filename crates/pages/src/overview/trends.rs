//! Outcomes, latency, tokens and cost over time.

use maud::{Markup, html};
use untaken_model::Time;
use untaken_reports::overview::{Figures, Overview, Period};
use untaken_wording::{duration, number};

use crate::Query;
use crate::chart::{self, Axis, Column};
use crate::link::moment;

/// A young store's few bars are not drawn as wide as the page.
const LEAST_SLOTS: i64 = 24;

pub(super) fn cost(cost: f64) -> String {
    format!("{cost:.0$}", if cost < 1.0 { 4 } else { 2 })
}

fn whole(amount: f64) -> String {
    number(amount.round() as i64)
}

pub(super) fn charts(overview: &Overview, runs: &Query) -> Markup {
    let (periods, length) = (&overview.periods, overview.period_hours * 3_600_000_000_000);
    let slot = |period: Option<&Period>| period.map_or(0, |it| it.start.0.div_euclid(length));
    let last = slot(periods.last());
    let first = slot(periods.first()).min(last + 1 - LEAST_SLOTS);
    let start = |slot: i64| Time(slot.saturating_mul(length));
    let name = |slot| moment(start(slot)).replace('T', " ");
    let axis = Axis {
        slots: (last + 1 - first) as usize,
        ends: [name(first), name(last + 1) + " UTC"],
    };
    let chart = |title,
                 series: &[(&str, &str)],
                 unit: fn(f64) -> String,
                 parts: fn(&Figures) -> Vec<f64>| {
        let columns = periods.iter().map(|period| {
            let (at, parts) = (slot(Some(period)), parts(&period.figures));
            let told = parts
                .iter()
                .zip(series)
                .filter(|(part, _)| **part > 0.0)
                .map(|(&part, (_, name))| format!("{} {name}", unit(part)));
            let since = overview
                .window
                .since
                .map_or(start(at), |since| since.max(start(at)));
            Column {
                slot: (at - first) as usize,
                title: format!("{}: {}", name(at), Vec::from_iter(told).join(", ")),
                href: runs
                    .with("since", moment(since))
                    .with("until", moment(start(at + 1)))
                    .runs(),
                parts,
            }
        });
        chart::columns(
            title,
            series,
            &axis,
            &Vec::from_iter(columns.filter(|it| it.parts.iter().any(|&part| part > 0.0))),
            unit,
        )
    };
    html! { div.pair {
        (chart("Outcomes", &[("s-bad", "failed"), ("s-warn", "partial or waiting"), ("s-good", "success"), ("s-other", "other")], whole, |it| {
            let known = [it.failed, it.partial + it.awaiting_approval, it.succeeded];
            known.into_iter().chain([it.runs - known.iter().sum::<i64>()]).map(|it| it as f64).collect()
        }))
        (chart("Median time for a call", &[("s-decide", "deciding"), ("s-wait", "upstream")], duration, |it| {
            vec![it.decision_p50_ms.unwrap_or(0.0), it.upstream_p50_ms.unwrap_or(0.0)]
        }))
        (chart("Tokens", &[("s-decide", "in"), ("s-wait", "out")], whole, |it| vec![it.input_tokens as f64, it.output_tokens as f64]))
        (chart("Cost", &[("s-decide", "cost")], cost, |it| vec![it.cost.unwrap_or(0.0)]))
    } }
}
