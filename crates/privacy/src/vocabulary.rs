//! The word lists that decide which categories, names and words of an error a summary keeps.
//!
//! Like the ordinary words, they were written by a language model. Every function but those of
//! [`NameClass`] takes a word in lower case.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::field::credential_words::without_accent;
use crate::memo::Memo;
use crate::name_style::lowercase;
use crate::ordinary::{is_also_a_name, is_listed, is_ordinary_word};

type WordSet = LazyLock<HashSet<&'static str>>;

static CATEGORY_WORDS: WordSet = LazyLock::new(|| words(include_str!("vocabulary/categories.txt")));
static ERROR_WORDS: WordSet = LazyLock::new(|| words(include_str!("vocabulary/errors.txt")));
/// Ordinary words that now and then name a person, a relative, a people or a day.
static RARE_NAMES: WordSet = LazyLock::new(|| words(include_str!("vocabulary/rare_names.txt")));
/// Common given names from many countries, without their accents.
static GIVEN_NAMES: WordSet = LazyLock::new(|| words(include_str!("vocabulary/given_names.txt")));
static GIVEN_NAMES_THAT_ARE_WORDS: WordSet =
    LazyLock::new(|| words(include_str!("vocabulary/given_names_that_are_words.txt")));
/// Words of agents' and tools' names that the list of ordinary words may lack.
static PRODUCTS_AND_ROLES: WordSet =
    LazyLock::new(|| words(include_str!("vocabulary/products_and_roles.txt")));
/// An entry that ends with `*` stands for every word that starts with it.
static PRIVATE_TOPICS: WordSet =
    LazyLock::new(|| words(include_str!("vocabulary/private_topics.txt")));

/// Words that are also names, but that an error nearly always uses in their ordinary sense.
#[rustfmt::skip]
const USUALLY_NOT_NAMES: &[&str] = &[
    "best", "bill", "branch", "bridge", "case", "constant", "day", "delta", "dev", "field",
    "fields", "good", "grant", "guard", "head", "hook", "key", "len", "loan", "long", "lot", "low",
    "major", "max", "may", "miles", "min", "page", "power", "price", "prior", "short", "skip",
    "small", "story", "unique", "weeks", "will",
];

/// Many surnames are an ordinary word with one of these endings, as `Stocker` is.
const SURNAME_ENDINGS: &[&str] = &["er", "ers", "est", "ness"];

/// A word with one of these endings names a thing, although no list has it: `Summarizer`.
#[rustfmt::skip]
const THING_ENDINGS: &[&str] = &[
    "ator", "bot", "ical", "ics", "ifier", "iser", "ism", "izer", "ment", "ology", "sion", "tial",
    "tion",
];

/// What a word may be within the name of a candidate, an agent or a tool.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NameClass {
    /// `Maria`.
    Given,
    /// `Rose`.
    GivenOrWord,
    /// `Baker`.
    SurnameOrWord,
    /// A word that no list has: `Lopez`.
    Unknown,
    /// An ordinary word, a product or a role: `Billing`, `Gemini`.
    Thing,
}

impl NameClass {
    /// Ignores case and accents.
    pub(crate) fn of(word: &str) -> Self {
        thread_local!(static CACHE: Memo<NameClass> = Memo::default());
        CACHE.with(|cache| cache.get(word, classify_in_name))
    }

    /// True for a name such as `Max`, which is nearly always meant as a word.
    pub(crate) fn is_usually_word(word: &str) -> bool {
        USUALLY_NOT_NAMES.contains(&lowercase(word).as_str())
    }
}

fn classify_in_name(word: &str) -> NameClass {
    let plain: String = lowercase(word).chars().map(without_accent).collect();
    let word = plain.as_str();
    if GIVEN_NAMES.contains(word) {
        return NameClass::Given;
    }
    if GIVEN_NAMES_THAT_ARE_WORDS.contains(word) {
        return NameClass::GivenOrWord;
    }
    if PRODUCTS_AND_ROLES.contains(word) {
        return NameClass::Thing;
    }
    if is_also_a_name(word) || RARE_NAMES.contains(word) {
        return NameClass::SurnameOrWord;
    }
    if is_ordinary_word(word) || THING_ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        return NameClass::Thing;
    }
    NameClass::Unknown
}

/// How safe it is to keep a word that stands in a sentence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WordClass {
    /// A word that errors are made of, and that says nothing about anyone: `not`, `timeout`.
    Harmless,
    /// Any other ordinary word that is not known as a name: `warehouse`.
    Ordinary,
    /// A word such as `price`, which only its surroundings can show to be a name.
    UsuallyNotName,
    /// A name, a word about a private topic, or a word that no list has.
    Doubtful,
}

impl WordClass {
    pub(crate) fn of(word: &str) -> Self {
        thread_local!(static CACHE: Memo<WordClass> = Memo::default());
        CACHE.with(|cache| cache.get(word, classify))
    }

    /// True for a word that is not a name wherever it stands.
    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::Harmless | Self::Ordinary)
    }
}

fn classify(word: &str) -> WordClass {
    if ERROR_WORDS.contains(word) {
        return WordClass::Harmless;
    }
    if USUALLY_NOT_NAMES.contains(&word) {
        return WordClass::UsuallyNotName;
    }
    if !is_ordinary_word(word) || may_be_name(word) || is_private_topic(word) {
        return WordClass::Doubtful;
    }
    WordClass::Ordinary
}

fn may_be_name(word: &str) -> bool {
    let is_name = |word: &str| {
        (is_also_a_name(word) || RARE_NAMES.contains(word)) && !USUALLY_NOT_NAMES.contains(&word)
    };
    if is_name(word) {
        return true;
    }
    if is_listed(word) {
        return false;
    }
    let singular = word.strip_suffix('s').unwrap_or(word);
    let has_surname_ending = SURNAME_ENDINGS.iter().any(|ending| word.ends_with(ending));
    is_name(singular) || (has_surname_ending && !is_listed(singular))
}

/// True for a word of a status, a class of service or the like, such as `shipped` or `economy`.
pub(crate) fn is_category_word(word: &str) -> bool {
    CATEGORY_WORDS.contains(word)
}

/// True for a word about health, religion, sex life, family, origin, politics, crime or hardship.
pub(crate) fn is_private_topic(word: &str) -> bool {
    static STEMS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let entries = PRIVATE_TOPICS.iter();
        entries
            .filter_map(|entry| entry.strip_suffix('*'))
            .collect()
    });
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    let is_listed_or_derived = |word: &str| {
        PRIVATE_TOPICS.contains(word) || STEMS.iter().any(|stem| word.starts_with(stem))
    };
    CACHE.with(|cache| cache.get(word, is_listed_or_derived))
}

fn words(list: &'static str) -> HashSet<&'static str> {
    list.split_whitespace().collect()
}
