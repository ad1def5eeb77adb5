//! Finds where a value reappears, without showing the value to the caller.

use untaken_model::Text;

use crate::Raw;
use crate::raw::Node;
use crate::words::{Cut, MAX_WORDS, Phrase, Phrases, Word, Words};

/// Stands for one value in a [`ValueIndex`]. Ids count up from zero.
pub type ValueId = usize;

/// The distinctive values that a run's steps used. Add them all, then search each source once.
#[derive(Default)]
pub struct ValueIndex {
    phrases: Phrases<ValueId>,
    /// By id: whether the value is one ordinary word, which would match the prose of any document by chance.
    is_plain_word: Vec<bool>,
    /// The sizes of values that are too long to search for, which match only when copied whole.
    long_sizes: foldhash::HashSet<usize>,
}

/// This many words in a row do not recur by chance.
const PASSAGE_WORDS: usize = 7;
const MAX_PASSAGES: usize = 400;

const COMMONPLACE: &[&str] = &[
    "all", "and", "any", "are", "asc", "but", "can", "default", "desc", "error", "false", "for",
    "json", "new", "none", "not", "null", "off", "one", "other", "success", "text", "the", "true",
    "two", "unknown", "was", "yes", "you",
];

impl ValueIndex {
    /// How many distinct values there are.
    pub fn count(&self) -> usize {
        self.is_plain_word.len()
    }

    /// Adds the value of an argument named `key` if it is distinctive, and the ids and passages inside it if it is prose.
    pub fn add(&mut self, key: Raw<'_>, value: Raw<'_>, added: &mut impl FnMut(ValueId)) {
        value.with_text(|text| {
            let Some(phrase) = Phrase::new(text, Cut::Whole) else {
                return;
            };
            let characters = text
                .chars()
                .filter(|character| character.is_alphanumeric())
                .take(3)
                .count();
            if characters == 2 && !text.is_ascii()
                || characters == 3 && value.among(COMMONPLACE).is_none()
            {
                added(self.insert(
                    phrase,
                    phrase.words == 1 && text.chars().all(char::is_lowercase),
                ));
            } else if let Some(phrase) = small_number(key.text().unwrap_or_default(), value) {
                added(self.insert(phrase, false));
            }
            if phrase.words > MAX_WORDS {
                self.long_sizes.insert(text.len());
            }
            if phrase.words > 1 {
                let words: Vec<_> = Words::new(text, Cut::Whole).collect();
                let phrase_of = |words: &[Word]| Phrase::of(words.iter().map(|word| word.hash));
                let ids = words
                    .chunks(1)
                    .filter(|word| is_id(&text[word[0].span.clone()]));
                let passages = words.windows(PASSAGE_WORDS).take(MAX_PASSAGES);
                ids.chain(passages)
                    .filter_map(phrase_of)
                    .for_each(|part| added(self.insert(part, false)));
            }
        });
    }

    /// Adds the ids in a sentence.
    pub fn add_ids_in(&mut self, prose: Raw<'_>, added: &mut impl FnMut(ValueId)) {
        let mut rest = prose.text().unwrap_or_default();
        // Most words could be no id, and skipping them costs far less than cutting them.
        while let Some(at) = rest.bytes().position(marks_an_id) {
            let from = rest[..at]
                .bytes()
                .rposition(|it| it.is_ascii_whitespace())
                .unwrap_or(0);
            let to = rest[at..]
                .bytes()
                .position(|it| it.is_ascii_whitespace())
                .map_or(rest.len(), |it| at + it);
            let text = &rest[from..to];
            let ids = Words::new(text, Cut::Whole).filter(|word| is_id(&text[word.span.clone()]));
            ids.filter_map(|id| Phrase::of([id.hash].into_iter()))
                .for_each(|id| added(self.insert(id, false)));
            rest = &rest[to..];
        }
    }

    fn insert(&mut self, phrase: Phrase, is_plain_word: bool) -> ValueId {
        let id = self.phrases.insert(phrase, self.count());
        if id == self.count() {
            self.is_plain_word.push(is_plain_word);
        }
        id
    }

    /// Reports the values in a result, some of them more than once.
    pub fn find_in_result(&self, result: Raw<'_>, found: &mut impl FnMut(ValueId)) {
        if !self.phrases.is_empty() {
            self.find_under("", result, found);
        }
    }

    /// Reports the values in what the user wrote. There an ordinary word counts.
    pub fn find_in_message(&self, message: Raw<'_>, found: &mut impl FnMut(ValueId)) {
        match message.text() {
            Some(text) if !self.phrases.is_empty() => {
                self.phrases.scan(text, Cut::Whole, |_, id| found(id))
            }
            _ => self.find_in_result(message, found),
        }
    }

