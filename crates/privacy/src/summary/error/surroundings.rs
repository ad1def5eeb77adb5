//! Masks the ordinary words of an error that stand where a value would: in quotes, after a label
//! such as `password:`, beside a name, or in an address.

use std::ops::Range;

use super::tokens::{self, Token};
use crate::field::FieldKind;
use crate::vocabulary::WordClass;

/// What follows one of these labels is someone's own words.
#[rustfmt::skip]
const CONTENT_LABELS: &[&str] = &[
    "answer", "body", "comment", "content", "description", "for", "got", "input", "input_value",
    "memo", "note", "notes", "prompt", "query", "question", "received", "said", "search", "subject",
    "summary", "text", "title", "value",
];
/// A quotation that follows one of these labels is the error itself.
const MESSAGE_LABELS: &[&str] = &["detail", "error", "message", "msg"];
/// A tool does not speak of itself, so a sentence with one of these words is a user's.
#[rustfmt::skip]
const FIRST_PERSON: &[&str] = &[
    "i", "i'd", "i'll", "i'm", "i've", "me", "my", "ich", "mein", "meine", "je", "j'ai", "mi", "yo",
    "eu", "meu", "minha", "ik", "mijn",
];
const TITLES: &[&str] = &[
    "mr", "mrs", "miss", "dr", "herr", "frau", "dear", "named", "called",
];
/// These never follow the verbs `will` and `may`, so in front of them those words are names.
#[rustfmt::skip]
const VERBS_AFTER_SUBJECT: &[&str] = &[
    "can", "can't", "cannot", "did", "does", "doesn't", "had", "has", "hasn't", "is", "isn't", "was",
];
#[rustfmt::skip]
const STREET_WORDS: &[&str] = &[
    "avenue", "boulevard", "crescent", "highway", "lane", "parkway", "plaza", "road", "square",
    "street", "terrace",
];
/// These end a street's name only if a house number comes before it.
#[rustfmt::skip]
const NUMBERED_STREET_WORDS: &[&str] = &[
    "ave", "blvd", "circle", "close", "court", "ct", "dr", "drive", "gardens", "ln", "place", "rd",
    "row", "st", "way",
];
const MAX_STREET_NAME_WORDS: usize = 3;
/// The first words of HTTP's reason phrases, with their capitals.
#[rustfmt::skip]
const REASON_STARTS: &[&str] = &[
    "Bad", "Client", "Conflict", "Forbidden", "Gateway", "Internal", "Not", "Server", "Service",
    "Too", "Unauthorized", "Unprocessable",
];

