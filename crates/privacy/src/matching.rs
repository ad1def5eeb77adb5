//! Finds where the values of tool arguments also appear in results and messages. This is how
//! influences are inferred. The caller is given an id for each value, and never the value itself.

use foldhash::HashSet;
use untaken_model::Text;

use crate::phrases::{MAX_PHRASE_WORDS, Phrase, PhraseMap};
use crate::raw::{Node, Raw};
use crate::words::{Split, Words};

/// A passage is this many words in a row, which is too many to recur by chance.
const PASSAGE_WORDS: usize = 7;
/// The most passages that are taken from one value.
const MAX_PASSAGES: usize = 400;
const MIN_ID_BYTES: usize = 5;

/// Values that are so common that a match says nothing about where they came from.
const COMMON_VALUES: &[&str] = &[
    "all", "and", "any", "are", "asc", "but", "can", "default", "desc", "error", "false", "for",
    "json", "new", "none", "not", "null", "off", "one", "other", "success", "text", "the", "true",
    "two", "unknown", "was", "yes", "you",
];

/// Stands for one value in a [`ValueIndex`]. Ids count up from zero.
pub type ValueId = usize;

/// Where in a result a value has to appear in order to match.
#[derive(Clone, Copy, PartialEq)]
enum MatchScope {
    Anywhere,
    /// The value must be the whole text of a field. This applies to a single lower-case word such
    /// as `refund`, which would match the prose of many documents by chance.
    WholeField,
}

/// The distinctive values that a run's steps used. Add all of the values first, and then search
/// each possible source once.
#[derive(Default)]
pub struct ValueIndex {
    ids_by_phrase: PhraseMap<ValueId>,
    scopes_by_id: Vec<MatchScope>,
    /// The sizes in bytes of the values that have too many words to be found inside a text. Such a
    /// value matches only a field that is a copy of the whole value.
    long_value_sizes: HashSet<usize>,
}

impl ValueIndex {
    /// The number of distinct values.
    pub fn count(&self) -> usize {
        self.scopes_by_id.len()
    }

    /// Adds the value of the argument named `key`, if the value is distinctive. If the value has
    /// several words, its ids and passages are added too. `on_added` is called with each
    /// [`ValueId`].
    pub fn add(&mut self, key: Raw<'_>, value: Raw<'_>, on_added: &mut impl FnMut(ValueId)) {
        let key = key.text().unwrap_or_default();
        value.with_text(|text| self.add_scalar(key, value, text, on_added));
    }

    /// `text` is `value` written as text.
    fn add_scalar(
        &mut self,
        key: &str,
        value: Raw<'_>,
        text: &str,
        on_added: &mut impl FnMut(ValueId),
    ) {
        let Some(phrase) = Phrase::from_text(text, Split::Coarse) else {
            return;
        };
        if is_distinctive_value(value, text) {
            let scope = if phrase.word_count == 1 && text.chars().all(char::is_lowercase) {
                MatchScope::WholeField
            } else {
                MatchScope::Anywhere
            };
            on_added(self.insert(phrase, scope));
        } else if let Some(keyed_number) = two_digit_number_with_key(key, value) {
            on_added(self.insert(keyed_number, MatchScope::Anywhere));
        }
        if phrase.word_count > MAX_PHRASE_WORDS {
            self.long_value_sizes.insert(text.len());
        }
        if phrase.word_count > 1 {
            self.add_ids_and_passages(text, on_added);
        }
    }

    fn add_ids_and_passages(&mut self, text: &str, on_added: &mut impl FnMut(ValueId)) {
        let words: Vec<_> = Words::new(text, Split::Coarse).collect();
        for word in &words {
            if looks_like_id(&text[word.span.clone()]) {
                let phrase = Phrase::from_word_hash(word.hash);
                on_added(self.insert(phrase, MatchScope::Anywhere));
            }
        }
        for passage in words.windows(PASSAGE_WORDS).take(MAX_PASSAGES) {
            if let Some(phrase) = Phrase::from_words(passage) {
                on_added(self.insert(phrase, MatchScope::Anywhere));
            }
        }
    }

