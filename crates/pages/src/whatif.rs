//! A policy to edit, and the stored decisions that it would flip.

use maud::{Markup, html};
use untaken_reports::whatif::Report;
use untaken_wording::{number, whatif as words};

use crate::marks::{self, heads, scrolling};
use crate::{Page, Query, chart};

/// `outcome` is `None` until a policy has been tried.
pub fn page(query: &Query, policy: &str, outcome: Option<Result<Report, String>>) -> Page {
    let body = html! {
        header.title { h1 { "What if the policy were different?" } }
        div.workbench {
            form.card method="post" action="/whatif" {
                label { "Policy, in TOML" textarea.tall name="policy" spellcheck="false" data-submit { "\n" (policy) } }
                div.filters {
                    label.grow { "Workflow" input name="workflow" value=[query.get("workflow")] placeholder="any"; }
                    button.primary { "Try it" }
                }
            }
            div { @match outcome {
                Some(Ok(report)) if report.decisions + report.calls == 0 && query.get("workflow").is_some() => {
                    (marks::problem("no run of that workflow has an envelope or a checked call; the overview has the workflows' names"))
                },
                Some(Ok(report)) => (told(&report)),
                Some(Err(why)) => (marks::problem(&why)),
                None => section.card {
                    h2 { "Change a limit, and try it" }
                    p { "Every stored envelope is evaluated again under your policy. No agent runs, and nothing is changed." }
                    p.muted { "The draft is inferred from the constraints and checks that fired under the latest policy. One that never fired is missing, so paste your own file for an exact answer." }
                },
            } }
        }
    };
    Page {
        title: "What-if".into(),
        section: "/whatif",
        body,
    }
}

fn told(report: &Report) -> Markup {
    let most = report.changes.iter().map(|it| it.count).max().unwrap_or(1) as f64;
    html! { @if report.decisions + report.calls == 0 { (marks::problem(words::NOTHING)) } @else { section.card #flips {
        h2.verdict { (words::headline(report)) }
        @for line in words::totals(report) { p { (line) } }
        @if !report.changes.is_empty() { (scrolling("Changes", html! {
            (heads(&["At", "Change", "#Times", "Examples"]))
            tbody { @for change in &report.changes { tr {
                td { (change.key.name) }
                td.long { code { (words::change(&change.key)) } (chart::meter("s-decide", change.count as f64 / most)) }
                td.num { (number(change.count)) }
                td { @for &run in &change.examples { (marks::run(run)) " " } }
            } } }
        })) }
        @for line in words::caveats(report) { p { (line) } }
        p.muted { "These are decisions, not outcomes. " code { "untaken replay --policy" } " plays out what would follow." }
    } } }
}
