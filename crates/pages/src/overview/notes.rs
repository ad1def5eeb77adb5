//! Shows the labels and scores of the runs, which say what a status cannot: whether they went well.

use maud::{Markup, html};
use untaken_reports::overview::{ScoreStats, WorkflowOverview};
use untaken_wording::{format_score, pluralize};

use crate::urls::QueryParams;
use crate::widgets::label_badge;

pub(super) fn notes_card(overview: &WorkflowOverview, run_filter: &QueryParams) -> Markup {
    if overview.labels.is_empty() && overview.scores.is_empty() {
        return hint(overview);
    }
    html! {
        section.card #judged {
            h2 { "Labels and scores" }
            @if !overview.labels.is_empty() {
                ul.facts {
                    @for count in &overview.labels {
                        @let url = run_filter.with("label", &count.label).to_list_url();
                        li {
                            (label_badge(&count.label)) " "
                            a href=(url) { (pluralize(count.runs, "run")) }
                        }
                    }
                }
            }
            @if !overview.scores.is_empty() {
                ul.lines {
                    @for stats in &overview.scores {
                        (score_item(stats, run_filter))
                    }
                }
            }
        }
    }
}

fn hint(overview: &WorkflowOverview) -> Markup {
    html! {
        @if !overview.knows_every_success() {
            p.muted {
                "A finished run ended without an error, and may still have gone wrong. "
                "To count those, mark runs on their pages or with " code { "untaken note" } "."
            }
        }
    }
}

fn score_item(stats: &ScoreStats, run_filter: &QueryParams) -> Markup {
    let url = run_filter.with("score", &stats.name).to_list_url();
    html! {
        li {
            code { (stats.name) } " averages " b { (format_or_unknown(stats.mean)) } " over "
            a href=(url) { (pluralize(stats.runs, "run")) }
            span.muted {
                ", from " (format_or_unknown(stats.lowest)) " to " (format_or_unknown(stats.highest))
            }
        }
    }
}

fn format_or_unknown(score: Option<f64>) -> String {
    score.map_or_else(|| "unknown".into(), format_score)
}
