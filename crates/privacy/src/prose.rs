//! Finds people's names, streets and birth dates in free text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::detect::regex;
use crate::ordinary::{is_also_a_name, is_ordinary};

const TITLES: &[&str] = &[
    "Mr", "Mrs", "Ms", "Miss", "Mx", "Dr", "Prof", "Herr", "Frau", "Sr", "Sra", "Mme",
];
const INTRODUCTIONS: &[&str] = &["name is ", "i'm ", "i’m ", "i am ", "dear "];
const MONTHS: &[&str] = &["March", "April", "May", "June", "August"];

/// One name, of one word or several.
pub(crate) struct Name {
    pub(crate) span: Range<usize>,
    /// It has a title or an introduction, or several words that are not ordinary.
    pub(crate) is_certain: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Ordinary,
    /// Ordinary, and a common name too.
    Either,
    Unknown,
    /// Not ordinary, and all in capitals. One alone is an acronym or a code.
    Capitals,
}

/// `is_own` knows the developer's names for things.
pub(crate) fn names(text: &str, is_own: impl Fn(&str) -> bool) -> Vec<Name> {
    let words: Vec<_> = capitalised(text)
        .map(|span| (kind(&text[span.clone()], &is_own), span))
        .collect();
    let are_neighbours = |left: &(Word, Range<usize>), right: &(Word, Range<usize>)| {
        matches!(&text[left.1.end..right.1.start], " " | "-" | "'" | "’")
    };
    let mut names = Vec::new();
    for phrase in words.chunk_by(are_neighbours) {
        for run in
            phrase.chunk_by(|left, right| (left.0 == Word::Ordinary) == (right.0 == Word::Ordinary))
        {
            let span = run[0].1.start..run[run.len() - 1].1.end;
            let count = |wanted: Word| run.iter().filter(|(kind, _)| *kind == wanted).count();
            let before = &text[..span.start];
            let is_introduced =
                count(Word::Unknown) + count(Word::Either) > 0 && introduces(before);
            // Alone, `Mark` is a name unless it opens a sentence or stands in a title such as `Price Match`.
            let is_lone_name = count(Word::Either) == 1
                && phrase.len() == 1
                && !opens_sentence(before)
                && !MONTHS.contains(&&text[span.clone()]);
            let is_full_name = count(Word::Unknown) > 1 || count(Word::Capitals) > 1;
            if is_introduced
                || is_full_name
                || is_lone_name
                || count(Word::Unknown) > 0
                || count(Word::Either) > 1
            {
                names.push(Name {
                    span,
                    is_certain: is_introduced || is_full_name,
                });
            }
        }
    }
    names
}

/// The words that begin with a capital and are no part of an identifier, a path or an address.
pub(crate) fn capitalised(text: &str) -> impl Iterator<Item = Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"\p{Lu}[\p{Lu}\p{Ll}\p{M}]+"));
    let joins =
        |next: char| next.is_ascii_digit() || next.is_lowercase() || next == '_' || next == '@';
    let words = WORD.find_iter(text).map(|found| found.range());
    words.filter(move |span| {
        !text[..span.start].ends_with(joins) && !text[span.end..].starts_with(joins)
    })
}

fn kind(word: &str, is_own: impl Fn(&str) -> bool) -> Word {
    let is_all_capitals = !word.contains(char::is_lowercase);
    let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
    let is_code = has_inner_capital
        && !["Mc", "Mac", "De", "Di", "La", "Le"].iter().any(|start| {
            word.strip_prefix(start)
                .is_some_and(|rest| rest.starts_with(char::is_uppercase))
        });
    if TITLES.contains(&word) || is_own(word) {
        Word::Ordinary
    } else if is_all_capitals {
        if word.chars().count() > 3 && !is_ordinary(word) {
            Word::Capitals
        } else {
            Word::Ordinary
        }
    } else if is_also_a_name(word) {
        Word::Either
    } else if is_code || is_ordinary(word) {
        Word::Ordinary
    } else {
        Word::Unknown
    }
}

fn introduces(before: &str) -> bool {
    let last_word = before
        .trim_end_matches([' ', '.'])
        .rsplit(' ')
        .next()
        .unwrap_or_default();
    let ending =
        before[before.floor_char_boundary(before.len().saturating_sub(12))..].to_lowercase();
    TITLES.contains(&last_word) || INTRODUCTIONS.iter().any(|words| ending.ends_with(words))
}

fn opens_sentence(before: &str) -> bool {
    !before
        .trim_end_matches(' ')
        .ends_with(|last: char| last.is_alphanumeric() || last == ',')
}

