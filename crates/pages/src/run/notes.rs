//! Notes and scores, and the form that adds one.

use maud::{Markup, html};
use untaken_model::{Note, SpanId};
use untaken_wording as wording;

use super::View;
use crate::link;
use crate::marks::when;

impl View<'_> {
    pub(super) fn notes(&self) -> Markup {
        let notes = &self.run.notes;
        html! { @if self.viewer.is_some() || !notes.is_empty() { section.card #notes {
            h2 { "Notes and scores" }
            ul.lines { @for note in notes { li.replaced[!note.is_current] {
                b { (wording::note(note)) }
                @if let Some(span) = note.span_id { " on " (self.to_step(span, self.story.name(span))) }
                @if !note.is_current { " " span.tag { "replaced" } }
                @if let Some(text) = &note.text { p { (text) } }
                p.muted { (when(note.noted_at)) " UTC · " (note.noted_by.as_deref().unwrap_or("an evaluator")) }
            } } }
            @match self.viewer {
                Some(viewer) if viewer.may_note => (self.note_form(None)),
                Some(_) => p.muted { "Adding one needs a token with the scope " code { "note" } "." },
                None => {},
            }
        } } }
    }

    pub(super) fn note_form(&self, step: Option<SpanId>) -> Markup {
        html! { form.note method="post" action={ (link::run(self.run.run_id)) "/notes" } {
            @if let Some(span) = step { input type="hidden" name="span_id" value=(span); }
            label.grow { "Note" input name="text" maxlength="200" autocomplete="off" placeholder="One line. Personal data is masked"; }
            label { "Score" input.short name="score" type="number" step="any"; }
            div {
                button { "Add note" } " "
                button name="label" value=(Note::WRONG) { "Mark wrong" } " "
                button name="label" value="right" { "Mark right" }
            }
        } }
    }
}
