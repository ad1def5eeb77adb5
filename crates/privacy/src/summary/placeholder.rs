//! Writes and recognises the placeholders that stand for values that are not kept.
//!
//! | Placeholder   | Example                | Stands for                                  |
//! |---------------|------------------------|---------------------------------------------|
//! | A pseudonym   | `<email:8c1d40aa91f2>` | A personal value                            |
//! | A description | `<text 14B #3f61e5c0>` | Other text, by its type, size and hash      |
//! | A range       | `<number 1000..10000>` | A number, by the powers of ten on each side |

use std::fmt::Write;
use std::ops::Range;
use std::sync::LazyLock;

use compact_str::format_compact;
use regex::Regex;
use untaken_model::Text;

use crate::date::is_iso_date;
use crate::detect::SensitiveKind;
use crate::keys::Keys;
use crate::pattern::constant_regex;

/// A pseudonym shows the whole 48-bit hash.
const PSEUDONYM_HEX_DIGITS: usize = 12;
const DESCRIPTION_HEX_DIGITS: usize = 8;
/// The range of a number with more digits than this is written with exponents.
const MAX_PLAIN_RANGE_DIGITS: u32 = 12;

/// Matches a pseudonym or a description.
const HASHED_PLACEHOLDER: &str = "<[a-z]{3,6}(?::[0-9a-f]{12}| [0-9]{1,6}B #[0-9a-f]{8})>";

/// The key under which the summary of a map says how many fields it left out.
pub(super) const OMITTED_FIELDS_KEY: &str = "<more>";

impl Keys {
    /// Returns the pseudonym that summaries show for a value that identifies a person.
    pub fn pseudonym(&self, value: &str) -> Text {
        Self::pseudonym_of_hash(self.hash(value))
    }

    /// The pseudonym of the value that has this keyed hash.
    pub fn pseudonym_of_hash(hash: i64) -> Text {
        let mut out = String::with_capacity(24);
        write_pseudonym(SensitiveKind::Person, hash, &mut out);
        out.into()
    }
}

pub(super) fn write_pseudonym(kind: SensitiveKind, hash: i64, out: &mut String) {
    out.extend(["<", kind.as_str(), ":"]);
    out.extend(hex_digits(hash));
    out.push('>');
}

/// Writes a pseudonym for a personal value, or a description for a secret or a URL.
pub(super) fn write_sensitive(keys: &Keys, text: &str, kind: SensitiveKind, out: &mut String) {
    if kind.is_personal() {
        write_pseudonym(kind, keys.hash(text), out);
    } else {
        write_typed_description(keys, text, kind.as_str(), out);
    }
}

/// Writes the description of a text that is neither kept nor known to be sensitive.
pub(super) fn write_description(keys: &Keys, text: &str, out: &mut String) {
    let type_name = if is_iso_date(text) {
        "date"
    } else if text.starts_with("http://") || text.starts_with("https://") {
        "url"
    } else {
        "text"
    };
    write_typed_description(keys, text, type_name, out);
}

fn write_typed_description(keys: &Keys, text: &str, type_name: &str, out: &mut String) {
    let mut size_buffer = itoa::Buffer::new();
    let size = size_buffer.format(text.len());
    out.extend(["<", type_name, " ", size, "B #"]);
    out.extend(hex_digits(keys.hash(text)).take(DESCRIPTION_HEX_DIGITS));
    out.push('>');
}

/// Returns the hex digits of a 48-bit hash, starting with the most significant.
fn hex_digits(hash: i64) -> impl Iterator<Item = char> {
    (0..PSEUDONYM_HEX_DIGITS).rev().map(move |index| {
        let digit = (hash >> (4 * index)) & 0xf;
        char::from(b"0123456789abcdef"[digit as usize])
    })
}

/// Writes the range of a number, which must have no exponent. For example, the range of `4900` is
/// `1000..10000`, and the range of `-250.5` is `-1000..-100`.
pub(super) fn write_number_range(number: &str, out: &mut String) {
    let significant = number.trim_start_matches(['-', '0']);
    let digit_count = significant.bytes().take_while(u8::is_ascii_digit).count() as u32;
    let sign: i64 = if number.starts_with('-') { -1 } else { 1 };

    // Of the two bounds, the inner one is nearer to zero. It is zero for a number such as `0.5`.
    let inner_bound;
    let outer_bound;
    if digit_count <= MAX_PLAIN_RANGE_DIGITS {
        let power_of_ten = sign * 10_i64.pow(digit_count);
        inner_bound = format_compact!("{}", power_of_ten / 10);
        outer_bound = format_compact!("{power_of_ten}");
    } else {
        inner_bound = format_compact!("{sign}e{}", digit_count - 1);
        outer_bound = format_compact!("{sign}e{digit_count}");
    }
    // Writing to a `String` cannot fail.
    if sign < 0 {
        _ = write!(out, "<number {outer_bound}..{inner_bound}>");
    } else {
        _ = write!(out, "<number {inner_bound}..{outer_bound}>");
    }
}

/// True if the text is a placeholder for a value that was not kept, such as `<text 14B #3f61e5c0>`
/// or `<email:8c1d40aa91f2>`. Any text in a single pair of angle brackets counts.
pub fn is_summary(text: &str) -> bool {
    match strip_angle_brackets(text) {
        Some(inner) => !inner.is_empty() && !inner.contains(['<', '>']),
        None => false,
    }
}

/// True if `description` is one such as `<text 7B #3f61e5c0>`, and `kept` is a kept text of that
/// size. Only the key could tell whether they are the same value.
pub fn may_describe(description: &str, kept: &str) -> bool {
    !is_summary(kept) && described_size(description) == Some(kept.len())
}

/// The size of the text that a description such as `<text 7B #3f61e5c0>` stands for.
pub fn described_size(description: &str) -> Option<usize> {
    let inner = strip_angle_brackets(description)?;
    let size_and_hash = inner
        .strip_prefix("text ")
        .or(inner.strip_prefix("date "))?;
    size_and_hash.split_once("B #")?.0.parse().ok()
}

/// True for the placeholder that an SDK sends for a value that it withholds, such as `<text 14B>`.
pub(super) fn is_sdk_placeholder(text: &str) -> bool {
    const TYPE_NAMES: &[&str] = &["text", "number", "boolean", "list", "object", "bytes"];
    let Some(inner) = strip_angle_brackets(text) else {
        return false;
    };
    let (type_name, size) = inner.split_once(' ').unwrap_or((inner, ""));
    let size_digits = size.trim_end_matches('B');
    TYPE_NAMES.contains(&type_name) && size_digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// True if the key of a map is a placeholder that an earlier summary wrote.
pub(super) fn is_placeholder_key(key: &str) -> bool {
    static WHOLE_KEY: LazyLock<Regex> =
        LazyLock::new(|| constant_regex(&format!("^{HASHED_PLACEHOLDER}$")));
    key.starts_with('<') && (key == OMITTED_FIELDS_KEY || WHOLE_KEY.is_match(key))
}

/// Returns the range of bytes of each pseudonym and description in `text`.
pub fn find_placeholders(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| constant_regex(HASHED_PLACEHOLDER));
    PLACEHOLDER.find_iter(text).map(|matched| matched.range())
}

fn strip_angle_brackets(text: &str) -> Option<&str> {
    text.strip_prefix('<')?.strip_suffix('>')
}