pub(super) fn mask(text: &str, tokens: &mut [Token<'_>]) {
    mask_quotations(text, tokens);
    mask_first_person(text, tokens);
    for index in 0..tokens.len() {
        mask_labelled_value(text, tokens, index);
        mask_street(tokens, index);
        if is_in_place_of_name(text, tokens, index) {
            tokens[index].is_masked = true;
        }
    }
    for index in 0..tokens.len() {
        if is_status_code(text, tokens, index) {
            tokens[index].is_masked = false;
        }
    }
}

/// A quotation is kept only if it is one word from code, such as `'order_id'`.
fn mask_quotations(text: &str, tokens: &mut [Token<'_>]) {
    let mut position = 0;
    while let Some(quotation) = next_quotation(text, position) {
        if is_quoted_message(&text[..quotation.start]) {
            position = quotation.start;
            continue;
        }
        position = text.ceil_char_boundary(quotation.end + 1);
        let quoted = tokens::in_span(tokens, &quotation);
        if quoted.len() > 1 || !tokens::are_harmless(quoted) {
            tokens::mask_all(quoted);
        }
    }
}

/// Returns the range between the quotes. A quotation that is never closed runs to the end.
fn next_quotation(text: &str, from: usize) -> Option<Range<usize>> {
    for (offset, mark) in text[from..].char_indices() {
        let closing_marks: &[char] = match mark {
            '"' => &['"'],
            '\'' => &['\''],
            '`' => &['`', '\''],
            '“' | '„' => &['”', '“'],
            '‘' => &['’'],
            '«' => &['»'],
            _ => continue,
        };
        let start = from + offset + mark.len_utf8();
        let is_apostrophe = text[..from + offset].ends_with(char::is_alphanumeric);
        if is_apostrophe || text[start..].starts_with([',', '}', ')']) {
            continue;
        }
        let rest = &text[start..];
        let closing = rest
            .match_indices(closing_marks)
            .find(|(index, mark)| !rest[index + mark.len()..].starts_with(char::is_alphanumeric));
        return Some(start..start + closing.map_or(rest.len(), |(index, _)| index));
    }
    None
}

/// True after `ValueError("` and `'message': '`. `before` ends with the opening quote.
fn is_quoted_message(before: &str) -> bool {
    let before = before.trim_end_matches(['"', '\'', ' ']);
    if before.ends_with("Error(") || before.ends_with("Exception(") {
        return !before.ends_with("KeyError(");
    }
    let key = before.strip_suffix("':").or(before.strip_suffix("\":"));
    let label = key.and_then(|key| key.rsplit(['"', '\'']).next());
    label.is_some_and(|label| MESSAGE_LABELS.contains(&label))
}

/// Masks from the last colon before the word, or else from the word, to the end.
fn mask_first_person(text: &str, tokens: &mut [Token<'_>]) {
    if let Some(token) = tokens.iter().find(|token| token.is_one_of(FIRST_PERSON)) {
        let start = text[..token.span.start]
            .rfind(':')
            .unwrap_or(token.span.start);
        tokens::mask_span(tokens, &(start..text.len()));
    }
}

/// Masks what follows a label such as `query:` or `address=`, unless that is plainly the tool's own
/// wording, as in "Invalid card: expired".
fn mask_labelled_value(text: &str, tokens: &mut [Token<'_>], index: usize) {
    let label = &tokens[index];
    let after = text[label.span.end..].trim_start_matches(['\'', '"', ' ']);
    let is_sensitive = label.is_one_of(CONTENT_LABELS) || introduces_value(label.text);
    if !after.starts_with([':', '=']) || !is_sensitive {
        return;
    }
    let start = text.len() - after.len();
    let end = start + after.find([';', ')', ']', '}']).unwrap_or(after.len());
    let value = tokens::in_span(tokens, &(start..end));
    if tokens::has_telling_word(value) {
        tokens::mask_all(value);
    }
}

fn introduces_value(word: &str) -> bool {
    FieldKind::of(word) == FieldKind::PersonalDetail || introduces_name_or_secret(word)
}

fn introduces_name_or_secret(word: &str) -> bool {
    matches!(
        FieldKind::of(word),
        FieldKind::Person | FieldKind::Name | FieldKind::Secret | FieldKind::Token
    )
}

fn mask_street(tokens: &mut [Token<'_>], index: usize) {
    let is_street = tokens[index].is_one_of(STREET_WORDS);
    if !is_street && !tokens[index].is_one_of(NUMBERED_STREET_WORDS) {
        return;
    }
    let earliest = index.saturating_sub(MAX_STREET_NAME_WORDS + 1);
    let house_number = (earliest..index).rfind(|&before| tokens[before].has_digit());
    // "3 attempts to place the order" has no street.
    let follows_name = index > 0 && tokens[index - 1].class != WordClass::Harmless;
    let start = match house_number {
        Some(number) if is_street || follows_name => number,
        None if is_street && follows_name => index - 1,
        _ => return,
    };
    // A town may follow, and its name may be an ordinary word.
    let town_words = tokens[index + 1..]
        .iter()
        .take_while(|token| token.class != WordClass::Harmless)
        .count();
    tokens::mask_all(&mut tokens[start..=index + town_words]);
}

/// True for `sunny` in "user sunny not found", and for `Price` in "no booking for Price".
fn is_in_place_of_name(text: &str, tokens: &[Token<'_>], index: usize) -> bool {
    let token = &tokens[index];
    if token.is_masked || token.class == WordClass::Harmless {
        return false;
    }
    let are_adjacent = |left: &Token<'_>, right: &Token<'_>| {
        matches!(&text[left.span.end..right.span.start], " " | ". ")
    };
    let previous = tokens[..index]
        .last()
        .filter(|left| are_adjacent(left, token));
    let next = tokens
        .get(index + 1)
        .filter(|right| are_adjacent(token, right));

    let is_participle = token.text.ends_with("ed") || token.text.ends_with("ing");
    let is_introduced = previous.is_some_and(|left| {
        left.is_one_of(TITLES) || (introduces_name_or_secret(left.text) && !is_participle)
    });
    let is_subject = token.is_one_of(&["will", "may"])
        && next.is_some_and(|right| right.is_one_of(VERBS_AFTER_SUBJECT));
    if is_introduced || is_subject {
        return true;
    }

    let may_be_name =
        |other: &Token<'_>| !other.class.is_plain() && other.text.chars().all(char::is_alphabetic);
    let follows_preposition = previous.is_some_and(|left| left.is_one_of(&["for", "by", "to"]));
    let mut neighbours = previous.into_iter().chain(next);
    if token.class == WordClass::UsuallyNotName {
        let starts_sentence = !text[..token.span.start]
            .trim_end()
            .ends_with(char::is_alphanumeric);
        return (token.is_capitalised() && !starts_sentence)
            || (follows_preposition && next.is_none())
            || neighbours.any(|other| {
                may_be_name(other) && other.is_capitalised() == token.is_capitalised()
            });
    }
    let is_surname = |other: &Token<'_>| {
        may_be_name(other) && other.is_capitalised() && other.text.contains(char::is_lowercase)
    };
    token.is_capitalised() && (follows_preposition || neighbours.any(is_surname))
}

/// True for the number in `HTTP 503`, `404 Not Found` and `exit code 1`. It names the fault.
fn is_status_code(text: &str, tokens: &[Token<'_>], index: usize) -> bool {
    let Ok(code) = tokens[index].text.parse::<u16>() else {
        return false;
    };
    let is_kept_word =
        |token: &Token<'_>, words: &[&str]| !token.is_masked && token.is_one_of(words);
    let label = match &tokens[..index] {
        [.., label, last]
            if is_kept_word(last, &["code", "status"])
                && label.is_one_of(&["error", "exit", "status"]) =>
        {
            Some(label)
        }
        before => before.last(),
    };
    if label.is_some_and(|label| is_kept_word(label, &["exit", "errno"])) {
        return code < 256;
    }
    let precedes_reason = tokens.get(index + 1).is_some_and(|next| {
        &text[tokens[index].span.end..next.span.start] == " "
            && !next.is_masked
            && REASON_STARTS.contains(&next.text)
    });
    let is_labelled =
        label.is_some_and(|label| is_kept_word(label, &["error", "http", "status", "status_code"]));
    (400..600).contains(&code) && (is_labelled || precedes_reason)
}
