//! Turns one run's raw values into what may be stored. It fails closed: a value is kept only if a rule says so.

mod attributes;
mod digest;
mod disguise;
mod entities;
mod index;
mod line;
mod people;
mod place;
#[cfg(test)]
mod tests;
mod value;

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashSet;
use untaken_model::{Identity, Text};

pub use self::disguise::Disclosure;
pub use self::line::Line;
pub use self::people::Prose;
use self::place::{Place, Verdict};
use crate::detect::{self, Class};
use crate::field::{self, Field};
use crate::raw::Node;
use crate::words::{Cut, Phrase, Phrases, Words};
use crate::{Keys, PrivacyRules, Raw};

/// What is known about a value beyond the value itself.
#[derive(Clone, Copy, Default)]
pub struct Context<'c> {
    /// The tool that took or gave it.
    pub tool: &'c str,
    /// Whether its numbers are evidence, as the amount of a write is.
    pub keeps_numbers: bool,
    /// Whether its sender says that it is a summary already. Then a single lower-case word is kept.
    pub is_authored: bool,
    /// The fields that the sender declared safe.
    pub safe_fields: &'c [Raw<'c>],
    /// The values that the tool's schema lists.
    pub listed_values: &'c [Raw<'c>],
    /// Whether it is a stored summary. Then only what today's rules hide is changed.
    pub is_stored: bool,
}

/// Call [`Summariser::notice`] on all of a run's content first, so that what is sensitive in one place is masked in
/// every other.
pub struct Summariser<'k> {
    keys: &'k Keys,
    rules: &'k PrivacyRules,
    /// With the class and the hash that stand for each.
    sensitive: Phrases<(Class, i64)>,
    mentions: Vec<i64>,
    /// The developer's names for things, in lower case.
    own_words: HashSet<Text>,
    /// The stand-ins that have been written into a fixture.
    look_alikes: RefCell<BTreeSet<String>>,
}

/// Whether this stands for a value that was not kept, as `<text 14B #3f61e5c0>` and `<email:8c1d40aa91f2>` do.
pub fn is_summary(text: &str) -> bool {
    let inner = text
        .strip_prefix('<')
        .and_then(|text| text.strip_suffix('>'));
    inner.is_some_and(|inner| !inner.is_empty() && !inner.contains(['<', '>']))
}

/// Longer text is an image or a document, and is not searched for details.
const MAX_SEARCHED: usize = 64 << 10;

impl<'k> Summariser<'k> {
    pub fn new(keys: &'k Keys, rules: &'k PrivacyRules) -> Self {
        Self {
            keys,
            rules,
            sensitive: Phrases::default(),
            mentions: Vec::new(),
            own_words: HashSet::default(),
            look_alikes: RefCell::default(),
        }
    }

    /// Learns the sensitive values and record ids in a value that `tool` took or gave.
    pub fn notice(&mut self, value: Raw<'_>, tool: &str) {
        if value.is_some() {
            self.notice_keys(value);
            self.notice_at(value, &Place::top(tool, self.rules));
        }
    }

    /// A map of like records under keys that no programmer would choose is keyed by data, such as user names.
    fn notice_keys(&mut self, value: Raw<'_>) {
        let is_data = |&(key, value): &(&str, Raw<'_>)| {
            (value.is_map() || value.is_list())
                && !key.contains(|it: char| it.is_ascii_digit())
                && !field::is_familiar(key)
        };
        if value.size() > 1 && value.fields().iter().all(is_data) {
            value
                .fields()
                .iter()
                .for_each(|(key, _)| self.remember(key, Class::Name, false));
        }
    }

    /// As [`Summariser::notice`], and makes each short argument something that the run can be found by.
    pub fn notice_arguments(&mut self, arguments: Raw<'_>, tool: &str) {
        self.notice_at(arguments, &Place::top(tool, self.rules));
        let short = arguments
            .fields()
            .iter()
            .filter_map(|(_, value)| value.text())
            .filter(|text| text.len() <= 64);
        self.mentions.extend(short.map(|text| self.keys.hash(text)));
    }

    /// Learns a value that is known to identify a person.
    pub fn notice_person(&mut self, value: Raw<'_>) {
        value.non_empty().with_text(|text| {
            self.remember(text, Class::Person, false);
            self.mention(text, true);
        });
    }

    /// The same for an approver, by whom nobody may search without the right to see names.
    pub fn notice_approver(&mut self, value: Raw<'_>) {
        let searchable = self.mentions.len();
        self.notice_person(value);
        self.mentions.truncate(searchable);
    }

