//! Finds people's names in free text, by looking for capitalised words that are not ordinary.
//!
//! Capitalised words that follow each other form a phrase, and each stretch of a phrase that has
//! no ordinary word is a possible name. For example, `Refund Mark Oyelaran` is one phrase, and its
//! possible name is `Mark Oyelaran`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::ordinary::{is_also_a_name, is_ordinary_word};
use crate::pattern::constant_regex;

const TITLES: &[&str] = &[
    "Mr", "Mrs", "Ms", "Miss", "Mx", "Dr", "Prof", "Herr", "Frau", "Sr", "Sra", "Mme",
];
/// Lower-case phrases that are usually followed by a name.
const INTRODUCTIONS: &[&str] = &["name is ", "i'm ", "i’m ", "i am ", "dear "];
#[rustfmt::skip]
const WORDS_BEFORE_PEOPLE: &[&str] = &[
    "about", "by", "client", "customer", "for", "from", "of", "patient", "to", "user", "with",
];
/// This is more than the longest introduction needs.
const INTRODUCTION_LOOK_BACK_BYTES: usize = 12;
const MONTHS_THAT_ARE_NAMES: &[&str] = &["March", "April", "May", "June", "August"];
/// A capital may follow these within a surname, as in `McAllister`.
const SURNAME_PREFIXES: &[&str] = &["Mc", "Mac", "De", "Di", "La", "Le"];
/// A word in capitals that is no longer than this, such as `VAT`, is taken for an acronym.
const MAX_ACRONYM_LETTERS: usize = 3;

/// A name of one or more words.
pub(crate) struct NameMatch {
    /// The range of bytes in the text.
    pub(crate) span: Range<usize>,
    /// True if a title or an introduction precedes the name, or if several of its words are not
    /// ordinary.
    pub(crate) is_certain: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum WordKind {
    /// Not part of a name: `Refund`, `VAT`, `Mr` or `ValueError`.
    Ordinary,
    /// An ordinary word that is also a common name: `Mark`.
    Ambiguous,
    /// A word that is in no list: `Oyelaran`.
    Unknown,
    /// A word in capitals that is in no list: `OYELARAN`. By itself it is an acronym or a code.
    UnknownInCapitals,
}

struct CapitalisedWord {
    kind: WordKind,
    span: Range<usize>,
}

impl CapitalisedWord {
    fn is_ordinary(&self) -> bool {
        self.kind == WordKind::Ordinary
    }
}

/// Returns the names in `text`, in order.
///
/// `is_developer_word` recognises the developer's own names for things, such as a product or an
/// agent. Those words are treated as ordinary.
pub(crate) fn find_names(text: &str, is_developer_word: impl Fn(&str) -> bool) -> Vec<NameMatch> {
    let mut words = Vec::new();
    for span in find_capitalised_words(text) {
        let kind = classify_word(&text[span.clone()], &is_developer_word);
        words.push(CapitalisedWord { kind, span });
    }

    let mut names = Vec::new();
    for phrase in words.chunk_by(|left, right| are_adjacent(text, left, right)) {
        for stretch in phrase.chunk_by(|left, right| left.is_ordinary() == right.is_ordinary()) {
            if let Some(name) = recognise_name(text, stretch, phrase.len()) {
                names.push(name);
            }
        }
    }
    names
}

/// Finds the people whom a name from code is about, as in `Assistant for Ngozi Okafor`. Such a name
/// often has words that are in no list, so only a full name after a preposition or a title counts.
pub(crate) fn find_introduced_people(text: &str) -> Vec<Range<usize>> {
    if !text.contains(' ') {
        return Vec::new();
    }
    let mut people = Vec::new();
    for name in find_names(text, |_word| false) {
        let before = &text[..name.span.start];
        let last_word = before.split_whitespace().next_back().unwrap_or_default();
        let follows_lead = WORDS_BEFORE_PEOPLE
            .iter()
            .any(|word| last_word.eq_ignore_ascii_case(word));
        let is_full_name = text[name.span.clone()].contains(' ');
        if (follows_lead && is_full_name) || ends_with_introduction(before) {
            people.push(name.span);
        }
    }
    people
}

/// Returns the range of bytes of each word that starts with a capital. A word that is part of an
/// identifier or an email address, such as `Name` in `firstName`, is left out.
pub(crate) fn find_capitalised_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| constant_regex(r"\p{Lu}[\p{Lu}\p{Ll}\p{M}]+"));
    WORD.find_iter(text)
        .map(|word| word.range())
        .filter(move |span| !is_part_of_identifier(text, span))
}

