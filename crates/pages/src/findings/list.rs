//! The list of findings, which is the first page that a user sees.

use std::collections::BTreeSet;

use maud::{Markup, html};
use untaken_findings::{Finding, FindingCaveats, FindingState};
use untaken_model::ClosedSet;
use untaken_wording::findings::{LIMIT_OF_SIGNALS, describe_checked_runs};
use untaken_wording::{format_number, pluralize};

use super::explanation::introduction;
use super::gate::with_code_spans;
use super::marks::{rank_badge, sparkline, state_badge, trend_badge};
use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{FINDINGS_PATH, QueryParams, finding_url};
use crate::widgets::{time_or_dash, toggle_link};

const MAX_ROWS: usize = 200;
const MAX_WORKFLOW_LINKS: usize = 12;

/// `findings` are those of every state and workflow, in their order. `query` may name a `workflow`.
pub fn list_page(
    query: &QueryParams,
    state: FindingState,
    findings: &[Finding],
    checked_runs: u64,
    caveats: &FindingCaveats,
) -> Page {
    let workflow = query.get("workflow");
    let of_workflow: Vec<&Finding> = findings
        .iter()
        .filter(|finding| workflow.is_none() || finding.workflow.as_deref() == workflow)
        .collect();
    let mut shown = of_workflow.clone();
    shown.retain(|finding| finding.state == state);

    let checked = describe_checked_runs(checked_runs, caveats.unread_runs);
    let body = html! {
        header.title {
            h1 { "Findings" }
            (state_links(query, state, &of_workflow))
            p.facts { "What stated rules have noticed in your runs, the most pressing first. No model reads them." }
        }
        @for caveat in caveats.describe() {
            p.notice { (with_code_spans(&caveat)) }
        }
        (workflow_links(query, findings))
        // The page that waits for the first run looks for this part.
        div data-part {
            @if shown.is_empty() {
                (empty_card(state, &checked))
            } @else {
                div.card.flush { (findings_table(&shown)) }
                p.muted #total {
                    @if shown.len() > MAX_ROWS {
                        "These are the first " (MAX_ROWS) " of " (pluralize(shown.len(), "finding")) ". "
                    }
                    (checked) " " (LIMIT_OF_SIGNALS)
                }
            }
        }
        (introduction(true))
    };
    Page {
        title: "Findings".into(),
        section: Some(FINDINGS_PATH),
        body,
    }
}

fn state_links(query: &QueryParams, current: FindingState, findings: &[&Finding]) -> Markup {
    html! {
        nav.actions aria-label="States" {
            @for &state in FindingState::ALL {
                @let count = findings.iter().filter(|finding| finding.state == state).count();
                @let parameter = (state != FindingState::Open).then_some(state);
                @let url = query.with_optional("state", parameter).to_url(FINDINGS_PATH);
                (toggle_link(&url, state == current, format!("{} {count}", state_title(state))))
            }
        }
    }
}

fn state_title(state: FindingState) -> &'static str {
    match state {
        FindingState::Open => "Open",
        FindingState::Dismissed => "Dismissed",
        FindingState::Resolved => "Resolved",
    }
}

fn workflow_links(query: &QueryParams, findings: &[Finding]) -> Markup {
    let current = query.get("workflow");
    let mut workflows = BTreeSet::from_iter(current);
    for finding in findings {
        if workflows.len() < MAX_WORKFLOW_LINKS {
            workflows.extend(finding.workflow.as_deref());
        }
    }
    if current.is_none() && workflows.len() < 2 {
        return Markup::default();
    }

    let all_url = query.without("workflow").to_url(FINDINGS_PATH);
    html! {
        nav.actions.workflows aria-label="Workflows" {
            (toggle_link(&all_url, current.is_none(), "All workflows"))
            @for workflow in workflows {
                @let url = query.with("workflow", workflow).to_url(FINDINGS_PATH);
                (toggle_link(&url, current == Some(workflow), workflow))
            }
        }
    }
}

fn empty_card(state: FindingState, checked: &str) -> Markup {
    html! {
        section.card #no-findings {
            h2 { "No finding is " (state) }
            p { (checked) " " (LIMIT_OF_SIGNALS) }
            p {
                "If you know of bad runs, mark them wrong on their pages, or many at once with "
                code { "untaken note --file" } ". They then become a finding that can be explained."
            }
            div.actions {
                a.button.primary data-stop href="/runs" { "Go to the runs" }
                a.button href="/overview" { "See the overview" }
            }
        }
    }
}

fn findings_table(findings: &[&Finding]) -> Markup {
    let headers = [
        Header::Text("Rank"),
        Header::Text("Finding"),
        Header::Number("Runs"),
        Header::Text("Last 14 days"),
        Header::Text("Last seen (UTC)"),
    ];
    let body = html! {
        tbody.findings {
            @for finding in findings.iter().take(MAX_ROWS) { (finding_row(finding)) }
        }
    };
    scrolling_table("Findings", &headers, body)
}

fn finding_row(finding: &Finding) -> Markup {
    let is_reopened = finding.state == FindingState::Open && finding.reopened_at.is_some();
    html! {
        tr {
            td.state { (rank_badge(finding.rank)) }
            td.statement {
                a data-stop href=(finding_url(&finding.id)) { (finding.title) }
                @if is_reopened { " " (state_badge(finding)) }
                p.muted { (finding.subject.kind.rule()) }
            }
            td.num {
                b { (format_number(finding.runs)) }
                span.unit { (if finding.runs == 1 { " run" } else { " runs" }) }
            }
            td.tight { (sparkline(&finding.daily_runs)) " " (trend_badge(finding.trend)) }
            td.tight.muted { (time_or_dash(Some(finding.last_seen))) }
        }
    }
}
