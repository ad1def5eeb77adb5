//! Finds known phrases in a text. The time that this takes depends on the length of the text, and
//! not on the number of phrases.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use crate::words::{Split, Word, Words, extend_hash};

/// The longest phrase that [`PhraseMap::scan`] can find.
pub(crate) const MAX_PHRASE_WORDS: usize = 16;

/// This is enough for a typical run, which would otherwise make each map grow four times.
const INITIAL_CAPACITY: usize = 48;

/// A sequence of one or more words, reduced to hashes.
#[derive(Clone, Copy)]
pub(crate) struct Phrase {
    first_word_hash: u64,
    hash: u64,
    pub(crate) word_count: usize,
}

impl Phrase {
    /// Returns `None` if the text has no words.
    pub(crate) fn from_text(text: &str, split: Split) -> Option<Self> {
        Self::from_word_hashes(Words::new(text, split).map(|word| word.hash))
    }

    /// Returns `None` if the slice is empty.
    pub(crate) fn from_words(words: &[Word]) -> Option<Self> {
        Self::from_word_hashes(words.iter().map(|word| word.hash))
    }

    pub(crate) fn from_word_hash(hash: u64) -> Self {
        Self {
            first_word_hash: hash,
            hash,
            word_count: 1,
        }
    }

    fn from_word_hashes(mut word_hashes: impl Iterator<Item = u64>) -> Option<Self> {
        let mut phrase = Self::from_word_hash(word_hashes.next()?);
        for word_hash in word_hashes {
            phrase.hash = extend_hash(phrase.hash, word_hash);
            phrase.word_count += 1;
        }
        Some(phrase)
    }
}

/// A map from phrases to values, which can also find its phrases inside a longer text.
pub(crate) struct PhraseMap<T> {
    /// For the hash of each first word, the lengths of the phrases that start with that word, as a
    /// bit set. For example, `0b101` means that there are phrases of one word and of three words.
    lengths_by_first_word: HashMap<u64, u32>,
    values_by_hash: HashMap<u64, T>,
}

impl<T> Default for PhraseMap<T> {
    fn default() -> Self {
        Self {
            lengths_by_first_word: HashMap::with_capacity(INITIAL_CAPACITY),
            values_by_hash: HashMap::with_capacity(INITIAL_CAPACITY),
        }
    }
}

impl<T: Copy> PhraseMap<T> {
    pub(crate) fn len(&self) -> usize {
        self.values_by_hash.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values_by_hash.is_empty()
    }

    /// Adds the phrase unless it is already present, and returns the value that the map now has.
    ///
    /// A phrase of more than [`MAX_PHRASE_WORDS`] can be found by [`PhraseMap::get`] only.
    pub(crate) fn insert_if_absent(&mut self, phrase: Phrase, value: T) -> T {
        if phrase.word_count <= MAX_PHRASE_WORDS {
            let lengths = self.lengths_by_first_word.entry(phrase.first_word_hash);
            *lengths.or_default() |= 1 << (phrase.word_count - 1);
        }
        *self.values_by_hash.entry(phrase.hash).or_insert(value)
    }

    /// Changes the value of a phrase that is present.
    pub(crate) fn update(&mut self, phrase: Phrase, change: impl FnOnce(&mut T)) {
        if let Some(value) = self.values_by_hash.get_mut(&phrase.hash) {
            change(value);
        }
    }

    pub(crate) fn get(&self, phrase: Phrase) -> Option<T> {
        self.values_by_hash.get(&phrase.hash).copied()
    }

    /// Calls `on_match` with the range of bytes and the value of every phrase that occurs in
    /// `text`. The matches come in order of their start, and then of their length.
    pub(crate) fn scan(&self, text: &str, split: Split, mut on_match: impl FnMut(Range<usize>, T)) {
        let mut words = Words::new(text, split);
        while let Some(first_word) = words.next() {
            let Some(&lengths) = self.lengths_by_first_word.get(&first_word.hash) else {
                continue;
            };
            // Add one word at a time. The lowest bit of `remaining_lengths` always says whether a
            // phrase of the current length exists.
            let mut remaining_lengths = lengths;
            let mut following_words = words.clone();
            let mut hash = first_word.hash;
            let mut end = first_word.span.end;
            loop {
                if remaining_lengths & 1 == 1
                    && let Some(&value) = self.values_by_hash.get(&hash)
                {
                    on_match(first_word.span.start..end, value);
                }
                remaining_lengths >>= 1;
                if remaining_lengths == 0 {
                    break;
                }
                let Some(next_word) = following_words.next() else {
                    break;
                };
                hash = extend_hash(hash, next_word.hash);
                end = next_word.span.end;
            }
        }
    }
}
