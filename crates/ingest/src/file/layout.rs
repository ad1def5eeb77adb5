//! Tells JSON Lines from a JSON document that spans several lines.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use serde::de::IgnoredAny;
use untaken_privacy::repair_json;

/// How many lines are examined at most, not counting blank lines.
const MAX_EXAMINED_LINES: usize = 8;

pub(super) enum Layout {
    /// The text has nothing but white space.
    Empty,
    Lines,
    Document,
}

/// Reads the first lines of `text` into `consumed`, which must be empty, and judges from them.
///
/// The text is JSON Lines if its first line is a complete object. Because the first lines may be
/// damaged, it is also JSON Lines if a later line is a complete request or transcript, or if
/// two lines in a row are complete objects, which in a document would have a comma between them.
pub(super) fn detect_layout(
    text: &mut impl BufRead,
    consumed: &mut Vec<u8>,
    max_bytes: usize,
) -> io::Result<Layout> {
    let mut line_count = 0;
    let mut follows_object = false;
    while line_count < MAX_EXAMINED_LINES && consumed.len() <= max_bytes {
        let line_start = consumed.len();
        let remaining_bytes = (max_bytes + 1 - line_start) as u64;
        let bytes_read = text.take(remaining_bytes).read_until(b'\n', consumed)?;
        if bytes_read == 0 {
            break;
        }
        let line = String::from_utf8_lossy(&consumed[line_start..]);
        if line.trim().is_empty() {
            continue;
        }

        line_count += 1;
        let is_first_line = line_count == 1;
        let object = parse_object(&line);
        if let Some(object) = &object {
            // An indented line is part of a document.
            let is_item = line.starts_with('{') && object.keys().any(|key| is_key_of_item(key));
            if is_first_line || is_item || follows_object {
                return Ok(Layout::Lines);
            }
        }
        follows_object = object.is_some();
        // The items of a document may have one line each, and would then pass for JSON Lines.
        if is_first_line && opens_document(&line) {
            return Ok(Layout::Document);
        }
    }

    if line_count == 0 {
        return Ok(Layout::Empty);
    }
    Ok(Layout::Document)
}

/// Returns the keys of the object on a line, or `None` if the line is not one complete object.
fn parse_object(line: &str) -> Option<BTreeMap<String, IgnoredAny>> {
    match serde_json::from_str(line) {
        Ok(object) => Some(object),
        Err(error) if error.is_syntax() && line.starts_with('{') => {
            serde_json::from_str(&repair_json(line)).ok()
        }
        Err(_) => None,
    }
}

/// Whether this is a top-level key of a transcript or of a request, such as `resourceSpans`.
fn is_key_of_item(key: &str) -> bool {
    key == "messages" || (key.starts_with("resource") && key != "resource")
}

fn opens_document(line: &str) -> bool {
    let line = line.trim();
    line.starts_with('[') || line == "{" || line.contains("\"data\"")
}
