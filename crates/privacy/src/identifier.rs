//! Searches raw content for a value that a user has asked to find or erase.

use bumpalo::Bump;
use regex::{Regex, RegexBuilder};

use crate::keys::{Keys, is_formatted_number};
use crate::raw::{Node, Raw};
use crate::record_id::is_letter_code;
use crate::words::FIRST_UNSPACED_CHARACTER;

/// A bit just above the 48 bits of a search hash.
///
/// A plain word or a short number is indexed a second time with this bit set if the run uses it
/// as a name or an id. Erasing the customer `Jordan` then spares the runs that only name the
/// country.
pub(crate) const IDENTIFYING_BIT: i64 = 1 << 48;

const MAX_IDENTIFIER_BYTES: usize = 1024;
/// A number with this many digits may be a phone number or an account number.
const MIN_LONG_NUMBER_DIGITS: usize = 7;
/// The first character after the main Latin blocks of Unicode.
const FIRST_NON_LATIN_CHARACTER: char = '\u{250}';

/// A value to search for, such as an email address or a customer's id.
pub struct Identifier {
    value: String,
    /// Matches the value in each form that it may be written in.
    pattern: Regex,
    /// Matches a part of the value that JSON and URL escaping leave unchanged. Text without this
    /// part cannot contain the value, and so need not be parsed.
    prefilter: Regex,
}

impl Identifier {
    /// Returns `None` if the value has no letter or digit, or is too long to be an identifier.
    pub fn new(value: &str) -> Option<Self> {
        let value = value.trim().trim_start_matches('#');
        if !value.contains(char::is_alphanumeric) || value.len() > MAX_IDENTIFIER_BYTES {
            return None;
        }

        let digits: Vec<&str> = value
            .matches(|character: char| character.is_ascii_digit())
            .collect();
        let pattern;
        let prefilter;
        if digits.len() >= MIN_LONG_NUMBER_DIGITS && is_formatted_number(value) {
            // The digits may be grouped in any way, so `202 555 0143` matches `(202) 555-0143`.
            pattern = digits.join("[ ().-]{0,2}");
            prefilter = digits[0];
        } else {
            pattern = regex::escape(value)
                .replace('@', "(?:@|%40)")
                .replace(' ', r"\s+");
            let ascii_words = value.split(|character: char| !character.is_ascii_alphanumeric());
            prefilter = ascii_words.max_by_key(|word| word.len())?;
        }

        // Case matters only for a code, so that the booking `JORDAN` does not match `Jordan`.
        let ignore_case = !is_letter_code(value);
        let compile = |source| {
            RegexBuilder::new(source)
                .case_insensitive(ignore_case)
                .build()
        };
        Some(Self {
            value: value.into(),
            pattern: compile(&pattern).ok()?,
            prefilter: compile(prefilter).ok()?,
        })
    }

    /// True if every run that contains this value can be assumed to be about the value's owner.
    pub fn is_distinctive(&self) -> bool {
        is_distinctive(&self.value) || is_letter_code(&self.value)
    }

    /// The hash that the search index has for each run in which this value identifies someone.
    pub fn search_hash(&self, keys: &Keys) -> i64 {
        let hash = keys.hash(&self.value);
        if is_distinctive(&self.value) {
            hash
        } else {
            hash | IDENTIFYING_BIT
        }
    }

    /// True if any key or text in `content` contains this value as a whole word. JSON inside
    /// strings is decoded first.
    pub fn is_in<'a>(&self, content: Raw<'a>, arena: &'a Bump) -> bool {
        if let Some(text) = content.text()
            && !self.prefilter.is_match(text)
        {
            return false;
        }
        self.is_in_parsed(content.parse_nested_json(arena))
    }

    fn is_in_parsed(&self, content: Raw<'_>) -> bool {
        match content.0 {
            Node::List(items) => items.iter().any(|&item| self.is_in_parsed(item)),
            Node::Map(fields) => fields
                .iter()
                .any(|&(key, value)| self.is_in_text(key) || self.is_in_parsed(value)),
            _ => content
                .with_text(|text| self.is_in_text(text))
                .unwrap_or(false),
        }
    }

    fn is_in_text(&self, text: &str) -> bool {
        for matched in self.pattern.find_iter(text) {
            let before = &text[..matched.start()];
            let after = &text[matched.end()..];
            if self.is_whole_match(before, after) {
                return true;
            }
        }
        false
    }

    /// True if a match between `before` and `after` is not part of a longer word, address or id.
    /// Only Latin letters and digits can continue a word, because other scripts may lack spaces.
    fn is_whole_match(&self, before: &str, after: &str) -> bool {
        // Truncated JSON does not parse and so keeps its escapes. The `n` of `\n` must not be
        // taken for the start of a longer word.
        const WHITESPACE_ESCAPES: [&str; 4] = ["\\n", "\\t", "\\r", "%20"];
        let follows_escape = WHITESPACE_ESCAPES
            .iter()
            .any(|escape| before.ends_with(escape));
        let before = if follows_escape { "" } else { before };

        if before.ends_with(is_latin) && self.value.starts_with(is_latin) {
            return false;
        }
        if self.value.ends_with(is_latin) && after.starts_with(is_latin) {
            return false;
        }
        if self.value.contains('@') {
            !is_in_longer_address(before, after)
        } else {
            !is_in_longer_id(before, after)
        }
    }
}

