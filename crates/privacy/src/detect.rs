//! Finds personal data and secrets by their shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::memo::Memo;
use crate::record_id::is_hex_id;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Email,
    Phone,
    Card,
    /// A product has a `name` too, so this does not claim a person.
    Name,
    /// Anything else that points to a person.
    Person,
    Secret,
    Url,
}

impl Class {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Name => "name",
            Self::Person => "person",
            Self::Secret => "secret",
            Self::Url => "url",
        }
    }

    /// Such a value gets a pseudonym, and can be searched for.
    pub(crate) fn is_personal(self) -> bool {
        !matches!(self, Self::Secret | Self::Url)
    }
}

/// At one place the first pattern wins. `None` is a shape that a later pattern would mistake for its own.
const PATTERNS: &[(Option<Class>, &str)] = &[
    (
        Some(Class::Url),
        r#"(?-u:\b)[a-z][a-z0-9+]{1,15}://[^\s"'<>]+"#,
    ),
    // In Latin letters first, so that text in a script without spaces is not taken for a part of it.
    (
        Some(Class::Email),
        r"[\p{Latin}0-9_.%+'-]+(?:@|%40)[\p{Latin}0-9_-]+(?:\.[\p{Latin}0-9_-]+)+",
    ),
    (
        Some(Class::Email),
        r"[[\w--\p{Latin}].%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+",
    ),
    (
        Some(Class::Secret),
        r"(?-u)\b(?:[srp]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|whsec_|hf_)[\w-]{16,}",
    ),
    (
        Some(Class::Secret),
        r"(?-u)\b(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w.-]{8,})",
    ),
    (
        Some(Class::Secret),
        r"(?i-u:\b(?:bearer|basic) )[A-Za-z0-9_.~+/=-]{16,}|-----BEGIN [A-Z ]+-----[^-]*",
    ),
    (
        Some(Class::Secret),
        r"(?i-u:\b(?:password|passwd|secret|api[_-]?key|access[_-]?token)(?: is | ?[=:] ?))\S+",
    ),
    (
        None,
        r"(?i-u)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    ),
    (
        None,
        r"(?-u)\b(?:19|20)\d\d-[01]\d-[0-3]\d(?:[T ][0-2]\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)?",
    ),
    (
        Some(Class::Card),
        r"(?-u)\b\d{4}[ -]\d{4,6}[ -]\d{4,5}(?:[ -]\d{1,7})?\b|\b(?:[2-6]\d{14,15}|62\d{17})\b",
    ),
    (
        Some(Class::Card),
        r"(?-u)\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",
    ),
    (
        Some(Class::Phone),
        r"(?-u)\+\d(?:[ ().-]{0,2}\d){6,14}|(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b",
    ),
    (
        Some(Class::Phone),
        r"(?-u)\b0\d{1,4}[ -]\d{3,4}[ -]?\d{3,4}\b",
    ),
    // The national ids of Britain, Spain, Italy and China.
    (
        Some(Class::Person),
        r"(?-u)\b(?:[A-Z]{2}\d{6}[A-D]|[\dXYZ]\d{7}[A-Z]|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]|\d{17}X)\b",
    ),
    // IPv6.
    (
        Some(Class::Person),
        r"(?i-u)\b(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}\b|\b(?:[0-9a-f]{1,4}:){2,6}(?::[0-9a-f]{1,4}){1,5}\b",
    ),
    // A US social security number, an IPv4 address, and an id made of a name.
    (
        Some(Class::Person),
        r"(?-u)\b\d{3}-\d\d-\d{4}\b|\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[a-z]{2,}[_.][a-z]{2,}[_.]?\d{3,}\b",
    ),
];

#[expect(
    clippy::expect_used,
    reason = "the patterns are constants, and the tests compile each"
)]
pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static ANY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        &PATTERNS
            .iter()
            .map(|(_, pattern)| format!("(?:{pattern})"))
            .collect::<Vec<_>>()
            .join("|"),
    )
});

static EACH: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    PATTERNS
        .iter()
        .map(|(_, pattern)| regex(&format!("^(?:{pattern})")))
        .collect()
});

/// Every sensitive stretch of `text`, in order.
pub(crate) fn find(text: &str) -> impl Iterator<Item = (Range<usize>, Class)> {
    ANY.find_iter(text)
        .filter(|found| !is_hex_id(found.as_str()))
        .filter_map(|found| {
            let pattern = EACH
                .iter()
                .position(|pattern| pattern.is_match(found.as_str()));
            Some((
                found.range(),
                pattern.map_or(Some(Class::Person), |index| PATTERNS[index].0)?,
            ))
        })
}

/// The class of a short value that is, or holds, something sensitive.
pub(crate) fn classify(value: &str) -> Option<Class> {
    thread_local!(static CLASSES: Memo<Option<Class>> = Memo::default());
    CLASSES.with(|classes| classes.get(value, class_of))
}

/// The sixteen places of a float are no card.
pub(crate) fn classify_number(number: &str) -> Option<Class> {
    classify(number.split_once('.').map_or(number, |(whole, _)| whole))
}

fn class_of(value: &str) -> Option<Class> {
    const SHORTEST: usize = "a@b.c".len();
    const LONGEST: usize = 2048;
    let (span, class) = (SHORTEST..=LONGEST)
        .contains(&value.len())
        .then(|| find(value).next())??;
    // Text with a detail inside it is not that detail, but must not be kept either.
    Some(
        if span.len() == value.trim().len() || !class.is_personal() {
            class
        } else {
            Class::Person
        },
    )
}

/// A quick test that most text fails, to spare it the search for personal details.
pub(crate) fn may_be_personal(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    (digits >= 7 && !is_date(text)) || text.contains('@')
}

pub(crate) fn is_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-', b'0' | b'1', _, b'-', b'0'..=b'3', _, time @ ..]
        if time.len() <= 22 && time.iter().all(|byte| b"0123456789T :.+-Z".contains(byte)))
}

#[cfg(test)]
mod tests {
    use super::Class::*;
    use super::*;

    #[test]
    fn values_are_classified_by_shape() {
        for (value, expected) in [
            ("zoë.k+x@example.co.uk", Some(Email)),
            ("+1-202-555-0143", Some(Phone)),
            ("(202) 555-0143", Some(Phone)),
            ("020 7946 0958", Some(Phone)),
            ("4242 4242 4242 4242", Some(Card)),
            ("4242424242424242", Some(Card)),
            ("6205500000001234560", Some(Card)),
            ("1.4111111111111111", Some(Person)),
            ("GB33 BUKB 2020 1555 5555 55", Some(Card)),
            ("078-05-1120", Some(Person)),
            ("2001:db8::8a2e:370:7334", Some(Person)),
            ("ada_byron_1815", Some(Person)),
            ("sk-proj-abcdefghijklmnop1234", Some(Secret)),
            ("AKIAIOSFODNN7EXAMPLE", Some(Secret)),
            ("Bearer abcdefghijklmnop.qrs", Some(Secret)),
            ("https://example.com/u?mail=a@b.co", Some(Url)),
            ("INV-20931", None),
            ("ch_ffa3932173", None),
            ("li_ada19840512", Some(Person)),
            ("2024-05-17 15:00:00", None),
            ("12345678-1234-1234-1234-123456789012", None),
            ("8,000 ms against 5000", None),
        ] {
            assert_eq!(classify(value), expected, "{value}");
        }
    }
}
