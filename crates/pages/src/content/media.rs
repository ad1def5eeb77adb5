//! Tells what bytes are from the bytes themselves, never from what their sender calls them.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use untaken_wording::format_bytes;

/// The images that may be shown. None of them can hold a script or load anything, as SVG can.
const RASTER_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// This many bytes at the start of a text are enough to tell what it is.
const SAMPLE_BYTES: usize = 512;
/// A shorter text is never taken for a file in base64, unless it is a `data:` address.
const MIN_BASE64_BYTES: usize = 64;
/// A text is binary if one character in this many is a control character or was not valid UTF-8.
const BINARY_SHARE: usize = 10;
const MIN_BINARY_CHARACTERS: usize = 4;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub struct Image {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Image {
    /// Takes base64 or a `data:` address. Returns `None` unless it holds a raster image.
    pub(super) fn decode(text: &str) -> Option<Self> {
        let bytes = decode_base64(data_of_url(text).unwrap_or(text))?;
        let media_type = infer::get(&bytes)?.mime_type();
        RASTER_TYPES
            .contains(&media_type)
            .then_some(Self { media_type, bytes })
    }
}

/// Bytes that are not text.
pub(super) struct Attachment {
    media_type: Option<&'static str>,
    size: usize,
}

impl Attachment {
    pub(super) fn of_base64(text: &str) -> Self {
        let data = data_of_url(text).unwrap_or(text);
        let start = decode_base64(sample_of(data));
        let kind = start.and_then(|bytes| infer::get(&bytes));
        Self {
            media_type: kind.map(|kind| kind.mime_type()),
            size: data.trim_end_matches('=').len() * 3 / 4,
        }
    }

    /// Returns `None` for a text that a person could read.
    pub(super) fn in_text(text: &str) -> Option<Self> {
        let sample = sample_of(text);
        if is_binary(sample) {
            return Some(Self {
                media_type: None,
                size: text.len(),
            });
        }
        if data_of_url(text).is_some() {
            return Some(Self::of_base64(text));
        }
        if text.len() < MIN_BASE64_BYTES || sample.contains(' ') {
            return None;
        }
        // Many kinds of file are known by two or three bytes, with which a long id may also begin.
        let attachment = Self::of_base64(text);
        let is_long_file = attachment.media_type.is_some() && text.len() > SAMPLE_BYTES;
        (attachment.is_image() || is_long_file).then_some(attachment)
    }

    pub(super) fn is_image(&self) -> bool {
        self.media_type
            .is_some_and(|media_type| RASTER_TYPES.contains(&media_type))
    }

    pub(super) fn describe(&self) -> String {
        let size = format_bytes(self.size as u64);
        match self.media_type {
            Some(media_type) if self.is_image() => format!("Image ({media_type}), {size}"),
            Some(media_type) => format!("Binary data ({media_type}), {size}"),
            None => format!("Binary data, {size}"),
        }
    }
}

fn sample_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(SAMPLE_BYTES)]
}

fn data_of_url(text: &str) -> Option<&str> {
    let header_bytes = sample_of(text).strip_prefix("data:")?.find(";base64,")?;
    let (header, data) = text.split_at("data:".len() + header_bytes + ";base64,".len());
    (!header.contains(char::is_whitespace)).then_some(data)
}

/// Also takes line breaks, the alphabet for addresses, and data that stops anywhere.
fn decode_base64(data: &str) -> Option<Vec<u8>> {
    let mut symbols = Vec::with_capacity(data.len());
    for byte in data.bytes() {
        match byte {
            b'\r' | b'\n' | b'=' => {}
            b'-' => symbols.push(b'+'),
            b'_' => symbols.push(b'/'),
            _ => symbols.push(byte),
        }
    }
    // One symbol alone holds less than a byte.
    if symbols.len() % 4 == 1 {
        symbols.pop();
    }
    BASE64.decode(symbols).ok()
}

/// The escape character is left out of the count, because it colours the output of commands.
fn is_binary(sample: &str) -> bool {
    let unreadable = sample.chars().filter(|&character| match character {
        '\n' | '\r' | '\t' | '\u{1b}' => false,
        char::REPLACEMENT_CHARACTER => true,
        _ => character.is_control(),
    });
    let count = unreadable.count();
    count >= MIN_BINARY_CHARACTERS && count * BINARY_SHARE >= sample.chars().count()
}
