//! Tells the id of a record, such as `INV-20931`, from a value that may be made of a person's
//! name, such as `dana1984`. Summaries keep record ids, so a doubtful value is not a record id.

use crate::date::is_iso_date;

const MIN_ID_BYTES: usize = 2;
const MAX_ID_BYTES: usize = 48;
/// The shortest value that counts as an id when its key does not say that it is one.
const MIN_BYTES_WITHOUT_ID_KEY: usize = 5;
const SEPARATORS: [char; 4] = ['-', '_', ':', '.'];

/// Prefixes that payment and CRM systems give to the ids of people.
const PERSON_PREFIXES: &[&str] = &[
    "acct", "cus", "cust", "customer", "emp", "mem", "pat", "uid", "user", "usr",
];

/// Prefixes of credentials.
const SECRET_PREFIXES: &[&str] = &[
    "api", "key", "pk", "pw", "pwd", "rk", "sess", "sid", "sk", "tok",
];

/// Prefixes that name a kind of record, and are therefore known not to be a person's name.
const RECORD_PREFIXES: &[&str] = &[
    "batch", "bill", "booking", "call", "case", "ch", "charge", "claim", "event", "file", "inv",
    "invoice", "issue", "item", "ord", "order", "payment", "pi", "plan", "price", "prod",
    "product", "quote", "re", "refund", "request", "state", "task", "ticket", "tkt", "txn",
];

/// What the key of a field says about the value under it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeyHint {
    /// The key says that the value is an id, as `order_id` does.
    Id,
    Other,
}

/// True for a person's prefix followed by a part with a digit: `cus_8842QK`, but not `user_guide`.
pub(crate) fn is_person_id(value: &str) -> bool {
    if !has_prefix(value, PERSON_PREFIXES) || value.contains(' ') {
        return false;
    }
    let Some(second_part) = split_parts(value).nth(1) else {
        return false;
    };
    second_part.bytes().any(|byte| byte.is_ascii_digit())
}

/// True if the id starts with a kind of record, as `INV-20931` does, and so is not a person's id.
pub(crate) fn has_record_prefix(value: &str) -> bool {
    has_prefix(value, RECORD_PREFIXES)
}

/// True if the value has the size of a national id, a tax code or a passport number, and has no
/// prefix that marks it as something else. `X1234567` may be one, and `TR-1234567` is not.
pub(crate) fn may_be_national_id(value: &str) -> bool {
    let digit_count = value.bytes().filter(u8::is_ascii_digit).count();
    let has_letter_prefix = match value.split_once(['-', '_', ':']) {
        Some((prefix, _)) => prefix.bytes().all(|byte| byte.is_ascii_alphabetic()),
        None => false,
    };
    (8..=20).contains(&value.len())
        && digit_count >= 4
        && !value.starts_with('#')
        && !has_letter_prefix
}

/// True for a record's prefix followed by random hex, such as `ch_ffa3932173`.
///
/// This needs its own test because the letters of random hex sometimes come together, and then
/// the id has the same shape as a user name such as `li_ada19840512`.
pub(crate) fn is_hex_record_id(value: &str) -> bool {
    const MIN_HEX_DIGITS: usize = 8;
    let Some((_, hex)) = value.split_once(['-', '_']) else {
        return false;
    };
    hex.len() >= MIN_HEX_DIGITS
        && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !hex.bytes().all(|byte| byte.is_ascii_digit())
        && has_record_prefix(value)
}

/// True if a value with the shape of an id could as well be a password, as `Summer24x` could.
///
/// Hex, a code in capitals and a value with a prefix such as `ch_` are how programs write ids. A
/// short value that spells a word is doubtful even in those forms, unless the prefix is known.
pub(crate) fn may_be_password(value: &str) -> bool {
    const MIN_WORD_LETTERS: usize = 5;
    /// In a random id of this length, letters often come together by chance.
    const MIN_LONG_ID_BYTES: usize = 18;

    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    if has_record_prefix(value) || split_parts(value).all(is_hex) {
        return false;
    }
    let has_one_case =
        |text: &str| !text.contains(char::is_lowercase) || !text.contains(char::is_uppercase);
    let has_prefix = value.split_once(SEPARATORS).is_some_and(|(prefix, _)| {
        prefix.bytes().all(|byte| byte.is_ascii_alphabetic()) && has_one_case(prefix)
    });
    if !has_prefix && value.contains(char::is_lowercase) {
        return true;
    }
    value.len() < MIN_LONG_ID_BYTES
        && value
            .split(|letter: char| !letter.is_ascii_alphabetic())
            .any(|letters| letters.len() >= MIN_WORD_LETTERS && !is_hex(letters))
}

