//! Finds the credentials in a text by their shape, in a URL, or after an English label in prose or in
//! JSON that is not parsed.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::credential_keys::{KeyStrength, is_opaque};
use crate::detect::{CLOUD_KEY_PATTERN, VENDOR_KEY_PATTERN};
use crate::field::credential_words::is_remark;
use crate::ordinary::is_ordinary_word;
use crate::pattern::constant_regex;

/// No label, credential or mask is shorter.
const MIN_TEXT_BYTES: usize = "pin=1".len();

pub(super) const MAX_KEY_BYTES: usize = 64;

static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let private_key =
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-[^-])*(?:-----END [A-Z ]+-----)?";
    constant_regex(&format!(
        "(?:{VENDOR_KEY_PATTERN})|(?:{CLOUD_KEY_PATTERN})|(?:{private_key})"
    ))
});

static AUTHORIZATION: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r"(?i-u)\b(?:bearer|basic) [a-z0-9_.~+/=-]{8,}"));

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"://[^\s/:@"'<>]*:[^\s/"'<>]+@"#));

/// The end of a key that may name a credential, and what separates it from its value.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r"(?i-u)(?:pass(?:word|wd|code|phrase)|pwd|secret|token|key|code|hash|pin|otp|cv[vc]|jwt",
        r"|auth(?:orization)?|cookie|credentials?|sig(?:nature)?)",
        r#"(?:\\*["']|\*\*)?(?: is:? | ?[=:](?:\*\*)? *)"#,
    ))
});

/// The ranges of bytes that are credentials. They may overlap.
pub(super) fn find_all(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if text.len() < MIN_TEXT_BYTES {
        return spans;
    }
    for matched in SHAPES.find_iter(text) {
        // `sk-learn-is-a-library` has the shape of a key.
        if matched.as_str().starts_with('-') || is_opaque(matched.as_str()) {
            spans.push(matched.range());
        }
    }
    for matched in AUTHORIZATION.find_iter(text) {
        if let Some((_, token)) = matched.as_str().split_once(' ')
            && token.split('/').any(is_opaque)
        {
            spans.push(matched.end() - token.len()..matched.end());
        }
    }
    for matched in URL_PASSWORD.find_iter(text) {
        if let Some((_, password)) = matched.as_str()[1..].split_once(':') {
            spans.push(matched.end() - password.len()..matched.end() - 1);
        }
    }

    let mut position = 0;
    while let Some(label) = LABEL.find_at(text, position) {
        position = label.end();
        let Some(labelled) = read_labelled_value(text, label.range()) else {
            continue;
        };
        // A value is read only once, which keeps the work linear.
        position = labelled.span.end;
        if labelled.is_credential {
            spans.push(labelled.span);
        }
    }
    spans
}

pub(super) struct LabelledValue {
    pub(super) span: Range<usize>,
    pub(super) is_credential: bool,
}

/// Returns `None` if the label's whole key names no credential.
fn read_labelled_value(text: &str, label: Range<usize>) -> Option<LabelledValue> {
    let strength = strength_of_label(text, &label);
    if strength == KeyStrength::None {
        return None;
    }

    Some(read_value(text, label.end, strength))
}

/// Reads the value that starts at `start`, after a label of this strength.
pub(super) fn read_value(text: &str, start: usize, strength: KeyStrength) -> LabelledValue {
    if let Some(span) = read_quoted(text, start) {
        let is_credential = strength.masks(&text[span.clone()]);
        return LabelledValue {
            span,
            is_credential,
        };
    }

    let rest = &text[start..];
    let is_in_query = text[..start].ends_with('=');
    let ends_value = |letter: char| {
        letter.is_whitespace()
            || "\"'`\\,;<>{}[]".contains(letter)
            || (is_in_query && letter == '&')
    };
    let length = rest.find(ends_value).unwrap_or(rest.len());
    let value = rest[..length].trim_end_matches(['.', ')', '?', ':']);
    let is_code =
        value.contains('(') || value.starts_with(['$', '=']) || rest[length..].starts_with('[');
    LabelledValue {
        span: start..start + value.len(),
        is_credential: strength.masks(value) && !is_code && !is_word(value),
    }
}

/// Returns what is between the quotes, if a quote opens at `start`. The quotes may be escaped.
pub(super) fn read_quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let unescaped = rest.trim_start_matches('\\');
    if !unescaped.starts_with(['"', '\'', '`']) {
        return None;
    }
    let quote = &rest[..=rest.len() - unescaped.len()];
    let start = start + quote.len();
    Some(start..start + quoted_value(&text[start..], quote).len())
}

pub(super) fn is_word(value: &str) -> bool {
    is_ordinary_word(value.trim_end_matches('!')) || is_remark(value)
}

fn strength_of_label(text: &str, label: &Range<usize>) -> KeyStrength {
    let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let bytes = text.as_bytes();
    let start_of_word = |end: usize| {
        let before = bytes[..end].iter().rev().take(MAX_KEY_BYTES);
        end - before.take_while(|byte| is_in_key(byte)).count()
    };
    let end = label.start
        + bytes[label.clone()]
            .iter()
            .take_while(|byte| is_in_key(byte))
            .count();
    let mut start = start_of_word(label.start);
    let key = &text[start..end];

    match text[..start].chars().next_back() {
        // Google's APIs take `?key=`.
        Some('?' | '&') if key == "key" => return KeyStrength::Likely,
        // In prose a key has spaces, as in `API key`.
        Some(' ') => start = start_of_word(start - 1),
        // In JSON that is not parsed, the `n` of an escaped line break is no part of the key.
        Some('\\') if start < label.start => start += 1,
        _ => {}
    }
    KeyStrength::of(&text[start..end])
}

/// The text up to the closing `quote`, or to the end of the line.
fn quoted_value<'t>(text: &'t str, quote: &str) -> &'t str {
    let mut letters = text.char_indices();
    while let Some((index, letter)) = letters.next() {
        if letter == '\n' || text[index..].starts_with(quote) {
            return &text[..index];
        }
        if letter == '\\' {
            letters.next();
        }
    }
    text
}
