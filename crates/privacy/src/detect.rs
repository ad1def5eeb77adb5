//! Finds personal data and secrets by their shape, wherever they appear in a text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::date::is_iso_date;
use crate::field::credential_words::is_remark;
use crate::memo::Memo;
use crate::pattern::constant_regex;
use crate::record_id::is_hex_record_id;

/// The reason that a value must not be stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SensitiveKind {
    Email,
    Phone,
    /// The number of a payment card or a bank account.
    Card,
    /// A name. It is not necessarily a person's, because products have a `name` field too.
    Name,
    /// Anything else that points to a person.
    Person,
    Secret,
    Url,
}

impl SensitiveKind {
    /// The word that a summary shows, such as `email` in `<email:8c1d40aa91f2>`.
    pub(crate) fn as_str(self) -> &'static str {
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

    /// Personal values are replaced by pseudonyms, and runs can be searched for them.
    pub(crate) fn is_personal(self) -> bool {
        !matches!(self, Self::Secret | Self::Url)
    }
}

/// A sensitive part of a text.
pub(crate) struct Detection {
    /// The range of bytes in the text.
    pub(crate) span: Range<usize>,
    pub(crate) kind: SensitiveKind,
}

struct Detector {
    /// `None` for a harmless shape that is listed only to stop a later detector from matching it.
    kind: Option<SensitiveKind>,
    pattern: &'static str,
}

/// An API key with a vendor's prefix, such as `sk-…`, `ghp_…` or `xoxb-…`.
pub(crate) const VENDOR_KEY_PATTERN: &str =
    r"(?-u)\b(?:[srp]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|whsec_|hf_)[\w-]{16,}";

/// An AWS access key, a Google API key or a JSON Web Token.
pub(crate) const CLOUD_KEY_PATTERN: &str =
    r"(?-u)\b(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w.-]{8,})";

/// If several detectors match at the same position, the first in this list wins.
const DETECTORS: &[Detector] = &[
    // A URL with any scheme: `https://example.com/a?b=c`.
    Detector {
        kind: Some(SensitiveKind::Url),
        pattern: r#"(?-u:\b)[a-z][a-z0-9+]{1,15}://[^\s"'<>]+"#,
    },
    // An email address in Latin letters. It has its own pattern so that the match does not take in
    // the surrounding text of a script without spaces, such as Chinese.
    Detector {
        kind: Some(SensitiveKind::Email),
        pattern: r"[\p{Latin}0-9_.%+'-]+(?:@|%40)[\p{Latin}0-9_-]+(?:\.[\p{Latin}0-9_-]+)+",
    },
    // An email address in any other script.
    Detector {
        kind: Some(SensitiveKind::Email),
        pattern: r"[[\w--\p{Latin}].%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+",
    },
    Detector {
        kind: Some(SensitiveKind::Secret),
        pattern: VENDOR_KEY_PATTERN,
    },
    Detector {
        kind: Some(SensitiveKind::Secret),
        pattern: CLOUD_KEY_PATTERN,
    },
    // The value of an `Authorization` header, or a PEM block.
    Detector {
        kind: Some(SensitiveKind::Secret),
        pattern: r"(?i-u:\b(?:bearer|basic) )[A-Za-z0-9_.~+/=-]{16,}|-----BEGIN [A-Z ]+-----[^-]*",
    },
    // A secret that follows its label: `password: hunter2`.
    Detector {
        kind: Some(SensitiveKind::Secret),
        pattern: r"(?i-u:\b(?:password|passwd|secret|api[_-]?key|access[_-]?token)(?: is | ?[=:] ?))\S+",
    },
    // A UUID, whose groups of digits could otherwise match as a card number.
    Detector {
        kind: None,
        pattern: r"(?i-u)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    },
    // A date with an optional time: `2024-05-17 15:00:00`.
    Detector {
        kind: None,
        pattern: r"(?-u)\b(?:19|20)\d\d-[01]\d-[0-3]\d(?:[T ][0-2]\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)?",
    },
    // A card number, in groups or unbroken: `4242 4242 4242 4242`.
    Detector {
        kind: Some(SensitiveKind::Card),
        pattern: r"(?-u)\b\d{4}[ -]\d{4,6}[ -]\d{4,5}(?:[ -]\d{1,7})?\b|\b(?:[2-6]\d{14,15}|62\d{17})\b",
    },
    // An IBAN: `GB33 BUKB 2020 1555 5555 55`.
    Detector {
        kind: Some(SensitiveKind::Card),
        pattern: r"(?-u)\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",
    },
    // An international or North American phone number: `+1-202-555-0143`, `(202) 555-0143`.
    Detector {
        kind: Some(SensitiveKind::Phone),
        pattern: r"(?-u)\+\d(?:[ ().-]{0,2}\d){6,14}|(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b",
    },
    // A national phone number with a leading zero: `020 7946 0958`.
    Detector {
        kind: Some(SensitiveKind::Phone),
        pattern: r"(?-u)\b0\d{1,4}[ -]\d{3,4}[ -]?\d{3,4}\b",
    },
    // The national ids of Britain, Spain, Italy and China, in that order.
    Detector {
        kind: Some(SensitiveKind::Person),
        pattern: r"(?-u)\b(?:[A-Z]{2}\d{6}[A-D]|[\dXYZ]\d{7}[A-Z]|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]|\d{17}X)\b",
    },
    // An IPv6 address, in full or shortened: `2001:db8::8a2e:370:7334`.
    Detector {
        kind: Some(SensitiveKind::Person),
        pattern: r"(?i-u)\b(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}\b|\b(?:[0-9a-f]{1,4}:){2,6}(?::[0-9a-f]{1,4}){1,5}\b",
    },
    // A US social security number, an IPv4 address, or an id made of a name: `ada_byron_1815`.
    Detector {
        kind: Some(SensitiveKind::Person),
        pattern: r"(?-u)\b\d{3}-\d\d-\d{4}\b|\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[a-z]{2,}[_.][a-z]{2,}[_.]?\d{3,}\b",
    },
];

/// All of the detectors in one expression, so that a text is searched in a single pass.
static COMBINED_DETECTORS: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives: Vec<_> = DETECTORS
        .iter()
        .map(|detector| format!("(?:{})", detector.pattern))
        .collect();
    constant_regex(&alternatives.join("|"))
});

