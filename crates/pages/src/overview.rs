//! The overview page: the metrics of one workflow or of all of them.
//!
//! Each count links to the list of the runs behind it. So most functions here take a `run_filter`,
//! which holds the parameters that list all the runs on the page, and narrow it for each link.

mod limits;
mod notes;
mod trends;

use maud::{Markup, html};
use untaken_reports::overview::{
    NamedMetrics, OverviewWindow, RouteStats, RunMetrics, WorkflowOverview,
};
use untaken_wording::{format_cost, format_duration, format_number, format_time, pluralize};

use crate::chart;
use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{QueryParams, sql_url, time_param};
use crate::widgets::{failures_badge, or_dash, route_chain, toggle_link};

/// The periods to choose from, each with its value for the `since` parameter.
const PERIOD_CHOICES: [(&str, Option<&str>); 4] = [
    ("24 hours", Some("24h")),
    ("7 days", Some("7d")),
    ("30 days", Some("30d")),
    ("All time", None),
];

const ALL_ROUTES_SQL: &str = "SELECT workflow, route, count(*) AS runs\n\
    FROM runs\n\
    WHERE is_agent\n\
    GROUP BY ALL\n\
    ORDER BY runs DESC";

pub fn page(query: &QueryParams, workflows: &[NamedMetrics], overview: &WorkflowOverview) -> Page {
    let workflow = overview.window.workflow.as_deref();
    let title = workflow.unwrap_or("All workflows");
    let run_filter = filter_for_window(&overview.window);
    let body = html! {
        (chart::hatch_patterns())
        header.title {
            h1 { (title) }
            nav.actions aria-label="Period" {
                @if workflow.is_some() && workflows.len() > 1 {
                    @let all_workflows_url = query.without("workflow").to_url("/overview");
                    a.button href=(all_workflows_url) { "All workflows" }
                }
                @for (label, since) in PERIOD_CHOICES {
                    @let url = query.with_optional("since", since).to_url("/overview");
                    (toggle_link(&url, query.get("since") == since, label))
                }
            }
        }
        @if overview.total.runs + overview.total.calls == 0 {
            p.card { "No run began in this period." }
        } @else {
            (totals(overview, &run_filter))
            (notes::notes_card(overview, &run_filter))
            @if workflow.is_none() {
                (workflows_card(workflows, query, &run_filter))
            }
            (trends::charts(overview, &run_filter))
            (limits::limits_card(overview, &run_filter))
            (route_cards(overview, &run_filter))
            @if !overview.actions.is_empty() {
                (actions_card(&overview.actions, &run_filter))
            }
            p.muted {
                "Counts, times, tokens and cost cover every run, sampled out or not. "
                "Labels, scores, routes and limits cover the runs in the hot tier."
            }
        }
    };
    Page {
        title: title.into(),
        section: Some("/overview"),
        body,
    }
}

fn filter_for_window(window: &OverviewWindow) -> QueryParams {
    let filter = window.to_run_filter();
    QueryParams::default()
        .with_optional("workflow", filter.workflow)
        .with_optional("since", filter.since.map(time_param))
        .with_optional("until", filter.until.map(time_param))
}

/// Shows a count as a link to the runs behind it, unless the count is zero.
fn linked_count(amount: i64, run_filter: &QueryParams) -> Markup {
    if amount > 0 {
        html! { a href=(run_filter.to_list_url()) { (format_number(amount)) } }
    } else {
        html! { span.muted { "0" } }
    }
}

/// Says in what ways the total is less than exact.
fn cost_caveats(metrics: &RunMetrics) -> Vec<&'static str> {
    let mut caveats = Vec::new();
    if metrics.estimated_cost_runs > 0 {
        caveats.push("estimated");
    }
    if metrics.cost.is_some() && metrics.costed_runs < metrics.runs {
        caveats.push("where known");
    }
    caveats
}

fn cost_label(metrics: &RunMetrics) -> String {
    let mut parts = vec!["Cost"];
    parts.extend(cost_caveats(metrics));
    parts.join(", ")
}

/// Returns `None` if no tokens were recorded.
fn format_tokens(metrics: &RunMetrics) -> Option<String> {
    let tokens = metrics.input_tokens.saturating_add(metrics.output_tokens);
    if tokens > 0 {
        Some(format_number(tokens))
    } else {
        None
    }
}

fn totals(overview: &WorkflowOverview, run_filter: &QueryParams) -> Markup {
    let metrics = &overview.total;
    let with_status = |status: &str| run_filter.with("status", status);
    let awaiting_approval = with_status("awaiting_approval");
    let denied = run_filter.with("policy_outcome", "deny");
    let success_label = if overview.knows_every_success() {
        "Succeeded"
    } else {
        "Finished"
    };
    html! {
        section.figures aria-label="Totals" {
            (count_card("Runs", metrics.runs, run_filter))
            (count_card(success_label, metrics.succeeded, &with_status("success")))
            (count_card("Failed", metrics.failed, &with_status("failed")))
            (count_card("Partial", metrics.partial, &with_status("partial")))
            (count_card("Awaiting approval", metrics.awaiting_approval, &awaiting_approval))
            (count_card("Calls denied", metrics.denials, &denied))
            (total_card("Tokens", format_tokens(metrics), run_filter))
            (total_card(&cost_label(metrics), metrics.cost.map(format_cost), run_filter))
        }
    }
}

fn count_card(label: &str, amount: i64, run_filter: &QueryParams) -> Markup {
    total_card(label, Some(format_number(amount)), run_filter)
}

fn total_card(label: &str, total: Option<String>, run_filter: &QueryParams) -> Markup {
    html! {
        a.card href=(run_filter.to_list_url()) {
            span.muted { (label) }
            b { (or_dash(total)) }
        }
    }
}

