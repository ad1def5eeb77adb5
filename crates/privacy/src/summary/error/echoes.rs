//! Masks the parts of an error that repeat the call's arguments or a user's message.

use super::FailedCall;
use super::tokens::{self, Token};
use crate::phrases::{Phrase, PhraseMap};
use crate::raw::Raw;
use crate::summary::category::has_only_category_words;
use crate::vocabulary::WordClass;
use crate::words::{Split, Word, Words};

/// An error repeats a long argument if they share this many words in a row.
const ARGUMENT_WORDS: usize = 3;
/// A user talks about the same things as the tool, so more words must be shared.
const MESSAGE_WORDS: usize = 4;

/// What the users of a run said, as hashes of phrases.
#[derive(Default)]
pub struct UserPhrases(PhraseMap<()>);

impl UserPhrases {
    pub fn add_message(&mut self, message: Raw<'_>) {
        add_phrases(&mut self.0, message, MESSAGE_WORDS);
    }
}

/// Adds every stretch of `length` words of each text in `value`. A shorter text is added whole.
fn add_phrases(phrases: &mut PhraseMap<()>, value: Raw<'_>, length: usize) {
    value.leaves(&mut |_, leaf| {
        let words: Vec<Word> = Words::new(leaf.text().unwrap_or_default(), Split::Fine).collect();
        for stretch in words.windows(length.min(words.len()).max(1)) {
            if let Some(phrase) = Phrase::from_words(stretch) {
                phrases.insert_if_absent(phrase, ());
            }
        }
    });
}

pub(super) fn mask(text: &str, tokens: &mut [Token<'_>], call: FailedCall<'_>) {
    let mut argument_phrases = PhraseMap::default();
    add_phrases(&mut argument_phrases, call.arguments, ARGUMENT_WORDS);
    argument_phrases.scan(text, Split::Fine, |span, ()| {
        let is_set_apart = text[..span.start]
            .trim_end()
            .ends_with([':', '=', '\'', '"', '`']);
        let is_category = has_only_category_words(&text[span.clone()]);
        let echo = tokens::in_span(tokens, &span);
        // In "basic economy cannot be changed", the tool's own words happen to equal an argument.
        let may_be_own_words =
            is_category || (echo.len() == 1 && echo[0].class == WordClass::Harmless);
        if is_set_apart || !may_be_own_words {
            tokens::mask_all(echo);
        }
    });

    call.user_phrases.0.scan(text, Split::Fine, |span, ()| {
        let echo = tokens::in_span(tokens, &span);
        if tokens::has_telling_word(echo) && !has_only_category_words(&text[span]) {
            tokens::mask_all(echo);
        }
    });
}