    fn find_under(&self, key: &str, value: Raw<'_>, found: &mut impl FnMut(ValueId)) {
        match value.0 {
            Node::List(items) => items
                .iter()
                .for_each(|&item| self.find_under(key, item, found)),
            Node::Map(fields) => {
                for &(key, value) in fields {
                    // Records are often keyed by their ids.
                    if key.bytes().any(|byte| byte.is_ascii_digit()) {
                        self.find_in_text(key, found);
                    }
                    self.find_under(key, value, found);
                }
            }
            // An HTTP status is in every result, and is not where a limit of 200 came from.
            Node::Integer(100..600) if key.starts_with("status") || key == "code" => {}
            _ => match small_number(key, value) {
                Some(phrase) => self.phrases.get(phrase).into_iter().for_each(found),
                None => value
                    .with_text(|text| self.find_in_text(text, found))
                    .unwrap_or_default(),
            },
        }
    }

    fn find_in_text(&self, text: &str, found: &mut impl FnMut(ValueId)) {
        self.phrases.scan(text, Cut::Whole, |span, id| {
            if !self.is_plain_word[id] || span.len() == text.len() {
                found(id);
            }
        });
        if !self.long_sizes.is_empty() && self.long_sizes.contains(&text.len()) {
            Phrase::new(text, Cut::Whole)
                .and_then(|phrase| self.phrases.get(phrase))
                .into_iter()
                .for_each(found);
        }
    }
}

/// Whether a word could only have been copied, as an id, an address or a long number is.
fn is_id(word: &str) -> bool {
    word.len() >= 5 && word.bytes().any(marks_an_id)
}

fn marks_an_id(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'@'
}

/// Two digits match by chance too often, unless the field's name matches as well.
fn small_number(key: &str, value: Raw<'_>) -> Option<Phrase> {
    let number = (!value.is_text())
        .then(|| value.integer())
        .flatten()
        .filter(|number| (10..100).contains(number))?;
    let word = Text::from_iter([key, "_", itoa::Buffer::new().format(number)]);
    Phrase::new(&word, Cut::Whole).filter(|_| !key.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_in_prose_are_its_words_with_a_digit_or_an_at() {
        let prose = "HAT136, é(INV-20931/zoë1984)\n$4,900.00 for 12 nights\u{a0}订单A7731 to dana@example.com";
        let mut index = ValueIndex::default();
        index.add_ids_in(prose.into(), &mut |_| {});
        let mut found = Vec::new();
        index
            .phrases
            .scan(prose, Cut::Whole, |span, _| found.push(&prose[span]));
        assert_eq!(
            found,
            [
                "HAT136",
                "INV-20931",
                "zoë1984",
                "4,900.00",
                "A7731",
                "dana@example.com"
            ]
        );
    }

    #[test]
    fn distinctive_values_are_found_and_chance_matches_are_not() {
        for (arguments, result, expected) in [
            (
                r#"{"id": "INV-20931"}"#,
                r#"{"note": "See inv-20931."}"#,
                true,
            ),
            (r#"{"id": "20931"}"#, r#"{"id": "INV-20931"}"#, false),
            (r#"{"to": "SFO"}"#, r#"[{"origin": "SFO"}]"#, true),
            (r#"{"cents": 4900}"#, r#"{"amount": "4900"}"#, true),
            (r#"{"cents": 4900}"#, r#""It came to $4,900.00""#, true),
            (
                r#"{"cents": 4900}"#,
                r#"{"amount": 49.00, "other": 14900}"#,
                false,
            ),
            (r#"{"amount": 49}"#, r#"{"amount": 49.0}"#, true),
            (r#"{"amount": 49}"#, r#"{"seats": 49}"#, false),
            (r#"{"page_size": 200}"#, r#"{"status": 200}"#, false),
            (
                r#"{"body": "Hi! Sunny with light winds and 23 degrees. Bye"}"#,
                r#""Sunny with light winds and 23 degrees""#,
                true,
            ),
            (
                r#"{"body": "Please let us know if that helps at all"}"#,
                r#""Let us know if it broke""#,
                false,
            ),
            (
                r#"{"count": 1, "flag": true, "all": "yes"}"#,
                r#"{"count": 1, "flag": true, "all": "yes"}"#,
                false,
            ),
            (
                r#"{"kind": "refund"}"#,
                r#"{"text": "A refund takes a week"}"#,
                false,
            ),
            (r#"{"cabin": "economy"}"#, r#"{"cabin": "economy"}"#, true),
            (
                r#"{"card": "card_7"}"#,
                r#"{"methods": {"card_7": {}}}"#,
                true,
            ),
            (
                r#"{"body": "Your refund re_77TgH2m is on its way"}"#,
                r#"{"refund": "re_77TgH2m"}"#,
                true,
            ),
            (
                r#"{"name": "Zo\u00eb Müller"}"#,
                r#"{"who": "ZOË MÜLLER"}"#,
                true,
            ),
            (r#"{"name": "王伟"}"#, r#""客户王伟已付款""#, true),
        ] {
            let arena = bumpalo::Bump::new();
            let mut index = ValueIndex::default();
            Raw::from(arguments)
                .json(&arena)
                .entries()
                .for_each(|(key, value)| index.add(key, value, &mut |_| {}));
            let mut found = false;
            index.find_in_result(Raw::from(result).json(&arena), &mut |_| found = true);
            assert_eq!(found, expected, "{arguments} in {result}");
        }
    }
}
