//! Builds a run's entry in the search index: the keyed hash of every word that could be an id,
//! wherever in the run the word appears.

mod tokens;

use compact_str::format_compact;

use self::tokens::{MIN_TOKEN_BYTES, Token, Tokens};
use super::Summariser;
use crate::date::is_iso_date;
use crate::identifier::{IDENTIFYING_BIT, is_distinctive};
use crate::keys::Keys;
use crate::memo::Memo;
use crate::ordinary::is_ordinary_word;
use crate::raw::{Node, Raw};
use crate::record_id::is_letter_code;

const MIN_PHONE_DIGITS: usize = 7;

impl Keys {
    /// The entry in the search index for the run that gave a response. It differs from the hash of
    /// the id itself, which every run that merely mentions the response has.
    pub fn response_hash(&self, response_id: Raw<'_>) -> Option<i64> {
        let id = response_id.non_empty().text()?;
        Some(self.hash(&format_compact!("response {id}")))
    }
}

impl Summariser<'_> {
    /// Adds each id in `value` to the search index.
    ///
    /// `already_indexed` is an earlier version of the same text, such as a conversation's history
    /// one turn ago, or null. The start that the two texts share is skipped.
    pub fn index(&mut self, value: Raw<'_>, already_indexed: Raw<'_>) {
        match value.0 {
            Node::List(items) => {
                for &item in items {
                    self.index(item, Raw::NULL);
                }
            }
            Node::Map(fields) => {
                for &(key, child) in fields {
                    self.index_text(key);
                    self.index(child, Raw::NULL);
                }
            }
            Node::Text(text) => {
                let earlier_text = already_indexed.text().unwrap_or_default();
                self.index_text(skip_shared_start(text, earlier_text));
            }
            _ => {
                value.with_text(|number| self.index_text(number));
            }
        }
    }

    /// Adds the id of a response that a model gave in this run.
    pub fn index_response(&mut self, response_id: Raw<'_>) {
        self.search_hashes
            .extend(self.keys.response_hash(response_id));
    }

    /// Adds each word of a message that is not ordinary vocabulary, such as a user name.
    pub(super) fn index_unusual_words(&mut self, message: &str) {
        for token in Tokens::new(message) {
            let is_word = !token.has_digit() && !token.has_punctuation();
            if is_word && !is_ordinary_word(token.text) {
                self.add_to_index(token.text);
            }
        }
    }

    pub(super) fn add_to_index(&mut self, value: &str) {
        self.search_hashes.push(self.keys.hash(value));
    }

    /// Adds a value that the run uses as a name or an id. See [`IDENTIFYING_BIT`].
    pub(super) fn add_identifier_to_index(&mut self, value: &str) {
        let hash = self.keys.hash(value);
        self.search_hashes.push(hash);
        if !is_distinctive(value) {
            self.search_hashes.push(hash | IDENTIFYING_BIT);
        }
    }

    fn index_text(&mut self, text: &str) {
        // Some JSON encoders escape `@`, which would split an email address into two tokens.
        const ESCAPED_AT_SIGN: &str = "\\u0040";
        if text.len() < MIN_TOKEN_BYTES {
            return;
        }
        if text.contains(ESCAPED_AT_SIGN) {
            self.index_text(&text.replace(ESCAPED_AT_SIGN, "@"));
            return;
        }
        for token in Tokens::new(text) {
            if !may_be_id(token) {
                continue;
            }
            if token.has_punctuation() {
                self.index_punctuated_token(token.text);
            } else {
                self.add_token_to_index(token.text);
            }
        }
    }

    /// Adds a token, and any ids that have been run together with other text inside it.
    fn index_punctuated_token(&mut self, token: &str) {
        // `INV-1001..INV-1005` and `INV-1001--paid` each contain separate words.
        if token.contains("..") || token.contains("--") {
            self.index_text(&token.replace("..", " ").replace("--", " "));
        }
        self.index_parts_of_email(token);
        if token.contains('%') {
            let url_decoded = token
                .replace("%40", "@")
                .replace("%20", " ")
                .replace('%', " ");
            self.index_text(&url_decoded);
            return;
        }
        self.add_token_to_index(token);
        self.index_embedded_ids(token);
    }

    fn index_parts_of_email(&mut self, token: &str) {
        let Some((local_part, after_at_sign)) = token.split_once('@') else {
            return;
        };
        if let Some(domain_length) = find_end_of_domain(after_at_sign) {
            let address = &token[..local_part.len() + "@".len() + domain_length];
            self.add_to_index(address);
            // The file name `export_erik@example.com_2026.csv` also has a word before the address.
            if let Some((first_word, rest)) = address.split_once('_')
                && is_ordinary_word(first_word)
            {
                self.add_to_index(rest);
            }
        }
        // `4477009001@s.whatsapp.net` contains a phone number.
        if local_part.len() >= MIN_PHONE_DIGITS
            && local_part.bytes().all(|byte| byte.is_ascii_digit())
        {
            self.add_to_index(local_part);
        }
    }

    fn index_embedded_ids(&mut self, token: &str) {
        if token.contains('@') {
            // An email address may be followed by a possessive: `erik@example.com's`.
            if let Some((address, _)) = token.split_once('\'') {
                self.index_part_if_id(address);
            }
            return;
        }
        // An id may be followed by an extension or a possessive: `INV-20279.pdf`, `ada_1815's`.
        if let Some((start, _)) = token.split_once(['.', '\'']) {
            self.index_part_if_id(start);
        }
        // An id may follow an ordinary word: `order-INV-20279`.
        if let Some((first_word, rest)) = token.split_once(['-', '_', '\''])
            && first_word.len() > 2
            && is_ordinary_word(first_word)
        {
            self.index_part_if_id(rest);
        }
        // A hyphenated id may be followed by an underscore and more words: `cus-17_lease`.
        if let Some((start, _)) = token.split_once('_')
            && start.contains('-')
        {
            self.index_part_if_id(start);
        }
    }

    fn index_part_if_id(&mut self, part: &str) {
        if may_be_id(Token::new(part)) && part.contains(char::is_alphabetic) {
            self.add_token_to_index(part);
        }
    }

    /// A code such as `UHDAHF` counts as an identifier wherever it appears.
    fn add_token_to_index(&mut self, token: &str) {
        if is_letter_code(token) {
            self.add_identifier_to_index(token);
        } else {
            self.add_to_index(token);
        }
    }
}

