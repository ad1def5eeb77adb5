//! Cuts text into hashed words and finds known phrases in it, in time that grows with the text alone.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashMapExt};
use regex::Regex;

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

    /// Call it where a character that is not ASCII starts.
    fn wide(&self, at: usize) -> char {
        self.text[at..].chars().next().unwrap_or_default()
    }
}

const DIGIT: u8 = 1;
const LETTER: u8 = 2;
/// Joins two parts of a whole word.
const MARK: u8 = 4;
/// The start of a character that is not ASCII.
const WIDE: u8 = 8;

/// Every result passes through here, so ASCII is classed by table and never decoded.
const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'z' | b'A'..=b'Z' => LETTER,
            b'_' | b'-' | b'.' | b'@' | b'+' | b',' => MARK,
            0x80.. => WIDE,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

impl Iterator for Words<'_> {
    type Item = Word;

    #[inline(always)]
    fn next(&mut self) -> Option<Word> {
        let bytes = self.text.as_bytes();
        let class = |at: usize| bytes.get(at).map_or(0, |&byte| CLASSES[usize::from(byte)]);
        let mut at = self.at;
        loop {
            match CLASSES[usize::from(*bytes.get(at)?)] {
                DIGIT | LETTER => break,
                WIDE if self.wide(at).is_alphanumeric() => break,
                WIDE => at += self.wide(at).len_utf8(),
                _ => at += 1,
            }
        }
        let start = at;
        if class(at) == WIDE && self.wide(at) >= FIRST_UNSPACED {
            self.at = at + self.wide(at).len_utf8();
            return Some(Word {
                hash: mix(1, self.wide(at).into()),
                span: start..self.at,
            });
        }
        let parts = match self.cut {
            Cut::Whole => DIGIT | LETTER,
            Cut::Fine => {
                if class(at) == DIGIT {
                    DIGIT
                } else {
                    LETTER
                }
            }
        };
        let (mut hash, mut seen) = (1, 0);
        loop {
            while class(at) & parts != 0 {
                // This bit lowers a letter, and a digit has it already.
                (hash, seen, at) = (
                    mix(hash, (bytes[at] | 0x20).into()),
                    seen | class(at),
                    at + 1,
                );
            }
            let is_thousands = || {
                seen & LETTER == 0
                    && bytes[at + 1..]
                        .iter()
                        .take(4)
                        .take_while(|it| it.is_ascii_digit())
                        .count()
                        == 3
            };
            match class(at) {
                MARK if self.cut == Cut::Whole
                    && class(at + 1) & parts != 0
                    && (bytes[at] != b',' || is_thousands()) =>
                {
                    seen |= if matches!(bytes[at], b'.' | b',') {
                        MARK
                    } else {
                        LETTER
                    };
                    (hash, at) = (mix(hash, bytes[at].into()), at + 1);
                }
                WIDE if parts & LETTER != 0
                    && self.wide(at) < FIRST_UNSPACED
                    && self.wide(at).is_alphanumeric() =>
                {
                    let letter = self.wide(at);
                    (hash, seen, at) = (
                        mix(hash, letter.to_lowercase().next().unwrap_or(letter).into()),
                        seen | LETTER,
                        at + letter.len_utf8(),
                    );
                }
                _ => break,
            }
        }
        self.at = at;
        Some(Word {
            hash: if seen == DIGIT | MARK {
                number_hash(&self.text[start..at])
            } else {
                hash
            },
            span: start..at,
        })
    }
}

