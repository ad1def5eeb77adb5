//! Finds which entries a prompt repeats.
//!
//! A prompt usually begins with the whole of the one before it. The rest is matched from the end,
//! each item with the latest equal entry that the prompt has not used, because a trimmed history
//! keeps its end. What follows the last reply or call is new, unless an equal entry is newer than
//! that reply too. This is how a second "yes" is told from the first:
//!
//! ```text
//! entries   yes   "Cancel it?"
//! prompt          "Cancel it?"   yes      the reply is matched, and this "yes" is new
//! ```

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::draft::{Draft, DraftEntry, EntryId, Scope};
use super::items::{Author, Fingerprint, Item, ItemBody, ResultItem, TextItem, hash, hash_value};

/// One of the ways in which an entry can be recognised.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Text(Author, Fingerprint),
    CallId(Fingerprint),
    Call(Fingerprint),
    ToolName(Fingerprint),
    /// A result whose call is not in the record.
    LoneResult(Fingerprint),
}

impl Key {
    pub(super) fn of_text(text: &TextItem) -> Self {
        Self::Text(text.author, text.wording)
    }

    pub(super) fn of_call_id(id: &str) -> Self {
        Self::CallId(hash(id))
    }

    pub(super) fn of_call(name: &str, arguments: &Value) -> Self {
        Self::Call(hash((name, hash_value(arguments))))
    }

    pub(super) fn of_tool(name: &str) -> Self {
        Self::ToolName(hash(name))
    }
}

/// The entries of all runs so far, by their keys, oldest first.
#[derive(Default)]
pub(super) struct EntryIndex {
    ids_by_key: HashMap<Key, Vec<EntryId>>,
    prompt_count: usize,
    /// A user's message before this entry has been answered.
    pub(super) answered_until: EntryId,
}

/// An item of an earlier prompt, with the entry that it is.
#[derive(Clone, Copy)]
pub(super) struct SentItem {
    pub(super) fingerprint: Fingerprint,
    pub(super) id: EntryId,
    pub(super) is_instructions: bool,
    pub(super) is_step: bool,
}

/// The circumstances of a prompt.
pub(super) struct PromptContext<'p> {
    pub(super) scope: Scope,
    pub(super) agent: Option<&'p str>,
    /// The latest prompts of the same agent's loop and of the same scope.
    pub(super) earlier_prompts: [&'p [SentItem]; 2],
    /// The prompt holds only what was added since an earlier call.
    pub(super) is_addition: bool,
}

/// What an item of a prompt turned out to be.
#[derive(Clone, Copy)]
pub(super) enum Match {
    Entry(EntryId),
    /// The result of the call at this place in the prompt.
    ResultOfItem(usize),
    /// The result of a call that the prompt does not hold.
    ResultOfEntry(EntryId),
    New,
}

pub(super) struct MatchedPrompt {
    /// One for each item.
    pub(super) matches: Vec<Match>,
    /// The prompt has all of an earlier one of the run, and goes on from there.
    pub(super) extends_earlier: bool,
}

impl MatchedPrompt {
    pub(super) fn answered_calls(&self) -> HashSet<EntryId> {
        let answered = self.matches.iter().filter_map(|found| match *found {
            Match::ResultOfEntry(call) => Some(call),
            Match::ResultOfItem(position) => self.matches[position].entry(),
            Match::Entry(_) | Match::New => None,
        });
        answered.collect()
    }
}

impl Match {
    pub(super) fn entry(self) -> Option<EntryId> {
        match self {
            Self::Entry(id) => Some(id),
            Self::ResultOfItem(_) | Self::ResultOfEntry(_) | Self::New => None,
        }
    }
}

impl EntryIndex {
    pub(super) fn add(&mut self, key: Key, id: EntryId) {
        let ids = self.ids_by_key.entry(key).or_default();
        if ids.last() != Some(&id) {
            ids.push(id);
        }
    }

    pub(super) fn latest(&self, key: Key) -> Option<EntryId> {
        self.ids_by_key.get(&key)?.last().copied()
    }

    pub(super) fn is_in_latest_prompt(&self, entry: &DraftEntry) -> bool {
        entry.last_prompt == self.prompt_count
    }

