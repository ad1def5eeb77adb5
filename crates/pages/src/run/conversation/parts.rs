//! Divides a conversation's rows into parts of bounded size, which load one at a time.

use std::ops::Range;

use maud::{Markup, html};
use untaken_conversation::Conversation;
use untaken_model::Status;
use untaken_wording::layout::{Row, RowKind};
use untaken_wording::{StoryStep, format_number, pluralize};

use super::ConversationView;
use super::entries::sections_of;
use crate::content::{FIRST_BUDGET, weight};
use crate::widgets::failures_badge;

const MAX_PART_ROWS: usize = 400;
const MAX_PART_BYTES: usize = 512 * 1024;
/// The browser lays out this many rows at a time, as they scroll into view.
const ROWS_PER_CHUNK: usize = 12;

pub(super) struct Part {
    rows: Range<usize>,
    entries: Range<usize>,
}

pub(super) fn divide(rows: &[Row<'_>], conversation: &Conversation) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut part = Part {
        rows: 0..0,
        entries: 0..0,
    };
    let mut bytes = 0;
    for (index, row) in rows.iter().enumerate() {
        let is_full = part.rows.len() >= MAX_PART_ROWS || bytes >= MAX_PART_BYTES;
        if is_full && row.kind != RowKind::RunEnd {
            let next = Part {
                rows: index..index,
                entries: part.entries.end..part.entries.end,
            };
            parts.push(std::mem::replace(&mut part, next));
            bytes = 0;
        }
        part.rows.end = index + 1;
        if let RowKind::Entry(entry) = row.kind {
            part.entries.end = entry + 1;
            bytes += weight(&sections_of(&conversation.entries[entry])).min(FIRST_BUDGET);
        }
    }
    parts.push(part);
    parts
}

impl ConversationView<'_> {
    /// `id` is that of the step's element.
    pub(super) fn part_with_step(&self, id: &str) -> Option<usize> {
        let mut rows = self.rows.iter();
        let row = rows.position(|row| self.step_id(row).as_deref() == Some(id))?;
        self.parts.iter().position(|part| part.rows.contains(&row))
    }

    pub(super) fn part(&self, index: usize, is_shown: bool) -> Markup {
        let part = &self.parts[index];
        let rows = &self.rows[part.rows.clone()];
        if is_shown {
            return html! { div.part data-part id={ "part-" (index) } { (self.chunks(rows)) } };
        }
        html! {
            div.part.row.after[rows[0].is_after_commitment] id={ "part-" (index) }
                data-first=(part.entries.start) data-end=(part.entries.end)
            {
                a.button.unloaded data-stop href={ (self.parts_url) "&part=" (index) } {
                    "Show part " (index + 1) " of " (self.parts.len())
                }
                " " (describe_steps(rows))
            }
        }
    }

    /// What was said before the run began is folded away.
    fn chunks(&self, rows: &[Row<'_>]) -> Markup {
        let is_history = |row: &Row<'_>| self.entry_of(row).is_some_and(|entry| entry.is_history);
        let stretches = rows.chunk_by(|left, right| is_history(left) == is_history(right));
        html! {
            @for stretch in stretches {
                @if is_history(&stretch[0]) {
                    @let has_blamed_part = stretch.iter().any(|row| {
                        matches!(row.kind, RowKind::Entry(entry) if self.blamed_parts.has_entry(entry))
                    });
                    details.history open[has_blamed_part] {
                        summary.row data-stop {
                            "Earlier in the conversation: "
                            (pluralize(stretch.len(), "message"))
                        }
                        @for row in stretch { (self.row(row)) }
                    }
                } @else {
                    @for (index, chunk) in stretch.chunks(ROWS_PER_CHUNK).enumerate() {
                        div.far[index > 0] {
                            @for row in chunk { (self.row(row)) }
                        }
                    }
                }
            }
        }
    }
}

/// For example, "steps 134 to 266, 2 writes", and how many of them failed.
fn describe_steps(rows: &[Row<'_>]) -> Markup {
    let mut actions = Vec::new();
    for row in rows {
        if let Some(StoryStep::Action(action)) = row.step {
            actions.push(action);
        }
    }
    let (Some(first), Some(last)) = (actions.first(), actions.last()) else {
        return Markup::default();
    };
    let writes = actions.iter().filter(|action| action.effect.is_write());
    let write_count = writes.count();
    let failures = actions.iter().filter(|call| call.status == Status::Failed);
    let failure_count = failures.count();
    html! {
        span.muted {
            "steps " (format_number(first.position)) " to " (format_number(last.position))
            @if write_count > 0 { ", " (pluralize(write_count, "write")) }
        }
        @if failure_count > 0 { " " (failures_badge(failure_count as i64)) }
    }
}
