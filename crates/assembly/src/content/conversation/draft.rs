//! A conversation while it is being built.
//!
//! A history is read only when a model is sent it, which may be after steps that followed it. So an
//! entry can ask to go before an earlier one, and the entries get their indexes only at the end.

use std::ops::{Index, IndexMut, Range};

use untaken_conversation::{Conversation, Entry, EntryBody, ModelCall};

use super::items::Fingerprint;
use super::sources::CallContext;

/// An entry's number in the order of adding.
pub(super) type EntryId = usize;

/// The work that shares a history: a run's own agents, or one sub-agent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    /// The first entry of the run.
    pub(super) run_start: EntryId,
    /// The span that the sub-agent ran in.
    pub(super) host_span: Option<usize>,
}

pub(super) struct DraftEntry {
    pub(super) entry: Entry,
    pub(super) scope: Scope,
    pub(super) goes_before: Option<EntryId>,
    /// It will be left out, because later content has said the same or closed its gap.
    pub(super) is_withdrawn: bool,
    /// For a message that is withdrawn because it only retells other entries, those entries.
    pub(super) stands_for: Option<Vec<EntryId>>,
    /// For a call, the entry of its result.
    pub(super) result: Option<EntryId>,
    /// For a call, the entry which says that its result is missing. A later run may have the result.
    pub(super) result_mark: Option<EntryId>,
    /// For a result that parsing altered, its text. That takes the value's place at the end, since
    /// prompts are matched with the parsed value.
    pub(super) sent_text: Option<String>,
    /// The form in which a model was last sent it.
    pub(super) last_sent_as: Option<Fingerprint>,
    /// The number of the latest prompt that was found to hold it.
    pub(super) last_prompt: usize,
    /// Set for a call whose arguments are to be traced.
    pub(super) context: Option<CallContext>,
}

pub(super) struct DraftModelCall {
    /// Its `saw` is empty, and its other indexes are [`EntryId`]s.
    pub(super) call: ModelCall,
    /// The earlier model call whose prompt and reply it was sent before `sent`.
    pub(super) continues: Option<usize>,
    pub(super) sent: Vec<EntryId>,
}

#[derive(Default)]
pub(super) struct Draft {
    pub(super) entries: Vec<DraftEntry>,
    pub(super) model_calls: Vec<DraftModelCall>,
}

impl Index<EntryId> for Draft {
    type Output = DraftEntry;

    fn index(&self, id: EntryId) -> &DraftEntry {
        &self.entries[id]
    }
}

impl IndexMut<EntryId> for Draft {
    fn index_mut(&mut self, id: EntryId) -> &mut DraftEntry {
        &mut self.entries[id]
    }
}

impl Draft {
    pub(super) fn next_id(&self) -> EntryId {
        self.entries.len()
    }

    pub(super) fn add(&mut self, entry: Entry, scope: Scope) -> EntryId {
        self.entries.push(DraftEntry {
            entry,
            scope,
            goes_before: None,
            is_withdrawn: false,
            stands_for: None,
            result: None,
            result_mark: None,
            sent_text: None,
            last_sent_as: None,
            last_prompt: 0,
            context: None,
        });
        self.entries.len() - 1
    }

    /// Entries that go before the same one keep their own order.
    pub(super) fn move_before(&mut self, id: EntryId, later: EntryId) {
        self[id].goes_before = Some(self[later].goes_before.unwrap_or(later));
    }

    /// Puts the entries in order. Also returns the context of each, by its index.
    pub(super) fn finish(self) -> (Conversation, Vec<Option<CallContext>>) {
        let mut numbered: Vec<_> = self.entries.into_iter().enumerate().collect();
        numbered.sort_by_key(|(id, draft)| {
            (
                draft.goes_before.unwrap_or(*id),
                draft.goes_before.is_none(),
            )
        });

        let mut indexes = Indexes::default();
        indexes.by_id.resize(numbered.len(), 0);
        for (id, draft) in &numbered {
            indexes.by_id[*id] = indexes.is_gap.len();
            if !draft.is_withdrawn {
                let is_gap = matches!(draft.entry.body, EntryBody::Missing { .. });
                indexes.is_gap.push(is_gap);
            }
        }
        // A model call that added nothing may have begun after the last entry.
        indexes.by_id.push(indexes.is_gap.len());

        let mut conversation = Conversation::default();
        let mut contexts = Vec::new();
        for (_, mut draft) in numbered {
            if draft.is_withdrawn {
                continue;
            }
            if let EntryBody::Result(result) = &mut draft.entry.body {
                result.call = result.call.map(|id| indexes.by_id[id]);
                if let Some(text) = draft.sent_text {
                    result.value = text.into();
                }
            }
            if let Some(context) = &mut draft.context {
                context.renumber(&indexes.by_id);
            }
            conversation.entries.push(draft.entry);
            contexts.push(draft.context);
        }
        for draft in self.model_calls {
            let call = indexes.finish_model_call(draft, &conversation.model_calls);
            conversation.model_calls.push(call);
        }
        (conversation, contexts)
    }
}

#[derive(Default)]
struct Indexes {
    by_id: Vec<usize>,
    /// By index, whether the entry only says that something is missing.
    is_gap: Vec<bool>,
}

impl Indexes {
    fn finish_model_call(&self, draft: DraftModelCall, earlier_calls: &[ModelCall]) -> ModelCall {
        let mut call = draft.call;
        for id in call.wrote.iter_mut().chain(&mut call.altered) {
            *id = self.by_id[*id];
        }
        call.position = self.by_id[call.position];

        let mut sent: Vec<usize> = draft.sent.iter().map(|&id| self.by_id[id]).collect();
        if let Some(earlier) = draft.continues.map(|index| &earlier_calls[index]) {
            call.saw.clone_from(&earlier.saw);
            // In the conversation's order, the ranges stay few however long the history grows.
            sent.extend(&earlier.wrote);
            // Instructions may be sent again with each call.
            sent.retain(|index| !call.saw.first().is_some_and(|range| range.contains(index)));
            sent.sort_unstable();
            sent.dedup();
        }
        for index in sent {
            self.extend_ranges(&mut call.saw, index);
        }
        call
    }

    fn extend_ranges(&self, ranges: &mut Vec<Range<usize>>, index: usize) {
        if let Some(last) = ranges.last_mut()
            && last.end <= index
            && self.is_gap[last.end..index].iter().all(|&is_gap| is_gap)
        {
            last.end = index + 1;
        } else {
            ranges.push(index..index + 1);
        }
    }
}