/// True if the value identifies something wherever it appears, as `cus-17` and `Dana Whitfield`
/// do. A plain word or a short number does not, because it may be a country or an amount.
pub(crate) fn is_distinctive(value: &str) -> bool {
    let digit_count = value.chars().filter(char::is_ascii_digit).count();
    if digit_count >= MIN_LONG_NUMBER_DIGITS {
        return true;
    }
    let has_letters = value.contains(char::is_alphabetic);
    let has_several_parts = value.trim().contains([' ', '@', '_', '.']);
    if has_letters && (digit_count > 0 || has_several_parts) {
        return true;
    }
    // In a script without spaces, two characters can be a full name, such as `王伟`.
    let unspaced_count = value
        .chars()
        .filter(|&character| character >= FIRST_UNSPACED_CHARACTER)
        .count();
    unspaced_count > 1
}

/// True for a Latin letter, with or without an accent, and for a digit.
fn is_latin(character: char) -> bool {
    character < FIRST_NON_LATIN_CHARACTER && character.is_alphanumeric()
}

/// True if the text around an email address makes it part of someone else's address. The examples
/// below are for a search for `erik@example.com`.
fn is_in_longer_address(before: &str, after: &str) -> bool {
    // `van.erik@example.com` is another address. But an underscore after the match shows that it
    // is part of a file name, as in `export_erik@example.com_2026.csv`.
    if let Some(name_start) = before.strip_suffix(['.', '-', '_', '+'])
        && name_start.ends_with(is_latin)
        && !after.starts_with('_')
    {
        return true;
    }
    // `erik@example.com-mail.net` is another address.
    if let Some(domain_end) = after.strip_prefix('-') {
        return domain_end.starts_with(is_latin);
    }
    // `erik@example.com.au` is another address, but `erik@example.com.Thanks` only lacks a space.
    let Some(after_dot) = after.strip_prefix('.') else {
        return false;
    };
    let mut labels = after_dot.split(|character| !is_latin(character));
    labels.next().is_some_and(is_country_domain)
}

fn is_country_domain(label: &str) -> bool {
    label.len() == 2 && label.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// True if the whole text is a single id that is longer than the match. For example, neither
/// `eu-cus-17` nor `cus-17-b` is the id `cus-17`.
fn is_in_longer_id(before: &str, after: &str) -> bool {
    let is_id_character = |character| is_latin(character) || character == '-';
    let is_single_id = before.chars().all(is_id_character) && after.chars().all(is_id_character);
    let has_extra_prefix = before.len() > 1 && before.ends_with('-');
    let has_extra_suffix = after.len() > 1 && after.starts_with('-');
    is_single_id && (has_extra_prefix || has_extra_suffix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occurs(value: &str, text: &str) -> bool {
        let identifier = Identifier::new(value).unwrap();
        identifier.is_in(text.into(), &Bump::new())
    }

    #[test]
    fn an_identifier_is_found_in_any_case_and_next_to_any_script() {
        let cases = [
            ("erik@example.com", "我的邮箱是Erik@Example.com。"),
            (
                "erik@example.com",
                r#"{"a": "{\"b\": \"to:\\nerik%40example.com\"}"}"#,
            ),
            ("zoë@example.com", r#"["Zo\u00eb@example.com"]"#),
            ("erik@example.com", "export_erik@example.com_2026.csv"),
            ("erik@example.com", "it is erik@example.com.Thanks"),
            ("cus-17", "cus-17_lease.pdf"),
            ("ada_byron_1815", r#"{"ada_byron_1815": 1}"#),
            ("+1 202 555 0143", "ring 1 (202) 555-0143"),
        ];
        for (value, text) in cases {
            assert!(occurs(value, text), "{value} in {text}");
        }
    }

    #[test]
    fn an_identifier_is_not_found_in_a_similar_value() {
        let cases = [
            (
                "erik@example.com",
                "van.erik@example.com, erik@example.com.au",
            ),
            ("INV-2027", "INV-20279"),
            ("erik@example.com", "éerik@example.com"),
            ("cus-17", r#"["eu-cus-17", "cus-17-b"]"#),
            ("JORDAN", "ships to Jordan"),
        ];
        for (value, text) in cases {
            assert!(!occurs(value, text), "{value} in {text}");
        }
    }
}
