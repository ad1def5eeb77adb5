//! Computes keyed digests of whole values, so that equal calls can be recognised without their
//! content.
//!
//! A digest is the hash of a canonical encoding. The encoding is part of the stored format and must
//! never change, or a new call would no longer equal the same call in an older run.

use untaken_model::Text;

use super::Summariser;
use crate::keys::END_OF_TEXT;
use crate::raw::{Node, Raw};

// Each encoded value or key starts with one of these tags. Everything except null, true and false
// also ends with `END_OF_TEXT`.
const TAG_NULL: u8 = b'0';
const TAG_TRUE: u8 = b't';
const TAG_FALSE: u8 = b'f';
const TAG_TEXT: u8 = b's';
const TAG_NUMBER: u8 = b'n';
const TAG_LIST: u8 = b'[';
const TAG_MAP: u8 = b'{';
const TAG_KEY: u8 = b'k';

impl Summariser<'_> {
    /// Returns the digest of a value, or `None` if the value is null.
    ///
    /// The digest ignores the order of keys, spacing, escapes, and the difference between `49` and
    /// `49.0`.
    pub fn digest(&self, value: Raw<'_>) -> Option<Text> {
        self.digest_without(value, &[])
    }

    /// The digest that the value would have without the fields that have these keys. The items of
    /// a list keep all of theirs.
    pub fn digest_without<'a>(&self, value: Raw<'a>, omitted_keys: &[Raw<'a>]) -> Option<Text> {
        if value.is_null() {
            return None;
        }
        let mut encoder = CanonicalEncoder {
            out: Vec::with_capacity(1024),
            field_stack: Vec::with_capacity(32),
        };
        encoder.write_value(value, omitted_keys);
        Some(self.keys.digest(&encoder.out))
    }
}

struct CanonicalEncoder<'a> {
    out: Vec<u8>,
    /// The sorted fields of each map that is being written, with the innermost map on top. Sharing
    /// one stack saves an allocation for every map.
    field_stack: Vec<&'a (&'a str, Raw<'a>)>,
}

impl<'a> CanonicalEncoder<'a> {
    fn write_value(&mut self, value: Raw<'a>, omitted_keys: &[Raw<'a>]) {
        match value.0 {
            Node::Null => self.out.push(TAG_NULL),
            Node::Boolean(true) => self.out.push(TAG_TRUE),
            Node::Boolean(false) => self.out.push(TAG_FALSE),
            Node::Text(text) => self.write_text(TAG_TEXT, text),
            Node::Integer(_) | Node::Float(_) | Node::BigInteger(_) => {
                value.with_text(|number| self.write_text(TAG_NUMBER, number));
            }
            Node::List(items) => self.write_list(items),
            Node::Map(fields) => self.write_map(fields, omitted_keys),
        }
    }

    fn write_list(&mut self, items: &[Raw<'a>]) {
        self.out.push(TAG_LIST);
        for &item in items {
            self.write_value(item, &[]);
        }
        self.out.push(END_OF_TEXT);
    }

    fn write_map(&mut self, fields: &'a [(&'a str, Raw<'a>)], omitted_keys: &[Raw<'a>]) {
        let start = self.field_stack.len();
        self.field_stack.extend(fields);
        // Keys are sorted by length first, because lengths usually differ and are quick to compare.
        self.field_stack[start..].sort_by_key(|(key, _)| (key.len(), *key));

        self.out.push(TAG_MAP);
        for index in start..start + fields.len() {
            let &(key, value) = self.field_stack[index];
            if omitted_keys.iter().any(|omitted| omitted.is(key)) {
                continue;
            }
            self.write_text(TAG_KEY, key);
            self.write_value(value, omitted_keys);
        }
        self.out.push(END_OF_TEXT);
        self.field_stack.truncate(start);
    }

    fn write_text(&mut self, tag: u8, text: &str) {
        self.out.push(tag);
        self.out.extend_from_slice(text.as_bytes());
        self.out.push(END_OF_TEXT);
    }
}
