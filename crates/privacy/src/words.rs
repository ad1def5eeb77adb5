//! Cuts text into hashed words and finds known phrases in it, in time that grows with the text alone.

use std::ops::Range;

use foldhash::HashMap;

use crate::Raw;

/// The longest phrase that can be searched for.
pub(crate) const MAX_WORDS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// `INV-20931`, `a.b@c.io` and `4,900.00` are one word each, so that a part never matches the whole.
    Whole,
    /// At every mark, and between letters and digits, so that a name is found inside `dana_w1984`.
    Fine,
}

#[derive(Clone)]
pub(crate) struct Words<'t> {
    text: &'t str,
    at: usize,
    cut: Cut,
}

pub(crate) struct Word {
    pub(crate) hash: u64,
    pub(crate) span: Range<usize>,
}

/// Scripts from here up are mostly written without spaces, so each character is a word.
const FIRST_UNSPACED: char = '\u{2e80}';

fn mix(hash: u64, unit: u64) -> u64 {
    (hash.rotate_left(5) ^ unit).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<'t> Words<'t> {
    pub(crate) fn new(text: &'t str, cut: Cut) -> Self {
        Self { text, at: 0, cut }
    }

    fn peek(&self) -> Option<char> {
        match *self.text.as_bytes().get(self.at)? {
            byte if byte.is_ascii() => Some(byte.into()),
            _ => self.text[self.at..].chars().next(),
        }
    }

    fn joins(&self, mark: char, numeric: bool) -> bool {
        let rest = &self.text.as_bytes()[self.at + mark.len_utf8()..];
        self.cut == Cut::Whole
            && match mark {
                '_' | '-' | '.' | '@' | '+' => rest.first().is_some_and(u8::is_ascii_alphanumeric),
                ',' => numeric && rest.iter().take_while(|byte| byte.is_ascii_digit()).count() == 3,
                _ => false,
            }
    }
}

impl Iterator for Words<'_> {
    type Item = Word;

    fn next(&mut self) -> Option<Word> {
        self.at += self.text.as_bytes()[self.at..]
            .iter()
            .take_while(|it| it.is_ascii() && !it.is_ascii_alphanumeric())
            .count();
        let first = loop {
            match self.peek()? {
                first if first.is_alphanumeric() => break first,
                mark => self.at += mark.len_utf8(),
            }
        };
        let start = self.at;
        if first >= FIRST_UNSPACED {
            self.at += first.len_utf8();
            return Some(Word { hash: mix(1, first.into()), span: start..self.at });
        }
        let (mut hash, mut numeric, mut marked) = (1, true, false);
        let is_part = |byte: &&u8| {
            byte.is_ascii_alphanumeric() && (self.cut == Cut::Whole || byte.is_ascii_digit() == first.is_ascii_digit())
        };
        // Most words are ASCII throughout, and this loop is what the time goes on.
        let mut ascii = 0;
        for &byte in self.text.as_bytes()[start..].iter().take_while(is_part) {
            (hash, numeric, ascii) =
                (mix(hash, byte.to_ascii_lowercase().into()), numeric && byte.is_ascii_digit(), ascii + 1);
        }
        self.at += ascii;
        if matches!(self.text.as_bytes().get(self.at), None | Some(b' ' | b':')) {
            return Some(Word { hash, span: start..self.at });
        }
        while let Some(next) = self.peek() {
            if next < FIRST_UNSPACED && next.is_alphanumeric() {
                if self.cut == Cut::Fine && next.is_ascii_digit() != first.is_ascii_digit() {
                    break;
                }
                numeric &= next.is_ascii_digit();
            } else if self.joins(next, numeric) {
                numeric &= matches!(next, '.' | ',');
                marked = true;
            } else {
                break;
            }
            let lower = if next.is_ascii() { Some(next.to_ascii_lowercase()) } else { next.to_lowercase().next() };
            hash = mix(hash, lower.unwrap_or(next).into());
            self.at += next.len_utf8();
        }
        if numeric && marked {
            hash = number_hash(&self.text[start..self.at]);
        }
        Some(Word { hash, span: start..self.at })
    }
}

