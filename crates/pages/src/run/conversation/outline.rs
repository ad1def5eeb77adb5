//! The card beside the conversation that says at a glance what was asked, done and answered.

use std::collections::HashMap;

use maud::{Markup, html};
use untaken_conversation::{CallState, EntryBody, MissingPart};
use untaken_model::{Action, Evidence, Status};
use untaken_wording::layout::{Row, RowKind};
use untaken_wording::{StoryStep, describe_approval, format_number, pluralize};

use super::ConversationView;
use super::annotations::affects_reading;
use super::calls::{action_marks, state_badge};
use super::entries::sections_of;
use crate::content::gist;
use crate::run::views::how_to_record_content;
use crate::widgets::{inferred_if, with_tildes};

/// A longer list loses its reads first, then the user's messages, and then its end.
const MAX_ITEMS: usize = 40;

impl ConversationView<'_> {
    pub(super) fn outline(&self) -> Markup {
        let entries = self.reading.conversation.entries.iter().enumerate();
        let mut own_entries = entries.filter(|(_, entry)| !entry.is_history && !entry.is_nested);
        let last_reply = own_entries
            .clone()
            .rfind(|(_, entry)| matches!(entry.body, EntryBody::Reply { .. }));
        let request = own_entries.find(|(_, entry)| matches!(entry.body, EntryBody::User { .. }));
        let request_index = request.map(|(index, _)| index);
        html! {
            nav.card.outline aria-label="At a glance" {
                @if let Some(index) = request_index {
                    h2 { "First asked" }
                    (self.quotation(index))
                } @else if let Some(index) = self.last_earlier_request() {
                    h2 { "Asked earlier" }
                    (self.quotation(index))
                }
                h2 { "What happened" }
                p { (self.totals()) }
                (self.item_list(request_index))
                @if let Some((index, _)) = last_reply {
                    h2 { "Last reply" }
                    (self.quotation(index))
                }
                @if self.reading.session.is_none() {
                    (self.run_answers())
                }
                (self.gap_lines())
            }
        }
    }

    /// A run that resumes another has the user's words only in its history.
    fn last_earlier_request(&self) -> Option<usize> {
        let mut entries = self.reading.conversation.entries.iter();
        entries.rposition(|entry| !entry.is_nested && matches!(entry.body, EntryBody::User { .. }))
    }

    fn gist_of(&self, index: usize) -> String {
        gist(&sections_of(&self.reading.conversation.entries[index]))
    }

    fn quotation(&self, index: usize) -> Markup {
        html! { a.quotation href={ "#entry-" (index) } { bdi { (self.gist_of(index)) } } }
    }

    fn totals(&self) -> String {
        if self.reading.session.is_none() {
            return self.opened.story.describe_actions();
        }
        let runs = self.reading.runs;
        let actions: i64 = runs.iter().map(|run| run.overview.actions).sum();
        let counts = [pluralize(runs.len(), "run"), pluralize(actions, "action")];
        counts.join(", ")
    }

    /// The calls, the approvals and the user's later messages, in order.
    fn item_list(&self, first_request: Option<usize>) -> Markup {
        let mut rows: Vec<&Row<'_>> = self.rows.iter().filter(|row| self.is_item(row)).collect();
        rows.retain(|row| Some(row.kind) != first_request.map(RowKind::Entry));
        let item_count = rows.len();
        if rows.len() > MAX_ITEMS {
            rows.retain(|row| self.is_notable(row) || row.step.is_none());
        }
        if rows.len() > MAX_ITEMS {
            rows.retain(|row| self.is_notable(row));
        }
        rows.truncate(MAX_ITEMS);
        let errors = self.errors_by_call();
        html! {
            ol.calls {
                @for row in &rows {
                    li.notable[self.is_notable(row)] {
                        (self.item(row))
                        @if let RowKind::Entry(index) = row.kind {
                            @if let Some(&error) = errors.get(&index) {
                                p.failure { bdi { (self.gist_of(error)) } }
                            }
                        }
                    }
                }
            }
            @if rows.len() < item_count {
                p.muted {
                    (format_number(item_count - rows.len()))
                    " more calls and messages are in the conversation."
                }
            }
        }
    }

    /// The entry of each failed call's error, by the entry of that call.
    fn errors_by_call(&self) -> HashMap<usize, usize> {
        let mut errors = HashMap::new();
        for (index, entry) in self.reading.conversation.entries.iter().enumerate() {
            if let EntryBody::Result(result) = &entry.body
                && result.is_error
                && let Some(call) = result.call
            {
                errors.insert(call, index);
            }
        }
        errors
    }

    fn is_item(&self, row: &Row<'_>) -> bool {
        let Some(entry) = self.entry_of(row) else {
            return matches!(
                row.step,
                Some(StoryStep::Action(_) | StoryStep::Approval(_))
            );
        };
        match &entry.body {
            EntryBody::Call(call) => call.state != CallState::Retold,
            EntryBody::User { .. } => !entry.is_history && !entry.is_nested,
            _ => false,
        }
    }

    /// True for a write, an approval, and a call that did not succeed.
    fn is_notable(&self, row: &Row<'_>) -> bool {
        if let Some(StoryStep::Action(action)) = row.step {
            return action.effect.is_write() || action.status != Status::Success;
        }
        let body = self.entry_of(row).map(|entry| &entry.body);
        !matches!(body, Some(EntryBody::User { .. }))
    }

    fn item(&self, row: &Row<'_>) -> Markup {
        let target = match row.kind {
            RowKind::Entry(index) => Some(format!("entry-{index}")),
            _ => self.step_id(row),
        };
        let url = format!("#{}", target.unwrap_or_default());
        let body = self.entry_of(row).map(|entry| &entry.body);
        match (row.step, body, row.kind) {
            (Some(StoryStep::Action(action)), ..) => self.action_item(row, action, &url),
            (Some(StoryStep::Approval(approval)), ..) => {
                let text = describe_approval(None, approval.status, approval.approver.as_ref());
                html! {
                    span.position aria-hidden="true" { "‖" }
                    a href=(url) { (inferred_if(approval.evidence == Evidence::Inferred, text)) }
                }
            }
            (_, Some(EntryBody::Call(call)), _) => html! {
                span.position {}
                a.tool href=(url) { (call.name) }
                (state_badge(call.state))
            },
            (.., RowKind::Entry(index)) => html! {
                a.said href=(url) { span.unseen { "The user: " } bdi { (self.gist_of(index)) } }
            },
            _ => Markup::default(),
        }
    }

    fn action_item(&self, row: &Row<'_>, action: &Action, url: &str) -> Markup {
        let story = &self.view_of(row).story;
        html! {
            span.position { (action.position) }
            a.tool href=(url) { (action.name) }
            (action_marks(story, action))
            @if story.run.overview.commitment_span_id == Some(action.span_id) {
                i.diamond role="img" aria-label="Point of commitment" title="Point of commitment" { "◆" }
            }
        }
    }

    fn run_answers(&self) -> Markup {
        let run = self.reading.opened;
        let story = &self.opened.story;
        let has_verdicts = !run.approvals.is_empty()
            || run.actions.iter().any(|row| row.policy_outcome.is_some())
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

    fn gap_lines(&self) -> Markup {
        let gaps = &self.reading.opened.gaps;
        let lacks_messages = self.reading.conversation.entries.iter().any(|entry| {
            let part = MissingPart::Messages;
            entry.body == EntryBody::Missing { part }
        });
        html! {
            @if gaps.iter().any(|gap| affects_reading(gap.kind)) {
                p.gap { "The record is incomplete. " a href="#gaps" { "See its gaps" } "." }
            }
            @if lacks_messages {
                p.gap { "Some messages were not recorded. " (how_to_record_content()) }
            }
        }
    }
}
