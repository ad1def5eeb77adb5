//! Recognises an argument that names an existing record, and looks for that record's id in other
//! values. This is how an id that came from nowhere is found.
//!
//! A [`ValueIndex`](crate::ValueIndex) must not match by chance. Here the opposite mistake is the
//! bad one, so any likely spelling of the id counts.

use crate::field;
use crate::memo::Memo;
use crate::name_style::name_words;
use crate::raw::{Node, Raw, is_redaction};
use crate::record_id::{KeyHint, is_record_id};

const MIN_SHORT_HASH_BYTES: usize = 7;
const MIN_ID_BYTES: usize = 3;
const MAX_ID_BYTES: usize = 64;
/// The fewest digits that can stand for a whole id, as `1042` does for `A-1042`.
const MIN_NUMBER_DIGITS: usize = 3;
/// Under a key such as `order_number`, a shorter number may be a count or a position.
const MIN_BYTES_OF_NUMBER: usize = 5;

/// A caller makes up the id under a key with one of these words, as for `correlation_id`.
#[rustfmt::skip]
const MADE_UP_ID_WORDS: &[&str] = &[
    "call", "client", "correlation", "dedup", "dedupe", "deduplication", "external", "idempotency",
    "new", "nonce", "operation", "reference", "request", "run", "session", "span", "trace",
    "unique",
];

/// A tool with one of these verbs may be given the id of the record that it creates.
#[rustfmt::skip]
const CREATING_VERBS: &[&str] = &[
    "add", "create", "insert", "new", "place", "put", "register", "save", "store", "submit",
    "upload", "upsert", "write",
];

/// What a key says about its value.
#[derive(Clone, Copy)]
enum KeyMeaning {
    /// `order_id`.
    Id,
    /// `order_number`.
    Number,
    /// `order`, which may hold an id or anything else.
    Record,
    Other,
}

/// The id of a record, as one argument of a call has it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordReference<'a> {
    key: &'a str,
    id: Raw<'a>,
}

impl<'a> RecordReference<'a> {
    /// Returns `None` unless the key names a record and the value has the shape of an id.
    pub fn new(key: Raw<'a>, id: Raw<'a>) -> Option<Self> {
        thread_local!(static CACHE: Memo<KeyMeaning> = Memo::default());
        let key = key.text()?;
        let meaning = CACHE.with(|cache| cache.get(key, meaning_of_key));
        let is_id = id.with_text(|text| match meaning {
            KeyMeaning::Id => has_shape_of_id(text),
            KeyMeaning::Number => text.len() >= MIN_BYTES_OF_NUMBER && has_shape_of_id(text),
            KeyMeaning::Record => is_record_id(text, KeyHint::Other),
            KeyMeaning::Other => false,
        })?;
        is_id.then_some(Self { key, id })
    }

    pub fn id(self) -> Raw<'a> {
        self.id
    }

    /// True if the caller of `tool` is meant to choose the id, as for the `ticket_id` of
    /// `create_ticket`, or for any `idempotency_id`.
    pub fn is_chosen_by_caller_of(self, tool: &str) -> bool {
        let tool_words = name_words(tool);
        let is_in_tool_name = |word: &str| {
            let mut singulars = tool_words.iter().map(|own| own.trim_end_matches('s'));
            singulars.any(|own| own == word.trim_end_matches('s'))
        };
        // The `request_id` of `approve_request` names a record.
        let is_made_up = name_words(self.key)
            .iter()
            .any(|word| MADE_UP_ID_WORDS.contains(&word.as_str()) && !is_in_tool_name(word));
        let creates = CREATING_VERBS.iter().any(|verb| is_in_tool_name(verb));
        let is_about_created_record =
            field::entity_kind(self.key).is_none_or(|kind| is_in_tool_name(&kind));
        is_made_up || (creates && is_about_created_record)
    }

    /// Returns a test of whether a value mentions the id, in a text or a key at any depth.
    pub fn finder(self) -> IdFinder {
        self.id.with_text(IdFinder::new).unwrap_or_default()
    }
}

fn meaning_of_key(key: &str) -> KeyMeaning {
    // Any other key may itself be data.
    let is_from_schema = key
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || byte == b'_' || byte == b'-');
    if !is_from_schema {
        return KeyMeaning::Other;
    }
    match name_words(key).last().map(|word| word.as_str()) {
        Some("id" | "ids" | "uuid" | "sku" | "skus") => KeyMeaning::Id,
        Some("no" | "num" | "number" | "numbers") if field::refers_to_record(key) => {
            KeyMeaning::Number
        }
        Some("code" | "model") => KeyMeaning::Other,
        _ if field::names_a_record(key) => KeyMeaning::Record,
        _ => KeyMeaning::Other,
    }
}

/// A plain word such as `primary` is a constant of the tool, and not an id.
fn has_shape_of_id(text: &str) -> bool {
    let is_id_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:.#".contains(&byte);
    let is_plain_word = text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    (MIN_ID_BYTES..=MAX_ID_BYTES).contains(&text.len())
        && text.bytes().all(is_id_byte)
        && !is_plain_word
        && !is_redaction(text)
}

/// Looks for one id. See [`RecordReference::finder`].
#[derive(Default)]
pub struct IdFinder {
    /// The id in either case, and without its punctuation.
    spellings: Vec<String>,
    /// For an id such as `ORD-1042`, its letters and its number.
    prefix: String,
    number: Option<String>,
}

