//! Puts new instructions in place of the recorded ones, without losing what is each run's own.
//!
//! A system prompt is often a template, filled in with documents, a date or a customer's details.
//! The new text replaces only the sentences that all the prompts share. Even of those, one
//! that has a date, a time or an id stays, unless the new text has its own version of it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use untaken_conversation::{Block, Document, Exchange, Message, Prompt, Speaker};

use super::{ChangeError, filled_in};
use crate::intervention::{OWN_PLACEHOLDER, WHOLE_PLACEHOLDER, WITHOUT_OPENING};
use crate::model_agent::prompt_change::is_instruction;
use crate::pasted::pasted_forms;

/// A text of up to this length between two documents is taken for their separator or label.
const MAX_SEPARATOR_BYTES: usize = 60;
/// How much longer than a document's name its label may be.
const MAX_LABEL_EXTRA_BYTES: usize = 16;
const MAX_COUNTED_SENTENCES: usize = 10_000;
const MAX_KEPT_EXAMPLES: usize = 3;

static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{\s*[A-Za-z_][\w.]*\s*\}\}|\{[A-Za-z_]\w*\}").ok());

/// What was done to the instructions. It quotes them, so it must not be stored.
#[derive(Clone, Debug, Default, Serialize)]
pub struct InstructionsSummary {
    /// True if the new text holds each run's recorded instructions whole.
    pub keeps_whole: bool,
    /// How many sentences all the prompts share. The new text takes their place.
    pub shared: usize,
    /// Those of them that the new text lacks.
    pub removed: Vec<String>,
    /// The sentences that all the prompts share, and that stay because of a date, a time or an id.
    pub kept_values: Vec<String>,
    /// True if documents that were pasted into the instructions stay there.
    pub keeps_documents: bool,
    /// The commonest of the other sentences that stay.
    pub kept: Vec<KeptText>,
    /// What looks like a template's variable in the new text, and is sent as it is.
    pub unfilled: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeptText {
    pub text: String,
    pub runs: u32,
}

/// A sentence, a line or a document in a text.
struct Piece {
    /// Without the white space around it.
    range: Range<usize>,
    is_document: bool,
}

/// Learns which sentences all the prompts share.
#[derive(Default)]
pub(super) struct InstructionsSurvey {
    /// In the order of the first prompt. `None` until there is one.
    shared: Option<Vec<String>>,
    /// In how many runs each sentence is, for as many sentences as fit.
    run_counts: BTreeMap<String, u32>,
    in_current_run: HashSet<String>,
    has_documents: bool,
}

pub(super) struct NewInstructions {
    text: String,
    /// The sentences that go: those that all the prompts share, and those that the new text repeats.
    replaced: HashSet<String>,
    shared: Vec<String>,
    pub(super) summary: InstructionsSummary,
}

/// Consecutive pieces that are a run's own.
struct OwnPart<'t> {
    text: &'t str,
    space_before: &'t str,
    space_after: &'t str,
    /// The replaced sentences on either side.
    previous: Option<&'t str>,
    next: Option<&'t str>,
}

impl InstructionsSurvey {
    pub(super) fn begin_run(&mut self) {
        self.in_current_run.clear();
    }

    pub(super) fn add(&mut self, exchange: &Exchange) {
        let text = instructions_of(&exchange.prompt);
        let mut sentences = Vec::new();
        for piece in split(&text, &exchange.documents) {
            self.has_documents |= piece.is_document;
            if !piece.is_document {
                sentences.push(&text[piece.range]);
            }
        }

        for &sentence in &sentences {
            let is_counted = self.run_counts.len() < MAX_COUNTED_SENTENCES
                || self.run_counts.contains_key(sentence);
            if is_counted && self.in_current_run.insert(sentence.into()) {
                *self.run_counts.entry(sentence.into()).or_default() += 1;
            }
        }
        let present: HashSet<&str> = sentences.iter().copied().collect();
        let all = || sentences.iter().copied().map(String::from).collect();
        let shared = self.shared.get_or_insert_with(all);
        shared.retain(|sentence| present.contains(sentence.as_str()));
    }

