//! The first pass over a run, which collects the sensitive values and record ids in its structured
//! content.

use super::location::Location;
use super::named_people::has_full_name;
use super::placeholder::is_summary;
use super::treatment::{Treatment, treatment_by_key_and_shape};
use super::{MAX_SEARCHED_BYTES, Masking, SensitiveValue, Summariser};
use crate::date::is_iso_date;
use crate::detect::{self, SensitiveKind};
use crate::field::{self, FieldKind};
use crate::name_style::lowercase;
use crate::phrases::Phrase;
use crate::prose;
use crate::raw::{Node, Raw, is_redaction};
use crate::vocabulary::{NameClass, WordClass};
use crate::words::{Split, Words};

/// A run can be found by any text argument up to this length.
const MAX_SEARCHABLE_ARGUMENT_BYTES: usize = 64;
/// Masking a shorter value, such as a state's code or an age, would hide ordinary words and
/// numbers too.
const MIN_SENSITIVE_BYTES: usize = 4;
/// A name may be shorter than other sensitive values, as `Li` is.
const MIN_NAME_LENGTH: usize = 2;
/// A value with more words than this is not really a name, so its words are not masked one by one.
const MAX_NAME_WORDS: usize = 5;
const MAX_NAME_BYTES: usize = 64;
/// The length of a phone number without its country code.
const LOCAL_PHONE_DIGITS: usize = 10;

