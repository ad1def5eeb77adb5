//! The links between a run's conversation and its summary, and why a reader may get only the summary.

use maud::{Markup, html};

use super::RunView;
use crate::urls::{experiments_url, run_url, summary_url, whole_conversation_url};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Conversation,
    WholeConversation,
    Summary,
    Experiments,
}

/// Why a reader who may open payloads gets no conversation.
pub enum NoConversation {
    NotRecorded,
    /// The payloads could not be read, as when they have expired. It holds the store's message.
    Unreadable(String),
}

impl RunView<'_> {
    pub(super) fn tabs(&self, current: Tab) -> Markup {
        let run_id = self.run.run_id;
        let overview = &self.run.overview;
        let link = |tab: Tab, url: String, label: &str| {
            let url = self.viewer.map(|viewer| viewer.browsing.to_url(&url));
            html! { a href=[url] aria-current=[(tab == current).then_some("page")] { (label) } }
        };
        html! {
            nav.tabs aria-label="Views of this run" {
                (link(Tab::Conversation, run_url(run_id), "Conversation"))
                @if overview.thread().is_some() {
                    (link(Tab::WholeConversation, whole_conversation_url(run_id), "Whole session"))
                }
                (link(Tab::Summary, summary_url(run_id), "Summary"))
                (link(Tab::Experiments, experiments_url(run_id), "Experiments"))
            }
        }
    }

    /// The tabs, or else a line that says why there is only the summary.
    pub(super) fn above_summary(&self, reason: Option<&NoConversation>) -> Markup {
        let Some(viewer) = self.viewer else {
            return notice(html! { "A saved copy never holds what was said." });
        };
        if !viewer.may_open_payloads {
            return notice(html! {
                "To read what was said, use the link that " code { "untaken open" } " prints, "
                "or a token with the scope " code { "raw" } "."
            });
        }
        match reason {
            None => self.tabs(Tab::Summary),
            Some(NoConversation::NotRecorded) => {
                notice(html! { "What was said was not recorded. " (how_to_record_content()) })
            }
            Some(NoConversation::Unreadable(message)) => {
                notice(html! { "What was said cannot be read: " (message) "." })
            }
        }
    }
}

pub(super) fn how_to_record_content() -> Markup {
    html! {
        "With stock instrumentation, set "
        code { "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only" } ". "
        "With an Untaken SDK, check " code { "UNTAKEN_PAYLOADS" } ". "
        code { "untaken doctor" } " names the setting for each source."
    }
}

fn notice(reason: Markup) -> Markup {
    html! { p.notice #summary-only { b { "This is the summary. " } (reason) } }
}