    pub(super) fn finish(self, text: &str) -> Result<NewInstructions, ChangeError> {
        if text.contains(WHOLE_PLACEHOLDER) && text.contains(OWN_PLACEHOLDER) {
            return Err(ChangeError::BothPlaceholders);
        }
        let shared = self.shared.unwrap_or_default();
        let Directions { text, left_out } = Directions::read(text, &shared)?;
        let text = text.as_str();
        let unfilled = unfilled_variables(text, &shared)?;
        let mut new = NewInstructions {
            text: text.trim().into(),
            replaced: shared.iter().cloned().collect(),
            summary: InstructionsSummary {
                keeps_whole: text.contains(WHOLE_PLACEHOLDER),
                unfilled,
                ..InstructionsSummary::default()
            },
            shared,
        };
        if new.summary.keeps_whole {
            return Ok(new);
        }

        let pieces = split(text, &[]).into_iter();
        let new_sentences: HashSet<&str> = pieces.map(|piece| &text[piece.range]).collect();
        let mut repeated_bytes = 0;
        let mut kept = Vec::new();
        for (sentence, runs) in self.run_counts {
            if new.replaced.contains(&sentence) {
                continue;
            }
            if new_sentences.contains(sentence.as_str()) {
                repeated_bytes += sentence.len();
                new.replaced.insert(sentence);
            } else {
                kept.push(KeptText {
                    text: sentence,
                    runs,
                });
            }
        }
        // The new text is then an edit of instructions that only some of the runs had.
        let shared_bytes: usize = new.shared.iter().map(String::len).sum();
        if repeated_bytes > shared_bytes || (shared_bytes == 0 && !kept.is_empty()) {
            return Err(ChangeError::DifferentInstructions);
        }

        new.keep_filled_in_values(&new_sentences, &left_out);
        kept.sort_by_key(|kept| std::cmp::Reverse(kept.runs));
        kept.truncate(MAX_KEPT_EXAMPLES);
        let removed = new.shared.iter();
        let removed = removed.filter(|sentence| !new_sentences.contains(sentence.as_str()));
        new.summary.removed = removed.cloned().collect();
        new.summary.shared = new.shared.len();
        new.summary.keeps_documents = self.has_documents;
        new.summary.kept = kept;
        Ok(new)
    }
}

/// A new text, and what it says in `{{without TEXT}}`.
struct Directions<'t> {
    /// With those directions taken out.
    text: String,
    left_out: Vec<&'t str>,
}

impl<'t> Directions<'t> {
    fn read(written: &'t str, shared: &[String]) -> Result<Self, ChangeError> {
        let mut text = String::new();
        let mut left_out = Vec::new();
        let mut rest = written;
        while let Some((before, opened)) = rest.split_once(WITHOUT_OPENING)
            && let Some((part, after)) = opened.split_once("}}")
        {
            text += before;
            left_out.push(part.trim());
            rest = after;
        }
        text += rest;

        for part in &left_out {
            let goes = |sentence: &String| sentence.contains(part) && !text.contains(sentence);
            if part.is_empty() || text.contains(WHOLE_PLACEHOLDER) || !shared.iter().any(goes) {
                return Err(ChangeError::NothingToLeaveOut((*part).into()));
            }
        }
        Ok(Self { text, left_out })
    }
}

/// `{name}` may be meant as it is, so only `{{name}}` is an error.
fn unfilled_variables(text: &str, shared: &[String]) -> Result<Vec<String>, ChangeError> {
    let mut unfilled = Vec::new();
    for found in VARIABLE.iter().flat_map(|pattern| pattern.find_iter(text)) {
        let variable = found.as_str();
        if [WHOLE_PLACEHOLDER, OWN_PLACEHOLDER].contains(&variable)
            || shared.iter().any(|sentence| sentence.contains(variable))
        {
            continue;
        }
        if variable.starts_with("{{") {
            return Err(ChangeError::UnfilledVariable(variable.into()));
        }
        unfilled.push(variable.into());
    }
    Ok(unfilled)
}