fn is_part_of_identifier(text: &str, word: &Range<usize>) -> bool {
    text[..word.start].ends_with(continues_identifier)
        || text[word.end..].starts_with(continues_identifier)
}

fn continues_identifier(character: char) -> bool {
    character.is_ascii_digit() || character.is_lowercase() || matches!(character, '_' | '@')
}

fn are_adjacent(text: &str, left: &CapitalisedWord, right: &CapitalisedWord) -> bool {
    let between = &text[left.span.end..right.span.start];
    matches!(between, " " | "-" | "'" | "’")
}

fn classify_word(word: &str, is_developer_word: impl Fn(&str) -> bool) -> WordKind {
    if TITLES.contains(&word) || is_developer_word(word) {
        return WordKind::Ordinary;
    }
    let is_all_capitals = !word.contains(char::is_lowercase);
    if is_all_capitals {
        if word.chars().count() <= MAX_ACRONYM_LETTERS || is_ordinary_word(word) {
            return WordKind::Ordinary;
        }
        return WordKind::UnknownInCapitals;
    }
    if is_also_a_name(word) {
        return WordKind::Ambiguous;
    }
    if is_camel_case(word) || is_ordinary_word(word) {
        return WordKind::Ordinary;
    }
    WordKind::Unknown
}

/// True for a name from source code such as `ValueError`, but not for the surname `McAllister`.
fn is_camel_case(word: &str) -> bool {
    for prefix in SURNAME_PREFIXES {
        if let Some(rest) = word.strip_prefix(prefix)
            && rest.starts_with(char::is_uppercase)
        {
            return false;
        }
    }
    word.chars().skip(1).any(char::is_uppercase)
}

/// Decides whether a stretch of words is a name. `phrase_length` is the number of words in the
/// phrase that the stretch belongs to.
fn recognise_name(
    text: &str,
    stretch: &[CapitalisedWord],
    phrase_length: usize,
) -> Option<NameMatch> {
    let span = stretch.first()?.span.start..stretch.last()?.span.end;
    let text_before = &text[..span.start];
    let count = |kind| stretch.iter().filter(|word| word.kind == kind).count();
    let unknown_words = count(WordKind::Unknown);
    let ambiguous_words = count(WordKind::Ambiguous);

    // `Mr. Baker` is introduced. `Margarethe Oyelaran` and `MARGARETHE OYELARAN` are full names.
    let is_introduced = unknown_words + ambiguous_words > 0 && ends_with_introduction(text_before);
    let is_full_name = unknown_words > 1 || count(WordKind::UnknownInCapitals) > 1;
    let is_certain = is_introduced || is_full_name;

    // One ambiguous word is a name in `refunded to Grace`. It is not a name at the start of a
    // sentence (`Mark as paid`), within a longer phrase (`Price Match`), or if it is a month.
    let is_lone_name = ambiguous_words == 1
        && phrase_length == 1
        && is_mid_sentence(text_before)
        && !MONTHS_THAT_ARE_NAMES.contains(&&text[span.clone()]);
    // `Oyelaran` and `Mark Baker` are likely to be names wherever they appear.
    let is_likely = is_lone_name || unknown_words > 0 || ambiguous_words > 1;

    if is_certain || is_likely {
        Some(NameMatch { span, is_certain })
    } else {
        None
    }
}

/// True if the text ends with a title such as `Mr.`, or with a phrase such as `my name is `.
fn ends_with_introduction(text: &str) -> bool {
    let trimmed = text.trim_end_matches([' ', '.']);
    let last_word = trimmed.rsplit(' ').next().unwrap_or_default();
    if TITLES.contains(&last_word) {
        return true;
    }
    let start = text.floor_char_boundary(text.len().saturating_sub(INTRODUCTION_LOOK_BACK_BYTES));
    let ending = text[start..].to_lowercase();
    INTRODUCTIONS.iter().any(|phrase| ending.ends_with(phrase))
}

/// True if a word that follows `text_before` continues a sentence instead of starting one.
fn is_mid_sentence(text_before: &str) -> bool {
    text_before
        .trim_end_matches(' ')
        .ends_with(|last: char| last.is_alphanumeric() || last == ',')
}
