//! The list of runs, which can also be grouped into a list of conversations.

use std::fmt::Display;

use maud::{Markup, html};
use untaken_model::{ClosedSet, Overview, PolicyOutcome, RejectionReason, RunId, Status};
use untaken_reports::{Conversation, ListedRun};
use untaken_wording::{format_duration, format_number, in_words};

use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{QueryParams, conversation_url, run_url};
use crate::widgets::{
    error_box, failures_badge, label_badges, or_dash, short_id, status_badge, time_or_dash,
    toggle_link,
};

/// The number of rows on one page of the list.
pub const PAGE_SIZE: u32 = 50;

/// The filters that have a field in the form. Any other filter is shown as a removable chip.
const FORM_FIELDS: [&str; 9] = [
    "q",
    "workflow",
    "status",
    "action",
    "reason",
    "policy_outcome",
    "label",
    "since",
    "until",
];
/// The parameters that choose how the list is shown, and are not filters.
const DISPLAY_PARAMS: [&str; 2] = ["live", "view"];

/// The rows of one page. One row more than [`PAGE_SIZE`] shows that there is a next page.
pub enum Listing {
    Runs(Vec<ListedRun>),
    Conversations(Vec<Conversation>),
}

impl Listing {
    fn row_count(&self) -> usize {
        match self {
            Self::Runs(runs) => runs.len(),
            Self::Conversations(conversations) => conversations.len(),
        }
    }
}

/// `page_number` starts at 1.
pub fn page(query: &QueryParams, page_number: u32, listing: Result<Listing, impl Display>) -> Page {
    let title = if query.get("view").is_some() {
        "Conversations"
    } else if query.get("session").is_some() {
        "Conversation"
    } else {
        "Runs"
    };
    let is_live = query.get("live").is_some();
    let row_count = listing.as_ref().map_or(0, Listing::row_count);
    let has_next_page = row_count > PAGE_SIZE as usize;
    let results = match &listing {
        Err(error) => error_box(&error.to_string()),
        Ok(_) if row_count == 0 => no_matches_card(query),
        Ok(listing) => results_card(listing),
    };

    let body = html! {
        header.title {
            h1 { (title) }
            (view_links(query))
        }
        (filter_form(query))
        // While the list is live, the script replaces this part with a fresh copy.
        div data-part data-live[is_live] {
            (results)
            @if page_number > 1 || has_next_page {
                (page_links(query, page_number, has_next_page))
            }
        }
        @if is_live {
            p.muted #tail role="status" {}
        }
    };
    Page {
        title: title.into(),
        section: Some("/runs"),
        body,
    }
}

fn view_links(query: &QueryParams) -> Markup {
    let first_page = query.without("page");
    let shows_conversations = query.get("view").is_some();
    let runs_url = first_page.without("view").to_list_url();
    let conversations_url = first_page.with("view", "conversations").to_list_url();

    let live_link = if query.get("live").is_some() {
        let label = html! {
            i.pulse aria-hidden="true" { "● " }
            "Live: stop"
        };
        toggle_link(&first_page.without("live").to_list_url(), true, label)
    } else {
        let live_url = first_page.with("live", "on").to_list_url();
        toggle_link(&live_url, false, "Live tail")
    };
    html! {
        nav.actions aria-label="Views" {
            (toggle_link(&runs_url, !shows_conversations, "Runs"))
            (toggle_link(&conversations_url, shows_conversations, "Conversations"))
            (live_link)
        }
    }
}

fn page_links(query: &QueryParams, page_number: u32, has_next_page: bool) -> Markup {
    html! {
        nav.paging aria-label="Pages" {
            @if page_number > 1 {
                @let newer = query.with("page", page_number - 1);
                a.button rel="prev" href=(newer.to_list_url()) { "← Newer" }
            }
            span.muted { "Page " (page_number) }
            @if has_next_page {
                @let older = query.without("live").with("page", page_number + 1);
                a.button rel="next" href=(older.to_list_url()) { "Older →" }
            }
        }
    }
}

