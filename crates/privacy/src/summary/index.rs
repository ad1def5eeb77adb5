//! The search index: every word of a run that could be an id, wherever it stands.

use super::Summariser;
use crate::identifier::{IDENTIFYING, is_code, is_distinctive};
use crate::ordinary::is_ordinary;
use crate::raw::Node;
use crate::{Raw, detect};

const SHORTEST: usize = 5;
const LONGEST: usize = 128;
/// So many bytes of base64 in a row are an image or a document.
const BLOB: usize = 512;

fn is_mark(byte: u8) -> bool {
    matches!(byte, b'_' | b'-' | b'.' | b'@' | b'+' | b'%' | b'\'')
}

/// Shows each stretch of ASCII letters, digits and marks. JSON's escapes part them, so JSON need not be parsed.
fn each_token<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at] == b'\\' {
            at += match bytes.get(at + 1) {
                Some(b'u') => 6,
                Some(b'n' | b't' | b'r') => 2,
                _ => 1,
            };
            continue;
        }
        let rest = &bytes[at..];
        let length = rest
            .iter()
            .take_while(|&&byte| byte.is_ascii_alphanumeric() || is_mark(byte))
            .count();
        let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
        if length >= 16 && rest.iter().take(BLOB).take_while(is_base64).count() == BLOB {
            at += rest.iter().take_while(is_base64).count();
            continue;
        }
        if (SHORTEST..=LONGEST).contains(&length) {
            visit(
                text[at..at + length]
                    .trim_matches(|character: char| !character.is_ascii_alphanumeric()),
            );
        }
        at += length.max(1);
    }
}

fn could_be_id(token: &str) -> bool {
    if token.len() < SHORTEST || token.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return false;
    }
    if token.bytes().any(|byte| byte.is_ascii_digit()) {
        let is_decimal = token.contains('.') && token.parse::<f64>().is_ok();
        return !is_decimal && !detect::is_date(token);
    }
    let is_handle = token.contains(['_', '.'])
        && !token
            .split(['_', '.'])
            .all(|part| part.len() < 3 || is_ordinary(part));
    token.contains('@') || is_handle || is_code(token) && !is_ordinary(token)
}

impl Summariser<'_> {
    /// Makes the run findable by each id in a value. What it shares with the start of `earlier` has been indexed.
    pub fn index(&mut self, value: Raw<'_>, earlier: Raw<'_>) {
        match value.0 {
            Node::List(items) => items.iter().for_each(|&item| self.index(item, Raw::NULL)),
            Node::Map(fields) => {
                for &(key, value) in fields {
                    self.index_text(key);
                    self.index(value, Raw::NULL);
                }
            }
            Node::Text(text) => self.index_text(new_part(text, earlier.text().unwrap_or_default())),
            _ => value
                .with_text(|text| self.index_text(text))
                .unwrap_or_default(),
        }
    }

    /// What an address may have been run together with, and the number in one such as `4477009001@s.whatsapp.net`.
    fn index_address(&mut self, token: &str) {
        let Some((name, domain)) = token.split_once('@') else {
            return;
        };
        let sentence = domain
            .match_indices('.')
            .skip(1)
            .find(|&(at, _)| domain[at + 1..].starts_with(char::is_uppercase));
        let end = domain.find('_').or(sentence.map(|(at, _)| at));
        if let Some(end) = end {
            let address = &token[..name.len() + 1 + end];
            self.mention(address, false);
            if let Some((_, rest)) = address
                .split_once('_')
                .filter(|(word, _)| is_ordinary(word))
            {
                self.mention(rest, false);
            }
        }
        if name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_digit()) {
            self.mention(name, false);
        }
    }

    fn index_text(&mut self, text: &str) {
        if text.contains(r"\u0040") {
            return self.index_text(&text.replace(r"\u0040", "@"));
        }
        each_token(text, |token| {
            if !could_be_id(token) {
                return;
            }
            if token.contains("..") || token.contains("--") {
                self.index_text(&token.replace("..", " ").replace("--", " "));
            }
            self.index_address(token);
            if token.contains('%') {
                return self.index_text(
                    &token
                        .replace("%40", "@")
                        .replace("%20", " ")
                        .replace('%', " "),
                );
            }
            self.mention(token, is_code(token));
            // `INV-20279.pdf`, `ada_byron_1815's` and `order-INV-20279` hold an id too.
            let start = token.split_once(if token.contains('@') {
                &['\''][..]
            } else {
                &['.', '\'']
            });
            let end = token
                .split_once(['-', '_', '\''])
                .filter(|(word, _)| word.len() > 2 && is_ordinary(word) && !token.contains('@'));
            let stem = token
                .split_once('_')
                .map(|(stem, _)| stem)
                .filter(|stem| stem.contains('-') && !token.contains('@'));
            for part in start
                .map(|(start, _)| start)
                .into_iter()
                .chain(end.map(|(_, end)| end))
                .chain(stem)
            {
                if could_be_id(part) && part.contains(char::is_alphabetic) {
                    self.mention(part, is_code(part));
                }
            }
        });
    }

    /// Makes the run findable by each word of a message that is not ordinary, as a user name is not.
    pub(super) fn index_words(&mut self, message: &str) {
        each_token(message, |token| {
            if token.bytes().all(|byte| byte.is_ascii_alphabetic()) && !is_ordinary(token) {
                self.mention(token, false);
            }
        });
    }

    /// `is_identifying` says that the run holds it as someone's name or id.
    pub(super) fn mention(&mut self, value: &str, is_identifying: bool) {
        let hash = self.keys.hash(value);
        self.mentions.push(hash);
        if is_identifying && !is_distinctive(value) {
            self.mentions.push(hash | IDENTIFYING);
        }
    }
}

/// From the last space or quote before the first difference.
fn new_part<'t>(text: &'t str, earlier: &str) -> &'t str {
    if text == earlier {
        return "";
    }
    let (blocks, earlier_blocks) = (
        text.as_bytes().as_chunks::<64>().0,
        earlier.as_bytes().as_chunks::<64>().0,
    );
    let shared = 64
        * blocks
            .iter()
            .zip(earlier_blocks)
            .take_while(|(new, old)| new == old)
            .count();
    let from = text.as_bytes()[..shared]
        .iter()
        .rposition(|byte| matches!(byte, b' ' | b'"'));
    &text[from.unwrap_or(0)..]
}
