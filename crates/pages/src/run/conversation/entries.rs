//! Draws the rows of messages, results and documents.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_conversation::{CallResult, Document, Entry, EntryBody};
use untaken_model::Action;
use untaken_wording::layout::Row;
use untaken_wording::{StoryStep, format_bytes, shorten};

use super::ConversationView;
use crate::content::{Content, Continuation, Cursor, Renderer, Section, preview, weight};
use crate::widgets::{Tone, badge, with_tildes};

/// Anything heavier starts folded. A message that a person would read gets more room than a result.
const MAX_OPEN_MESSAGE_BYTES: usize = 4000;
const MAX_OPEN_NESTED_MESSAGE_BYTES: usize = 400;
const MAX_OPEN_ERROR_BYTES: usize = 1000;
const MAX_OPEN_RESULT_BYTES: usize = 400;
/// The fold of a longer text says how long it is.
const MAX_UNSIZED_BYTES: usize = 1024;

pub(super) fn sections_of(entry: &Entry) -> Vec<Section<'_>> {
    let content = match &entry.body {
        EntryBody::User { blocks } => {
            let section_of = |block| Section::of_block(block, Content::of_typed);
            return blocks.iter().map(section_of).collect();
        }
        EntryBody::Instructions { blocks } | EntryBody::Reply { blocks } => {
            let section_of = |block| Section::of_block(block, Content::of_prose);
            return blocks.iter().map(section_of).collect();
        }
        EntryBody::Call(call) => call.arguments.as_ref().map(Content::of_value),
        EntryBody::Result(result) => Some(Content::of_value(&result.value)),
        EntryBody::Document(document) => document.text.as_deref().map(Content::of_prose),
        EntryBody::Missing { .. } => None,
    };
    content.into_iter().map(Section::new).collect()
}

impl<'v> ConversationView<'v> {
    pub(super) fn entry(&self, row: &Row<'_>, index: usize) -> Markup {
        let entry = &self.reading.conversation.entries[index];
        let (class, content) = match &entry.body {
            EntryBody::Instructions { .. } => ("instructions", self.instructions(index, entry)),
            EntryBody::User { .. } if entry.is_nested => ("task", self.message(index, entry)),
            EntryBody::User { .. } => ("user", self.message(index, entry)),
            EntryBody::Reply { .. } => ("reply", self.message(index, entry)),
            EntryBody::Call(call) => (self.call_class(row), self.call(row, index, call)),
            EntryBody::Result(result) if result.is_error => {
                ("result error", self.result(index, result))
            }
            EntryBody::Result(result) => ("result", self.result(index, result)),
            EntryBody::Document(document) => ("passage", self.document(index, entry, document)),
            EntryBody::Missing { part } => ("missing", html! { p.gap { (part.description()) } }),
        };
        html! {
            div.row.entry.(class).nested[entry.is_nested] id={ "entry-" (index) }
                data-title=(self.title_of(index))
            {
                (content)
                (self.blamed_parts.at_entry(index))
            }
        }
    }

    pub(super) fn continue_entry(&self, index: usize, cursor: &Cursor) -> Option<Continuation> {
        let sections = sections_of(self.reading.conversation.entries.get(index)?);
        self.renderer(index)
            .resume(&sections, cursor, self.reading.opened.run_id)
    }

