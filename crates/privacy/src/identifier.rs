//! A value that someone searches for, or asks to have erased.

use bumpalo::Bump;
use regex::{Regex, RegexBuilder};

use crate::raw::Node;
use crate::{Keys, Raw};

/// Set in the hash of a plain word or a short number, where the run holds it as someone's name or id.
pub(crate) const IDENTIFYING: i64 = 1 << 48;

pub struct Identifier {
    value: String,
    whole: Regex,
    /// A part that no escaping changes. Text without it need not be parsed.
    anchor: Regex,
}

/// Whether a value identifies wherever it stands. A plain word or a short number may be a country or an amount.
pub(crate) fn is_distinctive(value: &str) -> bool {
    let digits = value.chars().filter(char::is_ascii_digit).count();
    let has_letters = value.contains(char::is_alphabetic);
    let has_parts = value.trim().contains([' ', '@', '_', '.']);
    let is_unspaced_name = value
        .chars()
        .filter(|&character| character >= '\u{2e80}')
        .count()
        > 1;
    digits >= 7 || has_letters && (digits > 0 || has_parts) || is_unspaced_name
}

/// Such as a booking's `UHDAHF`.
pub(crate) fn is_code(value: &str) -> bool {
    (5..=8).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_uppercase())
}

fn is_latin(character: char) -> bool {
    character < '\u{250}' && character.is_alphanumeric()
}

/// `van.erik@example.com` and `erik@example.com.au` are others'. `export_erik@example.com_2026.csv` is a file of his.
fn is_in_longer_address(before: &str, after: &str) -> bool {
    let has_longer_name = before
        .strip_suffix(['.', '-', '_', '+'])
        .is_some_and(|rest| rest.ends_with(is_latin));
    let next_label = after
        .strip_prefix('.')
        .and_then(|rest| rest.split(|next| !is_latin(next)).next());
    has_longer_name && !after.starts_with('_')
        || after
            .strip_prefix('-')
            .is_some_and(|rest| rest.starts_with(is_latin))
        || next_label.is_some_and(|label| {
            label.len() == 2 && label.bytes().all(|byte| byte.is_ascii_lowercase())
        })
}

/// A value that is `eu-cus-17` or `cus-17-b`, and nothing else, is not `cus-17`.
fn is_in_longer_id(before: &str, after: &str) -> bool {
    let is_one_id = before
        .chars()
        .chain(after.chars())
        .all(|character| is_latin(character) || character == '-');
    is_one_id
        && (before.len() > 1 && before.ends_with('-') || after.len() > 1 && after.starts_with('-'))
}

impl Identifier {
    /// `None` for a value with no letter or digit, or one too long to be an identifier.
    pub fn new(value: &str) -> Option<Self> {
        let value = value.trim().trim_start_matches('#');
        let digits: Vec<_> = value
            .matches(|character: char| character.is_ascii_digit())
            .collect();
        let is_number = digits.len() >= 7
            && value
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b" +-()".contains(&byte));
        let (pattern, anchor) = if is_number {
            (digits.join("[ ().-]{0,2}"), digits[0])
        } else {
            let words = value.split(|character: char| !character.is_ascii_alphanumeric());
            let pattern = regex::escape(value)
                .replace('@', "(?:@|%40)")
                .replace(' ', r"\s+");
            (pattern, words.max_by_key(|word| word.len())?)
        };
        let compiled = |pattern: &str| {
            RegexBuilder::new(pattern)
                .case_insensitive(!is_code(value))
                .build()
                .ok()
        };
        if !value.contains(char::is_alphanumeric) || value.len() > 1024 {
            return None;
        }
        Some(Self {
            value: value.into(),
            whole: compiled(&pattern)?,
            anchor: compiled(anchor)?,
        })
    }

    /// Whether any run that holds it is about its owner.
    pub fn is_distinctive(&self) -> bool {
        is_distinctive(&self.value) || is_code(&self.value)
    }

    /// What the search index has for a run in which it identifies someone.
    pub fn mention(&self, keys: &Keys) -> i64 {
        keys.hash(&self.value)
            | if is_distinctive(&self.value) {
                0
            } else {
                IDENTIFYING
            }
    }

    /// Whether it stands whole in a value, or in JSON inside that, as a key or as text.
    pub fn is_in<'a>(&self, value: Raw<'a>, arena: &'a Bump) -> bool {
        value.text().is_none_or(|text| self.anchor.is_match(text))
            && self.is_in_unfolded(value.unfolded(arena))
    }

    fn is_in_unfolded(&self, value: Raw<'_>) -> bool {
        match value.0 {
            Node::List(items) => items.iter().any(|&item| self.is_in_unfolded(item)),
            Node::Map(fields) => fields
                .iter()
                .any(|&(key, value)| self.is_in_text(key) || self.is_in_unfolded(value)),
            _ => value
                .with_text(|text| self.is_in_text(text))
                .unwrap_or(false),
        }
    }

    fn is_in_text(&self, text: &str) -> bool {
        self.whole
            .find_iter(text)
            .any(|found| self.stands_alone(&text[..found.start()], &text[found.end()..]))
    }

    /// Whether it is no part of a longer word, address or id. It stands alone next to any other script.
    fn stands_alone(&self, before: &str, after: &str) -> bool {
        // JSON that was cut short does not parse, so its escapes are still there.
        let follows_escape = ["\\n", "\\t", "\\r", "%20"]
            .iter()
            .any(|escape| before.ends_with(escape));
        let before = if follows_escape { "" } else { before };
        let is_inside_word = before.ends_with(is_latin) && self.value.starts_with(is_latin)
            || after.starts_with(is_latin) && self.value.ends_with(is_latin);
        let is_part = if self.value.contains('@') {
            is_in_longer_address(before, after)
        } else {
            is_in_longer_id(before, after)
        };
        !is_inside_word && !is_part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identifier_is_found_whole_in_any_case_and_next_to_any_script() {
        for (value, text, expected) in [
            ("erik@example.com", "我的邮箱是Erik@Example.com。", true),
            (
                "erik@example.com",
                r#"{"a": "{\"b\": \"to:\\nerik%40example.com\"}"}"#,
                true,
            ),
            (
                "erik@example.com",
                "van.erik@example.com, erik@example.com.au",
                false,
            ),
            ("zoë@example.com", r#"["Zo\u00eb@example.com"]"#, true),
            ("INV-2027", "INV-20279", false),
            ("erik@example.com", "export_erik@example.com_2026.csv", true),
            ("erik@example.com", "it is erik@example.com.Thanks", true),
            ("erik@example.com", "éerik@example.com", false),
            ("cus-17", r#"["eu-cus-17", "cus-17-b"]"#, false),
            ("cus-17", "cus-17_lease.pdf", true),
            ("ada_byron_1815", r#"{"ada_byron_1815": 1}"#, true),
            ("+1 202 555 0143", "ring 1 (202) 555-0143", true),
            ("JORDAN", "ships to Jordan", false),
        ] {
            assert_eq!(
                Identifier::new(value)
                    .unwrap()
                    .is_in(text.into(), &Bump::new()),
                expected,
                "{value} in {text}"
            );
        }
    }
}
