//! Adds what a model answered. A reply that was not recorded leaves a mark, which a later prompt's
//! history may fill.

use foldhash::HashMap;
use untaken_conversation::{EntryBody, MissingContent, MissingPart};
use untaken_dialects::{MessagePart, conventions};

use super::RunWriter;
use crate::content::conversation::draft::EntryId;
use crate::content::conversation::items::{ItemBody, TextItem, split_messages};
use crate::content::conversation::matching::Key;
use crate::content::conversation::own_values::read_answer;

/// The marks that stand for replies which were not recorded.
#[derive(Default)]
pub(super) struct MissingReplies {
    marks_by_turn: HashMap<usize, EntryId>,
    /// The model calls that have a mark, by the last entry of their prompts.
    turns_by_last_sent: HashMap<EntryId, usize>,
    turns_by_call: HashMap<EntryId, usize>,
}

impl MissingReplies {
    /// Whether the reply to the prompt that ended with this entry was not recorded.
    pub(super) fn follows(&self, last_sent: EntryId) -> bool {
        self.turns_by_last_sent.contains_key(&last_sent)
    }

    pub(super) fn note_call(&mut self, call: EntryId, turn_index: usize) {
        if self.marks_by_turn.contains_key(&turn_index) {
            self.turns_by_call.insert(call, turn_index);
        }
    }
}

/// What became of a call that a reply asks for.
#[derive(Clone, Copy)]
enum Request {
    Executed(usize),
    Unexecuted(usize),
    /// Another report of the same model call has it.
    Repeated,
}

impl RunWriter<'_, '_> {
    pub(super) fn add_reply(&mut self, turn_index: usize) {
        let Some(reply) = self.reader.reply(turn_index) else {
            self.mark_missing_reply(turn_index);
            return;
        };
        let mut requests = self.requests_of(turn_index).into_iter().peekable();
        let has_failed = self.shape.turn_span(turn_index).failure.has_failed;
        let may_be_answer = requests.peek().is_none() && !has_failed;
        let mut latest_call = None;
        // The provider's own calls, which ran before whatever follows them in the reply.
        let mut finished_calls = Vec::new();
        for item in split_messages([reply]) {
            match &item.body {
                ItemBody::Text(text) => {
                    for call_index in finished_calls.drain(..) {
                        self.add_result(call_index);
                    }
                    self.add_reply_text(turn_index, text, requests.peek().copied());
                    if may_be_answer {
                        self.prompts.note_answer(turn_index);
                    }
                }
                ItemBody::Call(_) => match requests.next() {
                    Some(Request::Executed(index)) => {
                        latest_call = Some(index);
                        if self.shape.calls[index].is_run_by_provider {
                            finished_calls.push(index);
                        }
                    }
                    Some(Request::Unexecuted(index)) => {
                        self.add_unexecuted_after(index, latest_call)
                    }
                    Some(Request::Repeated) | None => {}
                },
                ItemBody::Result(_) => {}
            }
        }
    }

    fn add_reply_text(&mut self, turn_index: usize, text: &TextItem, next: Option<Request>) {
        let id = self.add_text(self.place_of_turn(turn_index), text);
        if next.is_none() {
            self.index.answered_until = id;
        }
        self.draft.model_calls[self.first_model_call + turn_index]
            .call
            .wrote
            .push(id);
        // A span that stands for a whole loop ends after the calls that it made.
        if let Some(Request::Executed(index)) = next
            && let Some(&call) = self.calls.entries.get(index)
        {
            self.draft.move_before(id, call);
        }
    }

    /// Keeps the order in which the model asked for its calls.
    fn add_unexecuted_after(&mut self, index: usize, previous_call: Option<usize>) {
        match previous_call {
            Some(previous) if previous >= self.calls.entries.len() => {
                self.calls
                    .followers
                    .entry(previous)
                    .or_default()
                    .push(index);
            }
            _ => self.add_unexecuted_call(index),
        }
    }

    fn requests_of(&self, turn_index: usize) -> Vec<Request> {
        let mut unexecuted = self.prompts.asked_and_unexecuted[turn_index]
            .iter()
            .peekable();
        let mut requests = Vec::new();
        for (part_index, &part) in self.shape.turns[turn_index].output().iter().enumerate() {
            let MessagePart::Call { id, name, .. } = part else {
                continue;
            };
            if conventions::is_final_answer_tool(name) {
                continue;
            }
            let is_this_call = |&&index: &&usize| {
                let call = &self.shape.unexecuted_calls[index];
                call.call_id == id && call.name == name
            };
            let executed = self.prompts.calls_by_request.get(&(turn_index, part_index));
            requests.push(match executed {
                Some(&index) => Request::Executed(index),
                None => (unexecuted.next_if(is_this_call))
                    .map_or(Request::Repeated, |&index| Request::Unexecuted(index)),
            });
        }
        requests
    }

