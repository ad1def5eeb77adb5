//! Splits a text into the tokens that could be ids. Every byte that a run sends passes through here.

pub(super) const MIN_TOKEN_BYTES: usize = 5;
const MAX_TOKEN_BYTES: usize = 128;
/// This many bytes of base64 in a row are an image or a document, and are not indexed.
const MIN_BLOB_BYTES: usize = 512;
/// Only a token of at least this length is checked for being the start of a blob.
const MIN_BLOB_TOKEN_BYTES: usize = 16;

// The classes of byte. Each is a single bit, so that a set of classes fits in a `u8`.
const SEPARATOR: u8 = 0;
const LOWERCASE: u8 = 1;
const UPPERCASE: u8 = 2;
const DIGIT: u8 = 4;
const PUNCTUATION: u8 = 8;

const BYTE_CLASSES: [u8; 256] = {
    let mut classes = [SEPARATOR; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' => LOWERCASE,
            b'A'..=b'Z' => UPPERCASE,
            b'0'..=b'9' => DIGIT,
            b'_' | b'-' | b'.' | b'@' | b'+' | b'%' | b'\'' => PUNCTUATION,
            _ => SEPARATOR,
        };
        byte += 1;
    }
    classes
};

/// A stretch of ASCII letters, digits and the punctuation that ids use, without any punctuation at
/// its ends.
#[derive(Clone, Copy)]
pub(super) struct Token<'t> {
    pub(super) text: &'t str,
    /// The classes of its bytes.
    classes: u8,
}

impl<'t> Token<'t> {
    /// For a part of another token.
    pub(super) fn new(text: &'t str) -> Self {
        let mut classes = SEPARATOR;
        for byte in text.bytes() {
            classes |= class_of(byte);
        }
        Self { text, classes }
    }

    pub(super) fn has_digit(self) -> bool {
        self.classes & DIGIT != 0
    }

    pub(super) fn has_lowercase(self) -> bool {
        self.classes & LOWERCASE != 0
    }

    pub(super) fn has_punctuation(self) -> bool {
        self.classes & PUNCTUATION != 0
    }

    fn trimmed(self) -> Self {
        if !self.has_punctuation() {
            return self;
        }
        let is_punctuation = |character: char| !character.is_ascii_alphanumeric();
        let text = self.text.trim_matches(is_punctuation);
        if text.len() == self.text.len() {
            return self;
        }
        Self::new(text)
    }
}

/// An iterator over the tokens of a text. JSON's escapes separate tokens, so JSON can be indexed
/// without being parsed.
pub(super) struct Tokens<'t> {
    text: &'t str,
    position: usize,
}

impl<'t> Tokens<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        Self { text, position: 0 }
    }
}

impl<'t> Iterator for Tokens<'t> {
    type Item = Token<'t>;

    #[inline(always)]
    fn next(&mut self) -> Option<Token<'t>> {
        let bytes = self.text.as_bytes();
        loop {
            let start = self.position;
            let first_byte = *bytes.get(start)?;
            if class_of(first_byte) == SEPARATOR {
                self.position += separator_length(&bytes[start..]);
                continue;
            }

            let rest = &bytes[start..];
            let mut classes = SEPARATOR;
            let mut length = 0;
            while length < rest.len() && class_of(rest[length]) != SEPARATOR {
                classes |= class_of(rest[length]);
                length += 1;
            }
            if length >= MIN_BLOB_TOKEN_BYTES && starts_with_blob(rest) {
                let blob = rest.iter().take_while(|&&byte| is_base64_byte(byte));
                self.position += blob.count();
                continue;
            }
            self.position += length;
            if (MIN_TOKEN_BYTES..=MAX_TOKEN_BYTES).contains(&length) {
                let text = &self.text[start..start + length];
                return Some(Token { text, classes }.trimmed());
            }
        }
    }
}

#[inline(always)]
fn class_of(byte: u8) -> u8 {
    BYTE_CLASSES[usize::from(byte)]
}

/// How many bytes to skip for the separator at the start of `bytes`, which may be a JSON escape.
#[inline(always)]
fn separator_length(bytes: &[u8]) -> usize {
    match bytes {
        // A Unicode escape has four hex digits after the `u`.
        [b'\\', b'u', ..] => 6,
        [b'\\', b'n' | b't' | b'r', ..] => 2,
        _ => 1,
    }
}

fn starts_with_blob(bytes: &[u8]) -> bool {
    match bytes.first_chunk::<MIN_BLOB_BYTES>() {
        Some(start) => start.iter().all(|&byte| is_base64_byte(byte)),
        None => false,
    }
}

fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}
