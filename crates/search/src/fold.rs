//! Brings text to the form in which it is compared, so that case, accents, Unicode's equivalent
//! forms and `\u` escapes make no difference.
//!
//! Each character is folded by itself. So if a text holds a word, so does any text around it.

use std::ops::{Range, RangeInclusive};

use unicode_normalization::char::{canonical_combining_class, decompose_compatible};

/// The combining class of the marks that voice a kana. They make another letter, so they stay.
const KANA_VOICING: u8 = 8;

const HIGH_SURROGATES: RangeInclusive<u32> = 0xd800..=0xdbff;

pub(crate) fn fold(text: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(text.len());
    fold_into(text, &mut folded);
    folded
}

/// Appends the folded text. Bytes that are not UTF-8 become spaces.
pub(crate) fn fold_into(text: &[u8], folded: &mut Vec<u8>) {
    let mut rest = text;
    while !rest.is_empty() {
        let plain_length = rest
            .iter()
            .position(|&byte| byte == b'\\' || !byte.is_ascii())
            .unwrap_or(rest.len());
        let (plain, after) = rest.split_at(plain_length);
        folded.extend(plain.iter().map(u8::to_ascii_lowercase));
        rest = &after[fold_next(after, folded)..];
    }
}

/// The part of `text` that folds to the bytes in `folded_range`.
pub(crate) fn source_range(text: &str, folded_range: Range<usize>) -> Range<usize> {
    let mut folded = Vec::new();
    let mut folded_length = 0;
    let mut source = 0..0;
    while source.end < text.len() {
        if folded_length <= folded_range.start {
            source.start = source.end;
        }
        folded.clear();
        let length = fold_next(&text.as_bytes()[source.end..], &mut folded);
        // An accent folds to nothing, and belongs with the letter before it.
        if folded_length >= folded_range.end && !folded.is_empty() {
            break;
        }
        folded_length += folded.len();
        source.end += length;
    }
    source
}

/// Folds the first character or escape, and returns how many bytes it had.
fn fold_next(text: &[u8], folded: &mut Vec<u8>) -> usize {
    let Some(&first) = text.first() else {
        return 0;
    };
    if first == b'\\' {
        let Some(escape) = read_escape(text) else {
            let backslashes = count_backslashes(text);
            folded.extend_from_slice(&text[..backslashes]);
            return backslashes;
        };
        fold_character(escape.character, folded);
        return escape.length;
    }

    let length = first.leading_ones().max(1) as usize;
    let decoded = text
        .get(..length)
        .and_then(|bytes| str::from_utf8(bytes).ok());
    match decoded.and_then(|character| character.chars().next()) {
        Some(character) => {
            fold_character(character, folded);
            length
        }
        None => {
            folded.push(b' ');
            1
        }
    }
}

fn fold_character(character: char, folded: &mut Vec<u8>) {
    if character.is_ascii() {
        folded.push(character.to_ascii_lowercase() as u8);
        return;
    }
    decompose_compatible(character, |part| match part {
        '‘' | '’' => folded.push(b'\''),
        '“' | '”' => folded.push(b'"'),
        '\u{85}' | '\u{2028}' | '\u{2029}' => folded.push(b' '),
        _ if is_ignored(part) => {}
        _ => {
            // The way through upper case makes `ß` and `ss` alike, and `ς` and `σ`.
            let upper = part.to_lowercase().flat_map(char::to_uppercase);
            for letter in upper.flat_map(char::to_lowercase) {
                folded.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    });
}

/// True for accents, and for characters that take no room.
fn is_ignored(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
    );
    is_invisible || !matches!(canonical_combining_class(character), 0 | KANA_VOICING)
}

struct Escape {
    character: char,
    length: usize,
}

struct EscapedCode {
    code: u32,
    length: usize,
}

/// Reads `\u00e9`, a pair of surrogates, or Python's `\xe9` or `\U000000e9`.
fn read_escape(text: &[u8]) -> Option<Escape> {
    let first = read_escaped_code(text)?;
    if HIGH_SURROGATES.contains(&first.code)
        && let Some(second) = read_escaped_code(&text[first.length..])
        && let Ok(low) = u16::try_from(second.code)
        && let Some(Ok(character)) = char::decode_utf16([first.code as u16, low]).next()
    {
        let length = first.length + second.length;
        return Some(Escape { character, length });
    }
    Some(Escape {
        character: char::from_u32(first.code).unwrap_or(char::REPLACEMENT_CHARACTER),
        length: first.length,
    })
}

/// Any number of backslashes may lead, since each level of JSON inside JSON doubles them.
fn read_escaped_code(text: &[u8]) -> Option<EscapedCode> {
    let backslashes = count_backslashes(text);
    if backslashes == 0 {
        return None;
    }
    let digit_count = match text.get(backslashes)? {
        b'x' => 2,
        b'u' => 4,
        b'U' => 8,
        _ => return None,
    };
    let length = backslashes + 1 + digit_count;
    let mut code = 0;
    for &digit in text.get(backslashes + 1..length)? {
        code = code << 4 | char::from(digit).to_digit(16)?;
    }
    Some(EscapedCode { code, length })
}

fn count_backslashes(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b'\\').count()
}