const STREETS: [&str; 5] = [
    r"(?-u:\b)[0-9]{1,5}[A-Za-z]?,? (?:(?:\p{Lu}[\p{L}'.-]*|[0-9]+(?:st|nd|rd|th)) ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Drive|Dr|Lane|Ln|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Terrace|Square|Highway|Hwy|Parkway|Circle|Close|Crescent|Gardens|Row)(?-u:\b)",
    r"(?i-u:\b[0-9]{1,5}[a-z]? (?:[a-z]+ ){1,2}(?:street|avenue|road|boulevard)\b)",
    r"\p{Lu}\p{Ll}+ (?:Street|Avenue|Road|Boulevard|Lane)(?-u:\b)",
    r"\p{Lu}[\p{L}-]+ ?(?i:straße|strasse|str\.|weg|gasse|platz|allee|straat|laan|gatan|vej) [0-9]{1,4}[a-z]?",
    r"(?:[0-9]{1,4},? )?(?-u:\b)(?:[Rr]ue|Calle|Avenida|Rua|Piazza|Viale|Corso) (?:(?:de|du|des|la|del|da|do|di) )*\p{Lu}\p{L}+(?: \p{Lu}\p{L}+)*(?:,? [0-9]{1,4})?",
];

pub(crate) fn streets(text: &str) -> impl Iterator<Item = Range<usize>> {
    static STREET: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            "(?:{})(?:,? (?:Suite|Apt\\.?|Apartment|Unit|Flat) #?[0-9A-Za-z]+)?",
            STREETS.join("|")
        ))
    });
    STREET.find_iter(text).map(|found| found.range())
}

/// The dates that follow a word for birth, and those too early to be much else.
pub(crate) fn birth_dates(text: &str) -> impl Iterator<Item = Range<usize>> {
    const YEAR: &str = "(?:19|20)[0-9]{2}";
    const DAY: &str = r"[0-9]{1,2}(?:st|nd|rd|th|er|\.)?";
    const MONTH: &str = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mai|okt|dez|ene|abr|ago|dic|fév|avr|juin|juil|aoû|déc)\p{Ll}*\.?";
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            format!("{YEAR}[-/.年][0-9]{{1,2}}[-/.月][0-9]{{1,2}}日?"),
            format!("[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.](?:{YEAR}|[0-9]{{2}})"),
            format!("{DAY} (?:of |de )?{MONTH},? (?:de )?{YEAR}"),
            format!("{MONTH} {DAY},? {YEAR}"),
        ];
        regex(&format!("(?-u:\\b)(?:{})", forms.join("|")))
    });
    static EARLY_YEAR: LazyLock<Regex> = LazyLock::new(|| regex("19[0-9]{2}|200[0-9]"));
    static CUE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?i)(?:born|birth|dob|d\.o\.b|gebo|gebu|naiss|née? le|nacid|nacim|nasc|生日|出生)[^0-9]{0,24}$",
        )
    });
    let is_birth = move |date: &regex::Match<'_>| {
        let before = &text[text.floor_char_boundary(date.start().saturating_sub(48))..date.start()];
        EARLY_YEAR.is_match(date.as_str()) || CUE.is_match(before)
    };
    DATE.find_iter(text)
        .filter(is_birth)
        .map(|date| date.range())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> String {
        let names = names(text, |word| word == "Zendra")
            .into_iter()
            .map(|name| name.span);
        let mut spans: Vec<_> = streets(text)
            .chain(birth_dates(text))
            .chain(names)
            .collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| later.end <= earlier.end);
        spans
            .into_iter()
            .map(|span| &text[span])
            .collect::<Vec<_>>()
            .join("|")
    }

    #[test]
    fn names_streets_and_birth_dates_are_found() {
        for (text, expected) in [
            (
                "I'm Margarethe Oyelaran, 14 Elm Street, born 2 March 1984",
                "Margarethe Oyelaran|14 Elm Street|2 March 1984",
            ),
            (
                "Mark Oyelaran asked; refunded to Grace, told Mr. Baker",
                "Mark Oyelaran|Grace|Baker",
            ),
            (
                "Ticket for MARGARETHE OYELARAN and Siobhán McAllister",
                "MARGARETHE OYELARAN|Siobhán McAllister",
            ),
            (
                "Ships to 901 Pine Lane, Suite 426; DOB: 2015-04-05",
                "901 Pine Lane, Suite 426|2015-04-05",
            ),
            (
                "ship to Hauptstraße 12, it is 03/02/1984",
                "Hauptstraße 12|03/02/1984",
            ),
        ] {
            assert_eq!(found(text), expected);
        }
    }

    #[test]
    fn ordinary_wording_stays() {
        for text in [
            "Matched on VAT number",
            "Will retry in May. Mark as paid; Price Match applies",
            "Cancelled UHDAHF on 2026-05-17, as Zendra's Basic Economy rules allow",
            "Reviewing unshipped orders. Retried ChatOpenAI after a ValueError",
        ] {
            assert_eq!(found(text), "", "{text}");
        }
    }
}
