//! The figures of the workflows, and of one. Each leads to its runs.

mod limits;
mod trends;

use maud::{Markup, html};
use untaken_reports::overview::{Figures, Named, Overview, Route, Window};
use untaken_wording::{count, duration, number, time};

use crate::link::{by, moment};
use crate::marks::{self, badge, heads, or_dash, scrolling};
use crate::{Page, Query, chart};

const SPANS: [(Option<&str>, &str); 4] = [
    (Some("24h"), "24 hours"),
    (Some("7d"), "7 days"),
    (Some("30d"), "30 days"),
    (None, "All time"),
];

const ALL_ROUTES: &str = "SELECT workflow, route, count(*) AS runs\nFROM runs\nWHERE is_agent\nGROUP BY ALL\nORDER BY runs DESC";

/// The filters that list what was counted.
fn runs_of(window: &Window) -> Query {
    let filter = window.filter();
    Query::default()
        .with_some("workflow", filter.workflow)
        .with_some("since", filter.since.map(moment))
        .with_some("until", filter.until.map(moment))
}

pub fn page(query: &Query, workflows: &[Named], overview: &Overview) -> Page {
    let (chosen, runs) = (
        overview.window.workflow.as_deref(),
        runs_of(&overview.window),
    );
    let title = chosen.unwrap_or("All workflows");
    let body = html! {
        (chart::patterns())
        header.title {
            h1 { (title) }
            nav.actions aria-label="Period" {
                @if chosen.is_some() && workflows.len() > 1 { a.button href=(query.without("workflow").at("/overview")) { "All workflows" } }
                @for (since, name) in SPANS {
                    a.button href=(query.with_some("since", since).at("/overview")) aria-current=[(query.get("since") == since).then_some("true")] { (name) }
                }
            }
        }
        @if overview.total.runs + overview.total.calls == 0 { p.card { "No run began in this period." } } @else {
            (totals(&overview.total, &runs))
            @if chosen.is_none() { (self::workflows(workflows, query, &runs)) }
            (trends::charts(overview, &runs))
            @let uncharted = overview.total.runs - overview.periods.iter().map(|it| it.figures.runs).sum::<i64>();
            @if uncharted > 0 { p.muted { "The charts leave out " (count(uncharted, "run")) " dated in the future, or over four years ago." } }
            (limits::section(overview, &runs))
            div.pair {
                (routes("Common routes", "No route is in the hot tier twice.", &overview.common_routes, &runs))
                (routes("Novel routes", "No other route was first taken in this period.", &overview.novel_routes, &runs))
            }
            @let unlisted = overview.all_routes - (overview.common_routes.len() + overview.novel_routes.len()) as i64;
            @if unlisted > 0 { p.muted { (count(unlisted, "other route")) ": " a href=(by("q", ALL_ROUTES).at("/sql")) { "list them all" } } }
            (actions(&overview.actions, &runs))
            p.muted { "Counts, times, tokens and cost cover every run, sampled out or not. Routes and limits cover the runs in the hot tier." }
        }
    };
    Page {
        title: title.into(),
        section: "/overview",
        body,
    }
}

fn linked(amount: i64, runs: &Query) -> Markup {
    html! { @if amount > 0 { a href=(runs.runs()) { (number(amount)) } } @else { span.muted { "0" } } }
}

fn totals(it: &Figures, runs: &Query) -> Markup {
    let tokens = it.input_tokens.saturating_add(it.output_tokens);
    let figures = [
        ("Runs", Some(number(it.runs)), runs.clone()),
        (
            "Succeeded",
            Some(number(it.succeeded)),
            runs.with("status", "success"),
        ),
        (
            "Failed",
            Some(number(it.failed)),
            runs.with("status", "failed"),
        ),
        (
            "Partial",
            Some(number(it.partial)),
            runs.with("status", "partial"),
        ),
        (
            "Awaiting approval",
            Some(number(it.awaiting_approval)),
            runs.with("status", "awaiting_approval"),
        ),
        (
            "Calls denied",
            Some(number(it.denials)),
            runs.with("policy_outcome", "deny"),
        ),
        ("Tokens", (tokens > 0).then(|| number(tokens)), runs.clone()),
        (
            if it.costed_runs < it.runs && it.cost.is_some() {
                "Cost, where known"
            } else {
                "Cost"
            },
            it.cost.map(trends::cost),
            runs.clone(),
        ),
    ];
    html! { section.figures aria-label="Totals" { @for (name, value, runs) in figures { a.card href=(runs.runs()) { span.muted { (name) } b { (or_dash(value)) } } } } }
}

fn workflows(all: &[Named], query: &Query, runs: &Query) -> Markup {
    html! { section.card { h2 { "Workflows" } (scrolling("Workflows", html! {
        (heads(&["Workflow", "#Runs", "#Failed", "#Calls", "#Failed calls", "#Denied", "#Tokens", "#Cost"]))
        tbody { @for Named { name, figures: it } in all { @let runs = runs.with_some("workflow", name.as_ref()); tr {
            td { (or_dash(name.as_ref().map(|name| html! { a data-stop href=(query.with("workflow", name).at("/overview")) { (name) } }))) }
            td.num { (linked(it.runs, &runs)) } td.num { (linked(it.failed, &runs.with("status", "failed"))) }
            td.num { (linked(it.calls, &runs)) } td.num { (linked(it.failed_calls, &runs.with("action_status", "failed"))) }
            td.num { (linked(it.denials, &runs.with("policy_outcome", "deny"))) }
            td.num { (or_dash(Some(it.input_tokens.saturating_add(it.output_tokens)).filter(|&it| it > 0).map(number))) }
            td.num { (or_dash(it.cost.map(trends::cost))) }
        } } }
    })) } }
}

fn routes(title: &str, otherwise: &str, routes: &[Route], runs: &Query) -> Markup {
    html! { section.card { h2 { (title) }
        @if routes.is_empty() { p.absent { (otherwise) } } @else { (scrolling(title, html! {
            (heads(&["Route", "#Runs"]))
            tbody { @for it in routes { @let runs = runs.with("route", &it.route); tr {
                td { (marks::route(&it.route)) p.muted { "first taken " (time(it.first_seen)) } }
                td.num {
                    @if it.failed > 0 { a href=(runs.with("status", "failed").runs()) { (badge("bad", "✕", &format!("{} failed", it.failed))) } " " }
                    (linked(it.runs, &runs))
                    @if it.estimated_runs > it.runs as f64 { p.muted { "of about " (number(it.estimated_runs.round() as i64)) } }
                }
            } } }
        })) }
    } }
}

fn actions(actions: &[Named], runs: &Query) -> Markup {
    let most = actions.iter().map(|it| it.figures.calls).max().unwrap_or(1) as f64;
    html! { @if !actions.is_empty() { section.card { h2 { "Actions" } (scrolling("Actions", html! {
        (heads(&["Action", "Share", "#Calls", "#Failed", "#Deciding p50", "#p95", "#Upstream p50", "#p95"]))
        tbody { @for Named { name, figures: it } in actions { @let runs = runs.with_some("action", name.as_ref()); tr {
            td { code { (or_dash(name.as_ref())) } }
            td.wide { (chart::meter("s-decide", it.calls as f64 / most)) }
            td.num { (linked(it.calls, &runs)) } td.num { (linked(it.failed_calls, &runs.with("action_status", "failed"))) }
            @for ms in [it.decision_p50_ms, it.decision_p95_ms, it.upstream_p50_ms, it.upstream_p95_ms] { td.num { (or_dash(ms.map(duration))) } }
        } } }
    })) } } }
}
