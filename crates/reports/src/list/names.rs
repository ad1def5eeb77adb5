//! The names that a filter can take, and suggestions for one that no run has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::Text;

use super::RunFilter;

const MAX_SUGGESTIONS: usize = 5;

/// From 0, for names with nothing in common, to 1 for equal ones.
const MIN_SIMILARITY: f64 = 0.6;

/// The names that the hot tier's runs have, the commonest first.
#[derive(Debug, Default)]
pub struct FilterNames {
    pub workflows: Vec<Text>,
    pub actions: Vec<Text>,
    pub labels: Vec<Text>,
}

/// A name in a filter that no run has.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnknownName {
    /// The filter's parameter: `workflow`, `action` or `label`.
    pub parameter: String,
    pub given: String,
    /// The most similar names or, if none is similar, the commonest.
    pub suggestions: Vec<Text>,
    pub are_similar: bool,
}

impl FilterNames {
    /// How many names of each kind are listed.
    pub const MAX_NAMES: usize = 2000;

    pub fn find_unknown(&self, filter: &RunFilter) -> Vec<UnknownName> {
        let label = filter.label.as_deref().map(str::to_lowercase);
        // With a policy outcome, the name may be that of a decision.
        let action = match filter.policy_outcome {
            Some(_) => None,
            None => filter.action.as_deref(),
        };

        let mut unknown = Vec::new();
        unknown.extend(check_name(
            "workflow",
            filter.workflow.as_deref(),
            &self.workflows,
        ));
        unknown.extend(check_name("action", action, &self.actions));
        unknown.extend(check_name("label", label.as_deref(), &self.labels));
        unknown
    }
}

fn check_name(parameter: &str, given: Option<&str>, known: &[Text]) -> Option<UnknownName> {
    let given = given?;
    let may_be_unlisted = known.len() >= FilterNames::MAX_NAMES;
    if may_be_unlisted || known.iter().any(|name| name == given) {
        return None;
    }
    let mut suggestions = known.to_vec();
    suggestions.retain(|name| similarity(given, name) >= MIN_SIMILARITY);
    suggestions.sort_by(|left, right| similarity(given, right).total_cmp(&similarity(given, left)));

    let are_similar = !suggestions.is_empty();
    if !are_similar {
        suggestions = known.to_vec();
    }
    suggestions.truncate(MAX_SUGGESTIONS);
    Some(UnknownName {
        parameter: parameter.into(),
        given: given.into(),
        suggestions,
        are_similar,
    })
}

/// Case and punctuation do not count, and a name is similar to any part of it.
fn similarity(given: &str, name: &str) -> f64 {
    let given = letters(given);
    let name = letters(name);
    if given.is_empty() || given.len() > 2 * name.len() {
        return 0.0;
    }
    let by_spelling = strsim::normalized_damerau_levenshtein(&given, &name);
    if name.contains(&given) {
        return by_spelling.max(MIN_SIMILARITY);
    }
    by_spelling
}

fn letters(name: &str) -> String {
    let mut letters = name.to_lowercase();
    letters.retain(char::is_alphanumeric);
    letters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_gets_the_similar_names_or_else_the_commonest() {
        let known = ["get_user", "cancel_reservation", "book_reservation"].map(Text::from);
        let cases = [
            ("Get User", "get_user", true),
            ("get_usr", "get_user", true),
            ("cancel", "cancel_reservation", true),
            ("reservation", "book_reservation cancel_reservation", true),
            (
                "refund",
                "get_user cancel_reservation book_reservation",
                false,
            ),
        ];
        for (given, expected, are_similar) in cases {
            let unknown = check_name("action", Some(given), &known).unwrap();
            assert_eq!(unknown.suggestions.join(" "), expected);
            assert_eq!(unknown.are_similar, are_similar, "{given}");
        }
        assert_eq!(check_name("action", Some("get_user"), &known), None);
    }
}
