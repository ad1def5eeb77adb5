//! Keyed digests of whole values. The canonical form is part of the stored format: equal calls must compare equal for ever.

use untaken_model::Text;

use super::Summariser;
use crate::Raw;
use crate::keys::END_OF_TEXT as END;
use crate::raw::Node;

impl Summariser<'_> {
    /// The same for values that differ only in key order, spacing, escapes, or `49` against `49.0`.
    pub fn digest(&self, value: Raw<'_>) -> Option<Text> {
        let mut canonical = Vec::with_capacity(1024);
        write_canonical(value.some()?, &mut Vec::with_capacity(32), &mut canonical);
        Some(self.keys.digest(&canonical))
    }
}

/// `sorting` holds the fields of each map on the way down, so that no map needs a list of its own.
fn write_canonical<'a>(
    value: Raw<'a>,
    sorting: &mut Vec<&'a (&'a str, Raw<'a>)>,
    out: &mut Vec<u8>,
) {
    match value.0 {
        Node::Null => out.push(b'0'),
        Node::Boolean(boolean) => out.push(if boolean { b't' } else { b'f' }),
        Node::Text(text) => write_text(b's', text, out),
        Node::Integer(_) | Node::Float(_) | Node::Long(_) => value
            .with_text(|text| write_text(b'n', text, out))
            .unwrap_or_default(),
        Node::List(items) => {
            out.push(b'[');
            items
                .iter()
                .for_each(|&item| write_canonical(item, sorting, out));
            out.push(END);
        }
        Node::Map(fields) => {
            let from = sorting.len();
            sorting.extend(fields);
            // Lengths mostly differ, and are quicker to compare.
            sorting[from..].sort_by_key(|(key, _)| (key.len(), *key));
            out.push(b'{');
            for at in from..sorting.len() {
                let &(key, value) = sorting[at];
                write_text(b'k', key, out);
                write_canonical(value, sorting, out);
            }
            sorting.truncate(from);
            out.push(END);
        }
    }
}

fn write_text(tag: u8, text: &str, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(text.as_bytes());
    out.push(END);
}
