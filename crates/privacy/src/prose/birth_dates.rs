//! Finds birth dates in free text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::pattern::constant_regex;

const YEAR: &str = "(?:19|20)[0-9]{2}";
const DAY: &str = r"[0-9]{1,2}(?:st|nd|rd|th|er|\.)?";
/// The name of a month in English, German, Spanish or French.
const MONTH: &str = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mai|okt|dez|ene|abr|ago|dic|fév|avr|juin|juil|aoû|déc)\p{Ll}*\.?";

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let formats = [
        // `1984-03-02` or `1984年3月2日`
        format!("{YEAR}[-/.年][0-9]{{1,2}}[-/.月][0-9]{{1,2}}日?"),
        // `03/02/1984` or `2.3.84`
        format!("[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.](?:{YEAR}|[0-9]{{2}})"),
        // `2nd of March 1984`
        format!("{DAY} (?:of |de )?{MONTH},? (?:de )?{YEAR}"),
        // `March 2, 1984`
        format!("{MONTH} {DAY},? {YEAR}"),
    ];
    constant_regex(&format!("(?-u:\\b)(?:{})", formats.join("|")))
});

static YEAR_BEFORE_2010: LazyLock<Regex> = LazyLock::new(|| constant_regex("19[0-9]{2}|200[0-9]"));

/// Matches text that has a word for birth near its end, with no digit after that word.
static ENDS_WITH_BIRTH_WORD: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"(?i)(?:born|birth|dob|d\.o\.b|gebo|gebu|naiss|née? le|nacid|nacim|nasc|生日|出生)[^0-9]{0,24}$",
    )
});

/// How far before a date to look for a word for birth.
const LOOK_BACK_BYTES: usize = 48;

/// Returns the range of bytes of each birth date in `text`.
///
/// A date counts if it follows a word for birth, as in `DOB: 2015-04-05`. A date before 2010
/// always counts, because such an early date is unlikely to be anything else.
pub(crate) fn find_birth_dates(text: &str) -> impl Iterator<Item = Range<usize>> {
    DATE.find_iter(text)
        .filter(move |date| is_birth_date(text, date))
        .map(|date| date.range())
}

fn is_birth_date(text: &str, date: &Match<'_>) -> bool {
    if YEAR_BEFORE_2010.is_match(date.as_str()) {
        return true;
    }
    let start = text.floor_char_boundary(date.start().saturating_sub(LOOK_BACK_BYTES));
    ENDS_WITH_BIRTH_WORD.is_match(&text[start..date.start()])
}
