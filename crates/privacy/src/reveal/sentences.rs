//! Finds a credential that a sentence gives, in any of the main languages.
//!
//! Only English has a list of ordinary words. So a value counts here only if it does not read as a
//! word: "Mein Passwort ist abgelaufen" gives none.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::credential_keys::{KeyStrength, is_opaque};
use super::credential_text::{MAX_KEY_BYTES, read_value};
use crate::date::is_iso_date;
use crate::field::credential_words::terms_pattern;
use crate::pattern::constant_regex;
use crate::words::FIRST_UNSPACED_CHARACTER;

const MIN_VALUE_BYTES: usize = 4;
/// No more is read after each term, which keeps the work linear.
const MAX_VALUE_BYTES: usize = 512;

static TERM: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(&format!("(?i){}|pin|token|api[ _-]?key", terms_pattern())));

/// What leads from a term to its value: a sign, a word for "is", or only a space.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r#"^(?:(?:\\*["']|\*\*)? ?[=:：](?:\*\*)? *"#,
        r"|(?: (?:for|to|für|fuer|pour|de|du|del|do|da|para|per|voor|для|от)(?: [^ \n]+){1,3}?)?",
        r" (?:is|was|ist|lautet|war|est|c'est|es|era|é|è|e|är|er|on|jest|to|je|это|-|—|là|adalah)",
        r"(?: (?:now|jetzt|maintenant|ahora|agora))? ?:? ",
        r"| ?(?:是|为|為|は|는|은)[:：]? ?| )",
    ))
});

pub(super) fn find_all(text: &str, spans: &mut Vec<Range<usize>>) {
    let mut position = 0;
    while let Some(term) = TERM.find_at(text, position) {
        position = term.end();
        let rest = &text[term.end()..];
        let Some(link) = LINK.find(&rest[..rest.floor_char_boundary(2 * MAX_KEY_BYTES)]) else {
            continue;
        };
        let strength = KeyStrength::of(whole_key(text, term.range()));
        let is_only_space = link.as_str() == " ";
        if strength == KeyStrength::None || (is_only_space && strength != KeyStrength::Certain) {
            continue;
        }

        let start = term.end() + link.end();
        let value = read_value(&text[..end_of_value(text, start)], start, strength);
        let is_quoted = value.span.start > start;
        let is_assigned = (is_quoted && !is_only_space) || link.as_str().ends_with('=');
        if value.is_credential
            && (is_assigned || reads_as_credential(&text[value.span.clone()], is_only_space))
        {
            position = value.span.end;
            spans.push(value.span);
        }
    }
}

/// How far a value may reach. A script without spaces goes on right after it.
fn end_of_value(text: &str, start: usize) -> usize {
    let end = text.floor_char_boundary(start + MAX_VALUE_BYTES);
    let rest = &text[start..end];
    if rest.starts_with(['"', '\'', '\\']) {
        return end;
    }
    rest.find(|letter| letter >= FIRST_UNSPACED_CHARACTER)
        .map_or(end, |length| start + length)
}

/// The term with the start of the word or the key that it ends.
fn whole_key(text: &str, term: Range<usize>) -> &str {
    let is_in_key = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-');
    let before = text[..term.start].char_indices().rev().take(MAX_KEY_BYTES);
    let start = before.take_while(|&(_, letter)| is_in_key(letter)).last();
    &text[start.map_or(term.start, |(index, _)| index)..term.end]
}

/// With only a space after the term, as in "pin 1234" or "password reset", more evidence is needed.
fn reads_as_credential(value: &str, is_only_space: bool) -> bool {
    let value = value.trim_end_matches('!');
    let has_digit = value.contains(|letter: char| letter.is_ascii_digit());
    if value.len() < MIN_VALUE_BYTES || value.contains("://") || is_iso_date(value) {
        return false;
    }
    if is_only_space {
        return has_digit
            && is_opaque(value)
            && value.contains(char::is_lowercase)
            && !value.contains(['=', '/']);
    }
    has_digit || (value.is_ascii() && is_opaque(value) && !value.contains('/'))
}
