//! The page of a text search. It is sent in pieces, so that each run shows as soon as it is found.

use std::fmt::Display;

use maud::{Markup, PreEscaped, html};
use untaken_reports::UnknownName;
use untaken_reports::search::{FoundRun, SearchProgress, Snippet};
use untaken_wording::lists::describe_search;
use untaken_wording::pluralize;

use super::rows::{run_row, runs_frame};
use super::{page_with_form, suggestions};
use crate::page::{Viewer, escape_invisible_characters};
use crate::urls::{QueryParams, run_url_in_list};
use crate::widgets::error_box;

// The places in the document at which later pieces go. Escaped text cannot hold them.
const ROWS_MARK: &str = "<!--rows-->";
const END_MARK: &str = "<!--end-->";

/// Send [`Self::start`], then a [`Self::row`] for each run, and then one of the two endings.
pub struct SearchPage {
    query: QueryParams,
    document: String,
}

impl SearchPage {
    /// `whole_value_runs` is how many runs have the words as one whole value.
    pub fn new(query: &QueryParams, whole_value_runs: i64, viewer: &Viewer) -> Self {
        let content = html! {
            p.muted.searching role="status" { "Searching, newest first…" }
            @if whole_value_runs > 0 {
                (whole_value_link(query, whole_value_runs))
            }
            div.card.flush.found { (runs_frame("Match and route", PreEscaped(ROWS_MARK.into()))) }
            (PreEscaped(END_MARK))
        };
        Self {
            query: query.clone(),
            document: page_with_form(query, viewer, content).render_for_server(viewer),
        }
    }

    pub fn start(&self) -> String {
        let (start, _rest) = self.document.split_once(ROWS_MARK).unwrap_or_default();
        start.into()
    }

    pub fn row(&self, found: &FoundRun) -> String {
        let url = run_url_in_list(found.run.run_id, &self.query);
        let row = run_row(&found.run, &url, snippet_line(&found.snippet));
        escape_invisible_characters(row.into_string())
    }

    pub fn end(&self, progress: &SearchProgress, unknown_names: &[UnknownName]) -> String {
        let query = &self.query;
        self.end_with(html! {
            p {
                @if progress.found == 0 { "Nothing matches. " }
                span #total { (describe_search(progress)) }
                @if query.get("instructions").is_none() {
                    @let url = query.without("after").with("instructions", true).to_list_url();
                    " " a href=(url) { "Search the system prompt too" }
                }
            }
            (suggestions(query, unknown_names))
            @if query.get("after").is_some() || progress.cursor.is_some() {
                nav.paging aria-label="Pages" {
                    @if query.get("after").is_some() {
                        a.button href=(query.without("after").to_list_url()) { "← Newest" }
                    }
                    @if let Some(cursor) = &progress.cursor {
                        @let url = query.with("after", cursor).to_list_url();
                        a.button rel="next" href=(url) { "Search further back →" }
                    }
                }
            }
        })
    }

    pub fn end_with_failure(&self, failure: impl Display) -> String {
        self.end_with(error_box(&format!("the search stopped early: {failure}")))
    }

    fn end_with(&self, content: Markup) -> String {
        let (_start, rest) = self.document.split_once(ROWS_MARK).unwrap_or_default();
        let ending = html! { div.search-end { (content) } };
        rest.replace(END_MARK, &escape_invisible_characters(ending.into_string()))
    }
}

fn whole_value_link(query: &QueryParams, runs: i64) -> Markup {
    let words = query.get("text").unwrap_or_default();
    let url = query
        .without_text_search()
        .with("find", words)
        .to_list_url();
    html! {
        p.muted {
            "It is also a whole value in " a href=(url) { (pluralize(runs, "run")) } ". "
            "Those can be found after their payloads are gone."
        }
    }
}

fn snippet_line(snippet: &Snippet) -> Markup {
    html! {
        p.snippet {
            span.tag { (snippet.source.as_str()) } " "
            bdi {
                @for part in &snippet.parts {
                    @if part.is_match { mark { (part.text) } } @else { (part.text) }
                }
            }
        }
    }
}