impl NewInstructions {
    /// Treats a shared sentence as each run's own if its value would otherwise be lost. Its loss would
    /// be measured as an effect of the change.
    fn keep_filled_in_values(&mut self, new_sentences: &HashSet<&str>, left_out: &[&str]) {
        // An unchanged sentence stands for itself alone, and a variable is sent with no value.
        let mut rewritten = Vec::from_iter(new_sentences.iter().copied());
        rewritten.retain(|sentence| {
            let has_variable = |variable: &String| sentence.contains(variable);
            !self.replaced.contains(*sentence) && !self.summary.unfilled.iter().any(has_variable)
        });

        for sentence in &self.shared {
            let stays = !new_sentences.contains(sentence.as_str())
                && !left_out.iter().any(|part| sentence.contains(part))
                && filled_in::would_be_lost(sentence, &rewritten);
            if stays && self.replaced.remove(sentence) {
                self.summary.kept_values.push(sentence.clone());
            }
        }
        self.shared
            .retain(|sentence| self.replaced.contains(sentence));
    }

    /// Returns false, and changes nothing, if the prompt lacks what the surveyed ones shared.
    pub(super) fn apply(&self, prompt: &mut Prompt, documents: &[Document]) -> bool {
        let old = instructions_of(prompt);
        if !self.shared.iter().all(|sentence| old.contains(sentence)) && !self.summary.keeps_whole {
            return false;
        }
        let text = if self.summary.keeps_whole {
            self.text.replace(WHOLE_PLACEHOLDER, &old)
        } else {
            self.fill_in(&self.own_parts(&old, documents))
        };
        if text.trim() == old.trim() {
            return true;
        }

        let count = leading_instructions(prompt).count();
        let first = prompt.messages.drain(..count).next();
        if !text.trim().is_empty() {
            let role = first.map_or(Speaker::System, |message| message.role);
            let text = text.trim().into();
            let blocks = vec![Block::Text { text }];
            prompt.messages.insert(0, Message { role, blocks });
        }
        true
    }

    fn own_parts<'t>(&self, old: &'t str, documents: &[Document]) -> Vec<OwnPart<'t>> {
        let mut parts = Vec::new();
        let mut add_part = |range: Range<usize>, previous, next| {
            let spaced = &old[range];
            if !spaced.trim().is_empty() {
                parts.push(OwnPart {
                    text: spaced.trim(),
                    space_before: &spaced[..spaced.len() - spaced.trim_start().len()],
                    space_after: &spaced[spaced.trim_end().len()..],
                    previous,
                    next,
                });
            }
        };

        let mut previous = None;
        let mut start = 0;
        for piece in split(old, documents) {
            let sentence = &old[piece.range.clone()];
            if !piece.is_document && self.replaced.contains(sentence) {
                add_part(start..piece.range.start, previous, Some(sentence));
                previous = Some(sentence);
                start = piece.range.end;
            }
        }
        add_part(start..old.len(), previous, None);
        parts
    }

    /// Without the placeholder, each part goes beside a sentence that it was beside, or else at an end.
    fn fill_in(&self, parts: &[OwnPart<'_>]) -> String {
        if self.text.contains(OWN_PLACEHOLDER) {
            let texts: Vec<&str> = parts.iter().map(|part| part.text).collect();
            return self.text.replace(OWN_PLACEHOLDER, &texts.join("\n\n"));
        }

        let pieces = split(&self.text, &[]);
        let find = |sentence: Option<&str>| {
            let mut ranges = pieces.iter().map(|piece| piece.range.clone());
            ranges.find(|range| Some(&self.text[range.clone()]) == sentence)
        };
        let mut insertions: BTreeMap<usize, String> = BTreeMap::new();
        for part in parts {
            let (offset, text) = match (find(part.previous), find(part.next)) {
                (Some(previous), _) => (previous.end, [part.space_before, part.text]),
                (None, Some(next)) => (next.start, [part.text, part.space_after]),
                (None, None) if part.previous.is_none() && part.next.is_some() => {
                    (0, [part.text, "\n\n"])
                }
                (None, None) => (self.text.len(), ["\n\n", part.text]),
            };
            insertions.entry(offset).or_default().extend(text);
        }

        let mut text = self.text.clone();
        for (offset, inserted) in insertions.into_iter().rev() {
            text.insert_str(offset, &inserted);
        }
        text
    }
}

