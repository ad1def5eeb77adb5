//! Reads the dates and amounts in a text, in the forms in which people commonly write them.

use std::ops::Range;

/// A number with more digits would not be exact as a float.
const MAX_DIGITS: usize = 15;
const GROUP_SEPARATORS: [char; 7] = [',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}'];
/// The words that may stand between the parts of a date, as in "24th of May" or "24 de mayo".
const DATE_FILLERS: [&str; 11] = [
    "st", "nd", "rd", "th", "of", "the", "de", "er", "年", "月", "日",
];
/// In English, German, French, Spanish, Italian, Portuguese and Dutch.
const MONTH_NAMES: [&str; 12] = [
    "jan january januar janvier enero gennaio janeiro januari",
    "feb february februar février febrero febbraio fevereiro februari",
    "mar march märz mars marzo março maart",
    "apr april avril abril aprile",
    "may mai mayo maggio maio mei",
    "jun june juni juin junio giugno junho",
    "jul july juli juillet julio luglio julho",
    "aug august août agosto augustus",
    "sep sept september septembre septiembre settembre setembro",
    "oct october oktober octobre octubre ottobre outubro",
    "nov november novembre noviembre novembro",
    "dec december dezember décembre diciembre dicembre dezembro",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Date {
    pub(super) year: Option<u32>,
    pub(super) month: u32,
    pub(super) day: u32,
}

impl Date {
    /// Reads `2024-05-24`, with no time after it.
    pub(super) fn from_iso(text: &str) -> Option<Self> {
        let (year, rest) = text.split_once('-')?;
        let (month, day) = rest.split_once('-')?;
        Self::new(Some(parse_year(year)?), parse_day(month), parse_day(day))
    }

    fn new(year: Option<u32>, month: Option<u32>, day: Option<u32>) -> Option<Self> {
        Some(Self {
            year,
            month: month.filter(|&month| month <= 12)?,
            day: day?,
        })
    }
}

/// The runs of letters and the runs of digits.
pub(super) fn split_words(text: &str) -> Vec<Range<usize>> {
    let mut words: Vec<Range<usize>> = Vec::new();
    let mut was_digit = false;
    for (start, character) in text.char_indices() {
        if !character.is_alphanumeric() {
            continue;
        }
        let end = start + character.len_utf8();
        match words.last_mut() {
            Some(word) if word.end == start && was_digit == character.is_ascii_digit() => {
                word.end = end;
            }
            _ => words.push(start..end),
        }
        was_digit = character.is_ascii_digit();
    }
    words
}

/// `text` is in lower case. A date such as `04/12/2001` is given in both of its readings.
pub(super) fn find_dates(text: &str, words: &[Range<usize>]) -> Vec<Date> {
    let mut parts = words.to_vec();
    parts.retain(|word| !DATE_FILLERS.contains(&&text[word.clone()]));
    let part = |index: usize| parts.get(index).map_or("", |word| &text[word.clone()]);
    let gap_after = |index: usize| &text[parts[index].end..parts[index + 1].start];

    let mut dates = Vec::new();
    for index in 0..parts.len().saturating_sub(1) {
        let [first, second, third] = [index, index + 1, index + 2].map(part);
        let year = parse_year(third);
        if parse_day(second).is_none() {
            if let Some(day) = parse_day(first) {
                dates.extend(Date::new(year, parse_month(second), Some(day)));
            }
        } else if let Some(month) = parse_month(first) {
            dates.extend(Date::new(year, Some(month), parse_day(second)));
        } else if ["/", ".", "-", "年"].contains(&gap_after(index)) {
            let is_continued = !third.is_empty() && gap_after(index + 1) == gap_after(index);
            let is_inside = index > 0 && gap_after(index - 1) == gap_after(index);
            let is_yearless = gap_after(index) == "/" && !is_continued && !is_inside;
            if let Some(year) = parse_year(first) {
                dates.extend(Date::new(Some(year), parse_day(second), parse_day(third)));
            } else if is_yearless || (is_continued && year.is_some()) {
                let year = if is_yearless { None } else { year };
                dates.extend(Date::new(year, parse_day(first), parse_day(second)));
                dates.extend(Date::new(year, parse_day(second), parse_day(first)));
            }
        }
    }
    dates
}

/// The days that may be those of a date whose month is elsewhere, as in "the 24th".
pub(super) fn find_ordinals(text: &str, words: &[Range<usize>]) -> Vec<u32> {
    let mut days = Vec::new();
    for pair in words.windows(2) {
        if ["st", "nd", "rd", "th"].contains(&&text[pair[1].clone()]) {
            days.extend(parse_day(&text[pair[0].clone()]));
        }
    }
    days
}

fn parse_year(word: &str) -> Option<u32> {
    word.parse().ok().filter(|year| (1800..2200).contains(year))
}

fn parse_day(word: &str) -> Option<u32> {
    if word.len() > 2 {
        return None;
    }
    word.parse().ok().filter(|day| (1..=31).contains(day))
}

fn parse_month(word: &str) -> Option<u32> {
    let has_word = |names: &&str| names.split(' ').any(|name| name == word);
    Some(MONTH_NAMES.iter().position(has_word)? as u32 + 1)
}

/// Reads a number such as `74`, `-3` or `129.90`. One with a leading zero is a code.
pub(super) fn parse_number(text: &str) -> Option<f64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_code = digits.len() > 1 && digits.starts_with('0') && !digits.starts_with("0.");
    let is_plain = digits.len() <= MAX_DIGITS
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.');
    if is_code || !is_plain {
        return None;
    }
    text.parse().ok()
}

/// The amounts that have a separator in them, such as `129,90`, `1.250,00` and `1 250`.
pub(super) fn find_amounts(text: &str, words: &[Range<usize>]) -> Vec<f64> {
    let mut amounts = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let is_inside = index > 0
            && ["", ",", ".", "-", "_", "'", "’"]
                .contains(&&text[words[index - 1].end..word.start]);
        if !is_inside {
            amounts.extend(read_amount(text, &words[index..]));
        }
    }
    amounts
}

/// Three digits after a separator are a group of thousands, and one or two are the fraction.
fn read_amount(text: &str, words: &[Range<usize>]) -> Option<f64> {
    let first = &text[words[0].clone()];
    parse_number(first)?;

    let mut digits = first.to_owned();
    for pair in words.windows(2).take(MAX_DIGITS) {
        let gap = &text[pair[0].end..pair[1].start];
        let next = &text[pair[1].clone()];
        if !next.starts_with(|character: char| character.is_ascii_digit()) {
            break;
        }
        let is_whole = !digits.contains('.');
        let is_mark = gap == "," || gap == ".";
        let is_separator = gap.strip_prefix(GROUP_SEPARATORS) == Some("");
        if is_whole && is_separator && next.len() == 3 && first.len() <= 3 {
            digits.push_str(next);
        } else if is_whole && is_mark && next.len() <= 2 {
            digits.push('.');
            digits.push_str(next);
        } else if is_mark {
            return None;
        } else {
            break;
        }
    }
    if digits == first {
        return None;
    }
    parse_number(&digits)
}