fn workflows_card(
    workflows: &[NamedMetrics],
    query: &QueryParams,
    run_filter: &QueryParams,
) -> Markup {
    let headers = [
        Header::Text("Workflow"),
        Header::Number("Runs"),
        Header::Number("Failed"),
        Header::Number("Calls"),
        Header::Number("Failed calls"),
        Header::Number("Denied"),
        Header::Number("Tokens"),
        Header::Number("Cost"),
    ];
    let body = html! {
        tbody {
            @for workflow in workflows {
                (workflow_row(workflow, query, run_filter))
            }
        }
    };
    html! {
        section.card {
            h2 { "Workflows" }
            (scrolling_table("Workflows", &headers, body))
        }
    }
}

fn workflow_row(workflow: &NamedMetrics, query: &QueryParams, run_filter: &QueryParams) -> Markup {
    let metrics = &workflow.metrics;
    let runs = run_filter.with_optional("workflow", workflow.name.as_ref());
    let caveats = cost_caveats(metrics);
    let name_link = workflow.name.as_ref().map(|name| {
        let url = query.with("workflow", name).to_url("/overview");
        html! { a data-stop href=(url) { (name) } }
    });
    html! {
        tr {
            td { (or_dash(name_link)) }
            td.num { (linked_count(metrics.runs, &runs)) }
            td.num { (linked_count(metrics.failed, &runs.with("status", "failed"))) }
            td.num { (linked_count(metrics.calls, &runs)) }
            td.num { (linked_count(metrics.failed_calls, &runs.with("action_status", "failed"))) }
            td.num { (linked_count(metrics.denials, &runs.with("policy_outcome", "deny"))) }
            td.num { (or_dash(format_tokens(metrics))) }
            td.num {
                (or_dash(metrics.cost.map(format_cost)))
                @if !caveats.is_empty() {
                    p.muted { (caveats.join(", ")) }
                }
            }
        }
    }
}

fn route_cards(overview: &WorkflowOverview, run_filter: &QueryParams) -> Markup {
    let common_card = routes_card(
        "Common routes",
        "No route is in the hot tier twice.",
        &overview.common_routes,
        run_filter,
    );
    let novel_card = routes_card(
        "Novel routes",
        "No other route was first taken in this period.",
        &overview.novel_routes,
        run_filter,
    );
    let listed = overview.common_routes.len() + overview.novel_routes.len();
    let unlisted = overview.all_routes - listed as i64;
    html! {
        div.pair {
            (common_card)
            (novel_card)
        }
        @if unlisted > 0 {
            p.muted {
                (pluralize(unlisted, "other route")) ": "
                a href=(sql_url(ALL_ROUTES_SQL)) { "list them all" }
            }
        }
    }
}

fn routes_card(
    title: &str,
    text_if_empty: &str,
    routes: &[RouteStats],
    run_filter: &QueryParams,
) -> Markup {
    let headers = [Header::Text("Route"), Header::Number("Runs")];
    let body = html! {
        tbody {
            @for stats in routes {
                (route_row(stats, run_filter))
            }
        }
    };
    html! {
        section.card {
            h2 { (title) }
            @if routes.is_empty() {
                p.absent { (text_if_empty) }
            } @else {
                (scrolling_table(title, &headers, body))
            }
        }
    }
}

fn route_row(stats: &RouteStats, run_filter: &QueryParams) -> Markup {
    let runs = run_filter.with("route", &stats.route);
    html! {
        tr {
            td {
                (route_chain(&stats.route))
                p.muted { "first taken " (format_time(stats.first_seen)) }
            }
            td.num {
                @if stats.failed > 0 {
                    @let failed_url = runs.with("status", "failed").to_list_url();
                    a href=(failed_url) { (failures_badge(stats.failed)) } " "
                }
                (linked_count(stats.runs, &runs))
                @if stats.estimated_runs > stats.runs as f64 {
                    p.muted { "of about " (format_number(stats.estimated_runs.round() as i64)) }
                }
            }
        }
    }
}

fn actions_card(actions: &[NamedMetrics], run_filter: &QueryParams) -> Markup {
    let headers = [
        Header::Text("Action"),
        Header::Text("Share"),
        Header::Number("Calls"),
        Header::Number("Failed"),
        Header::Number("Deciding p50"),
        Header::Number("p95"),
        Header::Number("Upstream p50"),
        Header::Number("p95"),
    ];
    let max_calls = actions
        .iter()
        .map(|action| action.metrics.calls)
        .max()
        .unwrap_or(1);
    let body = html! {
        tbody {
            @for action in actions {
                (action_row(action, max_calls, run_filter))
            }
        }
    };
    html! {
        section.card {
            h2 { "Actions" }
            (scrolling_table("Actions", &headers, body))
        }
    }
}

fn action_row(action: &NamedMetrics, max_calls: i64, run_filter: &QueryParams) -> Markup {
    let metrics = &action.metrics;
    let runs = run_filter.with_optional("action", action.name.as_ref());
    let latencies_ms = [
        metrics.decision_p50_ms,
        metrics.decision_p95_ms,
        metrics.upstream_p50_ms,
        metrics.upstream_p95_ms,
    ];
    html! {
        tr {
            td {
                code { (or_dash(action.name.as_ref())) }
            }
            td.wide { (chart::meter(metrics.calls as f64 / max_calls as f64)) }
            td.num { (linked_count(metrics.calls, &runs)) }
            td.num { (linked_count(metrics.failed_calls, &runs.with("action_status", "failed"))) }
            @for latency_ms in latencies_ms {
                td.num { (or_dash(latency_ms.map(format_duration))) }
            }
        }
    }
}
