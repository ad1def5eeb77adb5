//! Masks text that a person or a model wrote to be read, such as a rationale.
//!
//! Unlike a value, such a line is kept by default, and only its sensitive parts are replaced. For
//! example, `mail ada@example.com today` becomes `mail <email:8c1d40aa91f2> today`.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use untaken_model::Text;

use super::{Summariser, placeholder};
use crate::detect::{self, Detection, SensitiveKind};
use crate::field::{self, FieldKind};
use crate::memo::Memo;
use crate::pattern::constant_regex;
use crate::prose;
use crate::raw::Raw;
use crate::record_id::is_person_id;
use crate::reveal::find_credentials;
use crate::words::{Split, Words};

/// The limit on the length of a rationale, and of every name and label.
pub(super) const MAX_LINE_BYTES: usize = 200;
/// How far past the limit a line is searched, so that a sensitive value that starts before the
/// limit and ends after it is still recognised.
const LOOK_AHEAD_BYTES: usize = 7 * MAX_LINE_BYTES;
const ELLIPSIS: char = '…';

/// What a line is. This decides how much of it is masked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineKind {
    /// A name, a reference or a version. Detected values and learnt values are masked.
    Label,
    /// A name from code. The people whom it is about are masked too.
    Name,
    /// A span's name of several words. People's names, streets and birth dates are masked too.
    Title,
    /// A sentence. Long numbers are masked as well as everything else.
    Prose,
}

/// A line of text with its sensitive parts replaced by placeholders.
pub struct Line {
    pub text: Text,
    /// True if the line was over the limit, and so ends with an ellipsis.
    pub was_cut: bool,
}

/// A part of a line that must be replaced by a placeholder.
struct Mask {
    span: Range<usize>,
    kind: SensitiveKind,
    /// If the part was learnt elsewhere in the run, this is the hash of the learnt value. With it,
    /// `Whitfield` gets the same pseudonym as `Dana Whitfield`.
    learnt_hash: Option<i64>,
}

impl Mask {
    fn new(span: Range<usize>, kind: SensitiveKind) -> Self {
        Self {
            span,
            kind,
            learnt_hash: None,
        }
    }

    fn is_inside(&self, outer: &Range<usize>) -> bool {
        outer.start <= self.span.start && self.span.end <= outer.end
    }
}

impl Summariser<'_> {
    /// Masks a rationale, a state summary or similar text, and shortens it to one line.
    pub fn line(&self, line: Raw<'_>) -> Option<Line> {
        line.non_empty()
            .with_text(|text| self.mask_text(text, LineKind::Prose, MAX_LINE_BYTES))
    }

    /// Masks a line that was stored under earlier rules. It is not shortened a second time.
    pub fn stored_line(&self, line: &str) -> Text {
        self.mask_text(line, LineKind::Prose, line.len()).text
    }

    /// `max_bytes` applies to the text before it is masked. Placeholders are often longer than the
    /// values that they replace, and that must not cause a line to lose its ending.
    pub(super) fn mask_text(&self, text: &str, kind: LineKind, max_bytes: usize) -> Line {
        let text = text.trim();
        let was_cut = text.len() > max_bytes;
        let end = if was_cut {
            text.floor_char_boundary(max_bytes - ELLIPSIS.len_utf8())
        } else {
            text.len()
        };
        let searched_text = &text[..text.floor_char_boundary(end + LOOK_AHEAD_BYTES)];
        let masks = self.find_masks(searched_text, kind);
        let masked = self.apply_masks(searched_text, end, &masks);

        let mut one_line: Text = masked.chars().map(replace_control_with_space).collect();
        if was_cut {
            one_line.push(ELLIPSIS);
        }
        Line {
            text: one_line,
            was_cut,
        }
    }

    /// Returns `text[..end]` with a placeholder for each mask. Masks that overlap share the
    /// placeholder of the first.
    fn apply_masks(&self, text: &str, end: usize, masks: &[Mask]) -> String {
        let mut out = String::with_capacity(end);
        let mut position = 0;
        for mask in masks {
            if mask.span.start >= end {
                break;
            }
            if mask.span.start >= position {
                out.push_str(&text[position..mask.span.start]);
                self.write_mask(text, mask, &mut out);
            }
            position = position.max(mask.span.end);
        }
        if position < end {
            out.push_str(&text[position..end]);
        }
        out
    }

    fn write_mask(&self, text: &str, mask: &Mask, out: &mut String) {
        if let Some(hash) = mask.learnt_hash
            && mask.kind.is_personal()
        {
            placeholder::write_pseudonym(mask.kind, hash, out);
        } else {
            placeholder::write_sensitive(self.keys, &text[mask.span.clone()], mask.kind, out);
        }
    }

    /// Returns the masks in order of their start, and the longest first if several start together.
    /// Masks with the same span stay in the order in which they are found here.
    fn find_masks(&self, text: &str, line_kind: LineKind) -> Vec<Mask> {
        let mut masks = Vec::new();
        // These come first, so that their pseudonyms do not depend on the rest of the run.
        if matches!(line_kind, LineKind::Name | LineKind::Title) {
            for span in self.find_full_names_to_mask(text) {
                masks.push(Mask::new(span, SensitiveKind::Name));
            }
        }
        for detection in find_by_shape_or_key(text) {
            masks.push(Mask::new(detection.span, detection.kind));
        }
        self.sensitive_values
            .scan(text, Split::Fine, |span, value| {
                masks.push(Mask {
                    span,
                    kind: value.kind,
                    learnt_hash: Some(value.hash),
                });
            });
        for span in find_person_ids(text) {
            masks.push(Mask::new(span, SensitiveKind::Person));
        }
        if matches!(line_kind, LineKind::Name | LineKind::Title) {
            for span in prose::find_introduced_people(text) {
                masks.push(Mask::new(span, SensitiveKind::Name));
            }
        }
        if matches!(line_kind, LineKind::Title | LineKind::Prose) {
            for span in find_credentials(text) {
                masks.push(Mask::new(span, SensitiveKind::Secret));
            }
            for span in prose::find_streets(text).chain(prose::find_birth_dates(text)) {
                masks.push(Mask::new(span, SensitiveKind::Person));
            }
            for name in prose::find_names(text, |word| self.is_developer_word(word)) {
                masks.push(Mask::new(name.span, SensitiveKind::Name));
            }
        }
        if line_kind == LineKind::Prose {
            for span in find_long_numbers(text) {
                masks.push(Mask::new(span, SensitiveKind::Person));
            }
        }
        // The text may have been masked before. Its placeholders must stay as they are.
        for placeholder in placeholder::find_placeholders(text) {
            masks.retain(|mask| !mask.is_inside(&placeholder));
        }
        masks.sort_by_key(|mask| (mask.span.start, Reverse(mask.span.end)));
        masks
    }
}

