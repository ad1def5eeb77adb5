//! Finds the keys of one word that are people's names, as in `{"Priya": 4, "Oyelaran": 3}`.
//!
//! A fixture must keep the keys that code reads, and those may be capitalised and in any language,
//! as in `{"Betrag": 5, "Datum": "…"}`. So the other keys of the map count too.

use crate::field;
use crate::raw::Raw;
use crate::vocabulary::NameClass;

/// A shorter key that no list has is an abbreviation, such as `Qty`.
const MIN_UNKNOWN_LETTERS: usize = 4;

pub(super) fn find_people_in_keys<'f>(fields: &[(&'f str, Raw<'_>)]) -> Vec<&'f str> {
    let mut people = Vec::new();
    let mut doubtful = Vec::new();
    let mut has_field_of_record = false;
    let mut value_types = Vec::new();
    for &(key, value) in fields {
        if !key.chars().all(char::is_alphabetic) {
            continue;
        }
        let class = NameClass::of(key);
        if class == NameClass::Given {
            people.push(key);
        } else if is_capitalised_word(key) {
            if class == NameClass::Thing || field::is_common_key(key) {
                has_field_of_record = true;
            } else {
                doubtful.push((key, class));
            }
            if !value.is_null() {
                value_types.push([value.is_text(), value.is_map(), value.is_list()]);
            }
        }
    }

    let has_known_person = !people.is_empty();
    let is_record = has_field_of_record || value_types.windows(2).any(|pair| pair[0] != pair[1]);
    for (key, class) in doubtful {
        if has_known_person || (!is_record && is_likely_name(key, class)) {
            people.push(key);
        }
    }
    people
}

fn is_capitalised_word(key: &str) -> bool {
    let mut letters = key.chars();
    letters.next().is_some_and(char::is_uppercase)
        && !letters.as_str().is_empty()
        && letters.all(char::is_lowercase)
}

fn is_likely_name(key: &str, class: NameClass) -> bool {
    match class {
        NameClass::Given => true,
        NameClass::GivenOrWord => !NameClass::is_usually_word(key),
        NameClass::Unknown => key.chars().count() >= MIN_UNKNOWN_LETTERS,
        NameClass::SurnameOrWord | NameClass::Thing => false,
    }
}
