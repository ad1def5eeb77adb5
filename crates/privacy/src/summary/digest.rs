//! Keyed digests of whole values. The canonical form is part of the stored format: equal calls must compare equal for ever.

use untaken_model::Text;

use super::Summariser;
use crate::Raw;
use crate::raw::Node;

impl Summariser<'_> {
    /// The same for values that differ only in key order, spacing, escapes, or `49` against `49.0`.
    pub fn digest(&self, value: Raw<'_>) -> Option<Text> {
        let mut canonical = Vec::with_capacity(1024);
        write_canonical(value.some()?, &mut canonical);
        Some(self.keys.digest(&canonical))
    }
}

/// 0xFF never occurs in UTF-8, so it ends a text unambiguously.
const END: u8 = 0xff;

fn write_canonical(value: Raw<'_>, out: &mut Vec<u8>) {
    match value.0 {
        Node::Null => out.push(b'0'),
        Node::Boolean(boolean) => out.push(if boolean { b't' } else { b'f' }),
        Node::Text(text) => write_text(b's', text, out),
        Node::Integer(_) | Node::Float(_) => value.with_text(|text| write_text(b'n', text, out)).unwrap_or_default(),
        Node::List(items) => {
            out.push(b'[');
            items.iter().for_each(|&item| write_canonical(item, out));
            out.push(END);
        }
        Node::Map(fields) => {
            let mut sorted: Vec<_> = fields.iter().collect();
            sorted.sort_by_key(|(key, _)| *key);
            out.push(b'{');
            for &(key, value) in sorted {
                write_text(b'k', key, out);
                write_canonical(value, out);
            }
            out.push(END);
        }
    }
}

fn write_text(tag: u8, text: &str, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(text.as_bytes());
    out.push(END);
}
