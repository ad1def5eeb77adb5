//! The questions that other crates may ask about raw text. No answer reveals the text itself.
//!
//! If the value is not text, each method returns false, null or `None`.

use std::sync::LazyLock;

use bumpalo::Bump;
use regex::Regex;
use untaken_model::{ClosedSet, SpanId};

use super::Raw;
use crate::name_style::name_words;
use crate::pattern::constant_regex;
use crate::words::{Split, Words};

/// True for the text that an instrumentation or an OpenTelemetry Collector sends in place of a
/// value that it has hidden.
pub fn is_redaction(text: &str) -> bool {
    const MARKERS: &[&str] = &[
        "__REDACTED__",
        "[REDACTED]",
        "<redacted>",
        "REDACTED",
        "[Filtered]",
        "****",
    ];
    text.starts_with("[Scrubbed due to ")
        || MARKERS
            .iter()
            .any(|marker| marker.eq_ignore_ascii_case(text))
}

static WRITE_STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r"(?is-u:",
        // SQL that changes rows: `DELETE FROM`, `INSERT INTO`, `UPDATE orders SET`.
        r"\b(?:delete\s+from|(?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into|update\s+[[:graph:]]+\s+(?:\w+\s+)?set)\b",
        // SQL that changes the schema: `DROP TABLE`, `CREATE OR REPLACE VIEW`.
        r"|\b(?:drop|alter|truncate|create)\s+(?:or\s+replace\s+)?(?:table|database|schema|index|view|user|role)\b",
        // SQL verbs that are also common in prose, and so count only at the start of a statement.
        r"|(?:^|;)\s*(?:truncate|grant|revoke|call|exec)\s+[\w.]+\s*(?:$|;|\(|on\b|to\b)",
        // SQL that creates a table from a query: `SELECT … INTO copy FROM`.
        r"|\bselect\s[[:print:]\s]*?\sinto\s+[\w.]+\s+from\b",
        // Cypher: `DETACH DELETE`, `MATCH (n) SET`, `CREATE (n:Label`.
        r"|\bdetach\s+delete\b|\)\s+(?:delete|set)\s|\b(?:create|merge)\s*\(\w*:",
        // GraphQL: `mutation Refund {`.
        r"|^\s*mutation\b\s*\w*\s*[({]",
        // MongoDB: `.deleteMany(`.
        r"|\.(?:delete|update|insert|replace)(?:one|many)\(",
        r")",
    ))
});

