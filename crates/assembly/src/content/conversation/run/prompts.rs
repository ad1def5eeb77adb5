//! Adds what is new in each model call's prompt, and notes which entries the prompt was made of.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use untaken_conversation::{CallState, EntryBody, MissingContent, MissingPart, ModelCall};
use untaken_dialects::MessagePart;

use super::{Place, RunWriter};
use crate::content::conversation::draft::{DraftModelCall, EntryId, Scope};
use crate::content::conversation::items::{
    Author, Fingerprint, Item, ItemBody, ResultItem, hash, split_messages,
};
use crate::content::conversation::matching::{Key, Match, PromptContext, SentItem};
use crate::content::history::Histories;
use crate::content::reader::ContentReader;

/// What is known of the run's prompts so far.
pub(super) struct Prompts<'w, 'a> {
    histories: Histories<'w, 'a>,
    /// The latest prompt of each agent's loop, by the span that owns the loop.
    latest_by_owner: HashMap<Option<usize>, Rc<[SentItem]>>,
    latest_by_scope: HashMap<Scope, Rc<[SentItem]>>,
    /// The calls that ran, by their model call and their place in its output.
    pub(super) calls_by_request: HashMap<(usize, usize), usize>,
    /// For each model call, the calls in its output that did not run.
    pub(super) asked_and_unexecuted: Vec<Vec<usize>>,
    /// For each model call, the calls in its history that did not run.
    shown_and_unexecuted: Vec<Vec<usize>>,
    /// The first entry since the latest prompt.
    pub(super) unsent_start: HashMap<Scope, EntryId>,
    /// What the latest prompt lacked. The same gap is marked only once in a row.
    latest_gap: Option<MissingPart>,
    /// The prompts that end with a user's message and have no answer yet, by their model calls.
    open_questions: HashMap<usize, Question>,
    answered_questions: HashSet<Question>,
}

/// A whole prompt, and the entry of the user's message that it ends with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    prompt: Fingerprint,
    message: EntryId,
}

impl Question {
    fn new(items: &[Item], last_entry: Option<EntryId>) -> Option<Self> {
        if !items.last()?.is_text_by(Author::User) {
            return None;
        }
        let fingerprints = Vec::from_iter(items.iter().map(|item| item.fingerprint));
        Some(Self {
            prompt: hash(fingerprints),
            message: last_entry?,
        })
    }
}

impl<'w, 'a> Prompts<'w, 'a> {
    pub(super) fn new(reader: &'w ContentReader<'w, 'a>) -> Self {
        let shape = reader.shape;
        let mut calls_by_request = HashMap::default();
        for (index, call) in shape.calls.iter().enumerate() {
            if let Some(position) = call.chosen_by {
                calls_by_request.insert((position.turn_index, position.part_index), index);
            }
        }

        let mut asked_and_unexecuted = vec![Vec::new(); shape.turns.len()];
        let mut shown_and_unexecuted = vec![Vec::new(); shape.turns.len()];
        for (index, call) in shape.unexecuted_calls.iter().enumerate() {
            let is_request = |part: &MessagePart<'_>| matches!(*part, MessagePart::Call { id, name, .. } if id == call.call_id && name == call.name);
            if shape.turns[call.turn_index].output().iter().any(is_request) {
                asked_and_unexecuted[call.turn_index].push(index);
            } else {
                shown_and_unexecuted[call.turn_index].push(index);
            }
        }
        Self {
            histories: Histories::new(reader),
            latest_by_owner: HashMap::default(),
            latest_by_scope: HashMap::default(),
            calls_by_request,
            asked_and_unexecuted,
            shown_and_unexecuted,
            unsent_start: HashMap::default(),
            latest_gap: None,
            open_questions: HashMap::default(),
            answered_questions: HashSet::default(),
        }
    }

    /// Notes that the model call succeeded, and answered in words alone.
    pub(super) fn note_answer(&mut self, turn_index: usize) {
        let question = self.open_questions.remove(&turn_index);
        self.answered_questions.extend(question);
    }
}

