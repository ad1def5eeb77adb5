//! Makes up a value with the same shape as a sensitive value, for use in a replay fixture.
//!
//! A look-alike has letters, capitals, digits and punctuation in the same places as the original.
//! Its characters are chosen by a keyed hash, so the same word always gets the same look-alike.

use crate::date::is_iso_date;
use crate::detect::SensitiveKind;
use crate::keys::Keys;

/// These words say nothing about a person, and a value may not parse without them.
const STRUCTURAL_WORDS: &[&str] = &[
    "com", "org", "net", "edu", "gov", "http", "https", "www", "bearer", "basic",
];

// Consonants and vowels alternate in a look-alike, so that it can be pronounced.
const CONSONANTS: &[u8] = b"bdfgklmnprstvz";
const VOWELS: &[u8] = b"aeiou";

pub(super) fn make_look_alike(keys: &Keys, value: &str, kind: SensitiveKind) -> String {
    if value.len() == "YYYY-MM-DD".len() && is_iso_date(value) {
        return date_look_alike(keys, value);
    }

    let characters: Vec<char> = value.chars().collect();
    let mut look_alike = String::new();
    for word in characters.chunk_by(|&left, &right| are_in_same_word(left, right)) {
        write_word_look_alike(keys, word, &mut look_alike);
    }

    // An IBAN starts with letters, and does not use the Luhn check.
    if kind == SensitiveKind::Card && !look_alike.starts_with(char::is_alphabetic) {
        set_luhn_check_digit(&mut look_alike);
    }
    look_alike
}

/// Returns a valid date in the same decade as `date`.
fn date_look_alike(keys: &Keys, date: &str) -> String {
    const YEARS: u64 = 10;
    const MONTHS: u64 = 12;
    /// Every month has at least this many days.
    const DAYS: u64 = 28;

    let decade = &date[..3];
    let hash = keys.hash(date).unsigned_abs();
    let year = hash % YEARS;
    let month = hash / YEARS % MONTHS + 1;
    let day = hash / (YEARS * MONTHS) % DAYS + 1;
    format!("{decade}{year}-{month:02}-{day:02}")
}

/// Here a word is a stretch of letters, a stretch of digits, or a stretch of other characters.
fn are_in_same_word(left: char, right: char) -> bool {
    left.is_alphabetic() == right.is_alphabetic() && left.is_ascii_digit() == right.is_ascii_digit()
}

fn write_word_look_alike(keys: &Keys, word: &[char], out: &mut String) {
    let lowercase_word: String = word
        .iter()
        .flat_map(|character| character.to_lowercase())
        .collect();
    if STRUCTURAL_WORDS.contains(&lowercase_word.as_str()) {
        out.extend(word);
        return;
    }

    for (index, &original) in word.iter().enumerate() {
        let Some(choices) = replacement_choices(word, index) else {
            out.push(original);
            continue;
        };
        let hash = keys
            .hash(&format!("{lowercase_word}x{index}"))
            .unsigned_abs();
        let replacement = char::from(choices[hash as usize % choices.len()]);
        if original.is_uppercase() {
            out.push(replacement.to_ascii_uppercase());
        } else {
            out.push(replacement);
        }
    }
}

/// Returns the characters that may replace `word[index]`, or `None` if that character must stay.
fn replacement_choices(word: &[char], index: usize) -> Option<&'static [u8]> {
    let is_first = index == 0;
    match word[index] {
        // A number keeps its length, so it starts with a zero only if the original does.
        '0' if is_first => Some(b"0"),
        // Three digits may be a part of an IP address, which must stay under 256.
        '1'..='9' if is_first && word.len() == 3 => Some(b"1"),
        '1'..='9' if is_first => Some(b"123456789"),
        '0'..='9' => Some(b"0123456789"),
        character if !character.is_alphabetic() => None,
        _ if index.is_multiple_of(2) => Some(CONSONANTS),
        _ => Some(VOWELS),
    }
}

/// Replaces the last digit of a card number so that the number passes the Luhn check.
fn set_luhn_check_digit(number: &mut String) {
    let digits_from_end = number
        .chars()
        .rev()
        .filter_map(|character| character.to_digit(10));
    let mut sum = 0;
    for (index, digit) in digits_from_end.skip(1).enumerate() {
        // Every second digit is doubled, starting with the one next to the check digit.
        let weighted = if index.is_multiple_of(2) {
            2 * digit
        } else {
            digit
        };
        sum += weighted / 10 + weighted % 10;
    }

    let check_digit = (10 - sum % 10) % 10;
    number.pop();
    number.extend(char::from_digit(check_digit, 10));
}
