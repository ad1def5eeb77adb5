//! Turns one run's raw values into summaries, which may be stored.
//!
//! A summary has the shape of the original value, with placeholders for the parts that are not
//! kept. For example, `{"invoice": "INV-20931", "to": "ada@example.com", "cents": 4900}` becomes
//! `{"invoice":"INV-20931","to":"<email:8c1d40aa91f2>","cents":"<number 1000..10000>"}`.
//!
//! The rules fail closed: a value is kept only if a rule says so. Those rules are in [`treatment`].

mod attributes;
mod category;
mod credentials;
mod digest;
mod disguise;
mod document_name;
mod entities;
mod error;
mod index;
mod label;
mod line;
mod location;
mod look_alike;
mod named_people;
mod notice;
mod people;
mod people_in_keys;
mod placeholder;
mod session;
#[cfg(test)]
mod tests;
mod treatment;
mod value;

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashSet;
use untaken_model::{Identity, Text};

pub use self::category::DefinedValues;
pub use self::disguise::Disclosure;
pub use self::error::{FailedCall, UserPhrases};
pub use self::line::Line;
pub use self::people::ProseAuthor;
pub use self::placeholder::{described_size, find_placeholders, is_summary, may_describe};
pub use self::value::SummaryLimits;
use crate::detect::SensitiveKind;
use crate::keys::Keys;
use crate::phrases::{Phrase, PhraseMap};
use crate::raw::Raw;
use crate::rules::PrivacyRules;
use crate::words::Split;

/// Longer text is probably an image or a document, and is not searched for personal details.
const MAX_SEARCHED_BYTES: usize = 64 << 10;

/// What the caller knows about a value that it wants summarised.
#[derive(Clone, Copy, Default)]
pub struct Context<'c> {
    /// The tool that received or returned the value.
    pub tool: &'c str,
    /// True if the value's numbers are evidence that must be kept, such as the amount of a refund.
    pub keeps_numbers: bool,
    /// True if the sender says that it has already summarised the value. Single lower-case words
    /// and the sender's own placeholders are then kept.
    pub is_sender_summary: bool,
    /// The keys of the fields that the sender declared safe.
    pub safe_fields: &'c [Raw<'c>],
    /// Values from the developer's own code or policy, such as a constraint's limit.
    pub listed_values: &'c [Raw<'c>],
    pub defined_values: DefinedValues<'c>,
    /// True if the value is a stored summary that is being revised after the rules have changed.
    /// Everything in it is then kept, except what the current rules hide.
    pub is_stored: bool,
}

/// Summarises the content of one run, in two passes.
///
/// First, pass all of the run's content to the `notice*` methods, which learn its sensitive values.
/// Then call the methods that return what may be stored, such as [`Summariser::summary`] and
/// [`Summariser::line`]. That way a value that is sensitive in one place is masked everywhere:
/// after noticing `{"name": "Dana Whitfield"}`, the summariser masks `whitfield` in a rationale.
pub struct Summariser<'k> {
    keys: &'k Keys,
    rules: &'k PrivacyRules,
    /// The sensitive values that have been learnt so far.
    sensitive_values: PhraseMap<SensitiveValue>,
    /// The hashes for the run's entry in the search index, unsorted and with duplicates.
    search_hashes: Vec<i64>,
    /// The developer's own names for things, in lower case. They are not taken for people's names.
    developer_words: HashSet<Text>,
    /// See [`Summariser::notice_doubtful_categories`].
    doubtful_categories: HashSet<Text>,
    /// The made-up values that have been written into a fixture in place of sensitive values.
    look_alikes: RefCell<BTreeSet<String>>,
    disguised_parts: RefCell<disguise::KnownParts>,
}

/// The two parts of the placeholder for a sensitive value.
#[derive(Clone, Copy)]
struct SensitiveValue {
    kind: SensitiveKind,
    hash: i64,
    /// True for one word of a name that has only plain words, such as `Plan` in `Premium Plan`.
    is_word_of_thing: bool,
}

/// How a sensitive value is recognised elsewhere in the run.
#[derive(Clone, Copy, PartialEq)]
enum Masking {
    /// Only the whole value is masked.
    WholeValue,
    /// Each word is masked by itself too, so `Dana Whitfield` also masks `Ms Whitfield`.
    EachWord,
}

impl<'k> Summariser<'k> {
    pub fn new(keys: &'k Keys, rules: &'k PrivacyRules) -> Self {
        Self {
            keys,
            rules,
            sensitive_values: PhraseMap::default(),
            search_hashes: Vec::new(),
            developer_words: HashSet::default(),
            doubtful_categories: HashSet::default(),
            look_alikes: RefCell::default(),
            disguised_parts: RefCell::default(),
        }
    }

    /// Returns the hashes by which a search can find the run, sorted and without duplicates.
    pub fn into_search_hashes(mut self) -> Vec<i64> {
        self.search_hashes.sort_unstable();
        self.search_hashes.dedup();
        self.search_hashes
    }

    /// For a caller that notices many runs, and indexes none.
    pub fn clear_search_hashes(&mut self) {
        self.search_hashes.clear();
    }

    /// Returns the pseudonym for a value that identifies a person.
    pub fn pseudonym(&self, value: Raw<'_>) -> Option<Text> {
        value
            .non_empty()
            .with_text(|text| self.keys.pseudonym(text))
    }

    /// Encrypts the name of an approver or a principal.
    pub fn identity(&self, name: Raw<'_>) -> Option<Identity> {
        name.non_empty()
            .with_text(|text| self.keys.seal_identity(text))
    }

    /// Returns the sensitive value that has exactly the same words as `text`, if one was learnt.
    fn find_sensitive_value(&self, text: &str) -> Option<SensitiveValue> {
        let phrase = Phrase::from_text(text, Split::Fine)?;
        self.sensitive_values.get(phrase)
    }

    /// True if a sensitive value that was learnt appears anywhere in `text`.
    fn contains_sensitive_value(&self, text: &str) -> bool {
        if self.sensitive_values.is_empty() {
            return false;
        }
        let mut has_match = false;
        self.sensitive_values
            .scan(text, Split::Fine, |_, _| has_match = true);
        has_match
    }
}