    /// Adds only the words of `prose` that look like ids, such as `INV-20931`. `on_added` is called
    /// with the [`ValueId`] of each.
    pub fn add_ids_in(&mut self, prose: Raw<'_>, on_added: &mut impl FnMut(ValueId)) {
        let is_space = |byte: u8| byte.is_ascii_whitespace();
        let mut rest = prose.text().unwrap_or_default();
        // Most words cannot be ids, and skipping them is much cheaper than hashing them. So jump
        // to the next digit or `@`, and split only the text between the spaces around it.
        while let Some(position) = rest.bytes().position(is_digit_or_at_sign) {
            let start = rest[..position].bytes().rposition(is_space).unwrap_or(0);
            let end = match rest[position..].bytes().position(is_space) {
                Some(distance) => position + distance,
                None => rest.len(),
            };
            let chunk = &rest[start..end];
            for word in Words::new(chunk, Split::Coarse) {
                if looks_like_id(&chunk[word.span]) {
                    let phrase = Phrase::from_word_hash(word.hash);
                    on_added(self.insert(phrase, MatchScope::Anywhere));
                }
            }
            rest = &rest[end..];
        }
    }

    /// Returns the id of the phrase, which is a new id unless the phrase was added before.
    fn insert(&mut self, phrase: Phrase, scope: MatchScope) -> ValueId {
        let next_id = self.count();
        let id = self.ids_by_phrase.insert_if_absent(phrase, next_id);
        if id == next_id {
            self.scopes_by_id.push(scope);
        }
        id
    }

    /// Calls `on_match` for each value that appears in a result, possibly more than once.
    pub fn find_in_result(&self, result: Raw<'_>, on_match: &mut impl FnMut(ValueId)) {
        if !self.ids_by_phrase.is_empty() {
            self.find_in_field("", result, on_match);
        }
    }

    /// Calls `on_match` for each value that appears in a user's message. Unlike in a result, a
    /// single lower-case word matches anywhere in the text.
    pub fn find_in_message(&self, message: Raw<'_>, on_match: &mut impl FnMut(ValueId)) {
        if self.ids_by_phrase.is_empty() {
            return;
        }
        match message.text() {
            Some(text) => self
                .ids_by_phrase
                .scan(text, Split::Coarse, |_, id| on_match(id)),
            None => self.find_in_field("", message, on_match),
        }
    }

    fn find_in_field(&self, key: &str, value: Raw<'_>, on_match: &mut impl FnMut(ValueId)) {
        match value.0 {
            Node::List(items) => {
                for &item in items {
                    self.find_in_field(key, item, on_match);
                }
            }
            Node::Map(fields) => {
                for &(child_key, child) in fields {
                    // Records are often keyed by their ids, as in `{"card_7": {…}}`.
                    if child_key.bytes().any(|byte| byte.is_ascii_digit()) {
                        self.find_in_text(child_key, on_match);
                    }
                    self.find_in_field(child_key, child, on_match);
                }
            }
            // Many results have an HTTP status, and that is not the source of a page size of 200.
            Node::Integer(100..600) if key.starts_with("status") || key == "code" => {}
            _ => self.find_in_scalar(key, value, on_match),
        }
    }

    fn find_in_scalar(&self, key: &str, value: Raw<'_>, on_match: &mut impl FnMut(ValueId)) {
        if let Some(keyed_number) = two_digit_number_with_key(key, value) {
            if let Some(id) = self.ids_by_phrase.get(keyed_number) {
                on_match(id);
            }
            return;
        }
        value.with_text(|text| self.find_in_text(text, on_match));
    }

    fn find_in_text(&self, text: &str, on_match: &mut impl FnMut(ValueId)) {
        self.ids_by_phrase.scan(text, Split::Coarse, |span, id| {
            if self.scopes_by_id[id] == MatchScope::Anywhere || span.len() == text.len() {
                on_match(id);
            }
        });
        let may_be_long_value =
            !self.long_value_sizes.is_empty() && self.long_value_sizes.contains(&text.len());
        if may_be_long_value
            && let Some(phrase) = Phrase::from_text(text, Split::Coarse)
            && let Some(id) = self.ids_by_phrase.get(phrase)
        {
            on_match(id);
        }
    }
}

/// True if a value has at least three letters or digits and is not a common value. Two are enough
/// in text that is not ASCII, such as the name `王伟`.
fn is_distinctive_value(value: Raw<'_>, text: &str) -> bool {
    let alphanumerics = text.chars().filter(|character| character.is_alphanumeric());
    match alphanumerics.take(3).count() {
        0 | 1 => false,
        2 => !text.is_ascii(),
        _ => value.among(COMMON_VALUES).is_none(),
    }
}