impl<'a> Raw<'a> {
    /// True if the value is exactly this text.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.text() == Some(text)
    }

    /// Returns the choice that this text equals, ignoring case.
    #[inline]
    pub fn among(self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        choices
            .iter()
            .copied()
            .find(|choice| choice.eq_ignore_ascii_case(text))
    }

    /// Parses the text as a member of a closed set. Case is ignored, because senders often send the
    /// name of an enum's member (`SUCCESS`) instead of its value (`success`).
    pub fn member_of<S: ClosedSet>(self) -> Option<S> {
        let text = self.text()?.trim();
        S::ALL
            .iter()
            .copied()
            .find(|member| member.as_str().eq_ignore_ascii_case(text))
    }

    /// Parses the text as a span id in hex.
    pub fn span_id(self) -> Option<SpanId> {
        SpanId::from_hex(self.text()?)
    }

    #[inline]
    pub fn starts_with(self, prefix: &str) -> bool {
        self.text().is_some_and(|text| text.starts_with(prefix))
    }

    #[inline]
    pub fn ends_with(self, suffix: &str) -> bool {
        self.text().is_some_and(|text| text.ends_with(suffix))
    }

    /// Like [`Raw::ends_with`], for a suffix that is itself raw.
    pub fn ends_with_text_of(self, other: Raw<'_>) -> bool {
        other.text().is_some_and(|suffix| self.ends_with(suffix))
    }

    #[inline]
    pub fn contains(self, part: &str) -> bool {
        self.text().is_some_and(|text| text.contains(part))
    }

    /// Returns the text after `prefix`, or null if the text does not start with `prefix`.
    #[inline]
    pub fn strip_prefix(self, prefix: &str) -> Self {
        self.text()
            .and_then(|text| text.strip_prefix(prefix))
            .map_or(Self::NULL, Self::from)
    }

    /// Like [`Raw::strip_prefix`], for a prefix that is itself raw.
    pub fn strip_text_of(self, prefix: Raw<'_>) -> Self {
        prefix
            .text()
            .map_or(Self::NULL, |prefix| self.strip_prefix(prefix))
    }

    /// Returns the text before the first `separator`, or the whole text if it has no `separator`.
    pub fn before_first(self, separator: &str) -> Self {
        self.text()
            .and_then(|text| text.split(separator).next())
            .map_or(Self::NULL, Self::from)
    }

    /// Returns the text after the first `separator`, or null if it has no `separator`.
    pub fn after_first(self, separator: &str) -> Self {
        self.text()
            .and_then(|text| text.split_once(separator))
            .map_or(Self::NULL, |(_, after)| after.into())
    }

    /// Returns the text before `suffix`, or null if the text does not end with `suffix`.
    pub fn strip_suffix(self, suffix: &str) -> Self {
        self.text()
            .and_then(|text| text.strip_suffix(suffix))
            .map_or(Self::NULL, Self::from)
    }

    /// Returns the text after the last `separator`, or the whole text if it has no `separator`.
    pub fn after_last(self, separator: char) -> Self {
        self.text()
            .and_then(|text| text.rsplit(separator).next())
            .map_or(Self::NULL, Self::from)
    }

    /// Returns the parts of the text between its blank lines.
    pub fn paragraphs(self) -> impl Iterator<Item = Self> + use<'a> {
        let parts = self.text().unwrap_or_default().split("\n\n");
        parts.filter(|part| !part.trim().is_empty()).map(Self::from)
    }

    /// The items of a list such as `get_order,issue_refund`.
    pub fn split_at_commas(self) -> impl Iterator<Item = Self> + use<'a> {
        let items = self.text().unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(Self::from)
    }

    /// True for a UUID, with or without its hyphens.
    pub fn is_uuid(self) -> bool {
        let text = self.text().unwrap_or_default();
        let digit_count = text.bytes().filter(u8::is_ascii_hexdigit).count();
        digit_count == 32
            && (text.len() == 32 || (text.len() == 36 && text.split('-').count() == 5))
    }

    /// Returns the first word, such as `ValueError` in `ValueError: bad id`. A hyphenated word such
    /// as `Error-free` counts as one word.
    pub fn first_word(self) -> Self {
        let text = self.text().unwrap_or_default();
        match Words::new(text, Split::Coarse).next() {
            Some(word) => Self::from(&text[word.span]),
            None => Self::NULL,
        }
    }

    /// Writes the name of a class, such as `FileEditor`, as `file_editor`.
    pub fn to_snake_case(self, arena: &Bump) -> Raw<'_> {
        let Some(text) = self.text() else {
            return Raw::NULL;
        };
        let mut name = bumpalo::collections::String::new_in(arena);
        for letter in text.chars() {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name.into_bump_str().into()
    }

    /// True if any of the phrases appears in the first 400 bytes, ignoring case. The phrases must
    /// be in lower case.
    pub fn contains_any_near_start(self, phrases: &[&str]) -> bool {
        const SEARCHED_BYTES: usize = 400;
        let Some(text) = self.text() else {
            return false;
        };
        let start = text[..text.floor_char_boundary(SEARCHED_BYTES)].to_ascii_lowercase();
        phrases.iter().any(|phrase| start.contains(phrase))
    }

    /// The identifiers of several words in a short text, such as `issue_refund` in
    /// `op=issue_refund amount=40`, or `IssueRefund` in `billing.IssueRefund`.
    pub fn compound_identifiers(self) -> impl Iterator<Item = Self> + use<'a> {
        const MAX_TEXT_BYTES: usize = 200;

        let text = self
            .text()
            .filter(|text| text.len() <= MAX_TEXT_BYTES)
            .unwrap_or_default();
        text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .filter(|token| !token.contains(|character: char| character.is_ascii_digit()))
            .filter(|token| name_words(token).len() > 1)
            .map(Self::from)
    }

    /// True if any word of this name is one of `words`, ignoring case. For example, both `toolCall`
    /// and `acme.run_tool` have the word `tool`.
    pub fn has_any_word(self, words: &[&str]) -> bool {
        const SEARCHED_BYTES: usize = 96;

        let text = self.text().unwrap_or_default();
        let start = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
        name_words(start)
            .iter()
            .any(|word| words.contains(&word.as_str()))
    }

    /// True if the first word of this name or command is one of `words`, ignoring case. For
    /// example, both `deleteUser` and `DELETE /users/7` start with `delete`.
    pub fn opens_with_word(self, words: &[&str]) -> bool {
        const SEARCHED_BYTES: usize = 32;
        let text = self.text().unwrap_or_default();
        let start = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
        name_words(start)
            .first()
            .is_some_and(|first| words.contains(&first.as_str()))
    }

    /// True if the letters of this name, in lower case, are exactly `letters`. For example, both
    /// `approved_by` and `approvedBy` give `approvedby`.
    pub fn letters_equal(self, letters: &str) -> bool {
        self.text()
            .is_some_and(|name| name_words(name).concat() == letters)
    }

    /// True if the text contains SQL, Cypher, GraphQL or a MongoDB call that changes data.
    pub fn is_writing_statement(self) -> bool {
        self.text()
            .is_some_and(|text| WRITE_STATEMENT.is_match(text))
    }

    /// True if the sender replaced this value with a marker such as `[REDACTED]`.
    pub fn is_redacted(self) -> bool {
        self.text().is_some_and(is_redaction)
    }

    /// True if the value, or any value inside it, [is redacted](Self::is_redacted).
    pub fn has_redacted_part(self) -> bool {
        self.is_redacted()
            || self.items().iter().any(|item| item.has_redacted_part())
            || self
                .fields()
                .iter()
                .any(|(_, field)| field.has_redacted_part())
    }

    /// True if the text starts like a JSON object or array. Call this only after parsing has
    /// failed, when such a start means that the sender cut the JSON short.
    pub fn is_cut_json(self) -> bool {
        const JSON_STARTS: [&str; 4] = ["{\"", "[{", "[\"", "{'"];
        JSON_STARTS.iter().any(|start| self.starts_with(start))
    }

    /// Like [`Raw::is_cut_json`], but only if the first bracket is never closed.
    pub fn is_unclosed_json(self) -> bool {
        if !self.is_cut_json() {
            return false;
        }
        let mut depth = 0_usize;
        let mut open_quote = None;
        let mut bytes = self.text().unwrap_or_default().bytes();
        while let Some(byte) = bytes.next() {
            match (open_quote, byte) {
                (Some(_), b'\\') => _ = bytes.next(),
                (Some(quote), _) if byte == quote => open_quote = None,
                (None, b'"' | b'\'') => open_quote = Some(byte),
                (None, b'{' | b'[') => depth += 1,
                (None, b'}' | b']') if depth <= 1 => return false,
                (None, b'}' | b']') => depth -= 1,
                _ => {}
            }
        }
        true
    }

    /// True if two names differ at most in case and punctuation, as `Ask user` and `ask_user` do.
    pub fn has_same_letters(self, other: Raw<'_>) -> bool {
        fn letters(text: &str) -> impl Iterator<Item = char> {
            let letters = text.chars().filter(|letter| letter.is_alphanumeric());
            letters.flat_map(char::to_lowercase)
        }
        match (self.text(), other.text()) {
            (Some(left), Some(right)) => letters(left).eq(letters(right)),
            _ => false,
        }
    }

    /// Like [`Raw::contains`], for a part that is itself raw.
    pub fn contains_text_of(self, other: Raw<'_>) -> bool {
        other.text().is_some_and(|part| self.contains(part))
    }
}
