//! Splits text into words, and hashes each word in the same pass.
//!
//! Every tool result passes through this code, so it does not allocate, and it classifies ASCII
//! with a table instead of decoding characters.

use std::ops::Range;

/// Scripts from this character upwards, such as Chinese, are mostly written without spaces. Each of
/// their characters is treated as a word.
pub(crate) const FIRST_UNSPACED_CHARACTER: char = '\u{2e80}';

/// Where one word ends and the next begins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Split {
    /// `INV-20931`, `a.b@c.io` and `4,900.00` are one word each, so that `20931` does not match
    /// `INV-20931`.
    Coarse,
    /// A word ends at any punctuation, and between letters and digits, so that the name `dana` is
    /// found inside `dana_w1984`.
    Fine,
}

pub(crate) struct Word {
    /// A hash that ignores case. It is neither keyed nor stored.
    pub(crate) hash: u64,
    /// The range of bytes in the text.
    pub(crate) span: Range<usize>,
}

// The classes of byte. Each is a single bit, so that a set of classes fits in a `u8`.
const OTHER: u8 = 0;
const DIGIT: u8 = 1;
const LETTER: u8 = 2;
/// Punctuation that can join two parts of a coarse word.
const JOINER: u8 = 4;
const NON_ASCII: u8 = 8;

const BYTE_CLASSES: [u8; 256] = {
    let mut classes = [OTHER; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'z' | b'A'..=b'Z' => LETTER,
            b'_' | b'-' | b'.' | b'@' | b'+' | b',' => JOINER,
            0x80.. => NON_ASCII,
            _ => OTHER,
        };
        byte += 1;
    }
    classes
};

/// Setting this bit turns an ASCII letter into lower case. Digits have the bit set already.
const ASCII_LOWERCASE_BIT: u8 = 0x20;
const HASH_SEED: u64 = 1;

/// Extends a hash with one more character or word.
pub(crate) fn extend_hash(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(5) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// An iterator over the words of a text.
#[derive(Clone)]
pub(crate) struct Words<'t> {
    text: &'t str,
    /// The byte at which the search for the next word starts.
    position: usize,
    split: Split,
}

impl Iterator for Words<'_> {
    type Item = Word;

    #[inline(always)]
    fn next(&mut self) -> Option<Word> {
        let start = self.find_word_start()?;
        let word = match self.read_unspaced_word(start) {
            Some(word) => word,
            None => self.read_word(start),
        };
        self.position = word.span.end;
        Some(word)
    }
}

impl<'t> Words<'t> {
    pub(crate) fn new(text: &'t str, split: Split) -> Self {
        Self {
            text,
            position: 0,
            split,
        }
    }

    /// Returns the position of the next letter or digit.
    #[inline(always)]
    fn find_word_start(&self) -> Option<usize> {
        let mut position = self.position;
        loop {
            let byte = *self.text.as_bytes().get(position)?;
            match BYTE_CLASSES[usize::from(byte)] {
                DIGIT | LETTER => return Some(position),
                NON_ASCII => {
                    let character = self.character_at(position);
                    if character.is_alphanumeric() {
                        return Some(position);
                    }
                    position += character.len_utf8();
                }
                _ => position += 1,
            }
        }
    }

    /// Returns the character at `start` as a word, if its script is written without spaces.
    #[inline(always)]
    fn read_unspaced_word(&self, start: usize) -> Option<Word> {
        if self.class_at(start) != NON_ASCII {
            return None;
        }
        let character = self.character_at(start);
        if character < FIRST_UNSPACED_CHARACTER {
            return None;
        }
        Some(Word {
            hash: extend_hash(HASH_SEED, character.into()),
            span: start..start + character.len_utf8(),
        })
    }