/// A prompt whose items are being turned into entries.
pub(super) struct OpenPrompt<'p> {
    pub(super) place: Place,
    pub(super) items: &'p [Item],
    pub(super) matches: Vec<Match>,
    /// The entries of the items so far.
    pub(super) ids: Vec<EntryId>,
    /// The first entry that was added for it.
    pub(super) first_new: EntryId,
    /// The latest entries of its scope since the previous prompt.
    pub(super) recent_entries: Vec<EntryId>,
    /// The calls that it has a result for, apart from those that the previous prompt had.
    pub(super) answered_calls: HashSet<EntryId>,
    /// It holds only what was added since an earlier model call.
    pub(super) is_addition: bool,
    /// It has all of an earlier prompt of the run, and goes on from there.
    pub(super) extends_earlier: bool,
    /// It is the first of an agent that has not done anything in this run yet.
    pub(super) is_opening: bool,
}

impl RunWriter<'_, '_> {
    pub(super) fn add_prompt(&mut self, turn_index: usize) {
        for index in std::mem::take(&mut self.prompts.shown_and_unexecuted[turn_index]) {
            self.add_unexecuted_call(index);
        }
        let place = self.place_of_turn(turn_index);
        let own = self.prompts.histories.own_messages(turn_index);
        let items = split_messages(own.messages);
        let ids = self.add_items(place, &items, own.earlier_turn.is_some());
        if let Some(question) = Question::new(&items, ids.last().copied()) {
            self.prompts.open_questions.insert(turn_index, question);
        }
        let altered = self.note_forms(&items, &ids);
        self.mark_gap_in_prompt(turn_index, &own.missing);

        let mut sent = Vec::new();
        if let Some(earlier_turn) = own.earlier_turn {
            let earlier = &self.draft.model_calls[self.first_model_call + earlier_turn];
            sent.extend(
                earlier
                    .call
                    .wrote
                    .iter()
                    .filter_map(|&id| self.draft[id].result),
            );
        }
        for &id in &ids {
            match &self.draft[id].stands_for {
                Some(retold) => sent.extend(retold),
                None => sent.push(id),
            }
        }
        if own.earlier_turn.is_some() {
            // A call that a reply wrote as text is part of that reply.
            let calls: Vec<EntryId> = sent
                .iter()
                .filter_map(|&id| self.call_answered_by(id))
                .collect();
            sent.extend(calls);
        }
        let name = self.shape.turns[turn_index].model.name;
        let call = ModelCall {
            run_id: self.run_id,
            span_id: place.span_id,
            model: self.reader.revealer.text(name),
            saw: Vec::new(),
            altered,
            wrote: Vec::new(),
            position: self.draft.next_id(),
            missing: own.missing,
        };
        self.draft.model_calls.push(DraftModelCall {
            call,
            continues: own.earlier_turn.map(|index| self.first_model_call + index),
            sent,
        });
    }

    /// Returns the entry of each item, having added those that are new.
    pub(super) fn add_items(
        &mut self,
        place: Place,
        items: &[Item],
        is_addition: bool,
    ) -> Vec<EntryId> {
        if items.is_empty() {
            return Vec::new();
        }
        let mut prompt = self.match_items(place, items, is_addition);
        for position in 0..items.len() {
            let id = self.resolve_item(&prompt, position);
            prompt.ids.push(id);
        }
        if prompt.is_opening {
            self.place_history(&prompt);
        }
        self.compare_own_input(&prompt.ids, prompt.first_new);
        if items
            .iter()
            .any(|item| !item.is_text_by(Author::Instructions))
        {
            self.remember_prompt(&prompt);
        }
        prompt.ids
    }

