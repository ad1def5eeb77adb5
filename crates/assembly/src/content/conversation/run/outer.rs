//! Adds the run's own input and final answer, where its model calls do not show them.

use untaken_conversation::EntryBody;
use untaken_dialects::transcript;

use super::RunWriter;
use super::retellings::{letters_of_blocks, letters_of_entry};
use crate::content::conversation::draft::EntryId;
use crate::content::conversation::items::{ItemBody, split_messages};
use crate::content::conversation::own_values::{read_answer, read_input};

pub(super) struct OwnInput {
    entries: Vec<EntryId>,
    is_structured: bool,
}

impl RunWriter<'_, '_> {
    pub(super) fn add_own_input(&mut self, span_index: usize) {
        let input = read_input(self.reader, &self.shape.spans[span_index]);
        // A later agent of the run is given what has been said already.
        let has_prompts = self.draft.model_calls[self.first_model_call..]
            .iter()
            .rev()
            .any(|call| !call.sent.is_empty());
        if has_prompts {
            return;
        }
        let place = self.place_of_span(span_index);
        let mut entries = Vec::new();
        for item in &input.items {
            if let ItemBody::Text(text) = &item.body {
                entries.push(self.add_text(place, text));
            }
        }
        self.has_own_input |= !entries.is_empty();
        self.own_input = Some(OwnInput {
            entries,
            is_structured: input.is_structured,
        });
    }

    /// The first prompt that has a user's message may have the input in other words. The input then
    /// stays only if it says something else, or if steps were taken before that prompt.
    pub(super) fn compare_own_input(&mut self, sent: &[EntryId], first_new: EntryId) {
        let Some(input) = &self.own_input else {
            return;
        };
        let mut said = String::new();
        for &id in sent {
            if let EntryBody::User { blocks } = &self.draft[id].entry.body {
                said.push_str(&letters_of_blocks(blocks));
            }
        }
        if said.is_empty() {
            return;
        }
        let is_followed_at_once = input
            .entries
            .last()
            .is_some_and(|&last| last + 1 == first_new);
        for &id in &input.entries {
            let is_quoted =
                is_followed_at_once && said.contains(&letters_of_entry(&self.draft[id].entry));
            if !sent.contains(&id) && (is_quoted || input.is_structured) {
                self.draft[id].is_withdrawn = true;
            }
        }
        self.own_input = None;
    }

    pub(super) fn add_own_answer(&mut self, span_index: usize) {
        let span = &self.shape.spans[span_index];
        let answer = read_answer(self.reader, span);
        let last_said = self.last_said();
        let ends_with_reply = last_said
            .is_some_and(|id| matches!(self.draft[id].entry.body, EntryBody::Reply { .. }));
        // Any state of the application may be recorded as its output.
        let may_be_state =
            answer.is_structured && span.reply.is_null() && span.untaken_attributes.is_null();
        if may_be_state && !self.shape.turns.is_empty() {
            return;
        }

        let said = last_said
            .map(|id| letters_of_entry(&self.draft[id].entry))
            .unwrap_or_default();
        for item in &answer.items {
            let ItemBody::Text(text) = &item.body else {
                continue;
            };
            let letters = letters_of_blocks(&text.blocks);
            let is_repeat = ends_with_reply && (letters.contains(&said) || said.contains(&letters));
            if !is_repeat && !self.has_said(text) && self.fill_last_missing_reply(text).is_none() {
                self.index.answered_until = self.add_text(self.place_of_span(span_index), text);
            }
        }
    }

    /// A transcript may end with messages that no model answered.
    pub(super) fn add_last_messages(&mut self) {
        let Some(&root_index) = self.shape.tree.top_down.first() else {
            return;
        };
        let root = &self.shape.spans[root_index];
        let sent = root.unknown_attributes.get(transcript::LAST_MESSAGES);
        let items = split_messages(self.reader.messages(sent));
        self.add_items(self.place_of_span(root_index), &items, true);
    }

    /// The run's latest entry that has content, apart from those of sub-agents.
    fn last_said(&self) -> Option<EntryId> {
        (self.first_entry..self.draft.next_id()).rev().find(|&id| {
            let draft = &self.draft[id];
            !draft.is_withdrawn
                && !draft.entry.is_nested
                && !matches!(draft.entry.body, EntryBody::Missing { .. })
        })
    }
}
