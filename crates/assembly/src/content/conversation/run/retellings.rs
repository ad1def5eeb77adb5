//! Recognises a message that only retells steps which are entries already.
//!
//! An agent that has no native tool calls writes each result into the next prompt as text, such as
//! "Observation: {…}". Such a message stands for the result, and is not an entry itself. If it says
//! much more than that, it is kept, and is marked as history so that it can be folded.

use serde_json::Value;
use untaken_conversation::{Block, Entry, EntryBody, MissingPart};
use untaken_dialects::conventions;

use super::prompts::OpenPrompt;
use super::{Place, RunWriter};
use crate::content::conversation::draft::{EntryId, Scope};
use crate::content::conversation::items::{Author, ResultItem, TextItem, texts_of};

/// The most letters and digits that a wrapper may add for each step that it retells.
const MAX_WRAPPER_LETTERS: usize = 100;

/// The most that an unknown wrapper may add, which leaves room for a label and not for a question.
const MAX_LABEL_LETTERS: usize = 16;

/// Less than this could be in an unrelated prompt by chance.
const MIN_QUOTED_LETTERS: usize = 20;

/// How many of the latest entries a message is compared with, which keeps the work linear.
const SEARCH_WINDOW: usize = 32;

impl RunWriter<'_, '_> {
    /// `id` is the new entry for `text`.
    pub(super) fn notice_retelling(
        &mut self,
        id: EntryId,
        text: &TextItem,
        prompt: &OpenPrompt<'_>,
    ) {
        let first_text = texts_of(&text.blocks).next().unwrap_or_default().into();
        if conventions::retells_other_agents(first_text) {
            self.draft[id].entry.is_history = true;
            return;
        }
        let steps = self.unsent_steps(text.author, prompt);
        if steps.is_empty() {
            return;
        }

        let letters = letters_of_blocks(&text.blocks);
        let mut retold = Vec::new();
        let mut retold_letters = 0;
        for step in steps {
            if let Some(count) = count_quoted(&self.draft[step].entry.body, &letters) {
                retold.push(step);
                retold_letters += count;
            }
        }
        if retold.is_empty() {
            return;
        }

        // An application may also paste a result into what the user said, and a short result may be
        // in the user's words by chance. Those words must never be hidden.
        let is_surely_retelling =
            text.author == Author::Model || conventions::is_labelled_as_result(first_text);
        let added_letters = letters.len().saturating_sub(retold_letters);
        let is_wrapper = if is_surely_retelling {
            added_letters <= MAX_WRAPPER_LETTERS * retold.len()
        } else {
            retold_letters >= MIN_QUOTED_LETTERS && added_letters <= MAX_LABEL_LETTERS
        };
        let has_only_text = texts_of(&text.blocks).count() == text.blocks.len();
        if is_wrapper && has_only_text && prompt.extends_earlier {
            self.draft[id].is_withdrawn = true;
            self.draft[id].stands_for = Some(retold);
        } else if is_surely_retelling && retold_letters >= MIN_QUOTED_LETTERS {
            self.draft[id].entry.is_history = true;
        }
    }

    /// Adds a result that names no call of the prompt. If the results since the previous prompt are not
    /// there in any other way, it stands for them, however it is worded.
    pub(super) fn add_lone_result(
        &mut self,
        shown: &ResultItem,
        prompt: &OpenPrompt<'_>,
    ) -> EntryId {
        let mut results = Vec::new();
        let mut unanswered_calls = Vec::new();
        for &id in &prompt.recent_entries {
            let draft = &self.draft[id];
            if matches!(draft.entry.body, EntryBody::Call(_)) && !self.is_answered_in(id, prompt) {
                match draft.result {
                    Some(result) => results.push(result),
                    None => unanswered_calls.push(id),
                }
            }
        }
        match unanswered_calls[..] {
            _ if shown.is_withheld() => self.add_stand_in(prompt.place, results),
            [] if !results.is_empty() => self.add_stand_in(prompt.place, results),
            [call] if results.is_empty() => self.result_of(call, shown, prompt.place),
            _ => self.add_result_item(prompt.place, shown, None),
        }
    }

    /// Adds an entry that takes an item's place in prompts, and is left out of the conversation.
    pub(super) fn add_stand_in(&mut self, place: Place, retold: Vec<EntryId>) -> EntryId {
        let id = self.add_missing(place, MissingPart::Result);
        self.draft[id].is_withdrawn = true;
        self.draft[id].stands_for = Some(retold);
        id
    }

