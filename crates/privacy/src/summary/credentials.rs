//! Finds the credentials that neither their key nor their shape gives away, such as `AB1234`.
//!
//! Such a value would be kept as an id. But a field beside it, its tool or a sentence elsewhere in
//! the run may say what it is.

use std::sync::LazyLock;

use regex::Regex;

use super::location::Location;
use super::{MAX_SEARCHED_BYTES, Masking, Summariser};
use crate::date::is_iso_date;
use crate::detect::SensitiveKind;
use crate::name_style::name_words;
use crate::pattern::constant_regex;
use crate::raw::Raw;
use crate::reveal::{KeyStrength, find_credentials, is_too_common};

const MIN_CREDENTIAL_BYTES: usize = 4;
const MAX_LABEL_BYTES: usize = 64;
/// Keys that leave it to something else to say what they hold. The root has the empty key.
#[rustfmt::skip]
const VAGUE_KEYS: &[&str] = &[
    "", "Value", "content", "current", "data", "input", "new", "old", "result", "text", "value",
];
/// Keys that say what a vague key beside them holds, as in the calls that fill in a form.
#[rustfmt::skip]
const LABEL_KEYS: &[&str] = &[
    "Key", "Name", "element", "field", "key", "label", "locator", "name", "placeholder", "selector",
    "type",
];

/// Rules out most text at a fraction of the cost of [`find_credentials`].
static CUE: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r"(?i-u:pass(?:w|cod|phr|e\b)|pwd|secre|token|bearer|api[ _-]?key|\b(?:pin|otp)\b|mysql|curl ",
        r"|(?:access|door|login|recovery|security|unlock|verification)[ _-]code|://[!-.0-?A-~]+@",
        r"|kennwort|contrase|senha|wachtwoord)|[Пп]ароль|密码|パスワード|비밀번호",
    ))
});

impl Summariser<'_> {
    /// Learns the credentials that a text labels, such as a rationale or an error, so that they are
    /// masked where the run has them without a label.
    pub fn notice_credentials(&mut self, text: Raw<'_>) {
        for credential in find_labelled_codes(text.text().unwrap_or_default()) {
            self.remember_sensitive(credential, SensitiveKind::Secret, Masking::WholeValue);
        }
    }
}

/// The credentials in a text that have a digit. The others are not kept as ids anyway.
pub(super) fn find_labelled_codes(text: &str) -> Vec<&str> {
    let has_digit = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
    let may_have_label = ("pin=1234".len()..=MAX_SEARCHED_BYTES).contains(&text.len())
        && has_digit(text)
        && !is_iso_date(text);
    if !may_have_label || !CUE.is_match(text) {
        return Vec::new();
    }
    find_credentials(text)
        .into_iter()
        .map(|span| &text[span])
        .filter(|credential| has_digit(credential) && !is_too_common(credential))
        .collect()
}

/// True for `AB1234` in `{"label": "Password", "text": "AB1234"}`, or as the result of `get_secret`.
/// `text` has a digit, and its key names nothing sensitive.
pub(super) fn is_credential_by_surroundings(text: &str, location: &Location<'_>) -> bool {
    // A number under `pass` counts tests.
    if location.key == "pass" {
        return text.contains(char::is_alphabetic);
    }
    if !VAGUE_KEYS.contains(&location.key)
        || text.len() < MIN_CREDENTIAL_BYTES
        || text.contains(' ')
        || is_iso_date(text)
    {
        return false;
    }
    KeyStrength::of(location.tool) == KeyStrength::Certain
        || location.siblings().iter().any(|&(key, label)| {
            LABEL_KEYS.contains(&key) && label.text().is_some_and(names_credential)
        })
}

/// True for `API key`, `Password field` and `input[type=password]`.
fn names_credential(label: &str) -> bool {
    let is_certain = |key: &str| KeyStrength::of(key) == KeyStrength::Certain;
    label.len() <= MAX_LABEL_BYTES
        && (is_certain(label) || name_words(label).iter().any(|word| is_certain(word)))
}
