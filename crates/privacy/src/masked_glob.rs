//! Tells whether a glob might match a name if the person in that name had not been masked.

use crate::name_style::name_words;
use crate::rules::Patterns;
use crate::vocabulary::NameClass;

const PSEUDONYM_START: &str = "<name:";
const GLOB_CHARACTERS: [char; 6] = ['*', '?', '[', ']', '{', '}'];

impl Patterns {
    /// True for the glob `transfer_to_maria_*` and the name `transfer_to_<name:0a3f>`.
    pub fn may_match_masked_person(&self, name: &str) -> bool {
        let Some((readable_start, _)) = name.split_once(PSEUDONYM_START) else {
            return false;
        };
        let readable_end = name.rsplit('>').next().unwrap_or_default();
        self.sources().iter().any(|glob| {
            ends_agree(glob, readable_start, readable_end) && has_hidden_word(glob, name)
        })
    }
}

/// False for a pattern with no wildcard, since a whole name is compared by its pseudonym.
fn ends_agree(glob: &str, start: &str, end: &str) -> bool {
    let Some((prefix, _)) = glob.split_once(GLOB_CHARACTERS) else {
        return false;
    };
    let suffix = glob.rsplit(GLOB_CHARACTERS).next().unwrap_or_default();
    (prefix.starts_with(start) || start.starts_with(prefix))
        && (suffix.ends_with(end) || end.ends_with(suffix))
}

/// True if the glob has a word that the name lacks, and that could be part of a person's name.
fn has_hidden_word(glob: &str, name: &str) -> bool {
    let readable_words = name_words(name);
    let mut words = name_words(glob).into_iter();
    words.any(|word| NameClass::of(&word) != NameClass::Thing && !readable_words.contains(&word))
}