impl Summariser<'_> {
    /// Learns the sensitive values and record ids in a value that `tool` received or returned.
    pub fn notice(&mut self, value: Raw<'_>, tool: &str) {
        if value.is_null() {
            return;
        }
        self.notice_keys_that_are_data(value);
        self.notice_at(value, &Location::root(tool, self.rules));
    }

    /// Learns the sensitive values and record ids in the arguments of a call, and adds each short
    /// text argument to the search index.
    pub fn notice_arguments(&mut self, arguments: Raw<'_>, tool: &str) {
        self.notice_at(arguments, &Location::root(tool, self.rules));
        for (_, argument) in arguments.fields() {
            if let Some(text) = argument.text()
                && text.len() <= MAX_SEARCHABLE_ARGUMENT_BYTES
            {
                self.add_to_index(text);
            }
        }
    }

    /// Learns a value that is known to identify a person, and adds it to the search index.
    pub fn notice_person(&mut self, value: Raw<'_>) {
        value.non_empty().with_text(|text| {
            self.remember_sensitive(text, SensitiveKind::Person, Masking::WholeValue);
            self.remember_words_if_name(text);
            self.add_identifier_to_index(text);
        });
    }

    /// Like [`Summariser::notice_person`], but leaves the approver out of the search index.
    /// Otherwise a search would reveal approvers to someone who has no right to see their names.
    pub fn notice_approver(&mut self, value: Raw<'_>) {
        let hash_count = self.search_hashes.len();
        self.notice_person(value);
        self.search_hashes.truncate(hash_count);
    }

    pub(super) fn notice_at(&mut self, value: Raw<'_>, location: &Location<'_>) {
        match value.0 {
            Node::Null | Node::Boolean(_) => {}
            Node::Text(text) => self.notice_text(text, location),
            Node::Integer(_) | Node::Float(_) | Node::BigInteger(_) => {
                if !is_quantity(value, location) {
                    value.with_text(|text| self.notice_text(text, location));
                }
            }
            Node::List(items) => {
                for &item in items {
                    self.notice_at(item, location);
                }
            }
            Node::Map(fields) => {
                let map_location = location.enter_map(fields);
                for &(key, child) in fields {
                    self.notice_field(child, &map_location.enter_field(key, self.rules));
                }
            }
        }
    }

    fn notice_field(&mut self, value: Raw<'_>, location: &Location<'_>) {
        // In `{"users": {"ada": 3}}`, the key `ada` is a person's name.
        if location.field_kind == FieldKind::Person && field::is_keyed_by_people(location.key) {
            for (key, _) in value.fields() {
                if !field::is_common_key(key) {
                    self.remember_sensitive(key, SensitiveKind::Name, Masking::EachWord);
                }
            }
        }
        self.notice_keys_that_are_data(value);
        self.notice_at(value, location);
    }

    /// Treats the keys of a map as names if the map holds several records, all under keys that no
    /// programmer would choose. An example is `{"ada_b": {…}, "jsmith": {…}}`.
    fn notice_keys_that_are_data(&mut self, value: Raw<'_>) {
        let fields = value.fields();
        let is_keyed_by_names = fields.len() > 1
            && fields
                .iter()
                .all(|&(key, child)| is_record_under_name(key, child));
        if is_keyed_by_names {
            for (key, _) in fields {
                self.remember_sensitive(key, SensitiveKind::Name, Masking::WholeValue);
            }
        }
    }

    fn notice_text(&mut self, text: &str, location: &Location<'_>) {
        if is_summary(text) || is_redaction(text) {
            return;
        }
        match treatment_by_key_and_shape(text, location) {
            Some(Treatment::Hide(kind)) => self.notice_hidden_text(text, kind, location),
            Some(Treatment::KeepRecordId) => self.add_identifier_to_index(text),
            None if is_unexplained_long_number(text, location) => {
                self.remember_sensitive(text, SensitiveKind::Person, Masking::WholeValue);
            }
            _ => {
                self.notice_detected_values(text);
                self.notice_credentials(text.into());
            }
        }
    }

    fn notice_hidden_text(&mut self, text: &str, kind: SensitiveKind, location: &Location<'_>) {
        // Columns, tools and servers have a `name` too. Masking `rate` throughout the run because
        // of `{"name": "rate"}` would hide ordinary keys and words.
        if kind == SensitiveKind::Name && location.key == "name" && is_name_from_code(text) {
            self.add_to_index(text);
            return;
        }
        let masking = match location.field_kind {
            FieldKind::Name => Masking::EachWord,
            _ => Masking::WholeValue,
        };
        self.remember_sensitive(text, kind, masking);
        if kind.is_personal() && !text.is_empty() && !field::is_shared_detail(location.key) {
            self.add_identifier_to_index(text);
            if kind == SensitiveKind::Person {
                self.remember_words_if_name(text);
            }
        }
    }

    fn notice_detected_values(&mut self, text: &str) {
        if text.len() > MAX_SEARCHED_BYTES || !detect::may_be_personal(text) {
            return;
        }
        for detection in detect::find_all(text) {
            self.remember_sensitive(&text[detection.span], detection.kind, Masking::WholeValue);
        }
    }

    /// Records `text` so that it is masked wherever it appears in the run. A personal value is
    /// also added to the search index.
    pub(super) fn remember_sensitive(&mut self, text: &str, kind: SensitiveKind, masking: Masking) {
        let min_bytes = match masking {
            Masking::WholeValue => MIN_SENSITIVE_BYTES,
            Masking::EachWord => MIN_NAME_LENGTH,
        };
        if text.len() < min_bytes {
            return;
        }
        let Some(phrase) = Phrase::from_text(text, Split::Fine) else {
            return;
        };
        if let Some(known) = self.sensitive_values.get(phrase) {
            if known.is_word_of_thing {
                self.mark_as_word_of_person(phrase);
            }
            return;
        }

        let hash = self.keys.hash(text);
        let sensitive = SensitiveValue {
            kind,
            hash,
            is_word_of_thing: false,
        };
        self.sensitive_values.insert_if_absent(phrase, sensitive);
        if kind.is_personal() {
            self.search_hashes.push(hash);
        }
        if kind == SensitiveKind::Phone && text.starts_with('+') {
            self.index_phone_without_country_code(text);
        }
        if masking == Masking::EachWord && phrase.word_count <= MAX_NAME_WORDS {
            self.remember_each_word(text, sensitive);
        }
    }

    /// People often look up a phone number without its country code.
    fn index_phone_without_country_code(&mut self, phone: &str) {
        let digits: String = phone.chars().filter(char::is_ascii_digit).collect();
        let local_start = digits.len().saturating_sub(LOCAL_PHONE_DIGITS);
        self.add_to_index(&digits[local_start..]);
    }

    /// A field such as `customer` holds an id, a team or a name. If it is `Will Okafor`, then `Will`
    /// alone is that person too.
    fn remember_words_if_name(&mut self, text: &str) {
        let may_be_name = text.starts_with(char::is_uppercase)
            && text.len() <= MAX_NAME_BYTES
            && !text.contains(|letter: char| letter.is_ascii_digit() || letter == '@');
        if !may_be_name {
            return;
        }
        let sensitive = SensitiveValue {
            kind: SensitiveKind::Name,
            hash: self.keys.hash(text),
            is_word_of_thing: false,
        };
        if matches!(
            NameClass::of(text),
            NameClass::Given | NameClass::GivenOrWord
        ) {
            self.remember_each_word(text, sensitive);
        } else if has_full_name(text) {
            for span in prose::find_full_names(text) {
                self.remember_each_word(&text[span], sensitive);
            }
        }
    }

    /// Gives each word of a name the same pseudonym as the whole name. Initials are left out.
    fn remember_each_word(&mut self, name: &str, sensitive: SensitiveValue) {
        let is_word_of_thing = Words::new(name, Split::Fine)
            .all(|word| WordClass::of(&lowercase(&name[word.span])).is_plain());
        let sensitive = SensitiveValue {
            is_word_of_thing,
            ..sensitive
        };
        for word in Words::new(name, Split::Fine) {
            let text = &name[word.span];
            if text.chars().count() >= MIN_NAME_LENGTH && text.chars().all(char::is_alphabetic) {
                let phrase = Phrase::from_word_hash(word.hash);
                let known = self.sensitive_values.insert_if_absent(phrase, sensitive);
                if known.is_word_of_thing && !is_word_of_thing {
                    self.mark_as_word_of_person(phrase);
                }
            }
        }
    }

    fn mark_as_word_of_person(&mut self, word: Phrase) {
        self.sensitive_values
            .update(word, |known| known.is_word_of_thing = false);
    }
}