    /// The latest entries of a scope since its previous prompt.
    pub(super) fn recent_entries(&self, scope: Scope) -> Vec<EntryId> {
        let Some(&start) = self.prompts.unsent_start.get(&scope) else {
            return Vec::new();
        };
        let mut ids: Vec<EntryId> = (start..self.draft.next_id())
            .rev()
            .filter(|&id| self.draft[id].scope == scope)
            .take(SEARCH_WINDOW)
            .collect();
        ids.reverse();
        ids
    }

    /// The steps since the previous prompt that this one does not have in their own form. A user's
    /// message that quotes a reply is still the user's, so only a model's text may retell one.
    fn unsent_steps(&self, author: Author, prompt: &OpenPrompt<'_>) -> Vec<EntryId> {
        let mut steps = Vec::new();
        for id in prompt.recent_entries.iter().copied() {
            let draft = &self.draft[id];
            let is_candidate = match (&draft.entry.body, author) {
                (_, Author::Instructions) => false,
                (EntryBody::Result(result), _) => result
                    .call
                    .is_some_and(|call| !self.is_answered_in(call, prompt)),
                (EntryBody::Call(_), Author::Model) => !self.index.is_in_latest_prompt(draft),
                (EntryBody::Reply { .. }, Author::Model) => !self.index.is_in_latest_prompt(draft),
                _ => false,
            };
            if is_candidate {
                steps.push(id);
            }
        }
        steps
    }

    /// Whether a prompt has a call's result as a result. One that continues an earlier prompt has those
    /// of all the calls that the model asked for.
    fn is_answered_in(&self, call: EntryId, prompt: &OpenPrompt<'_>) -> bool {
        let context = self.draft[call].context.as_ref();
        let is_chosen = context.is_some_and(|context| context.chosen_by.is_some());
        prompt.answered_calls.contains(&call) || (prompt.is_addition && is_chosen)
    }
}

/// How many of `letters` are the entry's, or `None` if they do not hold all of it.
fn count_quoted(body: &EntryBody, letters: &str) -> Option<usize> {
    let mut pieces = Vec::new();
    match body {
        EntryBody::Reply { blocks } => pieces.push(letters_of_blocks(blocks)),
        EntryBody::Call(call) => {
            // Some histories name the tool and leave out the arguments.
            let name = count_pieces(&[letters_of(&call.name)], letters)?;
            collect_pieces(call.arguments.as_ref().unwrap_or(&Value::Null), &mut pieces);
            return Some(name + count_pieces(&pieces, letters).unwrap_or(0));
        }
        EntryBody::Result(result) => collect_pieces(&result.value, &mut pieces),
        _ => return None,
    }
    count_pieces(&pieces, letters)
}

/// The length of all the pieces, if `letters` has them in order.
fn count_pieces(pieces: &[String], letters: &str) -> Option<usize> {
    let mut rest = letters;
    for piece in pieces {
        rest = &rest[rest.find(piece.as_str())? + piece.len()..];
    }
    Some(pieces.iter().map(String::len).sum())
}

/// A value may be retold in another language's notation, so only its keys, texts and numbers count.
fn collect_pieces(value: &Value, pieces: &mut Vec<String>) {
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Number(number) => pieces.push(letters_of(number.to_string().trim_end_matches(".0"))),
        Value::String(text) => pieces.extend(text.lines().map(letters_of)),
        Value::Array(items) => {
            for item in items {
                collect_pieces(item, pieces);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                pieces.push(letters_of(key));
                collect_pieces(field, pieces);
            }
        }
    }
}

/// The letters and digits of a text, which quoting and wrapping leave alone.
fn letters_of(text: &str) -> String {
    text.chars()
        .filter(|character| character.is_alphanumeric())
        .collect()
}

pub(super) fn letters_of_blocks(blocks: &[Block]) -> String {
    texts_of(blocks).map(letters_of).collect()
}

/// An entry that is not a message has none.
pub(super) fn letters_of_entry(entry: &Entry) -> String {
    match &entry.body {
        EntryBody::Instructions { blocks }
        | EntryBody::User { blocks }
        | EntryBody::Reply { blocks } => letters_of_blocks(blocks),
        EntryBody::Call(_)
        | EntryBody::Result(_)
        | EntryBody::Document(_)
        | EntryBody::Missing { .. } => String::new(),
    }
}