impl IdFinder {
    fn new(id: &str) -> Self {
        let id = id.trim_start_matches('#');
        let bare: String = id.chars().filter(char::is_ascii_alphanumeric).collect();
        let mut spellings = vec![id.to_owned()];
        for form in [id, &bare] {
            spellings.extend([form.to_ascii_lowercase(), form.to_ascii_uppercase()]);
        }
        spellings.sort();
        spellings.dedup();

        let prefix = bare.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number = bare[prefix.len()..].trim_start_matches('0');
        Self {
            spellings,
            prefix: prefix.to_owned(),
            number: (number.len() >= MIN_NUMBER_DIGITS).then(|| number.to_owned()),
        }
    }

    pub fn is_in(&self, value: Raw<'_>) -> bool {
        match value.0 {
            Node::List(items) => items.iter().any(|&item| self.is_in(item)),
            Node::Map(fields) => fields
                .iter()
                .any(|&(key, child)| self.is_in_text(key) || self.is_in(child)),
            _ => value.with_text(|text| self.is_in_text(text)) == Some(true),
        }
    }

    fn is_in_text(&self, text: &str) -> bool {
        self.spellings.iter().any(|id| has_whole_id(text, id)) || self.has_number_in(text)
    }

    /// `order 1042` and `ord_1042` mention `ORD-1042`. `INV-1042` and `10425` do not.
    fn has_number_in(&self, text: &str) -> bool {
        let Some(number) = &self.number else {
            return false;
        };
        for (start, _) in text.match_indices(number.as_str()) {
            let after = &text[start + number.len()..];
            if after.starts_with(|next: char| next.is_ascii_alphanumeric()) {
                continue;
            }
            let before = text[..start].trim_end_matches('0');
            let before = before.strip_suffix(['-', '_']).unwrap_or(before);
            let before_word = before.trim_end_matches(|last: char| last.is_ascii_alphanumeric());
            let word = &before[before_word.len()..];
            if word.is_empty() || word.eq_ignore_ascii_case(&self.prefix) {
                return true;
            }
        }
        false
    }
}

/// `KC-7781` mentions neither `KC-778` nor `C-7781`.
fn has_whole_id(text: &str, id: &str) -> bool {
    if !text.contains(id) {
        return false;
    }
    text.match_indices(id).any(|(start, _)| {
        let after = &text[start + id.len()..];
        let goes_on = after.starts_with(|next: char| next.is_ascii_alphanumeric());
        (!goes_on || is_short_hash(id)) && !begins_earlier(&text.as_bytes()[..start], id)
    })
}

/// A commit or a container is commonly named by the start of its hash.
fn is_short_hash(id: &str) -> bool {
    id.len() >= MIN_SHORT_HASH_BYTES
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && id.bytes().any(|byte| byte.is_ascii_alphabetic())
}

fn begins_earlier(before: &[u8], id: &str) -> bool {
    let ends_with_escape = matches!(
        before,
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _]
    );
    let (Some(last), Some(first)) = (before.last(), id.as_bytes().first()) else {
        return false;
    };
    let continues = (last.is_ascii_digit() && first.is_ascii_digit())
        || (last.is_ascii_alphabetic() && first.is_ascii_alphabetic());
    continues && !ends_with_escape
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference<'a>(key: &'a str, id: &'a str) -> Option<RecordReference<'a>> {
        RecordReference::new(key.into(), id.into())
    }

    #[test]
    fn a_reference_needs_a_key_that_names_a_record_and_a_value_like_an_id() {
        let cases = [
            ("charge_id", "ch_made_up", true),
            ("reservationId", "UHDAHF", true),
            ("order", "ORD-1042", true),
            ("order_number", "88120", true),
            ("order", "ascending", false),
            ("page_number", "120", false),
            ("calendar_id", "primary", false),
            ("row_id", "7", false),
            ("reason_code", "E1042", false),
            ("A-1042_id", "ORD-1042", false),
        ];
        for (key, id, expected) in cases {
            assert_eq!(reference(key, id).is_some(), expected, "{key} {id}");
        }
    }

    #[test]
    fn the_caller_chooses_the_id_of_what_it_creates() {
        let cases = [
            ("ticket_id", "create_ticket", true),
            ("id", "tickets_upsert", true),
            ("request_id", "issue_refund", true),
            ("request_id", "cancel_request", false),
            ("charge_id", "create_refund", false),
            ("ticket_id", "delete_ticket", false),
        ];
        for (key, tool, expected) in cases {
            let is_chosen = reference(key, "T-1042")
                .unwrap()
                .is_chosen_by_caller_of(tool);
            assert_eq!(is_chosen, expected, "{key} {tool}");
        }
    }

    #[test]
    fn any_likely_spelling_of_an_id_is_found() {
        let cases = [
            ("see /orders/ord-01042.", true),
            ("it is ORD01042", true),
            ("order #1042, please", true),
            ("Ord_1042", true),
            ("INV-1042", false),
            ("10425 or 21042", false),
        ];
        let finder = reference("order_id", "ORD-01042").unwrap().finder();
        for (text, expected) in cases {
            assert_eq!(finder.is_in(text.into()), expected, "{text}");
        }
    }
}
