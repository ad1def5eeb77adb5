//! Ordinary vocabulary: the words that are no one's name. The lists are model-written.

use std::sync::LazyLock;

use foldhash::HashSet;
use untaken_model::Text;

static ORDINARY: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("ordinary.txt").split_whitespace().collect());
static ALSO_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("also_names.txt").split_whitespace().collect());

const PREFIXES: &[&str] = &["un", "re", "pre", "non", "sub", "auto"];
const SUFFIXES: &[&str] = &[
    "s", "es", "ed", "ing", "ly", "er", "est", "ment", "ness", "able", "ion",
];
/// Shorter stems would make words of names: `Ted` is not `t` and `-ed`.
const SHORTEST_STEM: usize = 3;

/// In any case, and with any common prefix or ending.
pub(crate) fn is_ordinary(word: &str) -> bool {
    let word = Text::from_str_to_lowercase(word);
    if is_inflected(&word, 2) {
        return true;
    }
    let mut stems = PREFIXES
        .iter()
        .filter_map(|prefix| word.strip_prefix(prefix));
    stems.any(|stem| stem.len() > SHORTEST_STEM && is_inflected(stem, 2))
}

/// Whether an ordinary word is a common name too, as `Mark` and `Baker` are.
pub(crate) fn is_also_a_name(word: &str) -> bool {
    ALSO_NAMES.contains(Text::from_str_to_lowercase(word).as_str())
}

/// Whether it is a listed word with up to this many endings.
fn is_inflected(word: &str, endings: u8) -> bool {
    if ORDINARY.contains(word) {
        return true;
    }
    if endings == 0 {
        return false;
    }
    for suffix in SUFFIXES {
        let Some(stem) = word
            .strip_suffix(suffix)
            .filter(|stem| stem.len() >= SHORTEST_STEM - 1)
        else {
            continue;
        };
        if stem.len() >= SHORTEST_STEM && is_inflected(stem, endings - 1) {
            return true;
        }
        if *suffix != "s" && respellings(stem).any(|base| ORDINARY.contains(base.as_str())) {
            return true;
        }
    }
    false
}

/// What a stem may have been before its ending: `us` from `use`, `tri` from `try`, `shipp` from `ship`.
fn respellings(stem: &str) -> impl Iterator<Item = Text> {
    let with_e = Text::from_iter([stem, "e"]);
    let with_y = stem
        .strip_suffix('i')
        .map(|start| Text::from_iter([start, "y"]));
    let undoubled = match stem.as_bytes() {
        [_, _, .., before, last] if before == last && last.is_ascii() => {
            Some(Text::new(&stem[..stem.len() - 1]))
        }
        _ => None,
    };
    [Some(with_e), with_y, undoubled].into_iter().flatten()
}