/// One expression for each detector, used afterwards to tell which detector made a match.
static ANCHORED_DETECTORS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    DETECTORS
        .iter()
        .map(|detector| constant_regex(&format!("^(?:{})", detector.pattern)))
        .collect()
});

/// Returns every sensitive part of `text`, in order.
pub(crate) fn find_all(text: &str) -> impl Iterator<Item = Detection> {
    COMBINED_DETECTORS.find_iter(text).filter_map(|matched| {
        let kind = kind_of_match(matched.as_str())?;
        let span = matched.range();
        Some(Detection { span, kind })
    })
}

/// Returns `None` if the matched text turns out to be harmless.
fn kind_of_match(matched: &str) -> Option<SensitiveKind> {
    let is_complaint = matched
        .split_once(" is ")
        .is_some_and(|(label, word)| !label.contains(' ') && is_remark(word));
    if is_complaint || is_hex_record_id(matched) {
        return None;
    }
    for (detector, regex) in DETECTORS.iter().zip(ANCHORED_DETECTORS.iter()) {
        if regex.is_match(matched) {
            return detector.kind;
        }
    }
    // No detector matches the text without its surroundings, so make the cautious choice.
    Some(SensitiveKind::Person)
}

/// Classifies a short value that is sensitive or contains something sensitive.
pub(crate) fn classify(value: &str) -> Option<SensitiveKind> {
    thread_local!(static CACHE: Memo<Option<SensitiveKind>> = Memo::for_values());
    CACHE.with(|cache| cache.get(value, classify_uncached))
}

/// Classifies a number by its whole part alone, so that the sixteen decimal places of
/// `0.6666666666666666` are not taken for a card number.
pub(crate) fn classify_number(number: &str) -> Option<SensitiveKind> {
    match number.split_once('.') {
        Some((whole_part, _)) => classify(whole_part),
        None => classify(number),
    }
}

fn classify_uncached(value: &str) -> Option<SensitiveKind> {
    const MIN_BYTES: usize = "a@b.c".len();
    const MAX_BYTES: usize = 2048;
    if !(MIN_BYTES..=MAX_BYTES).contains(&value.len()) {
        return None;
    }
    let detection = find_all(value).next()?;
    let is_whole_value = detection.span.len() == value.trim().len();
    if detection.kind.is_personal() && !is_whole_value {
        // `write to a@b.co` is not an email address, but it must not be kept either.
        return Some(SensitiveKind::Person);
    }
    Some(detection.kind)
}

/// A cheap test that rules out most text, so that the detectors need not search that text.
pub(crate) fn may_be_personal(text: &str) -> bool {
    const MIN_DIGITS: usize = 7;
    let digit_count = text.bytes().filter(u8::is_ascii_digit).count();
    (digit_count >= MIN_DIGITS && !is_iso_date(text)) || text.contains('@')
}

#[cfg(test)]
mod tests {
    use super::SensitiveKind::*;
    use super::*;

    #[test]
    fn values_are_classified_by_shape() {
        let cases = [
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
        ];
        for (value, expected) in cases {
            assert_eq!(classify(value), expected, "{value}");
        }
    }
}