    fn match_items<'p>(
        &mut self,
        place: Place,
        items: &'p [Item],
        is_addition: bool,
    ) -> OpenPrompt<'p> {
        let scope = self.scope_of(place);
        let agent = self.agent_of(place);
        let owner = self.shape.tree.nodes[place.span_index].owner;
        let is_related = |earlier: &&Rc<[SentItem]>| !self.was_side_question(earlier, items);
        let of_loop = self.prompts.latest_by_owner.get(&owner).filter(is_related);
        let of_scope = self.prompts.latest_by_scope.get(&scope);
        let related = [of_loop, of_scope.filter(is_related)];
        let context = PromptContext {
            scope,
            agent: agent.as_deref(),
            earlier_prompts: related.map(|prompt| prompt.map_or(&[][..], |sent| sent)),
            is_addition,
        };
        let mut matched = self.index.match_prompt(items, &context, self.draft);
        if let Some(last) = matched.matches.last_mut()
            && self.is_asked_again(items, *last)
        {
            *last = Match::New;
        }

        let holds_own_step = matched.matches.iter().zip(items).any(|(found, item)| {
            item.is_step() && matches!(*found, Match::Entry(id) if id >= self.first_entry)
        });
        let is_first_of_agent = of_loop.is_none() && !is_addition && scope.host_span.is_none();
        OpenPrompt {
            place,
            items,
            recent_entries: self.recent_entries(scope),
            answered_calls: matched.answered_calls(),
            matches: matched.matches,
            ids: Vec::with_capacity(items.len()),
            first_new: self.draft.next_id(),
            is_addition,
            extends_earlier: matched.extends_earlier,
            is_opening: is_first_of_agent && (of_scope.is_none() || !holds_own_step),
        }
    }

    /// Whether the user has said the same again, to an agent that keeps no history. A prompt that has
    /// had its answer needs no retry. But a run that records its input was given that only once.
    fn is_asked_again(&self, items: &[Item], last: Match) -> bool {
        let answered = &self.prompts.answered_questions;
        !self.has_own_input
            && !answered.is_empty()
            && Question::new(items, last.entry()).is_some_and(|asked| answered.contains(&asked))
    }

    /// Whether an earlier prompt had other instructions and no history, as that of a router or a
    /// guardrail does. A reply that is unknown in `items` is then older than it.
    fn was_side_question(&self, earlier: &[SentItem], items: &[Item]) -> bool {
        let earlier_instructions = earlier
            .iter()
            .filter(|sent| sent.is_instructions)
            .map(|sent| sent.fingerprint);
        let instructions = items
            .iter()
            .filter(|item| item.is_text_by(Author::Instructions))
            .map(|item| item.fingerprint);
        !earlier.iter().any(|sent| sent.is_step)
            && !earlier_instructions.eq(instructions)
            && !earlier
                .last()
                .is_some_and(|last| self.missing_replies.follows(last.id))
    }

    fn resolve_item(&mut self, prompt: &OpenPrompt<'_>, position: usize) -> EntryId {
        let place = prompt.place;
        let item = &prompt.items[position];
        match (&item.body, prompt.matches[position]) {
            (_, Match::Entry(id)) => {
                self.close_missing_reply(id);
                // The run's own input may have been withdrawn for a prompt that only quoted it.
                self.draft[id].is_withdrawn = self.draft[id].stands_for.is_some();
                id
            }
            (ItemBody::Text(text), _) => {
                let next = prompt
                    .matches
                    .get(position + 1)
                    .and_then(|found| found.entry());
                if text.author == Author::Model
                    && let Some(id) =
                        self.fill_missing_reply(text, prompt.ids.last().copied(), next)
                {
                    return id;
                }
                let id = self.add_text(place, text);
                self.notice_retelling(id, text, prompt);
                id
            }
            (ItemBody::Call(call), _) => self.add_call_item(place, call, CallState::Retold),
            (ItemBody::Result(result), Match::ResultOfItem(call_position)) => {
                self.result_of(prompt.ids[call_position], result, place)
            }
            (ItemBody::Result(result), Match::ResultOfEntry(call)) => {
                self.result_of(call, result, place)
            }
            (ItemBody::Result(result), Match::New) => {
                let id = self.add_lone_result(result, prompt);
                self.index.add(Key::LoneResult(item.fingerprint), id);
                id
            }
        }
    }

    /// The entry of a call's result. If the call has none yet, it gets the one that a model was shown.
    pub(super) fn result_of(
        &mut self,
        call: EntryId,
        shown: &ResultItem,
        mut place: Place,
    ) -> EntryId {
        if let Ok(call_index) = self.calls.entries.binary_search(&call) {
            self.add_result(call_index);
        }
        if let Some(id) = self.draft[call].result {
            return id;
        }
        if call >= self.first_entry {
            place.span_id = self.draft[call].entry.span_id.unwrap_or(place.span_id);
        }
        if shown.is_withheld() {
            return self.add_stand_in(place, Vec::new());
        }
        self.add_result_item(place, shown, Some(call))
    }

    /// What an opening prompt has before the steps of this run happened before them.
    fn place_history(&mut self, prompt: &OpenPrompt<'_>) {
        let first_new = prompt.first_new;
        let is_first_prompt = self.prompts.latest_by_scope.is_empty();
        let history_end = self.end_of_history(prompt);

        let mut next_known = None;
        for (position, &id) in prompt.ids.iter().enumerate().rev() {
            if id < first_new {
                if id >= self.first_entry {
                    next_known = Some(next_known.map_or(id, |known| id.min(known)));
                }
                continue;
            }
            let is_instructions = prompt.items[position].is_text_by(Author::Instructions);
            let call = self.call_answered_by(id);
            let answers_known_call =
                call.is_some_and(|call| (self.first_entry..first_new).contains(&call));
            self.draft[id].entry.is_history |= match call {
                Some(call) => call >= first_new,
                None => !is_instructions && position < history_end,
            };
            if let Some(known) = next_known
                && (is_first_prompt || !is_instructions)
                && !answers_known_call
            {
                self.draft.move_before(id, known);
            }
        }
    }

    /// The history ends with the last step before the first one of this run. A reply that leads to
    /// such a step is this run's too.
    fn end_of_history(&self, prompt: &OpenPrompt<'_>) -> usize {
        let is_own_step = |(item, id): (&Item, &EntryId)| {
            item.is_step() && (self.first_entry..prompt.first_new).contains(id)
        };
        let first_own_step = prompt.items.iter().zip(&prompt.ids).position(is_own_step);
        let mut earlier = &prompt.items[..first_own_step.unwrap_or(prompt.items.len())];
        if let [before @ .., last] = earlier
            && first_own_step.is_some()
            && last.is_text_by(Author::Model)
        {
            earlier = before;
        }
        earlier
            .iter()
            .rposition(Item::is_step)
            .map_or(0, |position| position + 1)
    }

    fn call_answered_by(&self, id: EntryId) -> Option<EntryId> {
        match &self.draft[id].entry.body {
            EntryBody::Result(result) => result.call,
            _ => None,
        }
    }

    fn remember_prompt(&mut self, prompt: &OpenPrompt<'_>) {
        let sent: Rc<[SentItem]> = (prompt.items.iter().zip(&prompt.ids))
            .map(|(item, &id)| SentItem {
                fingerprint: item.fingerprint,
                id,
                is_instructions: item.is_text_by(Author::Instructions),
                is_step: item.is_step(),
            })
            .collect();
        let scope = self.scope_of(prompt.place);
        let owner = self.shape.tree.nodes[prompt.place.span_index].owner;
        self.prompts.latest_by_owner.insert(owner, sent.clone());
        self.prompts.latest_by_scope.insert(scope, sent);
        self.prompts
            .unsent_start
            .insert(scope, self.draft.next_id());
    }

    /// Returns the entries that this prompt has in another form than the last one that held them.
    fn note_forms(&mut self, items: &[Item], ids: &[EntryId]) -> Vec<EntryId> {
        let mut altered = Vec::new();
        for (item, &id) in items.iter().zip(ids) {
            let last_form = self.draft[id].last_sent_as.replace(item.form);
            if last_form.is_some_and(|form| form != item.form) && !self.draft[id].is_withdrawn {
                altered.push(id);
            }
        }
        altered
    }

    /// A call that has neither its prompt nor its reply gets one mark for both, with the reply.
    fn mark_gap_in_prompt(&mut self, turn_index: usize, missing: &[MissingContent]) {
        let has_reply = self.shape.turns[turn_index].model.output_parts.is_some();
        let gap = match missing {
            [] => None,
            _ if !missing.contains(&MissingContent::Messages) => Some(MissingPart::PartOfPrompt),
            _ if has_reply => Some(MissingPart::Prompt),
            _ => return,
        };
        if let Some(part) = gap
            && gap != self.prompts.latest_gap
        {
            self.add_missing(self.place_of_turn(turn_index), part);
        }
        self.prompts.latest_gap = gap;
    }
}