/// True unless the key of a number suggests that the number is an id, a secret or a personal value.
fn is_quantity(number: Raw<'_>, location: &Location<'_>) -> bool {
    matches!(location.field_kind, FieldKind::Plain | FieldKind::Amount)
        || location.holds_token_count(number)
}

fn is_record_under_name(key: &str, value: Raw<'_>) -> bool {
    (value.is_map() || value.is_list())
        && !key.contains(|character: char| character.is_ascii_digit())
        && !field::is_common_key(key)
}

/// True for `rate` and `Day_Rate`, but not for `Dana` or `dana whitfield`.
fn is_name_from_code(text: &str) -> bool {
    let starts_lowercase = text.starts_with(|first: char| first.is_ascii_lowercase());
    !text.contains(' ') && (text.contains('_') || starts_lowercase)
}

/// True for a long number, written as text, that neither its key nor a detector explains. Such a
/// number may be a national id under a key in a language that the word lists do not cover.
fn is_unexplained_long_number(text: &str, location: &Location<'_>) -> bool {
    let is_number_character = |byte: u8| byte.is_ascii_digit() || matches!(byte, b' ' | b'-');
    location.field_kind == FieldKind::Plain
        && (9..=20).contains(&text.len())
        && text.bytes().all(is_number_character)
        && !location.key.is_empty()
        && !is_iso_date(text)
        && detect::classify(text).is_none()
        && !field::is_common_key(location.key)
        && !field::refers_to_record(location.key)
}
