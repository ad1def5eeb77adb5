//! The words that a reader looks for, and what it means for a run to have them.

use std::ops::Range;

use untaken_conversation::Conversation;
use untaken_privacy::CREDENTIAL_MASK;
use untaken_reports::search::{Snippet, TextSource};

use crate::fold::{fold, source_range};
use crate::passages::visit_passages;
use crate::snippet::snippet;

const MAX_QUERY_BYTES: usize = 1000;
const MAX_TERMS: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidQuery {
    #[error("give at least one word to search for")]
    Empty,
    #[error("a search has up to {MAX_TERMS} words or phrases, in up to {MAX_QUERY_BYTES} bytes")]
    TooLong,
}

/// Words and quoted phrases, which must all occur in a run, though not in one place.
pub struct TextQuery {
    pub(crate) terms: Vec<Term>,
    searches_instructions: bool,
}

pub(crate) struct Term {
    /// Folded. There are several only in a phrase, and any white space may come between them.
    pub(crate) words: Vec<String>,
    /// The match must end where a word ends. Otherwise `cancel` also finds `cancelled`.
    is_quoted: bool,
}

impl TextQuery {
    /// A quote that is never closed runs to the end.
    pub fn parse(text: &str) -> Result<Self, InvalidQuery> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(InvalidQuery::TooLong);
        }
        let folded = fold_to_string(text);
        let mut terms = Vec::new();
        for (index, part) in folded.split('"').enumerate() {
            let is_quoted = index % 2 == 1;
            let words: Vec<String> = part.split_whitespace().map(String::from).collect();
            if !is_quoted {
                terms.extend(words.into_iter().map(|word| Term {
                    words: vec![word],
                    is_quoted,
                }));
            } else if !words.is_empty() {
                terms.push(Term { words, is_quoted });
            }
        }
        match terms.len() {
            0 => Err(InvalidQuery::Empty),
            1..=MAX_TERMS => Ok(Self {
                terms,
                searches_instructions: false,
            }),
            _ => Err(InvalidQuery::TooLong),
        }
    }

    /// The system prompt is left out by default, because every run of a workflow has its words.
    pub fn with_instructions(self, searches_instructions: bool) -> Self {
        Self {
            searches_instructions,
            ..self
        }
    }

    /// If the run has every term, returns the first of the passages that have the most.
    pub fn find_in(&self, conversation: &Conversation) -> Option<Snippet> {
        let mut is_found = vec![false; self.terms.len()];
        let mut best = None;
        let mut best_count = 0;
        visit_passages(conversation, &mut |source, text| {
            let is_skipped = source == TextSource::Instructions && !self.searches_instructions;
            if is_skipped || best_count == self.terms.len() {
                return;
            }
            let folded = without_masks(fold_to_string(text));
            let mut matches = Vec::new();
            for (term, is_found) in self.terms.iter().zip(&mut is_found) {
                if let Some(range) = term.find(&folded) {
                    *is_found = true;
                    matches.push(range);
                }
            }
            if matches.len() > best_count {
                best_count = matches.len();
                let marked = matches.into_iter().map(|range| source_range(text, range));
                best = Some(snippet(source, text, marked.collect()));
            }
        });
        if is_found.contains(&false) {
            return None;
        }
        best
    }
}

impl Term {
    fn find(&self, folded: &str) -> Option<Range<usize>> {
        let (first_word, other_words) = self.words.split_first()?;
        let mut from = 0;
        while let Some(offset) = folded[from..].find(first_word.as_str()) {
            let start = from + offset;
            if is_word_boundary(folded, start)
                && let Some(rest) = strip_words(&folded[start + first_word.len()..], other_words)
            {
                let end = folded.len() - rest.len();
                let ends_well = !self.is_quoted || is_word_boundary(folded, end);
                if ends_well && !rest.starts_with(continues_letter) {
                    return Some(start..end);
                }
            }
            from = folded.ceil_char_boundary(start + 1);
        }
        None
    }
}

fn fold_to_string(text: &str) -> String {
    // Folding keeps valid UTF-8 valid.
    String::from_utf8(fold(text.as_bytes())).unwrap_or_default()
}

/// Nobody said the word in a credential's mask. The text keeps its length.
fn without_masks(folded: String) -> String {
    if !folded.contains(CREDENTIAL_MASK) {
        return folded;
    }
    folded.replace(CREDENTIAL_MASK, &"\0".repeat(CREDENTIAL_MASK.len()))
}

/// What follows the words, if the text starts with each of them after some white space.
fn strip_words<'t>(mut text: &'t str, words: &[String]) -> Option<&'t str> {
    for word in words {
        let after_space = text.strip_prefix(char::is_whitespace)?.trim_start();
        text = after_space.strip_prefix(word.as_str())?;
    }
    Some(text)
}

/// False between two digits, and between two letters of an alphabet that has case. Other scripts
/// join their words or their particles, so there a word may start anywhere.
fn is_word_boundary(folded: &str, offset: usize) -> bool {
    let (before, after) = folded.split_at(offset);
    let is_within = |class: fn(char) -> bool| before.ends_with(class) && after.starts_with(class);
    !is_within(char::is_lowercase) && !is_within(char::is_numeric)
}

/// Folding takes apart a voiced kana and a Hangul syllable. This is true for their last parts.
fn continues_letter(character: char) -> bool {
    matches!(character, '\u{3099}' | '\u{309a}' | '\u{1160}'..='\u{11ff}')
}