    fn notice_at(&mut self, value: Raw<'_>, place: &Place<'_>) {
        match value.0 {
            Node::List(items) => items.iter().for_each(|&item| self.notice_at(item, place)),
            Node::Map(fields) => {
                let place = place.object(fields);
                for &(key, value) in fields {
                    let place = place.field(key, self.rules);
                    if place.field == Field::Party && field::is_keyed_by_people(key) {
                        let people = value
                            .fields()
                            .iter()
                            .filter(|(key, _)| !field::is_familiar(key));
                        people.for_each(|(key, _)| self.remember(key, Class::Name, true));
                    }
                    self.notice_keys(value);
                    self.notice_at(value, &place);
                }
            }
            Node::Integer(_) | Node::Float(_) | Node::Long(_)
                if matches!(place.field, Field::Plain | Field::Amount)
                    || place.counts_tokens(value) => {}
            _ => value
                .with_text(|text| self.notice_text(text, place))
                .unwrap_or_default(),
        }
    }

    fn notice_text(&mut self, text: &str, place: &Place<'_>) {
        match place.verdict_by_name(text) {
            _ if is_summary(text) || crate::is_redaction(text) => {}
            // Columns, tools and servers have a `name` too, and masking those would hide ordinary keys and words.
            Some(Verdict::Hidden(Class::Name))
                if place.key == "name" && !is_written_as_name(text) =>
            {
                self.mentions.push(self.keys.hash(text));
            }
            Some(Verdict::Hidden(class)) => {
                self.remember(text, class, place.field == Field::Name);
                if class.is_personal() && !text.is_empty() && !field::is_shared_detail(place.key) {
                    self.mention(text, true);
                }
            }
            Some(Verdict::RecordId) => self.mention(text, true),
            None if place.may_hold_national_id(text) => self.remember(text, Class::Person, false),
            _ if text.len() <= MAX_SEARCHED && detect::may_be_personal(text) => {
                detect::find(text)
                    .for_each(|(span, class)| self.remember(&text[span], class, false));
            }
            _ => {}
        }
    }

    fn remember(&mut self, text: &str, class: Class, word_by_word: bool) {
        // Something as short as a state's code or an age would mask ordinary words and numbers.
        let is_distinct = |text: &str| text.len() >= 4 || word_by_word && text.len() >= 2;
        let Some(phrase) = Phrase::new(text, Cut::Fine).filter(|_| is_distinct(text)) else {
            return;
        };
        if self.sensitive.get(phrase).is_some() {
            return;
        }
        let hash = self.keys.hash(text);
        self.sensitive.insert(phrase, (class, hash));
        if class.is_personal() {
            self.mentions.push(hash);
        }
        if class == Class::Phone && text.starts_with('+') {
            // People look a number up without its country code.
            let digits: String = text.chars().filter(char::is_ascii_digit).collect();
            self.mentions
                .push(self.keys.hash(&digits[digits.len().saturating_sub(10)..]));
        }
        if word_by_word && phrase.words <= 5 {
            let words = Words::new(text, Cut::Fine).map(|word| &text[word.span]);
            for word in words
                .filter(|word| word.chars().count() >= 2 && word.chars().all(char::is_alphabetic))
            {
                Phrase::new(word, Cut::Fine).map(|word| self.sensitive.insert(word, (class, hash)));
            }
        }
    }

    fn holds_sensitive(&self, text: &str) -> bool {
        let mut found = false;
        if !self.sensitive.is_empty() {
            self.sensitive.scan(text, Cut::Fine, |_, _| found = true);
        }
        found
    }

    /// The hashes that the run can be found by.
    pub fn into_mentions(mut self) -> Vec<i64> {
        self.mentions.sort_unstable();
        self.mentions.dedup();
        self.mentions
    }

    pub fn pseudonym(&self, value: Raw<'_>) -> Option<Text> {
        value
            .non_empty()
            .with_text(|text| pseudonym(Class::Person, self.keys.hash(text)))
    }

    /// An approver or a principal, encrypted.
    pub fn identity(&self, name: Raw<'_>) -> Option<Identity> {
        name.non_empty()
            .with_text(|name| self.keys.seal_identity(name))
    }
}

fn is_written_as_name(text: &str) -> bool {
    text.contains(' ')
        || !text.contains('_') && !text.starts_with(|first: char| first.is_ascii_lowercase())
}

fn pseudonym(class: Class, hash: i64) -> Text {
    let mut out = String::with_capacity(24);
    write_pseudonym(class, hash, &mut out);
    out.into()
}

fn write_pseudonym(class: Class, hash: i64, out: &mut String) {
    out.extend(["<", class.name(), ":"]);
    out.extend(hex_digits(hash).chain(['>']));
}

/// All twelve, the most significant first.
fn hex_digits(hash: i64) -> impl Iterator<Item = char> {
    (0..12)
        .rev()
        .filter_map(move |digit| char::from_digit((hash >> (4 * digit) & 0xf) as u32, 16))
}

impl Keys {
    /// How `value` reads where it stands for a person.
    pub fn pseudonym(&self, value: &str) -> Text {
        pseudonym(Class::Person, self.hash(value))
    }
}