    /// The span of a whole loop may lack the reply that its sub-agent's span has. Returns whether it did.
    fn add_answer_of_sub_agent(&mut self, turn_index: usize) -> bool {
        let is_nested = self
            .scope_of(self.place_of_turn(turn_index))
            .host_span
            .is_some();
        let covers_loop = self.shape.turns[turn_index].model.covers_loop;
        let Some(agent) = self.reader.agent_span(turn_index) else {
            return false;
        };
        if !is_nested || !covers_loop {
            return false;
        }
        let answer = read_answer(self.reader, agent);
        for item in &answer.items {
            if let ItemBody::Text(text) = &item.body {
                self.add_reply_text(turn_index, text, None);
            }
        }
        !answer.items.is_empty()
    }

    fn mark_missing_reply(&mut self, turn_index: usize) {
        let place = self.place_of_turn(turn_index);
        if self.shape.turn_span(turn_index).failure.has_failed {
            self.add_missing(place, MissingPart::FailedReply);
            return;
        }
        if self.add_answer_of_sub_agent(turn_index) {
            return;
        }
        let model_call = &self.draft.model_calls[self.first_model_call + turn_index];
        let last_sent = model_call.sent.last().copied();
        let part = if model_call.call.missing.contains(&MissingContent::Messages) {
            MissingPart::Messages
        } else {
            MissingPart::Reply
        };
        let mark = self.add_missing(place, part);
        self.missing_replies.marks_by_turn.insert(turn_index, mark);
        if let Some(last_sent) = last_sent {
            self.missing_replies
                .turns_by_last_sent
                .insert(last_sent, turn_index);
        }
    }

    /// Puts a reply from a history in place of the mark for it. The reply is recognised by its
    /// neighbours in that history. Returns `None` if it has no mark.
    pub(super) fn fill_missing_reply(
        &mut self,
        text: &TextItem,
        previous: Option<EntryId>,
        next: Option<EntryId>,
    ) -> Option<EntryId> {
        let replies = &mut self.missing_replies;
        let by_previous = previous.and_then(|id| replies.turns_by_last_sent.get(&id));
        let turn_index = *by_previous.or_else(|| replies.turns_by_call.get(&next?))?;
        self.fill_mark(turn_index, text)
    }

    /// Puts the run's answer in place of the mark for a reply, if nothing has followed that mark.
    pub(super) fn fill_last_missing_reply(&mut self, text: &TextItem) -> Option<EntryId> {
        let last_id = self.draft.next_id().checked_sub(1)?;
        let mut marks = self.missing_replies.marks_by_turn.iter();
        let (&turn_index, _) = marks.find(|&(_, &mark)| mark == last_id)?;
        if self.draft[last_id].entry.is_nested {
            return None;
        }
        self.fill_mark(turn_index, text)
    }

    /// Whether a model of this run has given this reply.
    pub(super) fn has_said(&self, text: &TextItem) -> bool {
        let latest = self.index.latest(Key::of_text(text));
        latest.is_some_and(|id| id >= self.first_entry && !self.draft[id].entry.is_history)
    }

    fn fill_mark(&mut self, turn_index: usize, text: &TextItem) -> Option<EntryId> {
        let id = self.missing_replies.marks_by_turn.remove(&turn_index)?;
        self.draft[id].entry.body = text.to_entry_body();
        self.index.add(Key::of_text(text), id);
        self.draft.model_calls[self.first_model_call + turn_index]
            .call
            .wrote
            .insert(0, id);
        Some(id)
    }

    /// A history that has a call and no text before it shows that the reply was only that call.
    pub(super) fn close_missing_reply(&mut self, call: EntryId) {
        let replies = &mut self.missing_replies;
        let turn_index = replies.turns_by_call.get(&call);
        let Some(mark) = turn_index.and_then(|index| replies.marks_by_turn.remove(index)) else {
            return;
        };
        let mark = &mut self.draft[mark];
        match &mut mark.entry.body {
            EntryBody::Missing {
                part: part @ MissingPart::Messages,
            } => *part = MissingPart::Prompt,
            _ => mark.is_withdrawn = true,
        }
    }
}
