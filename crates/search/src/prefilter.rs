//! Rules out the runs that cannot have a query's words, by the bytes of their records.
//!
//! It must pass every run that has the words, however they are encoded. So it looks only for
//! *needles*: the stretches of a word between its ASCII punctuation. Encoders differ in how they
//! write punctuation and white space, but a letter is either itself or an escape that folding reads.

use memchr::memmem::Finder;
use untaken_codec::{Bundle, Records};

use crate::fold::fold_into;
use crate::query::TextQuery;

/// A float may have been rounded after this many digits.
const EXACT_DIGITS: usize = 12;

pub struct Prefilter {
    needles: Vec<Needle>,
}

struct Needle {
    finder: Finder<'static>,
    /// It may be part of a number that was sent in binary.
    is_digits: bool,
}

impl Prefilter {
    pub fn new(query: &TextQuery) -> Self {
        let mut needles = Vec::new();
        for word in query.terms.iter().flat_map(|term| &term.words) {
            needles.extend(word.split(ends_needle).filter_map(Needle::new));
        }
        Self { needles }
    }

    /// False only if the run's conversation lacks a word. The records hold credentials as they
    /// were sent, so nothing that depends on this answer alone may be shown to the reader.
    pub fn passes(&self, records: &Bundle) -> bool {
        let mut missing: Vec<&Needle> = self.needles.iter().collect();
        let mut text = Vec::new();
        let is_separator = |byte: u8| byte != b'\\' && byte.is_ascii() && ends_needle(byte.into());
        records.visit_unrepeated(is_separator, |bytes| {
            if missing.is_empty() {
                return;
            }
            // The bytes are also searched as they are. A length of 92 reads as a backslash, and
            // folding would take a word such as `u1234` after it for an escape.
            text.clear();
            text.extend(bytes.iter().map(u8::to_ascii_lowercase));
            text.push(b' ');
            fold_into(bytes, &mut text);
            missing.retain(|needle| needle.finder.find(&text).is_none());
        });

        if !missing.is_empty() && missing.iter().all(|needle| needle.is_digits) {
            Records::new(records).visit_numbers(&mut |number| {
                missing.retain(|needle| needle.finder.find(number.as_bytes()).is_none());
            });
        }
        missing.is_empty()
    }
}

impl Needle {
    /// `None` if no part of the stretch is sure to be in the records.
    fn new(stretch: &str) -> Option<Self> {
        let is_digits = stretch.bytes().all(|byte| byte.is_ascii_digit());
        let mut needle = stretch;
        if is_digits {
            // 1250 may have been sent as `1.25e3`, and the two have only `25` in common.
            needle = stretch.trim_matches('0').get(1..)?;
            needle = &needle[..needle.len().min(EXACT_DIGITS)];
        } else if is_part_of_exponent(stretch) {
            return None;
        }
        if needle.is_empty() {
            return None;
        }
        Some(Self {
            finder: Finder::new(needle).into_owned(),
            is_digits,
        })
    }
}

/// Such as `5e` in `2.5e-9`, which may have been sent with all of its zeros.
fn is_part_of_exponent(stretch: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let sides = stretch.split_once('e');
    sides.is_some_and(|(before, after)| is_digits(before) && is_digits(after))
}

fn ends_needle(character: char) -> bool {
    let is_ascii_separator = character.is_ascii() && !character.is_ascii_alphanumeric();
    // A conversation has this character wherever the records have bytes that are not UTF-8.
    is_ascii_separator || character == char::REPLACEMENT_CHARACTER
}