    #[inline(always)]
    fn read_word(&self, start: usize) -> Word {
        let bytes = self.text.as_bytes();
        let allowed_classes = match self.split {
            Split::Coarse => DIGIT | LETTER,
            Split::Fine if self.class_at(start) == DIGIT => DIGIT,
            Split::Fine => LETTER,
        };
        let mut end = start;
        let mut hash = HASH_SEED;
        // The classes in the word so far. They show whether the word is a number.
        let mut seen_classes = 0;
        loop {
            while self.class_at(end) & allowed_classes != 0 {
                hash = extend_hash(hash, (bytes[end] | ASCII_LOWERCASE_BIT).into());
                seen_classes |= self.class_at(end);
                end += 1;
            }
            match self.class_at(end) {
                JOINER if self.joins_two_parts(end, seen_classes) => {
                    hash = extend_hash(hash, bytes[end].into());
                    // Numbers contain only `.` and `,`, so any other joiner counts as a letter.
                    let may_be_in_number = matches!(bytes[end], b'.' | b',');
                    seen_classes |= if may_be_in_number { JOINER } else { LETTER };
                    end += 1;
                }
                NON_ASCII if allowed_classes & LETTER != 0 => {
                    let letter = self.character_at(end);
                    if letter >= FIRST_UNSPACED_CHARACTER || !letter.is_alphanumeric() {
                        break;
                    }
                    let lowercase = letter.to_lowercase().next().unwrap_or(letter);
                    hash = extend_hash(hash, lowercase.into());
                    seen_classes |= LETTER;
                    end += letter.len_utf8();
                }
                _ => break,
            }
        }
        let is_punctuated_number = seen_classes == DIGIT | JOINER;
        if is_punctuated_number {
            hash = hash_number(&self.text[start..end]);
        }
        Word {
            hash,
            span: start..end,
        }
    }

    /// True if the word continues past the joiner at `position`.
    #[inline(always)]
    fn joins_two_parts(&self, position: usize, seen_classes: u8) -> bool {
        if self.split == Split::Fine || self.class_at(position + 1) & (DIGIT | LETTER) == 0 {
            return false;
        }
        let bytes = self.text.as_bytes();
        if bytes[position] != b',' {
            return true;
        }
        // A comma joins only as a thousands separator: `2,300` is one word, and `1,2` is two.
        seen_classes & LETTER == 0 && starts_with_exactly_three_digits(&bytes[position + 1..])
    }

    /// Returns [`OTHER`] at the end of the text.
    #[inline(always)]
    fn class_at(&self, position: usize) -> u8 {
        match self.text.as_bytes().get(position) {
            Some(&byte) => BYTE_CLASSES[usize::from(byte)],
            None => OTHER,
        }
    }

    /// `position` must be the first byte of a character.
    fn character_at(&self, position: usize) -> char {
        self.text[position..].chars().next().unwrap_or_default()
    }
}

fn starts_with_exactly_three_digits(bytes: &[u8]) -> bool {
    let digits = bytes
        .iter()
        .take(4)
        .take_while(|byte| byte.is_ascii_digit());
    digits.count() == 3
}

/// Hashes a number without its thousands separators and trailing decimal zeros, so that `4,900.00`
/// has the same hash as `4900`.
fn hash_number(mut number: &str) -> u64 {
    let is_decimal = number.matches('.').count() == 1;
    if is_decimal {
        number = number.trim_end_matches('0').trim_end_matches('.');
    }
    let mut hash = HASH_SEED;
    for byte in number.bytes() {
        if byte != b',' {
            hash = extend_hash(hash, byte.into());
        }
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined_words(text: &str, split: Split) -> String {
        let words: Vec<_> = Words::new(text, split)
            .map(|word| &text[word.span])
            .collect();
        words.join("|")
    }

    #[test]
    fn text_is_split_into_words() {
        assert_eq!(
            joined_words("Pay INV-20931, $4,900.00. To a.b@c.io!", Split::Coarse),
            "Pay|INV-20931|4,900.00|To|a.b@c.io"
        );
        assert_eq!(
            joined_words("1,2,300 订单A7", Split::Coarse),
            "1|2,300|订|单|A7"
        );
        assert_eq!(
            joined_words("dana_w1984 Zoë's", Split::Fine),
            "dana|w|1984|Zoë|s"
        );
    }
}
