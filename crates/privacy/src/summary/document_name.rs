//! Masks the name of a retrieved document, which is an id, a file name or a URL.
//!
//! Unlike a tool's name, it is data, and files are often named after people. So a word is kept only
//! if it is known not to be a name:
//!
//! ```text
//! faq/refund-policy-v2.md        faq/refund-policy-v2.md
//! hr/okafor-review.pdf           hr/<name:8c1d40aa91f2>-review.pdf
//! ```

use std::ops::Range;

use untaken_model::Text;

use super::line::{LineKind, MAX_LINE_BYTES};
use super::{Summariser, placeholder};
use crate::detect::SensitiveKind;
use crate::field;
use crate::ordinary::{is_also_a_name, is_ordinary_word};
use crate::raw::Raw;

/// The name by which the configuration's `safe` and `sensitive` refer to documents' names.
const FIELD_NAME: &str = "document_name";
/// A number of this many digits could be a phone number or a national id.
const MIN_PERSONAL_DIGITS: usize = 9;
/// Hex of this length with a digit in it is a generated id, and has no words.
const MIN_HEX_BYTES: usize = 4;
/// An abbreviation of up to this length is kept if a number follows it, as in `rfc-9110`.
const MAX_PREFIX_LETTERS: usize = 4;
/// A word of up to this length is an abbreviation, unless it is next to a name.
const MAX_ABBREVIATION_LETTERS: usize = 2;

/// Words of file names that the list of ordinary words lacks.
#[rustfmt::skip]
const FILE_WORDS: &[&str] = &[
    "adoc", "aspx", "docs", "docx", "epub", "faqs", "howto", "htm", "ipynb", "jpeg", "jsonl", "mdx",
    "odt", "onboarding", "pptx", "rst", "rtf", "tos", "troubleshooting", "txt", "www", "xls", "xlsx",
    "yml",
];

#[derive(Clone, Copy, PartialEq)]
enum WordKind {
    Ordinary,
    /// A name only if the word beside it is not ordinary either: `mark`, or `li`.
    Ambiguous,
    Unknown,
}

struct NameWord {
    span: Range<usize>,
    kind: WordKind,
}

impl Summariser<'_> {
    /// Returns `None` for a name that is missing.
    pub fn document_name(&self, name: Raw<'_>) -> Option<Text> {
        name.non_empty().with_text(|text| {
            let is_safe = self.rules.safe.matches(FIELD_NAME);
            if self.rules.sensitive.matches(FIELD_NAME) || (self.rules.strict && !is_safe) {
                let mut description = String::new();
                placeholder::write_description(self.keys, text, &mut description);
                return description.into();
            }

            let decoded = decode_percent_escapes(location_of(text));
            let masked = self.mask_text(&decoded, LineKind::Label, MAX_LINE_BYTES);
            if is_safe {
                return masked.text;
            }
            self.mask_possible_people(&masked.text)
        })
    }

    fn mask_possible_people(&self, name: &str) -> Text {
        let mut masks = self.find_possible_names(name);
        masks.extend(find_parts_about_people(name));
        masks.extend(find_long_numbers(name));
        for placeholder in placeholder::find_placeholders(name) {
            masks.retain(|mask| mask.end <= placeholder.start || placeholder.end <= mask.start);
        }
        masks.sort_by_key(|mask| (mask.start, usize::MAX - mask.end));

        let mut out = String::with_capacity(name.len());
        let mut position = 0;
        for mask in masks {
            if mask.start >= position {
                out.push_str(&name[position..mask.start]);
                let part = &name[mask.clone()];
                placeholder::write_sensitive(self.keys, part, SensitiveKind::Name, &mut out);
            }
            position = position.max(mask.end);
        }
        out.push_str(&name[position..]);
        out.into()
    }

    /// Finds each stretch of words that are not ordinary, except for a lone ambiguous word.
    fn find_possible_names(&self, name: &str) -> Vec<Range<usize>> {
        let placeholders: Vec<_> = placeholder::find_placeholders(name).collect();
        let mut words = Vec::new();
        for span in find_words(name) {
            if !placeholders.iter().any(|part| part.contains(&span.start)) {
                let kind = self.classify_word(name, &span);
                words.push(NameWord { span, kind });
            }
        }

        let continues_stretch = |left: &NameWord, right: &NameWord| {
            let between = &name[left.span.end..right.span.start];
            let is_extension = between == "." && right.span.end == name.len();
            left.kind != WordKind::Ordinary
                && right.kind != WordKind::Ordinary
                && matches!(between, "" | " " | "-" | "_" | "." | "+" | ", " | "'")
                && !(is_extension && right.kind == WordKind::Ambiguous)
        };
        let mut names = Vec::new();
        for stretch in words.chunk_by(continues_stretch) {
            let has_unknown_word = stretch.iter().any(|word| word.kind == WordKind::Unknown);
            if has_unknown_word || stretch.len() > 1 {
                names.push(stretch[0].span.start..stretch[stretch.len() - 1].span.end);
            }
        }
        names
    }

    fn classify_word(&self, name: &str, span: &Range<usize>) -> WordKind {
        let word = &name[span.clone()];
        let letter_count = word.chars().count();
        let after = name[span.end..].trim_start_matches(['-', '_']);
        let is_numbered = after.starts_with(|next: char| next.is_ascii_digit());
        // `ada-1984` is a person, and `ADR-12` is not. Only the case or the length tells them apart.
        let is_id_prefix = is_numbered
            && word.is_ascii()
            && (letter_count <= MAX_ABBREVIATION_LETTERS
                || (letter_count <= MAX_PREFIX_LETTERS && !word.contains(char::is_lowercase)));

        if is_id_prefix || self.is_developer_word(word) {
            WordKind::Ordinary
        } else if is_also_a_name(word) {
            WordKind::Ambiguous
        } else if is_ordinary_word(word) || Raw::from(word).among(FILE_WORDS).is_some() {
            WordKind::Ordinary
        } else if word.is_ascii() && letter_count <= MAX_ABBREVIATION_LETTERS {
            WordKind::Ambiguous
        } else {
            WordKind::Unknown
        }
    }
}

