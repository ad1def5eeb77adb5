//! The list of runs, which can also be grouped into a list of conversations.

mod filters;
mod rows;
mod search;
mod selector;

use std::fmt::Display;

use maud::{Markup, html};
use untaken_reports::{Conversation, ListTotals, ListedRun, RunFilter, UnknownName};
use untaken_wording::lists::{describe_totals, describe_unknown_name};
use untaken_wording::pluralize;

use self::filters::filter_form;
pub use self::filters::names_page;
pub use self::rows::first_words_page;
use self::rows::{conversations_table, runs_table_with_first_words};
pub(crate) use self::rows::{first_words_slot, run_row, runs_frame, runs_table};
pub use self::search::SearchPage;
use self::selector::explanation_url_of_list;
use crate::page::{Page, Viewer};
use crate::urls::{QueryParams, run_url_in_list};
use crate::widgets::{error_box, toggle_link};

/// The number of rows on one page of the list.
pub const PAGE_SIZE: u32 = 50;

/// One page of a list.
pub struct Listing {
    pub rows: Rows,
    pub totals: ListTotals,
    pub filter: RunFilter,
    /// Says how the search was read, if that was not as it was typed.
    pub remark: Option<String>,
}

pub enum Rows {
    Runs(Vec<ListedRun>),
    Conversations(Vec<Conversation>),
}

impl Listing {
    /// The number of rows on all pages together.
    fn length(&self) -> i64 {
        match self.rows {
            Rows::Runs(_) => self.totals.runs,
            Rows::Conversations(_) => self.totals.conversations,
        }
    }

    fn page_count(&self) -> u32 {
        let length = u32::try_from(self.length()).unwrap_or(u32::MAX);
        length.div_ceil(PAGE_SIZE)
    }
}

/// `page_number` starts at 1.
pub fn page(
    query: &QueryParams,
    page_number: u32,
    listing: Result<Listing, impl Display>,
    viewer: &Viewer,
) -> Page {
    let is_live = query.get("live").is_some();
    let page_count = listing.as_ref().map_or(0, Listing::page_count);
    let results = match &listing {
        Err(error) => error_box(&error.to_string()),
        Ok(listing) if listing.length() == 0 => no_matches_card(query, &listing.totals, viewer),
        Ok(listing) => results(query, listing, viewer),
    };

    let content = html! {
        @if is_live {
            p.problem #tail role="status" {}
        }
        // While the list is live, the script replaces this part with a fresh copy.
        div data-part data-live[is_live] {
            (results)
            @if page_number > 1 || page_count > 1 {
                (page_links(query, page_number, page_count))
            }
        }
    };
    page_with_form(query, viewer, content)
}

fn page_with_form(query: &QueryParams, viewer: &Viewer, content: Markup) -> Page {
    let is_search = query.get("text").is_some();
    let title = if is_search {
        "Search"
    } else if query.get("view").is_some() {
        "Conversations"
    } else if query.get("session").is_some() {
        "Conversation"
    } else {
        "Runs"
    };
    let body = html! {
        header.title {
            h1 { (title) }
            @if !is_search { (view_links(query)) }
        }
        (filter_form(query, viewer))
        (content)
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
            span.while-online { i.pulse aria-hidden="true" { "● " } "Live" }
            span.while-offline { "Offline" }
            ": stop"
        };
        toggle_link(&first_page.without("live").to_list_url(), true, label)
    } else {
        let live_url = first_page.with("live", "on").to_list_url();
        toggle_link(&live_url, false, "Live tail")
    };
    html! {
        nav.actions aria-label="Views" {
            @if let Some(url) = explanation_url_of_list(query) {
                a.button href=(url) { "What do these runs share?" }
            }
            (toggle_link(&runs_url, !shows_conversations, "Runs"))
            (toggle_link(&conversations_url, shows_conversations, "Conversations"))
            (live_link)
        }
    }
}

fn page_links(query: &QueryParams, page_number: u32, page_count: u32) -> Markup {
    html! {
        nav.paging aria-label="Pages" {
            @if page_number > 1 {
                @let newer = query.with("page", (page_number - 1).min(page_count.max(1)));
                a.button rel="prev" href=(newer.to_list_url()) { "← Newer" }
            }
            span.muted { "Page " (page_number) " of " (page_count.max(1)) }
            @if page_number < page_count {
                @let older = query.without("live").with("page", page_number + 1);
                a.button rel="next" href=(older.to_list_url()) { "Older →" }
            }
        }
    }
}

fn results(query: &QueryParams, listing: &Listing, viewer: &Viewer) -> Markup {
    let url_of = |run_id| run_url_in_list(run_id, query);
    let table = match &listing.rows {
        Rows::Runs(runs) if viewer.may_open_payloads => runs_table_with_first_words(runs, url_of),
        Rows::Runs(runs) => runs_table(runs, url_of),
        Rows::Conversations(conversations) => conversations_table(conversations, viewer),
    };
    let total = match listing.rows {
        Rows::Runs(_) => describe_totals(&listing.totals, &listing.filter),
        Rows::Conversations(_) => pluralize(listing.length(), "conversation"),
    };
    html! {
        @if let Some(remark) = &listing.remark {
            p.sentence { (remark) "." }
        }
        p.muted #total { (total) ". " (text_search_link(query, viewer)) }
        div.card.flush { (table) }
    }
}

/// Offers to look in the text for what has been looked up as a whole value.
fn text_search_link(query: &QueryParams, viewer: &Viewer) -> Markup {
    html! {
        @if let Some(words) = query.get("q") && viewer.may_open_payloads {
            @let url = query.to_text_search(words).to_list_url();
            a href=(url) { "Search the text for “" (words) "”" }
        }
    }
}

fn no_matches_card(query: &QueryParams, totals: &ListTotals, viewer: &Viewer) -> Markup {
    let all_traces_url = query.without("page").with("all", true).to_list_url();
    html! {
        div.card {
            p {
                "Nothing matches. "
                a href="/runs" { "Clear the filters" }
                @if query.get("all").is_none() {
                    ", or " a href=(all_traces_url) { "include traces with no agent span" }
                }
                "."
            }
            (suggestions(query, &totals.unknown_names))
            @if ["q", "find", "entity"].iter().any(|name| query.get(name).is_some()) {
                p.muted {
                    "A search matches a whole value, such as an email or " code { "order:W123" } ". "
                    "It is hashed, so a part of one finds nothing. "
                    (text_search_link(query, viewer))
                    @if !viewer.may_open_payloads {
                        "To search the text, use the link that " code { "untaken open" } " prints, "
                        "or a token with the scope " code { "raw" } "."
                    }
                }
            }
        }
    }
}

/// Each suggestion links to the same list with that name.
fn suggestions(query: &QueryParams, unknown_names: &[UnknownName]) -> Markup {
    html! {
        @for unknown in unknown_names {
            p.sentence {
                (describe_unknown_name(unknown))
                @for (index, name) in unknown.suggestions.iter().enumerate() {
                    @let url = query.without("page").with(&unknown.parameter, name).to_list_url();
                    @if index > 0 { "," }
                    " " a href=(url) { (name) }
                }
                "."
            }
        }
    }
}