    pub(super) fn match_prompt(
        &mut self,
        items: &[Item],
        context: &PromptContext<'_>,
        draft: &mut Draft,
    ) -> MatchedPrompt {
        self.prompt_count += 1;
        let mut matcher = Matcher {
            index: self,
            draft,
            items,
            context,
            matches: vec![Match::New; items.len()],
            unused_counts: HashMap::default(),
        };
        let mut extends_earlier = context.is_addition;
        if !context.is_addition {
            extends_earlier = matcher.match_earlier_prompt();
            matcher.match_replies_and_calls();
            matcher.match_users();
        }
        matcher.match_instructions();
        matcher.match_results();
        MatchedPrompt {
            matches: matcher.matches,
            extends_earlier,
        }
    }
}

struct Matcher<'m> {
    index: &'m EntryIndex,
    draft: &'m mut Draft,
    items: &'m [Item],
    context: &'m PromptContext<'m>,
    matches: Vec<Match>,
    /// For each key that has been looked up, how many of its entries may still be unused.
    unused_counts: HashMap<Key, usize>,
}

impl Matcher<'_> {
    /// Returns whether the prompt begins with an earlier one. Instructions are passed over, since they
    /// may change from call to call.
    fn match_earlier_prompt(&mut self) -> bool {
        let positions: Vec<usize> = (0..self.items.len())
            .filter(|&position| !self.items[position].is_text_by(Author::Instructions))
            .collect();
        for earlier in self.context.earlier_prompts {
            let earlier: Vec<_> = earlier
                .iter()
                .filter(|sent| !sent.is_instructions)
                .collect();
            let is_prefix = !earlier.is_empty()
                && earlier.len() <= positions.len()
                && (earlier.iter().zip(&positions))
                    .all(|(sent, &position)| sent.fingerprint == self.items[position].fingerprint);
            if is_prefix {
                for (sent, &position) in earlier.iter().zip(&positions) {
                    self.take(position, sent.id);
                }
                return true;
            }
        }
        false
    }

    fn match_instructions(&mut self) {
        for (position, item) in self.items.iter().enumerate() {
            if let ItemBody::Text(text) = &item.body
                && text.author == Author::Instructions
                && let Some(id) = self.index.latest(Key::of_text(text))
            {
                self.take(position, id);
            }
        }
    }

    /// Ids are tried for all calls before anything weaker is, since some senders rewrite or omit them.
    fn match_replies_and_calls(&mut self) {
        self.match_backwards(0..self.items.len(), |item| match &item.body {
            ItemBody::Text(text) if text.author == Author::Model => Some(Key::of_text(text)),
            ItemBody::Call(call) => call.id.as_deref().map(Key::of_call_id),
            ItemBody::Text(_) | ItemBody::Result(_) => None,
        });
        self.match_backwards(0..self.items.len(), |item| match &item.body {
            ItemBody::Call(call) => Some(Key::of_call(&call.name, &call.arguments)),
            ItemBody::Text(_) | ItemBody::Result(_) => None,
        });

        // The name alone is enough for a call of this run that no model has been shown yet.
        for (position, item) in self.items.iter().enumerate().rev() {
            if let ItemBody::Call(call) = &item.body
                && self.is_unmatched(position)
                && let Some(id) = self.latest_unused(Key::of_tool(&call.name))
                && id >= self.context.scope.run_start
                && self.draft[id].last_sent_as.is_none()
            {
                self.take(position, id);
            }
        }
    }

    fn match_users(&mut self) {
        let last_step = self.items.iter().rposition(Item::is_step);
        let tail_start = last_step.map_or(0, |position| position + 1);
        let oldest_allowed = self.oldest_entry_in_tail(tail_start);
        let mut is_last = true;
        for position in (tail_start..self.items.len()).rev() {
            let ItemBody::Text(text) = &self.items[position].body else {
                continue;
            };
            if text.author != Author::User {
                continue;
            }
            if self.is_unmatched(position)
                && let Some(id) = self.latest_unused(Key::of_text(text))
                && id >= oldest_allowed
                && self.may_be_in_tail(id, is_last)
            {
                self.take(position, id);
            }
            is_last = false;
        }

        self.match_backwards(0..tail_start, |item| match &item.body {
            ItemBody::Text(text) if text.author == Author::User => Some(Key::of_text(text)),
            _ => None,
        });
        self.match_replies_of_other_agents();
    }

    /// The oldest entry that a message after the prompt's last step can repeat.
    fn oldest_entry_in_tail(&self, tail_start: usize) -> EntryId {
        let Some(last_step) = tail_start.checked_sub(1) else {
            return 0;
        };
        let [loop_prompt, _] = self.context.earlier_prompts;
        match (&self.items[last_step].body, self.matches[last_step]) {
            (ItemBody::Text(_), Match::Entry(reply)) => reply,
            (ItemBody::Text(_), _) if !loop_prompt.is_empty() => self.draft.next_id(),
            (ItemBody::Text(_), _) => self.context.scope.run_start,
            // Nobody has been answered, so this may be a reminder that is put at the end each time.
            (ItemBody::Call(_) | ItemBody::Result(_), _) => {
                self.index.answered_until.max(self.context.scope.run_start)
            }
        }
    }

    /// Each run has a message of its own, and so has each sub-agent.
    fn may_be_in_tail(&self, id: EntryId, is_last: bool) -> bool {
        let scope = self.context.scope;
        if id < scope.run_start {
            return !is_last && id >= self.index.answered_until;
        }
        let host_span = self.draft[id].scope.host_span;
        host_span.is_none() || host_span == scope.host_span
    }

    /// In a team, an agent is sent the others' replies as a user's messages.
    fn match_replies_of_other_agents(&mut self) {
        for (position, item) in self.items.iter().enumerate().rev() {
            if let ItemBody::Text(text) = &item.body
                && text.author == Author::User
                && self.is_unmatched(position)
                && let Some(id) = self.latest_unused(Key::Text(Author::Model, text.wording))
                && self.draft[id].entry.agent.as_deref() != self.context.agent
            {
                self.take(position, id);
            }
        }
    }

    /// A result belongs to the call with its id, or else to the first call that has no result yet.
    fn match_results(&mut self) {
        let mut open_calls = OpenCalls::default();
        for (position, item) in self.items.iter().enumerate() {
            match &item.body {
                ItemBody::Call(call) => open_calls.add(position, call.id.as_deref()),
                ItemBody::Result(result) => {
                    let call_position = open_calls.answer(result.id.as_deref());
                    if !self.is_unmatched(position) {
                        continue;
                    }
                    match call_position {
                        Some(call_position) => {
                            self.matches[position] = Match::ResultOfItem(call_position)
                        }
                        None => self.match_lone_result(position, result),
                    }
                }
                ItemBody::Text(_) => {}
            }
        }
    }

    fn match_lone_result(&mut self, position: usize, result: &ResultItem) {
        let latest = |key: Key| self.index.latest(key);
        if let Some(call) = result.id.as_deref().map(Key::of_call_id).and_then(latest) {
            self.matches[position] = Match::ResultOfEntry(call);
        } else if let Some(id) =
            self.latest_unused(Key::LoneResult(self.items[position].fingerprint))
        {
            self.take(position, id);
        }
    }

    fn match_backwards(
        &mut self,
        positions: std::ops::Range<usize>,
        key_of: impl Fn(&Item) -> Option<Key>,
    ) {
        for position in positions.rev() {
            if self.is_unmatched(position)
                && let Some(key) = key_of(&self.items[position])
                && let Some(id) = self.latest_unused(key)
            {
                self.take(position, id);
            }
        }
    }

    fn latest_unused(&mut self, key: Key) -> Option<EntryId> {
        let ids = self.index.ids_by_key.get(&key)?;
        let count = self.unused_counts.entry(key).or_insert(ids.len());
        while let Some(&id) = ids[..*count].last() {
            if !self.index.is_in_latest_prompt(&self.draft[id]) {
                return Some(id);
            }
            *count -= 1;
        }
        None
    }

    fn is_unmatched(&self, position: usize) -> bool {
        matches!(self.matches[position], Match::New)
    }

    fn take(&mut self, position: usize, id: EntryId) {
        self.matches[position] = Match::Entry(id);
        self.draft[id].last_prompt = self.index.prompt_count;
    }
}

/// The calls of a prompt's latest round that have no result yet, by their places in the prompt.
#[derive(Default)]
struct OpenCalls<'i> {
    by_id: HashMap<&'i str, VecDeque<usize>>,
    in_order: VecDeque<usize>,
    has_results: bool,
}

impl<'i> OpenCalls<'i> {
    fn add(&mut self, position: usize, id: Option<&'i str>) {
        if std::mem::take(&mut self.has_results) {
            self.in_order.clear();
        }
        self.in_order.push_back(position);
        if let Some(id) = id {
            self.by_id.entry(id).or_default().push_back(position);
        }
    }

    fn answer(&mut self, id: Option<&str>) -> Option<usize> {
        self.has_results = true;
        let next_in_order = self.in_order.pop_front();
        match id {
            Some(id) if !self.by_id.is_empty() => self.by_id.get_mut(id)?.pop_front(),
            _ => next_in_order,
        }
    }
}