/// A URL's path names the document. Its query may hold anything, and is masked later. The host is
/// left out, unless there is no path.
fn location_of(name: &str) -> &str {
    let Some((_, after_scheme)) = name.split_once("://") else {
        return name;
    };
    match after_scheme.find('/') {
        Some(slash) if slash + 1 < after_scheme.len() => &after_scheme[slash..],
        _ => after_scheme,
    }
}

/// Decodes `%40` and the like, which would hide an address from the detectors.
fn decode_percent_escapes(text: &str) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    let mut pieces = text.split('%');
    bytes.extend_from_slice(pieces.next().unwrap_or_default().as_bytes());
    for piece in pieces {
        let escape = piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        bytes.push(escape.unwrap_or(b'%'));
        let rest = if escape.is_some() { &piece[2..] } else { piece };
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The ranges of the longest stretches of characters that pass `is_member`.
fn find_stretches(text: &str, is_member: impl Fn(char) -> bool) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for (start, character) in text.char_indices() {
        if !is_member(character) {
            continue;
        }
        let end = start + character.len_utf8();
        match stretches.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => stretches.push(start..end),
        }
    }
    stretches
}

/// Finds the words, which end at any other character and before the capital in `refundPolicy`. The
/// letters of a generated id such as `9f3cfade` are not words.
fn find_words(name: &str) -> Vec<Range<usize>> {
    let mut words: Vec<Range<usize>> = Vec::new();
    let is_uuid = Raw::from(name).is_uuid();
    for part in find_stretches(name, char::is_alphanumeric) {
        if is_uuid || is_generated_hex(&name[part.clone()]) {
            continue;
        }
        let mut previous = ' ';
        for (offset, character) in name[part.clone()].char_indices() {
            let start = part.start + offset;
            let end = start + character.len_utf8();
            let starts_word =
                !previous.is_alphabetic() || (previous.is_lowercase() && character.is_uppercase());
            previous = character;
            match words.last_mut() {
                _ if !character.is_alphabetic() => {}
                Some(word) if !starts_word => word.end = end,
                _ => words.push(start..end),
            }
        }
    }
    words
}

fn is_generated_hex(part: &str) -> bool {
    // `ada1984` is hex too, but generated hex goes back and forth between digits and letters.
    let has_letter_after_digit = part
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic());
    part.len() >= MIN_HEX_BYTES
        && has_letter_after_digit
        && part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Finds what is in a folder of people, such as `4471` in `customers/4471/notes.md`. A file that is
/// directly in such a folder may be a guide for them, so it is judged by its words.
fn find_parts_about_people(name: &str) -> Vec<Range<usize>> {
    let parts = find_stretches(name, |character| !matches!(character, '/' | '\\'));
    let mut found = Vec::new();
    for pair in parts.windows(2) {
        let folder = &name[pair[0].clone()];
        let part = &name[pair[1].clone()];
        let is_file = pair[1].end == name.len();
        let is_numbered = part.contains(|character: char| character.is_ascii_digit());
        if (!is_file || is_numbered) && (folder == "home" || field::is_keyed_by_people(folder)) {
            found.push(pair[1].clone());
        }
    }
    found
}

/// Digits that are part of a generated id are left out.
fn find_long_numbers(name: &str) -> Vec<Range<usize>> {
    if Raw::from(name).is_uuid() {
        return Vec::new();
    }
    let mut parts = find_stretches(name, char::is_alphanumeric);
    parts.retain(|part| {
        let text = &name[part.clone()];
        text.bytes().filter(u8::is_ascii_digit).count() >= MIN_PERSONAL_DIGITS
            && !is_generated_hex(text)
    });
    parts
}
