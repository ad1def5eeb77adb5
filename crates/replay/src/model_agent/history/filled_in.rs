//! Recognises the values that a program may have filled into its instructions: dates, times and ids.
//!
//! Such a value can be the same in all the selected runs, as the date is in one day's runs. Comparing
//! the runs then cannot tell it from the template.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Two sentences with this share of their words in common are versions of one sentence.
const MIN_LIKENESS: f64 = 0.6;

/// In English, German, French, Spanish, Italian, Portuguese and Dutch.
const MONTH: &str = "(?:jan(?:uary?|vier|eiro|uari)?|feb(?:ruary?|rero|braio|ruari)?|\
    mar(?:ch|s|zo|ço)?|apr(?:ile?)?|ma[yi]o?|jun(?:e|i|io|ho)?|jul(?:y|i|io|ho)?|aug(?:ust(?:us)?)?|\
    sep(?:t|tember|tembre|tiembre)?|oct(?:ober|obre|ubre)?|nov(?:ember|embre|iembre|embro)?|\
    dec(?:ember)?|märz|oktober|dezember|février|avril|juin|juillet|août|décembre|enero|abril|agosto|\
    diciembre|gennaio|maggio|giugno|luglio|settembre|ottobre|dicembre|fevereiro|setembro|outubro|\
    dezembro|maart|mei)";

static VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let day = "[0-9]{1,2}(?:st|nd|rd|th|er)?";
    let forms = [
        r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}".into(),
        r"[0-9]{1,2} ?[月월] ?[0-9]{1,2} ?[日일]".into(),
        format!(r"\b{day}\.? (?:of |de )?{MONTH}\b(?:\.?,? (?:de )?[0-9]{{4}})?"),
        format!(r"\b{MONTH}\.? (?:[0-9]{{4}}|{day})\b"),
        r"\b(?:today is|today:|weekday:|day:) (?:mon|tues|wednes|thurs|fri|satur|sun)day".into(),
        r"\byear(?: is|:) [0-9]{4}".into(),
        r"[0-9]{1,2}:[0-9]{2}|\b[0-9]{1,2} ?[ap]m\b".into(),
        // Ids: digits joined to letters, a long number, or whatever is called an id.
        r"\b[a-z][a-z_-]*[0-9][a-z_-]*[0-9][a-z_-]*[0-9][a-z0-9_-]*".into(),
        r"\b[0-9a-f]{8}-[0-9a-f-]{27}|\b[0-9a-f]{12,}\b|\b[0-9]{6,}\b".into(),
        r"(?:\b|_)id(?:(?: is)? [a-z_#-]*[0-9]| ?[:=] ?\S)[\w-]*|#[0-9]{3,}".to_owned(),
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).ok()
});

/// In order.
pub(super) fn find_values(text: &str) -> Vec<Range<usize>> {
    let matches = VALUE.iter().flat_map(|pattern| pattern.find_iter(text));
    matches.map(|found| found.range()).collect()
}

/// True if the sentence has a value, and none of the new sentences takes its place. One does so if
/// it has the same values, or nearly the same words.
pub(super) fn would_be_lost(sentence: &str, new_sentences: &[&str]) -> bool {
    let values = find_values(sentence);
    if values.is_empty() {
        return false;
    }
    let words = words_beside_values(sentence);
    let takes_its_place = |new: &&str| {
        let has_value = |value: &Range<usize>| new.contains(&sentence[value.clone()]);
        values.iter().all(has_value) || are_alike(&words, &words_beside_values(new))
    };
    !new_sentences.iter().any(takes_its_place)
}

fn words_beside_values(sentence: &str) -> HashSet<String> {
    let mut rest = sentence.to_owned();
    for value in find_values(sentence).into_iter().rev() {
        rest.replace_range(value, " ");
    }
    let words = rest.split(|character: char| !character.is_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn are_alike(left: &HashSet<String>, right: &HashSet<String>) -> bool {
    let common = left.intersection(right).count();
    common > 0 && 2.0 * common as f64 >= MIN_LIKENESS * (left.len() + right.len()) as f64
}