fn filter_form(query: &QueryParams) -> Markup {
    // These are sent again as hidden fields. The page is not, since new filters start at page 1.
    let other_params: Vec<(&str, &str)> = query
        .fields()
        .filter(|(name, _)| !FORM_FIELDS.contains(name) && *name != "page")
        .collect();
    html! {
        form.filters action="/runs" aria-label="Filters" {
            (text_filter(query, "q", "Holds", "record or email"))
            (text_filter(query, "workflow", "Workflow", "any"))
            (select_filter::<Status>(query, "status", "Status"))
            (text_filter(query, "action", "Action", "any"))
            (select_filter::<RejectionReason>(query, "reason", "Rejected as"))
            (select_filter::<PolicyOutcome>(query, "policy_outcome", "Policy said"))
            (text_filter(query, "label", "Marked", "such as wrong"))
            (text_filter(query, "since", "Since", "2h or a date"))
            (text_filter(query, "until", "Until", "now"))
            @for (name, value) in &other_params {
                input type="hidden" name=(name) value=(value);
            }
            button.primary { "Filter" }
            @for (name, value) in &other_params {
                @if !DISPLAY_PARAMS.contains(name) {
                    @let unfiltered_url = query.without(name).without("page").to_list_url();
                    a.chip href=(unfiltered_url) title="Remove this filter" {
                        (name) ": " (value) " ✕"
                    }
                }
            }
        }
    }
}

fn text_filter(query: &QueryParams, name: &str, label: &str, placeholder: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) value=[query.get(name)] placeholder=(placeholder) autocomplete="off";
        }
    }
}

/// A drop-down list of all the members of the set `S`.
fn select_filter<S: ClosedSet>(query: &QueryParams, name: &str, label: &str) -> Markup {
    let current = query.get(name);
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "any" }
                @for &member in S::ALL {
                    @let is_current = current == Some(member.as_str());
                    option value=(member.as_str()) selected[is_current] { (in_words(member)) }
                }
            }
        }
    }
}

fn no_matches_card(query: &QueryParams) -> Markup {
    let all_traces_url = query.without("page").with("all", true).to_list_url();
    html! {
        div.card {
            p {
                "Nothing matches. "
                a href="/runs" { "Clear the filters" } ", or "
                a href=(all_traces_url) { "include traces with no agent span" } "."
            }
            p.muted {
                "A search matches a whole value, such as an email or " code { "order:W123" } ". "
                "It is hashed, so a part of one finds nothing."
            }
        }
    }
}

fn results_card(listing: &Listing) -> Markup {
    let shown = listing.row_count().min(PAGE_SIZE as usize);
    let table = match listing {
        Listing::Runs(runs) => runs_table(&runs[..shown], run_url),
        Listing::Conversations(conversations) => conversations_table(&conversations[..shown]),
    };
    html! { div.card.flush { (table) } }
}

/// `url_of` gives the URL that a run's row links to.
pub(crate) fn runs_table(runs: &[ListedRun], url_of: impl Fn(RunId) -> String) -> Markup {
    let headers = [
        Header::Text("Run"),
        Header::Text("Started (UTC)"),
        Header::Text("Workflow"),
        Header::Text("Status"),
        Header::Text("Route"),
        Header::Number("Actions"),
        Header::Number("Took"),
        Header::Number("Tokens"),
        Header::Text("Conversation"),
    ];
    let body = html! {
        tbody.runs {
            @for run in runs {
                (run_row(run, &url_of(run.run_id)))
            }
        }
    };
    scrolling_table("Runs", &headers, body)
}

fn run_row(run: &ListedRun, url: &str) -> Markup {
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
                (status_badge(overview.status))
                @if overview.resumed_by_run_id.is_some() { " resumed" }
                (label_badges(overview))
            }
            td.way {
                @if overview.commitment_span_id.is_some() {
                    i.diamond role="img" aria-label="committed" title="It committed" { "◆ " }
                }
                @if let Some(route) = &overview.route {
                    span title=(route) { (route) }
                } @else {
                    span.absent { "no action" }
                }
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

fn total_tokens(overview: &Overview) -> Option<i64> {
    match (overview.input_tokens, overview.output_tokens) {
        (Some(input), Some(output)) => Some(input.saturating_add(output)),
        (input, output) => input.or(output),
    }
}

fn conversations_table(conversations: &[Conversation]) -> Markup {
    let headers = [
        Header::Text("Conversation"),
        Header::Text("Last turn (UTC)"),
        Header::Text("Workflow"),
        Header::Number("Turns"),
        Header::Number("Actions"),
        Header::Number("Failed"),
        Header::Number("Turns that committed"),
    ];
    let body = html! {
        tbody {
            @for conversation in conversations {
                @let session = &conversation.session;
                tr {
                    td {
                        a data-stop href=(conversation_url(session)) { (session) }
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
