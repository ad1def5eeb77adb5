//! Tells ordinary vocabulary, such as `Refund`, from words that may be a person's name.
//!
//! The two word lists were written by a language model.

use std::sync::LazyLock;

use foldhash::HashSet;
use untaken_model::Text;

use crate::memo::Memo;
use crate::name_style::lowercase;

static ORDINARY_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("ordinary.txt").split_whitespace().collect());
static WORDS_THAT_ARE_ALSO_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("also_names.txt").split_whitespace().collect());

const PREFIXES: &[&str] = &["un", "re", "pre", "non", "sub", "auto"];
const SUFFIXES: &[&str] = &[
    "s", "es", "ed", "ing", "ly", "er", "est", "ment", "ness", "able", "ion",
];
/// Two suffixes are enough for a word such as `ship-ment-s`.
const MAX_SUFFIXES: u8 = 2;
/// Shorter stems would turn names into ordinary words: `Ted` is not `t` followed by `-ed`.
const MIN_STEM_BYTES: usize = 3;

/// True if the word is in the list of ordinary words, ignoring case and any common prefix or
/// suffixes. For example, `Unshipped` is ordinary because `ship` is listed.
pub(crate) fn is_ordinary_word(word: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    CACHE.with(|cache| cache.get(word, is_ordinary_word_uncached))
}

fn is_ordinary_word_uncached(word: &str) -> bool {
    let word = lowercase(word);
    if is_form_of_listed_word(&word, MAX_SUFFIXES) {
        return true;
    }
    for prefix in PREFIXES {
        if let Some(stem) = word.strip_prefix(prefix)
            && stem.len() > MIN_STEM_BYTES
            && is_form_of_listed_word(stem, MAX_SUFFIXES)
        {
            return true;
        }
    }
    false
}

/// True for an ordinary word that is also a common name, such as `Mark` or `Baker`.
pub(crate) fn is_also_a_name(word: &str) -> bool {
    let word = lowercase(word);
    WORDS_THAT_ARE_ALSO_NAMES.contains(word.as_str())
}

/// True if `word` is a listed word followed by at most `max_suffixes` suffixes.
fn is_form_of_listed_word(word: &str, max_suffixes: u8) -> bool {
    if is_listed(word) {
        return true;
    }
    if max_suffixes == 0 {
        return false;
    }
    for &suffix in SUFFIXES {
        let Some(stem) = word.strip_suffix(suffix) else {
            continue;
        };
        if stem.len() >= MIN_STEM_BYTES && is_form_of_listed_word(stem, max_suffixes - 1) {
            return true;
        }
        // A stem that lost a letter to its suffix may be one byte shorter, as in `us-ing`. A plain
        // `s` never changes the spelling of its stem.
        let may_be_respelt = suffix != "s" && stem.len() >= MIN_STEM_BYTES - 1;
        if may_be_respelt && is_respelling_of_listed_word(stem) {
            return true;
        }
    }
    false
}

/// True if `stem` is how a listed word is spelt in front of a suffix.
fn is_respelling_of_listed_word(stem: &str) -> bool {
    // A final `e` is dropped: `use` becomes `us-ing`.
    if is_listed(&(Text::from(stem) + "e")) {
        return true;
    }
    // A final `y` turns into `i`: `try` becomes `tri-ed`.
    if let Some(start) = stem.strip_suffix('i')
        && is_listed(&(Text::from(start) + "y"))
    {
        return true;
    }
    // A final letter is doubled: `ship` becomes `shipp-ed`.
    match stem.as_bytes() {
        [_, _, .., second_last, last] if second_last == last && last.is_ascii() => {
            is_listed(&stem[..stem.len() - 1])
        }
        _ => false,
    }
}

/// True if the word, in lower case, is in the list just as it is.
pub(crate) fn is_listed(word: &str) -> bool {
    ORDINARY_WORDS.contains(word)
}