/// `4,900.00` hashes as `4900` does.
fn number_hash(number: &str) -> u64 {
    let is_decimal = number.matches('.').count() == 1;
    let number = if is_decimal {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    };
    number
        .bytes()
        .filter(|&byte| byte != b',')
        .fold(1, |hash, byte| mix(hash, byte.into()))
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
        let (hash, words) = words.fold((first, 1), |(hash, count), word| {
            (mix(hash, word), count + 1)
        });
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
        // Room for an ordinary run, which would otherwise grow each map four times.
        Self {
            lengths: HashMap::with_capacity(48),
            values: HashMap::with_capacity(48),
        }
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
            let Some(&(mut lengths)) = self.lengths.get(&first.hash) else {
                continue;
            };
            let (mut hash, mut end, mut rest) = (first.hash, first.span.end, words.clone());
            loop {
                if lengths & 1 == 1
                    && let Some(&value) = self.values.get(&hash)
                {
                    found(first.span.start..end, value);
                }
                lengths >>= 1;
                let Some(next) = (lengths != 0).then(|| rest.next()).flatten() else {
                    break;
                };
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
            let before_lower = characters
                .peek()
                .is_some_and(|next| next.is_lowercase() && *next != 's');
            let hump = character.is_uppercase() && (previous.is_lowercase() || before_lower);
            match words.last_mut() {
                Some(word) if previous.is_alphabetic() && !hump => {
                    word.push(character.to_ascii_lowercase())
                }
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

    /// Whether the first word of this name or command is one of these, in any case.
    pub fn opens_with_word(self, words: &[&str]) -> bool {
        let text = self.text().unwrap_or_default();
        name_words(&text[..text.floor_char_boundary(32)])
            .first()
            .is_some_and(|word| words.contains(&word.as_str()))
    }

    /// Whether this name has these letters, whatever its case and its marks.
    pub fn is_spelt(self, letters: &str) -> bool {
        self.text()
            .is_some_and(|name| name_words(name).concat() == letters)
    }

    /// Whether this text holds a statement of SQL, Cypher or GraphQL, or a call of MongoDB, that writes.
    pub fn is_writing_statement(self) -> bool {
        static WRITE: LazyLock<Regex> = LazyLock::new(|| {
            crate::detect::regex(concat!(
                r"(?is-u:\b(?:delete\s+from|(?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into|update\s+[[:graph:]]+\s+(?:\w+\s+)?set)\b",
                r"|\b(?:drop|alter|truncate|create)\s+(?:or\s+replace\s+)?(?:table|database|schema|index|view|user|role)\b",
                r"|(?:^|;)\s*(?:truncate|grant|revoke|call|exec)\s+[\w.]+\s*(?:$|;|\(|on\b|to\b)",
                r"|\bselect\s[[:print:]\s]*?\sinto\s+[\w.]+\s+from\b",
                r"|\bdetach\s+delete\b|\)\s+(?:delete|set)\s|\b(?:create|merge)\s*\(\w*:",
                r"|^\s*mutation\b\s*\w*\s*[({]|\.(?:delete|update|insert|replace)(?:one|many)\()",
            ))
        });
        self.text().is_some_and(|text| WRITE.is_match(text))
    }

    /// What stands before the first space or punctuation, such as `ValueError` or `Error-free`.
    pub fn first_word(self) -> Self {
        let text = self.text().unwrap_or_default();
        Words::new(text, Cut::Whole)
            .next()
            .map_or(Self::NULL, |word| Raw::from(&text[word.span]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_into_words() {
        for (text, cut, expected) in [
            (
                "Pay INV-20931, $4,900.00. To a.b@c.io!",
                Cut::Whole,
                "Pay|INV-20931|4,900.00|To|a.b@c.io",
            ),
            ("1,2,300 订单A7", Cut::Whole, "1|2,300|订|单|A7"),
            ("dana_w1984 Zoë's", Cut::Fine, "dana|w|1984|Zoë|s"),
        ] {
            let words: Vec<_> = Words::new(text, cut).map(|word| &text[word.span]).collect();
            assert_eq!(words.join("|"), expected);
        }
    }

    #[test]
    fn names_are_cut_in_any_style() {
        for name in [
            "user_id", "userId", "UserID", "user.id", "USER-ID", "user2id",
        ] {
            assert_eq!(name_words(name), ["user", "id"], "{name}");
        }
        assert_eq!(
            name_words("getHTTPStatusOfIDs"),
            ["get", "http", "status", "of", "ids"]
        );
    }
}
