//! The notes and scores of a run, and the form that adds one.

use maud::{Markup, html};
use untaken_model::{Note, Run, SpanId};
use untaken_wording::{LabelledRun, describe_note};

use super::{RunView, step_link};
use crate::page::{Page, Viewer};
use crate::urls::run_url;
use crate::widgets::time_or_dash;

/// The heading and the notes alone. The script takes both from here once it has marked a run.
pub fn notes_page(run: &Run, viewer: &Viewer) -> Page {
    let labelled = LabelledRun::new(run);
    let view = RunView::new(&labelled, Some(viewer));
    view.page_with_heading(view.notes_card())
}

impl RunView<'_> {
    pub(super) fn notes_card(&self) -> Markup {
        if !self.is_served() && self.run.notes.is_empty() {
            return Markup::default();
        }
        html! {
            section.card #notes {
                h2 { "Notes and scores" }
                ul.lines {
                    @for note in &self.run.notes {
                        (self.note_item(note))
                    }
                }
                @if let Some(viewer) = self.viewer {
                    @if viewer.may_add_notes {
                        (self.note_form(None))
                    } @else {
                        p.muted { "Adding one needs a token with the scope " code { "note" } "." }
                    }
                }
            }
        }
    }

    fn note_item(&self, note: &Note) -> Markup {
        let author = note.noted_by.as_deref().unwrap_or("an evaluator");
        html! {
            li.replaced[!note.is_current] {
                b { (describe_note(note)) }
                @if let Some(span) = note.span_id {
                    " on " (step_link(span, self.story.name_of_span(span)))
                }
                @if !note.is_current { " " span.tag { "replaced" } }
                @if let Some(text) = &note.text {
                    p { (text) }
                }
                p.muted { (time_or_dash(note.noted_at)) " UTC · " (author) }
            }
        }
    }

    /// The form adds a note to the given step, or to the whole run if there is none.
    pub(super) fn note_form(&self, step: Option<SpanId>) -> Markup {
        let path = run_url(self.run.run_id) + "/notes";
        let url = self
            .viewer
            .map(|viewer| viewer.browsing.to_returning_url(&path));
        html! {
            form.note method="post" action=[url] {
                @if let Some(span) = step {
                    input type="hidden" name="span_id" value=(span);
                }
                label.grow {
                    "Note"
                    input name="text" maxlength="200" autocomplete="off"
                        placeholder="One line. Personal data is masked";
                }
                label {
                    "Score"
                    input.short name="score" type="number" step="any";
                }
                div {
                    button { "Add note" } " "
                    button name="label" value=(Note::WRONG) { "Mark wrong" } " "
                    button name="label" value="right" { "Mark right" }
                }
            }
        }
    }
}
