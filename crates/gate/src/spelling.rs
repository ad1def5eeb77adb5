//! Recognises misspelt names.

use std::collections::BTreeSet;

use untaken_model::Text;

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];
/// A known name that is less similar than this, on a scale from 0 to 1, is not suggested.
const MIN_SIMILARITY: f64 = 0.4;
/// In a shorter name, one changed letter often makes a different word, so it is not a typo.
const MIN_BYTES_FOR_TYPO: usize = 5;

/// The known tool that was meant, if `typed` is unknown and one typo away from it. A user who does
/// mean the unknown name can write it as a glob.
pub fn correct_tool_name<'k>(typed: &str, known_tools: &'k BTreeSet<Text>) -> Option<&'k Text> {
    if typed.contains(GLOB_CHARACTERS) || known_tools.contains(typed) {
        return None;
    }
    known_tools.iter().find(|known| is_typo_of(typed, known))
}

/// True if `typed` is almost certainly meant to be `known`: the two differ only in case, in
/// separators, or by one edit. If `typed` is a comma-separated list, any item of it may match.
pub(crate) fn is_typo_of(typed: &str, known: &str) -> bool {
    let typed = normalise(typed);
    let known = normalise(known);
    let max_edits = usize::from(known.len() >= MIN_BYTES_FOR_TYPO);
    typed
        .split(',')
        .any(|item| strsim::osa_distance(item, &known) <= max_edits)
}

fn normalise(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

/// The known name that is most similar to `typed`, if any is similar enough. The last wins a tie.
pub(crate) fn nearest_name<'k>(
    typed: &str,
    known_names: impl IntoIterator<Item = &'k str>,
) -> Option<&'k str> {
    let typed = typed.to_lowercase();
    let mut nearest = None;
    let mut best_similarity = MIN_SIMILARITY;
    for name in known_names {
        let similarity = strsim::normalized_damerau_levenshtein(&typed, name);
        if similarity >= best_similarity {
            nearest = Some(name);
            best_similarity = similarity;
        }
    }
    nearest
}