    pub(super) fn renderer(&self, index: usize) -> Renderer<'v> {
        let provenance = match &self.reading.conversation.entries[index].body {
            EntryBody::Call(call) => self.provenance(call),
            _ => HashMap::new(),
        };
        Renderer::new(format!("{}&entry={index}", self.parts_url)).with_provenance(provenance)
    }

    /// The action of a call's entry, or of a result's.
    pub(super) fn action_of(&self, index: usize) -> Option<&'v Action> {
        let call_index = match &self.reading.conversation.entries.get(index)?.body {
            EntryBody::Result(result) => result.call?,
            _ => index,
        };
        match self.rows[(*self.entry_rows.get(call_index)?)?].step? {
            StoryStep::Action(action) => Some(action),
            _ => None,
        }
    }

    /// For example, "The result of get_order (step 1)".
    fn title_of(&self, index: usize) -> String {
        let entry = &self.reading.conversation.entries[index];
        let call_name = |name: &str| match self.action_of(index) {
            Some(action) => format!("{name} (step {})", action.position),
            None => name.to_owned(),
        };
        match &entry.body {
            EntryBody::Instructions { .. } => "The instructions".into(),
            EntryBody::User { .. } if entry.is_nested => "The sub-agent’s task".into(),
            EntryBody::User { .. } => "The user’s message".into(),
            EntryBody::Reply { .. } => "The agent’s reply".into(),
            EntryBody::Call(call) => format!("The call of {}", call_name(&call.name)),
            EntryBody::Result(result) => {
                let name = result.name.as_deref().unwrap_or("a call");
                format!("The result of {}", call_name(name))
            }
            EntryBody::Document(document) => shorten(&document.name).into(),
            EntryBody::Missing { .. } => "A gap".into(),
        }
    }

    fn instructions(&self, index: usize, entry: &Entry) -> Markup {
        let title = html! {
            b { "Instructions" }
            @if let Some(agent) = &entry.agent { span { "for " (agent) } }
        };
        self.fold(index, title)
    }

    fn message(&self, index: usize, entry: &Entry) -> Markup {
        let speaker = match (&entry.body, entry.agent.as_deref()) {
            (EntryBody::Reply { .. }, agent) => agent.unwrap_or("Agent").to_owned(),
            (_, Some(agent)) if entry.is_nested => format!("Task for {agent}"),
            (_, None) if entry.is_nested => "Task".into(),
            _ => "User".into(),
        };
        let sections = sections_of(entry);
        let max_open_bytes = if entry.is_nested {
            MAX_OPEN_NESTED_MESSAGE_BYTES
        } else {
            MAX_OPEN_MESSAGE_BYTES
        };
        let is_long = weight(&sections) > max_open_bytes;
        html! {
            span.node aria-hidden="true" {}
            div.bubble {
                @if is_long {
                    (self.fold(index, html! { b.speaker { (speaker) } }))
                } @else {
                    a.head.speaker data-stop href={ "#entry-" (index) } { (speaker) }
                    div.content { (self.renderer(index).render(&sections)) }
                }
            }
        }
    }

    fn result(&self, index: usize, result: &CallResult) -> Markup {
        let follows_its_call = result.call.is_some_and(|call| call + 1 == index);
        let title = html! {
            span.outcome {
                @if result.is_error { "error" } @else { "result" }
                @if !follows_its_call {
                    " of " (result.name.as_deref().unwrap_or("a call"))
                    @if let Some(action) = self.action_of(index) { " (step " (action.position) ")" }
                }
            }
        };
        let max_open_bytes = if result.is_error {
            MAX_OPEN_ERROR_BYTES
        } else {
            MAX_OPEN_RESULT_BYTES
        };
        self.open_if_light(index, title, max_open_bytes)
    }

    fn document(&self, index: usize, entry: &Entry, document: &Document) -> Markup {
        let line = entry.span_id.and_then(|span| {
            self.shown_elsewhere
                .document(entry.run_id, span, document.rank)
        });
        let Some(line) = line else {
            let is_named_above = self.entry_rows[index]
                .and_then(|row| self.rows[row - 1].step)
                .is_some_and(|step| {
                    matches!(step, StoryStep::Observation(seen) if seen.source == document.name)
                });
            let name = if is_named_above {
                "value"
            } else {
                &document.name
            };
            let title = html! { span.outcome { (name) } };
            return self.open_if_light(index, title, MAX_OPEN_RESULT_BYTES);
        };
        let title = html! {
            @if line.document.selected {
                (badge(Tone::Good, "✓", "kept"))
            } @else {
                (badge(Tone::Neutral, "✕", "cut"))
            }
            b { (document.name) }
        };
        html! {
            (self.open_if_light(index, title, 0))
            p.traits.fate {
                @if !line.standing.is_empty() { span { (line.standing) } }
                span { (with_tildes(&line.fate)) }
            }
        }
    }

    fn open_if_light(&self, index: usize, title: Markup, max_open_bytes: usize) -> Markup {
        let sections = sections_of(&self.reading.conversation.entries[index]);
        if weight(&sections) > max_open_bytes {
            return self.fold(index, title);
        }
        html! {
            div.brief {
                (title)
                div.content { (self.renderer(index).render(&sections)) }
                @if sections.is_empty() { span.absent { "its text was not recorded" } }
            }
        }
    }

    pub(super) fn fold(&self, index: usize, title: Markup) -> Markup {
        let sections = sections_of(&self.reading.conversation.entries[index]);
        html! {
            details.fold open[self.blamed_parts.has_entry(index)] {
                summary data-stop data-preview=(preview(&sections)) {
                    (title)
                    @if let [Section { content: Content::Markdown(text) | Content::Text(text), .. }] = sections[..] {
                        @if text.len() > MAX_UNSIZED_BYTES {
                            span.size { (format_bytes(text.len() as u64)) }
                        }
                    }
                }
                div.content { (self.renderer(index).render(&sections)) }
            }
        }
    }
}
