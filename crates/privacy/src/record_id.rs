//! Tells the id of a record, which is kept, from anything that might be made of a name.

const LONGEST: usize = 48;

/// Prefixes that payment and CRM systems give to people.
const PERSON_PREFIXES: &[&str] = &[
    "acct", "cus", "cust", "customer", "emp", "mem", "pat", "uid", "user", "usr",
];

/// Prefixes of credentials.
const SECRET_PREFIXES: &[&str] = &[
    "api", "key", "pk", "pw", "pwd", "rk", "sess", "sid", "sk", "tok",
];

/// Prefixes that are words, and known not to be names.
const RECORD_PREFIXES: &[&str] = &[
    "batch", "bill", "booking", "call", "case", "ch", "charge", "claim", "event", "file", "inv",
    "invoice", "issue", "item", "ord", "order", "payment", "pi", "plan", "price", "prod",
    "product", "quote", "re", "refund", "request", "state", "task", "ticket", "tkt", "txn",
];

fn segments(value: &str) -> impl Iterator<Item = &str> {
    value.trim_start_matches('#').split(['-', '_', ':', '.'])
}

fn has_prefix(value: &str, prefixes: &[&str]) -> bool {
    value
        .split_once(['-', '_', ':', '.'])
        .is_some_and(|(prefix, _)| prefixes.iter().any(|it| it.eq_ignore_ascii_case(prefix)))
}

pub(crate) fn is_person_id(value: &str) -> bool {
    let is_numbered = || {
        segments(value)
            .nth(1)
            .is_some_and(|rest| rest.bytes().any(|byte| byte.is_ascii_digit()))
    };
    has_prefix(value, PERSON_PREFIXES) && !value.contains(' ') && is_numbered()
}

/// Whether the id says for itself that it is not a person's, as `INV-20931` does.
pub(crate) fn names_its_record(value: &str) -> bool {
    has_prefix(value, RECORD_PREFIXES)
}

/// Whether it has the size of a national id, a tax code or a passport's number, and no prefix that says otherwise.
pub(crate) fn may_be_national_id(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let has_prefix = value.starts_with('#')
        || value
            .split_once(['-', '_', ':'])
            .is_some_and(|(prefix, _)| prefix.bytes().all(|it| it.is_ascii_alphabetic()));
    (8..=20).contains(&value.len()) && digits >= 4 && !has_prefix
}

/// Such as `ch_ffa3932173`. Random hex sometimes has its letters together, as a name does.
pub(crate) fn is_hex_id(value: &str) -> bool {
    let is_hex = |it: &str| {
        it.bytes().all(|it| it.is_ascii_hexdigit()) && !it.bytes().all(|it| it.is_ascii_digit())
    };
    value
        .split_once(['-', '_'])
        .is_some_and(|(_, rest)| rest.len() >= 8 && is_hex(rest))
        && names_its_record(value)
}

/// `under_id_key` lets through the shapes that are ids only where the field's name says so: digits alone, capitals
/// alone, and a short lower-case prefix with digits.
pub(crate) fn is_record_id(value: &str, under_id_key: bool) -> bool {
    let all = |text: &str, test: fn(&u8) -> bool| text.as_bytes().iter().all(test);
    if !(2..=LONGEST).contains(&value.len()) {
        return false;
    }
    if !under_id_key && value.bytes().all(|byte| !byte.is_ascii_alphabetic()) {
        return false;
    }
    let (mut digits, mut capitals, mut small, mut marks) = (0, 0, 0, 0);
    for byte in value.bytes() {
        match byte {
            b'0'..=b'9' => digits += 1,
            b'A'..=b'Z' => capitals += 1,
            b'a'..=b'z' => small += 1,
            b'-' | b'_' | b':' | b'.' | b'#' => marks += 1,
            _ => return false,
        }
    }
    match (digits, capitals, small, marks) {
        (0, ..) => return under_id_key && (5..=8).contains(&capitals) && capitals == value.len(),
        (_, 0, 0, _) => return under_id_key,
        // The commonest shape, such as `HAT136`.
        (_, 1..=3, 0, 0) => return under_id_key || value.len() >= 5,
        _ => {}
    }
    if crate::detect::is_date(value) || has_prefix(value, SECRET_PREFIXES) && small > 0 {
        return false;
    }
    let has_random_part = segments(value).any(looks_random) || is_hex_id(value);
    segments(value).enumerate().all(|(index, segment)| {
        let letters = segment.trim_matches(|character: char| character.is_ascii_digit());
        let is_word = letters.len() > 1 && all(letters, u8::is_ascii_alphabetic);
        let is_hex = has_random_part && all(letters, u8::is_ascii_hexdigit);
        let is_code = all(letters, u8::is_ascii_uppercase)
            && (letters.len() <= 3 || under_id_key && letters.len() <= 5);
        let is_prefix = index == 0
            && (RECORD_PREFIXES
                .iter()
                .any(|known| known.eq_ignore_ascii_case(letters))
                || letters.len() <= 3 && (under_id_key || has_random_part));
        !is_word || is_hex || is_code || is_prefix
    }) && (under_id_key || value.len() >= 5 && (has_random_part || capitals > 0))
}

/// Letters and digits take turns, as they do not in `dana1984`.
fn looks_random(segment: &str) -> bool {
    segment
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
        .count()
        >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_told_from_names() {
        let anywhere = "INV-20931 KB-1187 ch_ffa3932173 ord_65742786ca ch_3PqB94zDup re_77TgH2m #W4860251 HAT136 H8Q05L 60494115-84c3-4c3c-a5a4-6cdd1e033e8d";
        let under_an_id_key = "MDCLVA 5426915165 apr-311 order_12345 A1";
        let nowhere = "li_ada19840512 key_1a2b3c4d5e6f sess_a1b2c3 ada_byron_1815 ada_li_1815 dana1984 Whitfield-1984 WHITFIELD1984 dana.w84 2024-05-17T10:00:00Z Dana";
        for (values, expected) in [
            (anywhere, [true, true]),
            (under_an_id_key, [false, true]),
            (nowhere, [false, false]),
        ] {
            for value in values.split(' ') {
                assert_eq!(
                    [is_record_id(value, false), is_record_id(value, true)],
                    expected,
                    "{value}"
                );
            }
        }
        assert!(
            is_person_id("cus_8842QK") && is_person_id("user-5521") && !is_person_id("user_guide")
        );
    }
}