/// `4,900.00` hashes as `4900` does.
fn number_hash(number: &str) -> u64 {
    let is_decimal = number.matches('.').count() == 1;
    let number = if is_decimal { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    number.bytes().filter(|&byte| byte != b',').fold(1, |hash, byte| mix(hash, byte.into()))
}

/// A text's words, hashed.
#[derive(Clone, Copy)]
pub(crate) struct Phrase {
    first: u64,
    pub(crate) hash: u64,
    pub(crate) words: usize,
}

impl Phrase {
    pub(crate) fn new(text: &str, cut: Cut) -> Option<Self> {
        Self::of(Words::new(text, cut).map(|word| word.hash))
    }

    /// From the hashes of its words.
    pub(crate) fn of(mut words: impl Iterator<Item = u64>) -> Option<Self> {
        let first = words.next()?;
        let (hash, words) = words.fold((first, 1), |(hash, count), word| (mix(hash, word), count + 1));
        Some(Self { first, hash, words })
    }
}

pub(crate) struct Phrases<T> {
    /// For each first word, a bit for each length of phrase that starts with it.
    lengths: HashMap<u64, u32>,
    values: HashMap<u64, T>,
}

impl<T> Default for Phrases<T> {
    fn default() -> Self {
        Self { lengths: HashMap::default(), values: HashMap::default() }
    }
}

impl<T: Copy> Phrases<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Returns the phrase's value, which is an earlier one if it had one. A phrase over [`MAX_WORDS`] is found by
    /// [`Phrases::get`] only.
    pub(crate) fn insert(&mut self, phrase: Phrase, value: T) -> T {
        if phrase.words <= MAX_WORDS {
            *self.lengths.entry(phrase.first).or_default() |= 1 << (phrase.words - 1);
        }
        *self.values.entry(phrase.hash).or_insert(value)
    }

    pub(crate) fn get(&self, phrase: Phrase) -> Option<T> {
        self.values.get(&phrase.hash).copied()
    }

    /// Reports every occurrence, by where it starts and then by length.
    pub(crate) fn scan(&self, text: &str, cut: Cut, mut found: impl FnMut(Range<usize>, T)) {
        let mut words = Words::new(text, cut);
        while let Some(first) = words.next() {
            let Some(&(mut lengths)) = self.lengths.get(&first.hash) else { continue };
            let (mut hash, mut end, mut rest) = (first.hash, first.span.end, words.clone());
            loop {
                if lengths & 1 == 1
                    && let Some(&value) = self.values.get(&hash)
                {
                    found(first.span.start..end, value);
                }
                lengths >>= 1;
                let Some(next) = (lengths != 0).then(|| rest.next()).flatten() else { break };
                (hash, end) = (mix(hash, next.hash), next.span.end);
            }
        }
    }
}

/// The lower-case words of a name in `snake_case`, `camelCase` or any such style. Digits part words and are dropped.
pub fn name_words(name: &str) -> Vec<untaken_model::Text> {
    let mut words: Vec<untaken_model::Text> = Vec::new();
    let mut previous = ' ';
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        if character.is_alphabetic() {
            let before_lower = characters.peek().is_some_and(|next| next.is_lowercase() && *next != 's');
            let hump = character.is_uppercase() && (previous.is_lowercase() || before_lower);
            match words.last_mut() {
                Some(word) if previous.is_alphabetic() && !hump => word.push(character.to_ascii_lowercase()),
                _ => words.push([character.to_ascii_lowercase()].into_iter().collect()),
            }
        }
        previous = character;
    }
    words
}

impl Raw<'_> {
    /// Whether the start of this text holds any of these lower-case phrases, in any case.
    pub fn mentions(self, phrases: &[&str]) -> bool {
        const LOOKED_AT: usize = 400;
        self.text().is_some_and(|text| {
            let start = text[..text.floor_char_boundary(LOOKED_AT)].to_ascii_lowercase();
            phrases.iter().any(|phrase| start.contains(phrase))
        })
    }

    /// What stands before the first space or punctuation, such as `ValueError` or `Error-free`.
    pub fn first_word(self) -> Self {
        let text = self.text().unwrap_or_default();
        Words::new(text, Cut::Whole).next().map_or(Self::NULL, |word| Raw::from(&text[word.span]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_into_words() {
        for (text, cut, expected) in [
            ("Pay INV-20931, $4,900.00. To a.b@c.io!", Cut::Whole, "Pay|INV-20931|4,900.00|To|a.b@c.io"),
            ("1,2,300 订单A7", Cut::Whole, "1|2,300|订|单|A7"),
            ("dana_w1984 Zoë's", Cut::Fine, "dana|w|1984|Zoë|s"),
        ] {
            let words: Vec<_> = Words::new(text, cut).map(|word| &text[word.span]).collect();
            assert_eq!(words.join("|"), expected);
        }
    }

    #[test]
    fn names_are_cut_in_any_style() {
        for name in ["user_id", "userId", "UserID", "user.id", "USER-ID", "user2id"] {
            assert_eq!(name_words(name), ["user", "id"], "{name}");
        }
        assert_eq!(name_words("getHTTPStatusOfIDs"), ["get", "http", "status", "of", "ids"]);
    }
}
