//! Finds a person in the name of a candidate, an agent, a workflow or a tool.
//!
//! Such a name has no sentence around it, and most are made of capitals and words that no list has.
//! So only two forms count:
//!
//! - a known given name and a surname, in any style: `Pay Maria Lopez`, `transfer_to_maria_lopez`;
//! - two to four capitalised words that stand alone, of which none is ordinary: `Temitope Adeyemi`.
//!
//! The result depends on the name alone, so a name is stored alike in every run.

use std::ops::Range;

use crate::vocabulary::NameClass;

const MAX_NAME_WORDS: usize = 4;
/// A shorter word in one case, as in `maria_db`, is taken for an abbreviation.
const MIN_SURNAME_LETTERS: usize = 3;
/// A word in capitals that is no longer than this is taken for an acronym.
const MAX_ACRONYM_LETTERS: usize = 4;
/// These stand between the parts of a name, or start a surname.
#[rustfmt::skip]
const PARTICLES: &[&str] = &[
    "al", "bin", "da", "de", "del", "della", "der", "di", "do", "dos", "du", "el", "la", "le", "mac",
    "mc", "van", "von", "y",
];
/// These set a part of a text apart, as in the site `Maria Lopez/pay#1`.
const DIVIDERS: &[char] = &['/', '#', '+', '(', ')', '[', ']', ',', ':', ';', '|', '"'];

struct NameWord<'t> {
    text: &'t str,
    span: Range<usize>,
    class: NameClass,
    /// What stands between the word before and this one.
    gap: &'t str,
}

impl NameWord<'_> {
    fn is_capitalised(&self) -> bool {
        self.text.starts_with(char::is_uppercase)
    }

    fn is_initial(&self) -> bool {
        self.is_capitalised() && self.letter_count() == 1
    }

    fn is_particle(&self) -> bool {
        PARTICLES
            .iter()
            .any(|particle| self.text.eq_ignore_ascii_case(particle))
    }

    fn letter_count(&self) -> usize {
        self.text.chars().count()
    }

    fn is_in_title_case(&self) -> bool {
        self.is_capitalised() && self.text.contains(char::is_lowercase)
    }

    fn may_be_surname(&self) -> bool {
        self.class != NameClass::Thing
            && (self.is_in_title_case() || self.letter_count() >= MIN_SURNAME_LETTERS)
    }

    fn continues_name(&self) -> bool {
        matches!(self.gap, "" | " " | "_" | "-" | "." | ". " | "'" | "’")
    }
}

/// Returns the people in either form. The ranges of bytes are in order, and do not overlap.
pub(crate) fn find_full_names(text: &str) -> Vec<Range<usize>> {
    let mut people = Vec::new();
    let words = split_words(text);
    for part in words.chunk_by(|_, right| !starts_part(right)) {
        if is_only_a_name(part) {
            people.push(span_of(part));
        } else {
            find_after_given_names(part, &mut people);
        }
    }
    with_inverted_name(&words, people)
}

/// Like [`find_full_names`], but only the people who have a known given name.
pub(crate) fn find_known_full_names(text: &str) -> Vec<Range<usize>> {
    let mut people = Vec::new();
    let words = split_words(text);
    find_after_given_names(&words, &mut people);
    with_inverted_name(&words, people)
}

/// `Lopez, Maria` is one person.
fn with_inverted_name(words: &[NameWord<'_>], people: Vec<Range<usize>>) -> Vec<Range<usize>> {
    match words {
        [surname, given]
            if given.gap == ", " && given.class == NameClass::Given && surname.may_be_surname() =>
        {
            vec![span_of(words)]
        }
        _ => people,
    }
}

/// A word is a stretch of letters. `MariaLopez` has two.
fn split_words(text: &str) -> Vec<NameWord<'_>> {
    let is_letter =
        |letter: char| letter.is_alphabetic() || ('\u{300}'..='\u{36f}').contains(&letter);
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut previous = ' ';
    for (index, letter) in text.char_indices() {
        let end = index + letter.len_utf8();
        let continues_word =
            is_letter(previous) && !(previous.is_lowercase() && letter.is_uppercase());
        match spans.last_mut() {
            _ if !is_letter(letter) => {}
            Some(span) if continues_word => span.end = end,
            _ => spans.push(index..end),
        }
        previous = letter;
    }

    let mut words = Vec::with_capacity(spans.len());
    let mut position = 0;
    for span in spans {
        let word = &text[span.clone()];
        let gap = &text[position..span.start];
        position = span.end;
        words.push(NameWord {
            text: word,
            span,
            class: NameClass::of(word),
            gap,
        });
    }
    words
}

fn starts_part(word: &NameWord<'_>) -> bool {
    word.gap.contains(DIVIDERS) || word.gap.contains(" - ")
}

