//! Splits an error into tokens, and masks those that are not words from the lists.
//!
//! A token runs up to the next space, bracket or comma, so `ada@example.com` and `/home/ada` are
//! one token each, and are kept or masked whole.

use std::ops::Range;

use untaken_model::Text;

use crate::date::is_iso_date;
use crate::name_style;
use crate::name_style::name_words;
use crate::vocabulary::WordClass;

/// These belong to the token that they precede, as in `#W123` or `/etc`.
const LEADING_MARKS: &str = "/\\~#+@.-_";
const UNITS: &[&str] = &["ms", "s", "m", "h", "d", "kb", "mb", "gb", "kg", "x"];

pub(super) struct Token<'t> {
    pub(super) text: &'t str,
    pub(super) span: Range<usize>,
    pub(super) lowercase: Text,
    /// For a name from code such as `order_id`, this is the class of its least safe word.
    pub(super) class: WordClass,
    pub(super) is_masked: bool,
}

impl Token<'_> {
    pub(super) fn is_one_of(&self, words: &[&str]) -> bool {
        words.contains(&self.lowercase.as_str())
    }

    pub(super) fn is_capitalised(&self) -> bool {
        self.text.starts_with(char::is_uppercase)
    }

    pub(super) fn has_digit(&self) -> bool {
        self.text.contains(char::is_numeric)
    }
}

/// What a masked token is replaced by. It follows from the token's shape alone, and not from what
/// else the run holds, so that it is the same in every run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placeholder {
    Number,
    Date,
    Id,
    Email,
    Url,
    Path,
    Text,
}

impl Placeholder {
    pub(super) fn of_group(group: &[Token<'_>]) -> Self {
        let first = Self::of(group[0].text);
        let is_like_first = |token: &Token<'_>| {
            let other = Self::of(token.text);
            // A time may follow a date.
            other == first || (first == Self::Date && other == Self::Number)
        };
        if group.iter().all(is_like_first) {
            first
        } else {
            Self::Text
        }
    }

    fn of(token: &str) -> Self {
        if token.contains("://") {
            Self::Url
        } else if token.contains('@') {
            Self::Email
        } else if is_iso_date(token) {
            Self::Date
        } else if is_number(token) {
            Self::Number
        } else if token.contains(['/', '\\']) {
            Self::Path
        } else if token.contains(char::is_numeric) || is_capitals(token) {
            Self::Id
        } else {
            Self::Text
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Number => "<number>",
            Self::Date => "<date>",
            Self::Id => "<id>",
            Self::Email => "<email>",
            Self::Url => "<url>",
            Self::Path => "<path>",
            Self::Text => "<text>",
        }
    }
}

/// True for `4.50`, `555-0143` and `30s`.
fn is_number(token: &str) -> bool {
    let digits = token.trim_end_matches(char::is_alphabetic);
    let unit = name_style::lowercase(&token[digits.len()..]);
    !digits.is_empty()
        && !digits.contains(char::is_alphabetic)
        && (unit.is_empty() || UNITS.contains(&unit.as_str()))
}

/// A booking code may have no digit, and must read like one that has.
fn is_capitals(token: &str) -> bool {
    token.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// `is_own_word` recognises the words that the failed tool's own definition uses.
pub(super) fn split(text: &str, is_own_word: impl Fn(&str) -> bool) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut position = 0;
    for piece in text.split_inclusive(ends_token) {
        let start = position;
        position += piece.len();
        let from_start = piece.trim_start_matches(|mark: char| {
            !mark.is_alphanumeric() && !LEADING_MARKS.contains(mark)
        });
        let token = from_start.trim_end_matches(|mark: char| !mark.is_alphanumeric());
        if token.is_empty() {
            continue;
        }

        let start = start + piece.len() - from_start.len();
        let lowercase = name_style::lowercase(&token.replace('’', "'"));
        let class = classify(token, &lowercase, &is_own_word);
        tokens.push(Token {
            text: token,
            span: start..start + token.len(),
            lowercase,
            class,
            is_masked: class == WordClass::Doubtful,
        });
    }
    tokens
}

fn ends_token(character: char) -> bool {
    character.is_whitespace() || ",;()[]{}<>=\"`".contains(character)
}

fn classify(token: &str, lowercase: &str, is_own_word: impl Fn(&str) -> bool) -> WordClass {
    let class_of_word = |word: &str| match WordClass::of(word) {
        WordClass::Doubtful if is_own_word(word) => WordClass::UsuallyNotName,
        WordClass::Ordinary if is_own_word(word) => WordClass::Harmless,
        class => class,
    };
    if WordClass::of(lowercase) == WordClass::Harmless {
        return WordClass::Harmless;
    }

    let without_possessive = token.strip_suffix("'s").unwrap_or(token);
    // A user name or a host may be ordinary words with dots between them.
    let is_error_type = token.ends_with("Error") || token.ends_with("Exception");
    let is_word_character = |character: char| {
        character.is_alphabetic()
            || matches!(character, '_' | '-')
            || (character == '.' && is_error_type)
    };
    if !without_possessive.chars().all(is_word_character) {
        return WordClass::Doubtful;
    }

    let mut classes = Vec::new();
    for word in name_words(without_possessive) {
        classes.push(class_of_word(&word.to_lowercase()));
    }
    let count = |wanted| classes.iter().filter(|&&class| class == wanted).count();
    // `unit_price` is a field, and `max_price` and `will_price` may be people.
    if count(WordClass::Doubtful) > 0 || count(WordClass::UsuallyNotName) > 1 {
        let is_own_name =
            classes.len() > 1 && name_words(token).iter().all(|word| is_own_word(word));
        return if is_own_name {
            WordClass::Harmless
        } else {
            WordClass::Doubtful
        };
    }
    match classes[..] {
        [class] => class,
        _ if is_error_type || count(WordClass::Ordinary) == 0 => WordClass::Harmless,
        _ => WordClass::Ordinary,
    }
}

/// The tokens that overlap a range of bytes.
pub(super) fn in_span<'s, 't>(
    tokens: &'s mut [Token<'t>],
    span: &Range<usize>,
) -> &'s mut [Token<'t>] {
    let start = tokens.partition_point(|token| token.span.end <= span.start);
    let end = tokens.partition_point(|token| token.span.start < span.end);
    &mut tokens[start..end.max(start)]
}

pub(super) fn mask_span(tokens: &mut [Token<'_>], span: &Range<usize>) {
    mask_all(in_span(tokens, span));
}

pub(super) fn mask_all(tokens: &mut [Token<'_>]) {
    for token in tokens {
        token.is_masked = true;
    }
}

pub(super) fn are_harmless(tokens: &[Token<'_>]) -> bool {
    tokens
        .iter()
        .all(|token| token.class == WordClass::Harmless)
}

/// True if the tokens are more than the usual words of errors around ids and numbers, which are
/// masked anyway.
pub(super) fn has_telling_word(tokens: &[Token<'_>]) -> bool {
    tokens
        .iter()
        .any(|token| token.class != WordClass::Harmless && !token.has_digit())
}
