//! Takes values out of a name or a wording, so that a subject can outlive its runs.

use untaken_model::Text;
use untaken_privacy::find_people_in_name;

/// With this many digits, a word is taken for an id. `v2`, `s3` and `503` are not.
const MIN_DIGITS_OF_ID: usize = 4;

/// Turns `Ask <person:0a3f> about A-1042` into `Ask <person> about <id>`. A name such as
/// `route_A-1042` becomes `route_<id>`.
pub fn without_values(text: &str) -> Text {
    // A run that an earlier release stored may have a person in a name.
    let mut masked = Text::default();
    let mut position = 0;
    for person in find_people_in_name(text) {
        masked.push_str(&text[position..person.start]);
        masked.push_str("<name>");
        position = person.end;
    }
    masked.push_str(&text[position..]);
    without_ids(&masked)
}

fn without_ids(text: &str) -> Text {
    if !text.contains(|letter: char| letter == '<' || letter.is_ascii_digit()) {
        return text.into();
    }
    let mut plain = Text::default();
    let mut rest = text;
    while let Some((before, after_bracket)) = rest.split_once('<')
        && let Some((mask, after)) = after_bracket.split_once('>')
    {
        push_without_ids(before, &mut plain);
        plain.push('<');
        plain.extend(mask.chars().take_while(char::is_ascii_alphabetic));
        plain.push('>');
        rest = after;
    }
    push_without_ids(rest, &mut plain);
    plain
}

/// Puts `*` where [`without_values`] took something out, so that the name fits what it was made from.
pub(crate) fn with_wildcards(name: &str) -> String {
    let mut pattern = String::new();
    let mut rest = name;
    while let Some((before, after_bracket)) = rest.split_once('<')
        && let Some((mask, after)) = after_bracket.split_once('>')
    {
        pattern += before;
        if mask == "id" {
            pattern.push('*');
        } else if mask.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            pattern += &format!("<{mask}*>");
        } else {
            pattern += &format!("<{mask}>");
        }
        rest = after;
    }
    pattern + rest
}

fn push_without_ids(text: &str, plain: &mut Text) {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "-#.".contains(letter);
    for piece in text.split_inclusive(|letter| !is_in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !is_in_word(letter));
        if word.bytes().filter(u8::is_ascii_digit).count() >= MIN_DIGITS_OF_ID {
            plain.push_str("<id>");
            plain.push_str(&piece[word.len()..]);
        } else {
            plain.push_str(piece);
        }
    }
}
