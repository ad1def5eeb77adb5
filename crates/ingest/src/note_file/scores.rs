//! Reads a score as a spreadsheet writes it, with a decimal point or a decimal comma.

use super::{NoteFileError, Place};

/// What comes before the decimals in one file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
    /// The file has both.
    Mixed,
    /// No score shows it.
    Unknown,
}

impl DecimalMark {
    /// A spreadsheet separates cells with semicolons where a comma is the decimal mark.
    pub(super) fn of_file<'s>(scores: impl Iterator<Item = &'s str>, has_semicolons: bool) -> Self {
        let mut has_point = false;
        let mut has_comma = false;
        for score in scores.filter(|score| !may_have_thousands(score)) {
            match last_separator(score) {
                Some('.') => has_point = true,
                Some(_) => has_comma = true,
                None => {}
            }
        }
        match (has_point, has_comma) {
            (true, true) => Self::Mixed,
            (true, false) => Self::Point,
            (false, true) => Self::Comma,
            (false, false) if has_semicolons => Self::Comma,
            (false, false) => Self::Unknown,
        }
    }
}

pub(super) fn parse(score: &str, mark: DecimalMark, place: Place) -> Result<f64, NoteFileError> {
    if let Ok(is_true) = score.to_ascii_lowercase().parse::<bool>() {
        return Ok(f64::from(is_true));
    }
    if let Some(percent) = score.strip_suffix('%') {
        return Ok(parse(percent.trim_end_matches([' ', '\u{a0}', '%']), mark, place)? / 100.0);
    }

    let separator = last_separator(score);
    let is_decimal_mark = matches!(
        (separator, mark),
        (Some('.'), DecimalMark::Point | DecimalMark::Unknown) | (Some(','), DecimalMark::Comma)
    );
    if may_have_thousands(score) && !is_decimal_mark {
        return Err(NoteFileError::AmbiguousNumber(place, score.to_owned()));
    }
    // A second separator is left in, so that a date or a list is no number.
    let plain = score.replacen(',', ".", 1).replace('\u{2212}', "-");
    match plain.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err(NoteFileError::NotANumber(place)),
    }
}

fn last_separator(score: &str) -> Option<char> {
    score
        .chars()
        .rfind(|character| matches!(character, '.' | ','))
}

/// True for `1,234` and `1.234`, and not for `0,125`.
fn may_have_thousands(score: &str) -> bool {
    let Some((whole, rest)) = score.trim_start_matches(['+', '-']).split_once(['.', ',']) else {
        return false;
    };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
        && rest.len() == 3
        && is_digits(whole)
        && is_digits(rest)
}
