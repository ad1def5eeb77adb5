//! The page on which a run, or a whole session, reads as a conversation with its decisions drawn in.
//!
//! [`untaken_wording::layout`] makes one list of rows, and [`parts`] divides it. The page comes with the first part,
//! and with a link in the place of each other part.

mod alternatives;
mod annotations;
mod blamed_parts;
mod calls;
mod entries;
mod layout;
mod outline;
mod parts;
mod rows;

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_conversation::{Conversation, Exchange};
use untaken_model::{Run, RunId, SpanId};
use untaken_wording::layout::{Row, RunSteps};
use untaken_wording::{LabelledRun, format_number};

use self::alternatives::ShownElsewhere;
use self::annotations::Annotations;
use self::blamed_parts::BlamedParts;
pub use self::blamed_parts::blamed_model_calls;
use self::layout::CallOrder;
use self::parts::Part;
use super::RunView;
use super::views::Tab;
use crate::chart;
use crate::content::{Continuation, Cursor};
use crate::page::{Page, Viewer};
use crate::urls::{QueryParams, entries_url, whole_conversation_url};
use crate::widgets::tilde;

/// What a reader has opened.
pub struct Reading<'r> {
    /// The run whose address was opened.
    pub opened: &'r Run,
    /// The runs that the conversation is made of, oldest first.
    pub runs: &'r [Run],
    pub conversation: &'r Conversation,
    /// The opened run's [`blamed_model_calls`].
    pub blamed_calls: &'r [Exchange],
    /// `None` if only the opened run is read.
    pub session: Option<SessionWindow>,
    /// Later requests show this, so that the ledger notes the reading only once.
    pub ticket: &'r str,
}

/// Where the runs of a reading stand in their session, which may have too many for one page.
#[derive(Clone, Copy)]
pub struct SessionWindow {
    pub first_run: usize,
    /// The `first_run` of the window before this one.
    pub previous_run: Option<usize>,
    pub next_run: Option<usize>,
    pub run_count: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum PartError {
    #[error("the conversation has no such part")]
    Missing,
    /// The entries may have other numbers than they had when the link was made.
    #[error("the conversation has changed since this page was loaded. Load it again")]
    Outdated,
}

pub fn conversation_page(reading: &Reading<'_>, viewer: &Viewer) -> Page {
    let labelled = LabelledReading::new(reading);
    let view = ConversationView::new(reading, &labelled, viewer);
    view.page_showing(0)
}

/// Answers a link of the conversation's page: to a `part`, to the part that has a `step`, or to
/// the rest of an `entry`.
pub fn continue_conversation(
    reading: &Reading<'_>,
    params: &QueryParams,
    viewer: &Viewer,
) -> Result<Continuation, PartError> {
    let entry_count = reading.conversation.entries.len().to_string();
    if params.get("of").is_some_and(|count| count != entry_count) {
        return Err(PartError::Outdated);
    }
    let labelled = LabelledReading::new(reading);
    let view = ConversationView::new(reading, &labelled, viewer);
    view.continuation(params).ok_or(PartError::Missing)
}

/// The runs of a reading, with short labels wherever the page shows a summary.
struct LabelledReading {
    opened: LabelledRun,
    runs: Vec<LabelledRun>,
}

impl LabelledReading {
    fn new(reading: &Reading<'_>) -> Self {
        Self {
            opened: LabelledRun::new(reading.opened),
            runs: reading.runs.iter().map(LabelledRun::new).collect(),
        }
    }
}

struct ConversationView<'v> {
    reading: &'v Reading<'v>,
    opened: RunView<'v>,
    runs: Vec<RunView<'v>>,
    rows: Vec<Row<'v>>,
    parts: Vec<Part>,
    /// The index of each entry's row.
    entry_rows: Vec<Option<usize>>,
    /// One for each model call.
    call_orders: Vec<CallOrder>,
    shown_elsewhere: ShownElsewhere<'v>,
    annotations: Annotations<'v>,
    blamed_parts: BlamedParts<'v>,
    rationales: HashMap<(RunId, SpanId), &'v str>,
    /// The address of every part, to which a link adds which one it wants.
    parts_url: String,
}

