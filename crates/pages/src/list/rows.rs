//! The tables of runs and of conversations.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_model::{Overview, RunId};
use untaken_reports::{Conversation, ListedRun};
use untaken_wording::{format_duration, format_number};

use crate::page::{Page, Viewer};
use crate::table::{Header, scrolling_table};
use crate::urls::conversation_url;
use crate::widgets::{
    failures_badge, label_badges, or_dash, run_status_badge, short_id, time_or_dash,
};

/// `url_of` gives the URL that a run's row links to.
pub(crate) fn runs_table(runs: &[ListedRun], url_of: impl Fn(RunId) -> String) -> Markup {
    let rows = html! {
        @for run in runs {
            (run_row(run, &url_of(run.run_id), Markup::default()))
        }
    };
    runs_frame("Route", rows)
}

pub(super) fn runs_table_with_first_words(
    runs: &[ListedRun],
    url_of: impl Fn(RunId) -> String,
) -> Markup {
    let rows = html! {
        @for run in runs {
            (run_row(run, &url_of(run.run_id), first_words_slot(run.run_id)))
        }
    };
    runs_frame("First words and route", rows)
}

pub(crate) fn runs_frame(route_title: &str, rows: Markup) -> Markup {
    let headers = [
        Header::Text("Run"),
        Header::Text("Started (UTC)"),
        Header::Text("Workflow"),
        Header::Text("Status"),
        Header::Text(route_title),
        Header::Number("Actions"),
        Header::Number("Took"),
        Header::Number("Tokens"),
        Header::Text("Conversation"),
    ];
    scrolling_table("Runs", &headers, html! { tbody.runs { (rows) } })
}

/// `words` go above the route.
pub(crate) fn run_row(run: &ListedRun, url: &str, words: Markup) -> Markup {
    let overview = &run.overview;
    let conversation_link = overview
        .session
        .as_ref()
        .map(|session| html! { a href=(conversation_url(session)) { (session) } });
    html! {
        tr {
            td {
                a.id data-stop title=(run.run_id) href=(url) { (short_id(run.run_id)) }
            }
            td.tight.muted { (time_or_dash(overview.started_at)) }
            td.tight { (or_dash(overview.workflow.as_ref())) }
            td.state {
                (run_status_badge(overview))
                @if overview.resumed_by_run_id.is_some() { " resumed" }
                (label_badges(overview))
            }
            td.way {
                (words)
                span.route-line { (route(overview)) }
            }
            td.num {
                @if overview.failed_actions > 0 { (failures_badge(overview.failed_actions)) " " }
                (format_number(overview.actions))
            }
            td.num { (or_dash(overview.duration_ms.map(format_duration))) }
            td.num { (or_dash(total_tokens(overview).map(format_number))) }
            td.clip { (or_dash(conversation_link)) }
        }
    }
}

fn route(overview: &Overview) -> Markup {
    html! {
        @if overview.commitment_span_id.is_some() {
            i.diamond role="img" aria-label="committed" title="It committed" { "◆ " }
        }
        @if let Some(route) = &overview.route {
            span title=(route) { (route) }
        } @else {
            span.absent { "no action" }
        }
    }
}

fn total_tokens(overview: &Overview) -> Option<i64> {
    match (overview.input_tokens, overview.output_tokens) {
        (Some(input), Some(output)) => Some(input.saturating_add(output)),
        (input, output) => input.or(output),
    }
}

pub(super) fn conversations_table(conversations: &[Conversation], viewer: &Viewer) -> Markup {
    let mut headers = vec![
        Header::Text("Conversation"),
        Header::Text("Last turn (UTC)"),
        Header::Text("Workflow"),
        Header::Number("Turns"),
        Header::Number("Actions"),
        Header::Number("Failed"),
        Header::Number("Turns that committed"),
    ];
    if viewer.may_open_payloads {
        headers.insert(1, Header::Text("First words"));
    }
    let body = html! {
        tbody {
            @for conversation in conversations {
                @let session = &conversation.session;
                tr {
                    td {
                        a data-stop href=(conversation_url(session)) { (session) }
                    }
                    @if viewer.may_open_payloads {
                        td.way { (first_words_slot(conversation.first_run_id)) }
                    }
                    td.tight.muted { (time_or_dash(Some(conversation.last_at))) }
                    td { (or_dash(conversation.workflow.as_ref())) }
                    td.num { (format_number(conversation.turns)) }
                    td.num { (format_number(conversation.actions)) }
                    td.num { (format_number(conversation.failed_actions)) }
                    td.num { (format_number(conversation.commitments)) }
                }
            }
        }
    };
    scrolling_table("Conversations", &headers, body)
}

/// The script fills this in once it is in view, so that only those rows' payloads are opened.
pub(crate) fn first_words_slot(run_id: RunId) -> Markup {
    html! { span.first-words data-first-words=(run_id) {} }
}

/// What the script puts in the slots. `first_words` lacks the runs whose payloads are gone.
pub fn first_words_page(run_ids: &[RunId], first_words: &HashMap<RunId, Option<String>>) -> Page {
    let body = html! {
        div data-part {
            @for run_id in run_ids {
                @match first_words.get(run_id) {
                    Some(Some(words)) => bdi data-run=(run_id) title=(words) { (words) },
                    Some(None) => span.absent data-run=(run_id) data-may-change {
                        "no message from a user"
                    },
                    None => span.absent data-run=(run_id) { "its payloads are gone" },
                }
            }
        }
    };
    Page {
        title: "First words".into(),
        section: None,
        body,
    }
}
