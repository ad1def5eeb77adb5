//! The what-if page: a policy to edit, and the stored decisions that it would flip.

use std::fmt::Display;

use maud::{Markup, html};
use untaken_reports::whatif::{WhatIfChange, WhatIfReport};
use untaken_wording::{format_number, whatif as wording};

use crate::chart;
use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{QueryParams, run_url};
use crate::widgets::{error_box, short_id};

const NOTHING_IN_WORKFLOW: &str = "no run of that workflow has an envelope or a checked call; \
    the overview has the workflows' names";

/// Proxies commonly refuse a longer request line than 8 KiB.
const MAX_URL_BYTES: usize = 7000;

/// The address of the result for these fields, unless the policy is too long for an address.
pub fn result_url(query: &QueryParams) -> Option<String> {
    let url = query.to_url("/whatif");
    (url.len() <= MAX_URL_BYTES).then_some(url)
}

/// The page before a policy has been tried, with a draft of one in the form.
pub fn start_page(query: &QueryParams, draft_policy: &str) -> Page {
    page_with_form(query, draft_policy, introduction())
}

/// The page with a policy and its report, or the reason why it could not be tried.
pub fn result_page(
    query: &QueryParams,
    policy: &str,
    result: Result<WhatIfReport, impl Display>,
) -> Page {
    let content = match result {
        Err(error) => error_box(&error.to_string()),
        Ok(report) if !report.is_empty() => report_card(&report, result_url(query).is_some()),
        Ok(report) if report.has_policy() && query.get("workflow").is_some() => {
            error_box(NOTHING_IN_WORKFLOW)
        }
        Ok(report) => error_box(wording::nothing_evaluated(&report)),
    };
    page_with_form(query, policy, content)
}

fn page_with_form(query: &QueryParams, policy: &str, content: Markup) -> Page {
    let body = html! {
        header.title {
            h1 { "What if the policy were different?" }
        }
        div.workbench {
            div {
                (policy_form(policy, query.get("workflow")))
                (retrieval_form(query))
            }
            div { (content) }
        }
    };
    Page {
        title: "What-if".into(),
        section: Some("/whatif"),
        body,
    }
}

fn policy_form(policy: &str, workflow: Option<&str>) -> Markup {
    html! {
        form.card method="post" action="/whatif" {
            label {
                "Policy, in TOML"
                // A browser drops the first newline in a text area, so it must not be the user's.
                textarea.tall name="policy" spellcheck="false" data-submit { "\n" (policy) }
            }
            div.filters {
                label.grow {
                    "Workflow"
                    input name="workflow" value=[workflow] placeholder="any";
                }
                button.primary { "Try it" }
            }
        }
    }
}

fn retrieval_form(query: &QueryParams) -> Markup {
    html! {
        form.card #retrievals method="get" action="/whatif" {
            h2 { "Or other limits on retrievals" }
            div.filters {
                label {
                    "Least score"
                    input type="number" step="any" name="threshold" value=[query.get("threshold")]
                        placeholder="as it was";
                }
                label {
                    "Top k"
                    input type="number" min="0" name="top_k" value=[query.get("top_k")]
                        placeholder="as it was";
                }
                label.grow {
                    "Retrieval"
                    input name="retrieval" value=[query.get("retrieval")] placeholder="any";
                }
                @if let Some(workflow) = query.get("workflow") {
                    input type="hidden" name="workflow" value=(workflow);
                }
                button { "Try these" }
            }
        }
    }
}

fn introduction() -> Markup {
    html! {
        section.card {
            h2 { "Change a limit, and try it" }
            p {
                "Every stored envelope is evaluated again under your policy. "
                "No agent runs, and nothing is changed."
            }
            p.muted {
                "The draft is inferred from the constraints and checks that fired under the latest "
                "policy. One that never fired is missing, so paste your own file for an exact "
                "answer."
            }
        }
    }
}

/// A result with no address cannot be gone back to, so its examples open in new tabs.
fn report_card(report: &WhatIfReport, has_address: bool) -> Markup {
    html! {
        section.card #flips {
            h2.verdict { (wording::headline(report)) }
            @for line in wording::describe_totals(report) {
                p { (line) }
            }
            @if !report.changes.is_empty() {
                (changes_table(&report.changes, has_address))
            }
            @for line in wording::caveats(report) {
                p { (line) }
            }
            p.muted {
                "These are decisions, not outcomes."
                @if report.has_policy() {
                    " " code { "untaken replay --policy" } " plays out what would follow."
                }
            }
        }
    }
}

fn changes_table(changes: &[WhatIfChange], has_address: bool) -> Markup {
    let headers = [
        Header::Text("At"),
        Header::Text("Change"),
        Header::Number("Times"),
        Header::Text("Examples"),
    ];
    let target = if has_address { None } else { Some("_blank") };
    let max_count = changes.iter().map(|change| change.count).max().unwrap_or(1);
    let body = html! {
        tbody {
            @for change in changes {
                tr {
                    td { (change.key.name) }
                    td.long {
                        code { (wording::describe_change(&change.key)) }
                        (chart::meter(change.count as f64 / max_count as f64))
                    }
                    td.num { (format_number(change.count)) }
                    td {
                        @for &run_id in &change.examples {
                            a.id href=(run_url(run_id)) title=(run_id) target=[target] {
                                (short_id(run_id))
                            }
                            " "
                        }
                    }
                }
            }
        }
    };
    scrolling_table("Changes", &headers, body)
}
