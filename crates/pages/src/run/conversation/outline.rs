//! The card beside the conversation that says at a glance what was asked, done and answered.

use maud::{Markup, html};
use untaken_conversation::{CallState, EntryBody};
use untaken_model::Status;
use untaken_wording::layout::{Row, RowKind};
use untaken_wording::{StoryStep, format_number, pluralize};

use super::ConversationView;
use super::annotations::affects_reading;
use super::calls::{action_marks, state_badge};
use super::entries::sections_of;
use crate::content::preview;
use crate::widgets::with_tildes;

/// With more calls than this, only the writes and the calls that did not succeed are listed.
const MAX_PLAIN_CALLS: usize = 24;
const MAX_LISTED_CALLS: usize = 60;

impl ConversationView<'_> {
    pub(super) fn outline(&self) -> Markup {
        let entries = self.reading.conversation.entries.iter().enumerate();
        let mut own_entries = entries.filter(|(_, entry)| !entry.is_history && !entry.is_nested);
        let last_reply = own_entries
            .clone()
            .rfind(|(_, entry)| matches!(entry.body, EntryBody::Reply { .. }));
        let request = own_entries.find(|(_, entry)| matches!(entry.body, EntryBody::User { .. }));
        html! {
            nav.card.outline aria-label="At a glance" {
                @if let Some((index, _)) = request {
                    h2 { "First asked" }
                    (self.quotation(index))
                }
                h2 { "What it did" }
                (self.call_list())
                @if let Some((index, _)) = last_reply {
                    h2 { "Last reply" }
                    (self.quotation(index))
                }
                @if self.reading.session.is_none() {
                    (self.run_answers())
                }
                (self.gaps_line())
            }
        }
    }

    fn quotation(&self, index: usize) -> Markup {
        let sections = sections_of(&self.reading.conversation.entries[index]);
        html! { a.quotation href={ "#entry-" (index) } { bdi { (preview(&sections)) } } }
    }

    fn call_list(&self) -> Markup {
        let mut calls: Vec<&Row<'_>> = self.rows.iter().filter(|row| self.is_call(row)).collect();
        let call_count = calls.len();
        if call_count > MAX_PLAIN_CALLS {
            calls.retain(|row| is_notable(row));
            calls.truncate(MAX_LISTED_CALLS);
        }
        html! {
            @if self.reading.session.is_some() {
                p { (pluralize(self.runs.len(), "run")) ", " (pluralize(call_count, "call")) }
            } @else {
                p { (self.opened.story.describe_actions()) }
            }
            ol.calls {
                @for row in &calls { (self.call_item(row)) }
            }
            @if calls.len() < call_count {
                p.muted { (format_number(call_count - calls.len())) " more are in the conversation." }
            }
        }
    }

    fn is_call(&self, row: &Row<'_>) -> bool {
        match self.entry_of(row).map(|entry| &entry.body) {
            Some(EntryBody::Call(call)) => call.state != CallState::Retold,
            _ => matches!(row.step, Some(StoryStep::Action(_))),
        }
    }

    fn call_item(&self, row: &Row<'_>) -> Markup {
        let story = &self.view_of(row).story;
        let target = match row.kind {
            RowKind::Entry(index) => Some(format!("entry-{index}")),
            _ => self.step_id(row),
        };
        let url = format!("#{}", target.unwrap_or_default());
        let body = self.entry_of(row).map(|entry| &entry.body);
        html! {
            li.notable[is_notable(row)] {
                @if let Some(StoryStep::Action(action)) = row.step {
                    span.position { (action.position) }
                    a href=(url) { (action.name) }
                    (action_marks(story, action))
                    @if story.run.overview.commitment_span_id == Some(action.span_id) {
                        i.diamond role="img" aria-label="Point of commitment" { "◆" }
                    }
                } @else if let Some(EntryBody::Call(call)) = body {
                    span.position {}
                    a href=(url) { (call.name) }
                    (state_badge(call.state))
                }
            }
        }
    }

    fn run_answers(&self) -> Markup {
        let run = self.reading.opened;
        let story = &self.opened.story;
        let has_verdicts = !run.approvals.is_empty()
            || run
                .actions
                .iter()
                .any(|action| action.policy_outcome.is_some())
            || run.decisions.iter().any(|row| row.policy_outcome.is_some());
        html! {
            @if has_verdicts {
                h2 { "What was permitted" }
                p { (with_tildes(&story.describe_permissions())) }
            }
            @if !self.opened.latest_blame().is_empty() {
                h2 { "Which step mattered" }
                (self.opened.cause_answer())
            }
        }
    }

    fn gaps_line(&self) -> Markup {
        let mut gaps = self.reading.opened.gaps.iter();
        html! {
            @if gaps.any(|gap| affects_reading(gap.kind)) {
                p.gap { "The record is incomplete. " a href="#gaps" { "See its gaps" } "." }
            }
        }
    }
}

fn is_notable(row: &Row<'_>) -> bool {
    match row.step {
        Some(StoryStep::Action(action)) => {
            action.effect.is_write() || action.status != Status::Success
        }
        _ => true,
    }
}