impl<'v> ConversationView<'v> {
    fn new(reading: &'v Reading<'v>, labelled: &'v LabelledReading, viewer: &'v Viewer) -> Self {
        let conversation = reading.conversation;
        let runs: Vec<RunView<'v>> = labelled
            .runs
            .iter()
            .map(|run| RunView::new(run, Some(viewer)))
            .collect();
        let steps: Vec<RunSteps<'_, '_>> = runs
            .iter()
            .map(|view| RunSteps {
                run: view.run,
                steps: &view.steps,
            })
            .collect();
        let rows = untaken_wording::layout::rows(&steps, conversation);
        let first_run = reading.session.map(|window| window.first_run);
        let parts_url = QueryParams::single("ticket", reading.ticket)
            .with("of", conversation.entries.len())
            .with_optional("first_run", first_run)
            .to_url(&entries_url(reading.opened.run_id));
        let rationales = conversation.rationales.iter();
        Self {
            reading,
            opened: RunView::new(&labelled.opened, Some(viewer)),
            parts: parts::divide(&rows, conversation),
            entry_rows: layout::index_entries(&rows, conversation),
            call_orders: layout::order_model_calls(conversation),
            shown_elsewhere: ShownElsewhere::new(&runs, &rows, conversation),
            annotations: Annotations::new(&runs),
            blamed_parts: BlamedParts::new(reading.opened, reading.blamed_calls, conversation),
            rationales: rationales
                .map(|sent| ((sent.run_id, sent.span_id), sent.text.as_str()))
                .collect(),
            runs,
            rows,
            parts_url,
        }
    }

    fn continuation(&self, params: &QueryParams) -> Option<Continuation> {
        if let Some(index) = params.get("entry") {
            return self.continue_entry(index.parse().ok()?, &Cursor::from_params(params)?);
        }
        let part = match params.get("step") {
            Some(id) => self.part_with_step(id)?,
            None => params.get("part")?.parse().ok()?,
        };
        (part < self.parts.len()).then(|| Continuation::Page(self.page_showing(part)))
    }

    fn page_showing(&self, shown_part: usize) -> Page {
        let tab = match self.reading.session {
            Some(_) => Tab::WholeConversation,
            None => Tab::Conversation,
        };
        let content = html! {
            (self.opened.tabs(tab))
            div.stage.talk {
                div.side {
                    (self.outline())
                    // The script fills this panel with whatever is selected.
                    section.card #panel hidden tabindex="-1" aria-label="The selection" {}
                }
                section.card #conversation aria-label="Conversation" data-parts=(self.parts_url) {
                    (legend(!self.blamed_parts.is_empty()))
                    (self.window_links())
                    div.path.lanes-0 {
                        @for index in 0..self.parts.len() {
                            (self.part(index, index == shown_part))
                        }
                    }
                    (self.window_links())
                }
            }
            @if !self.reading.opened.experiments.is_empty() {
                (chart::hatch_patterns())
                (self.opened.experiments_card())
            }
            div.pair {
                (self.opened.notes_card())
                (self.opened.gaps_card())
            }
        };
        self.opened.page_with_heading(content)
    }

    /// Empty unless the session has more runs than one page holds.
    fn window_links(&self) -> Markup {
        let Some(window) = self.reading.session else {
            return Markup::default();
        };
        if self.runs.len() == window.run_count {
            return Markup::default();
        }
        let page_url = whole_conversation_url(self.reading.opened.run_id);
        let url_of = |first_run| QueryParams::single("first_run", first_run).to_url(&page_url);
        html! {
            p.paging {
                @if let Some(first_run) = window.previous_run {
                    a.button href=(url_of(first_run)) { "Earlier runs" }
                }
                span.muted {
                    "Runs " (format_number(window.first_run + 1)) " to "
                    (format_number(window.first_run + self.runs.len()))
                    " of " (format_number(window.run_count))
                }
                @if let Some(first_run) = window.next_run {
                    a.button href=(url_of(first_run)) { "Later runs" }
                }
            }
        }
    }
}

fn legend(has_blamed_parts: bool) -> Markup {
    html! {
        ul.key {
            li { span.origin { "step 2" } "where the value first appeared" }
            li { span.inferred { "inferred" } (tilde()) }
            @if has_blamed_parts {
                li { mark.tipped { "tipped the choice" } }
                li { mark.needed { "merely needed" } }
            }
            li.keys { kbd { "j" } kbd { "k" } " move " kbd { "Enter" } " open" }
        }
    }
}