/// Instructions that come later in a conversation are part of it, and stay as they are.
fn leading_instructions(prompt: &Prompt) -> impl Iterator<Item = &Message> {
    let messages = prompt.messages.iter();
    messages.take_while(|message| is_instruction(message))
}

pub(super) fn instructions_of(prompt: &Prompt) -> String {
    let texts: Vec<String> = leading_instructions(prompt).map(Message::text).collect();
    texts.join("\n\n")
}

fn split(text: &str, documents: &[Document]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut start = 0;
    for range in document_ranges(text, documents) {
        if start > 0 && range.start <= start + MAX_SEPARATOR_BYTES {
            start = start.max(range.end);
            if let Some(last) = pieces.last_mut() {
                last.range.end = start;
            }
            continue;
        }
        add_sentences(text, start..range.start, documents, &mut pieces);
        start = range.end;
        pieces.push(Piece {
            range,
            is_document: true,
        });
    }
    add_sentences(text, start..text.len(), documents, &mut pieces);
    pieces
}

/// In the order of their starts. They may overlap.
fn document_ranges(text: &str, documents: &[Document]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for document in documents {
        for form in pasted_forms(document.text.as_deref().unwrap_or_default().trim()) {
            if !form.is_empty() {
                let starts = text.match_indices(&form).map(|(start, _)| start);
                ranges.extend(starts.map(|start| start..start + form.len()));
            }
        }
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

fn add_sentences(text: &str, range: Range<usize>, documents: &[Document], pieces: &mut Vec<Piece>) {
    let mut add = |range: Range<usize>| {
        let spaced = &text[range.clone()];
        let sentence = spaced.trim();
        if sentence.is_empty() {
            return;
        }
        let is_label_of = |document: &Document| {
            document.name.contains(char::is_alphabetic)
                && sentence.len() <= document.name.len() + MAX_LABEL_EXTRA_BYTES
                && sentence.contains(&document.name)
        };
        let start = range.end - spaced.trim_start().len();
        pieces.push(Piece {
            range: start..start + sentence.len(),
            is_document: documents.iter().any(is_label_of),
        });
    };

    let values = filled_in::find_values(&text[range.clone()]);
    let is_in_value = |offset: usize| {
        let next = values.get(values.partition_point(|value| value.end <= offset));
        next.is_some_and(|value| value.start < offset)
    };

    let mut start = range.start;
    let mut previous = '\n';
    for (offset, character) in text[range.clone()].char_indices() {
        // The stop after the number of a list's item ends no sentence, nor does one within a date.
        let follows_stop = ".!?".contains(previous)
            && !is_in_value(offset)
            && !is_item_number(&text[start..range.start + offset]);
        if character == '\n' || previous == '。' || (follows_stop && character == ' ') {
            add(start..range.start + offset);
            start = range.start + offset;
        }
        previous = character;
    }
    add(start..range.end);
}

fn is_item_number(text: &str) -> bool {
    let number = text.trim().trim_end_matches('.');
    number.bytes().all(|byte| byte.is_ascii_digit())
}