fn may_be_id(token: Token<'_>) -> bool {
    let text = token.text;
    if text.len() < MIN_TOKEN_BYTES {
        return false;
    }
    if !token.has_punctuation() {
        return token.has_digit()
            || (!token.has_lowercase() && is_letter_code(text) && !is_ordinary_word(text));
    }
    if token.has_digit() {
        let is_decimal_number = text.contains('.') && text.parse::<f64>().is_ok();
        return !is_decimal_number && !is_iso_date(text);
    }
    // Most of these are the keys of JSON objects.
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    CACHE.with(|cache| {
        cache.get(text, |text| {
            text.contains('@') || looks_like_user_name(text)
        })
    })
}

/// True for `dana.whitfield`, but not for `order_id`, whose parts are all ordinary or very short.
fn looks_like_user_name(token: &str) -> bool {
    const SEPARATORS: [char; 2] = ['_', '.'];
    let is_unusual = |part: &str| part.len() >= 3 && !is_ordinary_word(part);
    token.contains(SEPARATORS) && token.split(SEPARATORS).any(is_unusual)
}

/// If other text has been run together with a domain, returns the length of the domain. Examples
/// are `example.com_2026.csv` and `example.com.Thanks`.
fn find_end_of_domain(text: &str) -> Option<usize> {
    if let Some(underscore) = text.find('_') {
        return Some(underscore);
    }
    // The first dot always belongs to the domain. A later dot before a capital ends a sentence.
    let mut later_dots = text.match_indices('.').skip(1).map(|(dot, _)| dot);
    later_dots.find(|dot| text[dot + 1..].starts_with(char::is_uppercase))
}

/// Returns the end of `text`, starting from a space or a quote that comes before the first
/// difference from `earlier`. Starting there ensures that no token is cut in two.
fn skip_shared_start<'t>(text: &'t str, earlier: &str) -> &'t str {
    // Comparing whole blocks is faster than finding the exact byte that differs.
    const BLOCK_BYTES: usize = 64;
    if earlier.is_empty() {
        return text;
    }
    if text == earlier {
        return "";
    }
    let (blocks, _) = text.as_bytes().as_chunks::<BLOCK_BYTES>();
    let (earlier_blocks, _) = earlier.as_bytes().as_chunks::<BLOCK_BYTES>();
    let shared_block_count = blocks
        .iter()
        .zip(earlier_blocks)
        .take_while(|(block, earlier_block)| block == earlier_block)
        .count();
    let shared_bytes = &text.as_bytes()[..shared_block_count * BLOCK_BYTES];
    let last_separator = shared_bytes
        .iter()
        .rposition(|byte| matches!(byte, b' ' | b'"'));
    &text[last_separator.unwrap_or(0)..]
}