fn span_of(words: &[NameWord<'_>]) -> Range<usize> {
    let start = words.first().map_or(0, |word| word.span.start);
    start..words.last().map_or(0, |word| word.span.end)
}

fn find_after_given_names(words: &[NameWord<'_>], people: &mut Vec<Range<usize>>) {
    let mut rest = words;
    while let Some((first, after)) = rest.split_first() {
        let length = match first.class {
            NameClass::Given => length_of_surnames(after, false),
            // `Mark Oyelaran` is a person, but `mark_unread` and `Bill Day Report` are not.
            NameClass::GivenOrWord if first.is_in_title_case() => length_of_surnames(after, true),
            _ => 0,
        };
        if length > 0 {
            people.push(span_of(&rest[..=length]));
        }
        rest = &after[length..];
    }
}

/// How many of these words, which follow a given name, belong to the same person.
fn length_of_surnames(words: &[NameWord<'_>], needs_unknown_word: bool) -> usize {
    let mut length = 0;
    for (index, word) in words.iter().enumerate().take(2 * MAX_NAME_WORDS) {
        if !word.continues_name() {
            break;
        }
        let is_unknown_word = word.is_in_title_case()
            && !word.gap.is_empty()
            && matches!(word.class, NameClass::Unknown | NameClass::Given);
        if word.is_initial() || word.is_particle() {
            // `Maria L.` and `Minh Le` end with one.
            let ends_name = index + 1 == words.len() && word.gap == " " && word.is_capitalised();
            if ends_name && !needs_unknown_word {
                length = index + 1;
            }
        } else if length > 0 && words[length - 1].is_capitalised() && !word.is_capitalised() {
            // The name has ended in `Maria Lopez mlopez@example.org`.
            break;
        } else if word.may_be_surname() && (is_unknown_word || !needs_unknown_word) {
            length = index + 1;
        } else {
            break;
        }
    }
    length
}

fn is_only_a_name(part: &[NameWord<'_>]) -> bool {
    let [first, .., last] = part else {
        return false;
    };
    let mut name_word_count = 0;
    for (index, word) in part.iter().enumerate() {
        let is_joined = index == 0
            || matches!(word.gap, " " | "-" | ". " | "'" | "’")
            || (word.gap.is_empty() && part[index - 1].is_particle());
        // `woo` in `Ji-woo Park` is the second half of a given name.
        let is_filler = index + 1 < part.len()
            && (word.is_particle() || word.is_initial() || (word.gap == "-" && index == 1));
        let is_long_in_capitals =
            word.is_capitalised() && word.letter_count() > MAX_ACRONYM_LETTERS;
        let is_name_word =
            word.may_be_surname() && (word.is_in_title_case() || is_long_in_capitals);
        if !is_joined || !(is_filler || is_name_word) {
            return false;
        }
        name_word_count += usize::from(!word.is_particle() || !is_filler);
    }

    // `Price Guard` does not start with a given name, and `Max Price` is seldom a person.
    let starts_like_name = first.class != NameClass::SurnameOrWord;
    let is_usual_phrase =
        NameClass::is_usually_word(first.text) && NameClass::is_usually_word(last.text);
    let has_space = part[1..].iter().any(|word| word.gap.contains(' '));
    (2..=MAX_NAME_WORDS).contains(&name_word_count)
        && starts_like_name
        && !is_usual_phrase
        && has_space
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case has its people in braces.
    fn check(cases: &str) {
        let mut wrong = Vec::new();
        for case in cases.split(';').map(str::trim) {
            let mut found = case.replace(['{', '}'], "");
            for span in find_full_names(&found).into_iter().rev() {
                found.insert(span.end, '}');
                found.insert(span.start, '{');
            }
            if found != case {
                wrong.push(found);
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_known_given_name_and_a_surname_are_a_person_in_any_style() {
        check(
            "{Maria Lopez}; {maria lopez}; {MARIA LOPEZ}; {maria.lopez}; {MariaLopez}; {Lopez, Maria};
             transfer_to_{maria_lopez}; Pay {John Smith} now; {José García-Márquez}; {Maria L}.;
             {Anna van der Berg}; Ask {Sean O'Brien}; {Wei Li}; {Minh Le}; Call {Mark Oyelaran};
             {James T. Kirk}; {Maria Lopez} Agent; {Maria Lopez} + {Tom Baker}",
        );
    }

    #[test]
    fn capitalised_words_that_stand_alone_and_are_not_ordinary_are_a_person() {
        check(
            "{Temitope Adeyemi}; {Temitope Adeyemi} (plumber); {Temitope Adeyemi}/pay#1; {Will Baker};
             {Rose Hill}; {T. Adeyemi}; {Aroha McAllister}; {Мария Иванова}; {Claude Dubois};
             {TEMITOPE ADEYEMI}; {Ji-woo Park}",
        );
    }

    #[test]
    fn ordinary_names_of_agents_and_tools_are_no_person() {
        check(
            "Triage Agent; Claude Code; Billing Support; search_billing; Claude Sonnet; Gemini CLI;
             Zendra Kwikpay Agent; Google Gemini; Azure OpenAI; Amazon Bedrock; DuckDuckGo; Sophie;
             Sophie Support; Max Price; Price Guard; Mark Unread; mark_spam; Bill Payment; maria_db;
             Plagiarism Summarizer; Geospatial Analytics; Agente de Ventas; Kunden Berater; Plan B;
             HIPAA GDPR; gpt-4o-mini; claude-3-haiku; support/issue_refund#1; Hotel Booker;
             Wolfram Alpha; North Star; max_tokens; GrantOAuth; Grant Access; Zendra-Kwikpay",
        );
    }
}
