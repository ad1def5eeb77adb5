//! Tells whether a text holds the value of an argument, and so may be where the model got it.

use serde_json::Value;

use crate::judge::is_prose;
use crate::pasted::leaves_of;

pub(super) struct ArgumentValue {
    pub(super) argument: String,
    value: Value,
}

/// The ids, names and numbers in a call's arguments. A model writes prose itself.
pub(super) fn values_of(arguments: &Value) -> Vec<ArgumentValue> {
    let mut values = Vec::new();
    for (argument, value) in arguments.as_object().into_iter().flatten() {
        for leaf in leaves_of(value) {
            let is_name = leaf.as_str().is_some_and(|text| text.len() > 1);
            if leaf.is_number() || (is_name && !is_prose(leaf)) {
                values.push(ArgumentValue {
                    argument: argument.clone(),
                    value: leaf.clone(),
                });
            }
        }
    }
    values
}

impl ArgumentValue {
    /// True if the text has the value as a word of its own. A number may be written another way.
    pub(super) fn is_in(&self, text: &str) -> bool {
        if let Some(name) = self.value.as_str() {
            return text.match_indices(name).any(|(start, _)| {
                !text[..start].ends_with(char::is_alphanumeric)
                    && !text[start + name.len()..].starts_with(char::is_alphanumeric)
            });
        }
        let is_in_word = |character: char| character.is_alphanumeric() || ".-_".contains(character);
        text.split(|character| !is_in_word(character))
            .filter_map(|word| word.trim_end_matches('.').parse().ok())
            .any(|number: f64| Some(number) == self.value.as_f64())
    }
}