/// True if the text is short, fits on one line, and has nothing in it that looks sensitive. This
/// does not consider the values that were learnt from the run, so the result can be cached.
pub(super) fn is_harmless(text: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    text.len() <= MAX_LINE_BYTES && CACHE.with(|cache| cache.get(text, is_harmless_uncached))
}

fn is_harmless_uncached(text: &str) -> bool {
    !text.contains(char::is_control)
        && find_by_shape_or_key(text).next().is_none()
        && find_person_ids(text).next().is_none()
}

fn replace_control_with_space(character: char) -> char {
    if character.is_control() {
        ' '
    } else {
        character
    }
}

/// Finds the values that a detector recognises, and the values that follow a sensitive key.
pub(super) fn find_by_shape_or_key(text: &str) -> impl Iterator<Item = Detection> {
    detect::find_all(text)
        .chain(find_sensitive_parameters(text))
        .chain(find_people_in_paths(text))
}

/// Finds the query of a URL, and the value of any parameter with a sensitive key, such as `dob=…`.
fn find_sensitive_parameters(text: &str) -> impl Iterator<Item = Detection> {
    static QUERY_OR_PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        constant_regex(r"\?(?<query>[\w.%-]+=\S*)|(?<key>[\w.-]+)=(?<value>[^\s&,;]+)")
    });
    QUERY_OR_PARAMETER
        .captures_iter(text)
        .filter_map(|captures| classify_parameter(&captures))
}

fn classify_parameter(captures: &Captures<'_>) -> Option<Detection> {
    if let Some(query) = captures.name("query") {
        return Some(Detection {
            span: query.range(),
            kind: SensitiveKind::Url,
        });
    }
    let value = captures.name("value")?;
    let kind = match FieldKind::of(&captures["key"]) {
        FieldKind::Secret | FieldKind::Token => SensitiveKind::Secret,
        // `max_tokens=50` is a count, but `tokens=abc1` is a credential.
        FieldKind::TokenCount if value.as_str().parse::<u32>().is_err() => SensitiveKind::Secret,
        FieldKind::Name | FieldKind::PersonalDetail | FieldKind::Person => SensitiveKind::Person,
        _ => return None,
    };
    Some(Detection {
        span: value.range(),
        kind,
    })
}

/// Finds each part of a path that follows a word for people, such as `ada` in `GET /users/ada`.
fn find_people_in_paths(text: &str) -> impl Iterator<Item = Detection> {
    let has_path = text.starts_with('/') || text.contains(" /");
    let searched_text = if has_path { text } else { "" };
    searched_text
        .match_indices('/')
        .filter_map(|(slash, _)| person_after_slash(text, slash))
}

fn person_after_slash(text: &str, slash: usize) -> Option<Detection> {
    let start = slash + 1;
    let part = text[start..].split(['/', '?', ' ']).next()?;
    // The template `/users/{id}` names nobody.
    if !part.starts_with(char::is_alphanumeric) {
        return None;
    }
    let previous_part = text[..slash].rsplit('/').next()?;
    if !field::is_keyed_by_people(previous_part) {
        return None;
    }
    Some(Detection {
        span: start..start + part.len(),
        kind: SensitiveKind::Person,
    })
}

/// Finds words such as `cus_8842QK`.
fn find_person_ids(text: &str) -> impl Iterator<Item = Range<usize>> {
    Words::new(text, Split::Coarse)
        .map(|word| word.span)
        .filter(|span| is_person_id(&text[span.clone()]))
}

/// Finds numbers of nine digits or more, which could be phone or account numbers. A number with a
/// prefix, as in `INV-202400017`, is the id of a record and is left out.
fn find_long_numbers(text: &str) -> impl Iterator<Item = Range<usize>> {
    static LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| constant_regex(r"(?-u)\b\d{9,}\b"));
    LONG_NUMBER
        .find_iter(text)
        .map(|number| number.range())
        .filter(|span| !text[..span.start].ends_with(['-', '#', '.', ':']))
}
