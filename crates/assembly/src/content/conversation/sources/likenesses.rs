//! Finds what a search for whole, distinctive words misses: a date or an amount in another form, a
//! small number, and a value that is only a part of a longer word.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde_json::Value;
use untaken_conversation::{Block, Entry, EntryBody};

use super::spellings::{Date, find_amounts, find_dates, find_ordinals, parse_number, split_words};

/// A result with no other key than one of these is still just its number.
const WRAPPER_KEYS: [&str; 3] = ["result", "value", "output"];

/// A way in which an entry can hold a value. A number is given by its bits, and a text by its hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Likeness {
    Date(Date),
    Amount(u64),
    WholeResult(u64),
    Field {
        key: u64,
        number: u64,
    },
    /// A day with no month.
    Day(u32),
    /// A run of letters or digits, or two in a row.
    Words(u64),
}

/// What to look for on behalf of one argument.
#[derive(Default)]
pub(super) struct Likenesses {
    /// An entry with any of these holds the value.
    pub(super) forms: Vec<Likeness>,
    /// If all of these had appeared, the value may be inside something longer.
    pub(super) pieces: Vec<Likeness>,
    /// If this had appeared, the value may have been meant.
    pub(super) day: Option<Likeness>,
}

impl Likenesses {
    pub(super) fn of_argument(key: &str, text: &str, is_distinctive: bool) -> Self {
        let mut likenesses = Self::default();
        if let Some(date) = Date::from_iso(text) {
            let yearless = Date { year: None, ..date };
            likenesses.forms = vec![Likeness::Date(date), Likeness::Date(yearless)];
            likenesses.day = Some(Likeness::Day(date.day));
        } else if let Some(number) = parse_number(text) {
            likenesses.forms = forms_of_number(key, number, is_distinctive);
        }

        if is_distinctive {
            let text = text.to_lowercase();
            let words = split_words(&text);
            let pieces = words.windows(words.len().clamp(1, 2));
            likenesses.pieces = pieces.map(|piece| hash_words(&text, piece)).collect();
        }
        likenesses
    }
}

/// The smaller a number is, the more likely it is to match by chance.
fn forms_of_number(key: &str, number: f64, is_distinctive: bool) -> Vec<Likeness> {
    let mut forms = Vec::new();
    if number != 0.0 && number != 1.0 {
        forms.push(Likeness::WholeResult(number.to_bits()));
    }
    if number.abs() >= 10.0 || number.fract() != 0.0 {
        forms.push(field(key, number));
    }
    if is_distinctive || number.fract() != 0.0 {
        forms.push(Likeness::Amount(number.to_bits()));
    }
    forms
}

fn field(key: &str, number: f64) -> Likeness {
    Likeness::Field {
        key: FixedState::default().hash_one(key),
        number: number.to_bits(),
    }
}

fn hash_words(text: &str, words: &[Range<usize>]) -> Likeness {
    let word = |index: usize| words.get(index).map(|word| &text[word.clone()]);
    Likeness::Words(FixedState::default().hash_one([word(0), word(1)]))
}

/// For each likeness that some argument wants, the entries that have it, in order.
#[derive(Default)]
pub(super) struct LikenessIndex {
    holders: HashMap<Likeness, Vec<usize>>,
}

impl LikenessIndex {
    pub(super) fn want(&mut self, likenesses: &Likenesses) {
        let all = likenesses.forms.iter().chain(&likenesses.pieces);
        for &likeness in all.chain(&likenesses.day) {
            self.holders.entry(likeness).or_default();
        }
    }

    pub(super) fn holders(&self, likeness: &Likeness) -> &[usize] {
        self.holders.get(likeness).map_or(&[], Vec::as_slice)
    }

    /// Call it for the entries in their order.
    pub(super) fn search(&mut self, index: usize, entry: &Entry) {
        match &entry.body {
            EntryBody::Instructions { blocks }
            | EntryBody::User { blocks }
            | EntryBody::Reply { blocks } => {
                for block in blocks {
                    match block {
                        Block::Text { text } => self.search_text(index, text),
                        Block::Other { value } => self.search_value(index, "", value),
                        Block::Media(_) | Block::ToolCall { .. } | Block::ToolResult { .. } => {}
                    }
                }
            }
            EntryBody::Result(result) => {
                // JSON that parsing would alter is kept as text.
                let parsed: Option<Value> =
                    result.value.as_str().and_then(|text| text.parse().ok());
                if let Some(parsed) = &parsed {
                    self.search_value(index, "", parsed);
                }
                if let Some(number) = only_number(parsed.as_ref().unwrap_or(&result.value)) {
                    self.note(index, Likeness::WholeResult(number.to_bits()));
                }
                self.search_value(index, "", &result.value);
            }
            EntryBody::Document(document) => {
                for text in document.text.iter().chain([&document.name]) {
                    self.search_text(index, text);
                }
            }
            EntryBody::Call(_) | EntryBody::Missing { .. } => {}
        }
    }

    fn search_value(&mut self, index: usize, key: &str, value: &Value) {
        if let Some(number) = number_in(value) {
            self.note(index, field(key, number));
        }
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => self.search_text(index, &number.to_string()),
            Value::String(text) => self.search_text(index, text),
            Value::Array(items) => {
                for item in items {
                    self.search_value(index, key, item);
                }
            }
            Value::Object(fields) => {
                for (key, child) in fields {
                    self.search_text(index, key);
                    self.search_value(index, key, child);
                }
            }
        }
    }

    fn search_text(&mut self, index: usize, text: &str) {
        let text = text.to_lowercase();
        let words = split_words(&text);
        for piece in words.windows(1).chain(words.windows(2)) {
            self.note(index, hash_words(&text, piece));
        }
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return;
        }

        for date in find_dates(&text, &words) {
            self.note(index, Likeness::Date(date));
        }
        for day in find_ordinals(&text, &words) {
            self.note(index, Likeness::Day(day));
        }
        for amount in find_amounts(&text, &words) {
            self.note(index, Likeness::Amount(amount.to_bits()));
        }
    }

    fn note(&mut self, index: usize, likeness: Likeness) {
        if let Some(holders) = self.holders.get_mut(&likeness) {
            super::note(holders, index);
        }
    }
}

fn only_number(result: &Value) -> Option<f64> {
    match result {
        Value::Object(fields) if fields.len() == 1 => {
            number_in(WRAPPER_KEYS.iter().find_map(|&key| fields.get(key))?)
        }
        _ => number_in(result),
    }
}

fn number_in(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| parse_number(value.as_str()?.trim()))
}