/// True for a word that must have been copied from somewhere, such as an id, an email address or a
/// long number.
fn looks_like_id(word: &str) -> bool {
    word.len() >= MIN_ID_BYTES && word.bytes().any(is_digit_or_at_sign)
}

fn is_digit_or_at_sign(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'@'
}

/// Joins a two-digit number to its key, so that `{"amount": 49}` becomes the word `amount_49`. Two
/// digits alone would too often match by chance, for example in `{"seats": 49}`.
fn two_digit_number_with_key(key: &str, value: Raw<'_>) -> Option<Phrase> {
    if value.is_text() || key.is_empty() {
        return None;
    }
    let number = value.integer()?;
    if !(10..100).contains(&number) {
        return None;
    }
    let mut word = Text::from(key);
    word.push('_');
    word.push_str(itoa::Buffer::new().format(number));
    Phrase::from_text(&word, Split::Coarse)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// True if the value of any argument is found in the result. Both are given as JSON.
    fn is_found(arguments: &str, result: &str) -> bool {
        let arena = bumpalo::Bump::new();
        let mut index = ValueIndex::default();
        for (key, value) in Raw::from(arguments).json(&arena).entries() {
            index.add(key, value, &mut |_| {});
        }
        let mut has_match = false;
        let result = Raw::from(result).json(&arena);
        index.find_in_result(result, &mut |_| has_match = true);
        has_match
    }

    #[test]
    fn the_ids_in_prose_are_the_words_with_a_digit_or_an_at_sign() {
        let prose = "HAT136, é(INV-20931/zoë1984)\n$4,900.00 for 12 nights\u{a0}订单A7731 to dana@example.com";
        let mut index = ValueIndex::default();
        index.add_ids_in(prose.into(), &mut |_| {});

        let mut ids = Vec::new();
        index
            .ids_by_phrase
            .scan(prose, Split::Coarse, |span, _| ids.push(&prose[span]));
        let expected = [
            "HAT136",
            "INV-20931",
            "zoë1984",
            "4,900.00",
            "A7731",
            "dana@example.com",
        ];
        assert_eq!(ids, expected);
    }

    #[test]
    fn distinctive_values_are_found() {
        let cases = [
            (r#"{"id": "INV-20931"}"#, r#"{"note": "See inv-20931."}"#),
            (r#"{"to": "SFO"}"#, r#"[{"origin": "SFO"}]"#),
            (r#"{"cents": 4900}"#, r#"{"amount": "4900"}"#),
            (r#"{"cents": 4900}"#, r#""It came to $4,900.00""#),
            (r#"{"amount": 49}"#, r#"{"amount": 49.0}"#),
            (
                r#"{"body": "Hi! Sunny with light winds and 23 degrees. Bye"}"#,
                r#""Sunny with light winds and 23 degrees""#,
            ),
            (r#"{"cabin": "economy"}"#, r#"{"cabin": "economy"}"#),
            (r#"{"card": "card_7"}"#, r#"{"methods": {"card_7": {}}}"#),
            (
                r#"{"body": "Your refund re_77TgH2m is on its way"}"#,
                r#"{"refund": "re_77TgH2m"}"#,
            ),
            (r#"{"name": "Zo\u00eb Müller"}"#, r#"{"who": "ZOË MÜLLER"}"#),
            (r#"{"name": "王伟"}"#, r#""客户王伟已付款""#),
        ];
        for (arguments, result) in cases {
            assert!(is_found(arguments, result), "{arguments} in {result}");
        }
    }

    #[test]
    fn chance_matches_are_ignored() {
        let cases = [
            (r#"{"id": "20931"}"#, r#"{"id": "INV-20931"}"#),
            (r#"{"cents": 4900}"#, r#"{"amount": 49.00, "other": 14900}"#),
            (r#"{"amount": 49}"#, r#"{"seats": 49}"#),
            (r#"{"page_size": 200}"#, r#"{"status": 200}"#),
            (
                r#"{"body": "Please let us know if that helps at all"}"#,
                r#""Let us know if it broke""#,
            ),
            (
                r#"{"count": 1, "flag": true, "all": "yes"}"#,
                r#"{"count": 1, "flag": true, "all": "yes"}"#,
            ),
            (
                r#"{"kind": "refund"}"#,
                r#"{"text": "A refund takes a week"}"#,
            ),
        ];
        for (arguments, result) in cases {
            assert!(!is_found(arguments, result), "{arguments} in {result}");
        }
    }
}