/// True for five to eight capital letters, such as the booking code `UHDAHF`.
pub(crate) fn is_letter_code(value: &str) -> bool {
    (5..=8).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// True if the value is the id of a record.
///
/// `INV-20931`, `HAT136` and `ch_3PqB94zDup` are ids under any key. Three more shapes are ids only
/// under a key that says so: digits alone (`5426915165`), capitals alone (`MDCLVA`), and a short
/// lower-case prefix with digits (`apr-311`).
pub(crate) fn is_record_id(value: &str, key_hint: KeyHint) -> bool {
    let under_id_key = key_hint == KeyHint::Id;
    if !(MIN_ID_BYTES..=MAX_ID_BYTES).contains(&value.len()) {
        return false;
    }
    if !under_id_key && !value.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        return false;
    }
    let Some(counts) = count_characters(value) else {
        return false;
    };
    if counts.digits == 0 {
        return under_id_key && is_letter_code(value);
    }
    if counts.uppercase == 0 && counts.lowercase == 0 {
        return under_id_key;
    }
    // The commonest shape is a few capitals and some digits, such as `HAT136`.
    if (1..=3).contains(&counts.uppercase) && counts.lowercase == 0 && counts.punctuation == 0 {
        return under_id_key || value.len() >= MIN_BYTES_WITHOUT_ID_KEY;
    }
    if is_iso_date(value) {
        return false;
    }
    // `key_1a2b3c4d5e6f` is a credential, but `KEY-1187` may be a ticket.
    if has_prefix(value, SECRET_PREFIXES) && counts.lowercase > 0 {
        return false;
    }

    let shape = IdShape {
        under_id_key,
        has_random_part: split_parts(value).any(looks_random) || is_hex_record_id(value),
    };
    for (index, part) in split_parts(value).enumerate() {
        if shape.part_may_be_name(part, index) {
            return false;
        }
    }
    if under_id_key {
        return true;
    }
    value.len() >= MIN_BYTES_WITHOUT_ID_KEY && (shape.has_random_part || counts.uppercase > 0)
}

#[derive(Default)]
struct CharacterCounts {
    digits: u32,
    uppercase: u32,
    lowercase: u32,
    punctuation: u32,
}

/// Returns `None` if the value has a character that ids do not use, such as a space.
fn count_characters(value: &str) -> Option<CharacterCounts> {
    let mut counts = CharacterCounts::default();
    for byte in value.bytes() {
        match byte {
            b'0'..=b'9' => counts.digits += 1,
            b'A'..=b'Z' => counts.uppercase += 1,
            b'a'..=b'z' => counts.lowercase += 1,
            b'-' | b'_' | b':' | b'.' | b'#' => counts.punctuation += 1,
            _ => return None,
        }
    }
    Some(counts)
}

/// The facts about a whole value that make each of its parts less likely to be a name.
struct IdShape {
    under_id_key: bool,
    has_random_part: bool,
}

impl IdShape {
    /// True if the part at `index` is a word that nothing explains, as in `Whitfield-1984`.
    fn part_may_be_name(&self, part: &str, index: usize) -> bool {
        let letters = part.trim_matches(|character: char| character.is_ascii_digit());
        let is_word = letters.len() > 1 && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
        if !is_word {
            return false;
        }
        // Random hex can spell a word by chance, as a UUID with the part `4bad` does.
        if self.has_random_part && letters.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return false;
        }
        // A few capitals are an abbreviation, as in `KB-1187`.
        let max_capitals = if self.under_id_key { 5 } else { 3 };
        if letters.len() <= max_capitals && letters.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return false;
        }
        let is_prefix = index == 0 && self.is_id_prefix(letters);
        !is_prefix
    }

    /// True for a known prefix such as `order`, and for any short prefix such as `apr` if the rest
    /// of the value or its key already suggests an id.
    fn is_id_prefix(&self, letters: &str) -> bool {
        if is_listed(letters, RECORD_PREFIXES) {
            return true;
        }
        letters.len() <= 3 && (self.under_id_key || self.has_random_part)
    }
}

/// True if the text switches between letters and digits at least twice. `3PqB94z` does, and
/// `dana1984` switches only once.
fn looks_random(part: &str) -> bool {
    let switches = part
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
        .count();
    switches >= 2
}

fn split_parts(value: &str) -> impl Iterator<Item = &str> {
    value.trim_start_matches('#').split(SEPARATORS)
}

fn has_prefix(value: &str, prefixes: &[&str]) -> bool {
    match value.split_once(SEPARATORS) {
        Some((prefix, _)) => is_listed(prefix, prefixes),
        None => false,
    }
}

fn is_listed(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinctive_shapes_are_record_ids_under_any_key() {
        let values = [
            "INV-20931",
            "KB-1187",
            "ch_ffa3932173",
            "ord_65742786ca",
            "ch_3PqB94zDup",
            "re_77TgH2m",
            "#W4860251",
            "HAT136",
            "H8Q05L",
            "60494115-84c3-4c3c-a5a4-6cdd1e033e8d",
        ];
        for value in values {
            assert!(is_record_id(value, KeyHint::Other), "{value}");
            assert!(is_record_id(value, KeyHint::Id), "{value}");
        }
    }

    #[test]
    fn plain_shapes_are_record_ids_only_under_an_id_key() {
        for value in ["MDCLVA", "5426915165", "apr-311", "order_12345", "A1"] {
            assert!(!is_record_id(value, KeyHint::Other), "{value}");
            assert!(is_record_id(value, KeyHint::Id), "{value}");
        }
    }

    #[test]
    fn names_credentials_and_dates_are_never_record_ids() {
        let values = [
            "li_ada19840512",
            "key_1a2b3c4d5e6f",
            "sess_a1b2c3",
            "ada_byron_1815",
            "ada_li_1815",
            "dana1984",
            "Whitfield-1984",
            "WHITFIELD1984",
            "dana.w84",
            "2024-05-17T10:00:00Z",
            "Dana",
        ];
        for value in values {
            assert!(!is_record_id(value, KeyHint::Other), "{value}");
            assert!(!is_record_id(value, KeyHint::Id), "{value}");
        }
    }

    #[test]
    fn a_person_id_has_a_known_prefix_and_a_digit() {
        assert!(is_person_id("cus_8842QK"));
        assert!(is_person_id("user-5521"));
        assert!(!is_person_id("user_guide"));
    }
}
