//! Finds out which of several texts, such as retrieved documents, are quoted in another value, such
//! as a prompt. The caller is given a number for each text, and never the text itself.
//!
//! A text is cut into passages of a few words. It counts as quoted if a passage that no other text
//! has is found. So a text is found even if it was shortened or reformatted, and one edition of a
//! document is not mistaken for another.

use foldhash::HashSet;

use crate::phrases::{Phrase, PhraseMap};
use crate::raw::Raw;
use crate::words::{Split, Word, Words};

/// This many words in a row are too many to recur by chance.
const PASSAGE_WORDS: usize = 7;

struct Passage {
    /// The first text that the passage was cut from.
    text_index: usize,
    /// Whether any other text has it too.
    is_shared: bool,
}

pub struct PassageIndex {
    ids_by_phrase: PhraseMap<usize>,
    passages: Vec<Passage>,
    /// For each text, whether it has a passage that no other text has.
    is_distinct: Vec<bool>,
}

impl PassageIndex {
    /// The texts must differ from each other. Each is known by its index in `texts`.
    pub fn new(texts: &[Raw<'_>]) -> Self {
        let mut index = Self {
            ids_by_phrase: PhraseMap::default(),
            passages: Vec::new(),
            is_distinct: vec![false; texts.len()],
        };
        for (text_index, &text) in texts.iter().enumerate() {
            text.leaves(&mut |_, leaf| index.add_passages(leaf, text_index));
        }
        for (text_index, &text) in texts.iter().enumerate() {
            for id in index.passages_in(text) {
                let passage = &mut index.passages[id];
                passage.is_shared |= passage.text_index != text_index;
            }
        }
        for passage in &index.passages {
            index.is_distinct[passage.text_index] |= !passage.is_shared;
        }
        index
    }

    /// False for a text that has no words of its own. Not finding such a text proves nothing.
    pub fn can_find(&self, text_index: usize) -> bool {
        self.is_distinct[text_index]
    }

    /// The indexes of the texts that `value` quotes.
    pub fn quoted_in(&self, value: Raw<'_>) -> HashSet<usize> {
        let mut quoted = HashSet::default();
        for id in self.passages_in(value) {
            let passage = &self.passages[id];
            if !passage.is_shared {
                quoted.insert(passage.text_index);
            }
        }
        quoted
    }

    fn add_passages(&mut self, leaf: Raw<'_>, text_index: usize) {
        let text = leaf.text().unwrap_or_default();
        let words: Vec<Word> = Words::new(text, Split::Coarse).collect();
        // The last passage overlaps the one before it, so that it is as long as the others.
        let last = &words[words.len().saturating_sub(PASSAGE_WORDS)..];
        for passage in words.chunks_exact(PASSAGE_WORDS).chain([last]) {
            let Some(phrase) = Phrase::from_words(passage) else {
                continue;
            };
            let next_id = self.passages.len();
            if self.ids_by_phrase.insert_if_absent(phrase, next_id) == next_id {
                self.passages.push(Passage {
                    text_index,
                    is_shared: false,
                });
            }
        }
    }

    fn passages_in(&self, value: Raw<'_>) -> HashSet<usize> {
        let mut found = HashSet::default();
        value.leaves(&mut |_, leaf| {
            let text = leaf.text().unwrap_or_default();
            self.ids_by_phrase.scan(text, Split::Coarse, |_, id| {
                found.insert(id);
            });
        });
        found
    }
}
