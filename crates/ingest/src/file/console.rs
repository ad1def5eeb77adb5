//! Reads what Python's console exporters print: indented JSON objects, which may be mixed with
//! whatever else the program printed.

use std::io::{self, BufRead};

use memchr::memmem;
use untaken_codec::Rejection;

use super::lines::{add_line, read_line_up_to};
use super::sink::Sink;
use super::{FileError, Location};
use crate::capped::CappedReadError;

/// Whether the start of a text has a span as `ConsoleSpanExporter` indents it.
pub(super) fn has_printed_span(start: &[u8]) -> bool {
    const CONTEXT_LINE: &[u8] = b"\n    \"context\": {";
    memmem::find_iter(start, CONTEXT_LINE).any(|index| {
        let next_line = start[index + CONTEXT_LINE.len()..].trim_ascii_start();
        let before = start[..index].trim_ascii_end();
        let name_start = memchr::memrchr(b'\n', before).unwrap_or(0);
        // A list that is indented by two spaces has the same lines, but its braces are indented.
        let opening_line = before[..name_start].trim_ascii_end();
        let has_own_brace = opening_line == b"{" || opening_line.ends_with(b"\n{");
        next_line.starts_with(b"\"trace_id\": \"0x") && has_own_brace
    })
}

/// The lines of the object that is being read.
#[derive(Default)]
struct PrintedObject {
    text: Vec<u8>,
    first_line_number: usize,
}

pub(super) fn read(mut text: impl BufRead, sink: &mut Sink<'_>) -> io::Result<()> {
    let max_bytes = sink.max_item_bytes();
    let mut object = PrintedObject::default();
    let mut line = Vec::new();
    let mut line_number = 0;
    while !sink.is_stopped() {
        read_line_up_to(&mut text, max_bytes, &mut line)?;
        if line.is_empty() {
            break;
        }
        line_number += 1;

        let content = line.trim_ascii_end();
        if content == b"{" {
            object.finish(sink);
        }
        if !is_part_of_object(content) {
            continue;
        }
        if object.text.is_empty() {
            object.first_line_number = line_number;
        }
        // An object that is over the limit stops growing, and is reported when it ends.
        if object.text.len() <= max_bytes {
            object.text.extend_from_slice(&line);
        }
        if content == b"}" {
            object.finish(sink);
        }
    }
    object.finish(sink);
    Ok(())
}

/// Each line of an object is one of its outer braces, or is indented and holds a piece of JSON.
/// The pieces of an object that has lost its first line pass too, and so are reported as damage.
fn is_part_of_object(line: &[u8]) -> bool {
    let Some(indented) = line.strip_prefix(b"    ") else {
        return matches!(line, b"{" | b"}");
    };
    let piece = indented.trim_ascii_start();
    let value = piece.strip_suffix(b",").unwrap_or(piece);
    matches!(
        value.first(),
        Some(b'"' | b'{' | b'}' | b'[' | b']' | b'-' | b'0'..=b'9')
    ) || matches!(value, b"true" | b"false" | b"null" | b"NaN" | b"Infinity")
}

impl PrintedObject {
    fn finish(&mut self, sink: &mut Sink<'_>) {
        let max_bytes = sink.max_item_bytes();
        if self.text.len() > max_bytes {
            sink.add_losses_for_text(Rejection::BodyTooLarge, &self.text);
            let error = FileError::from(CappedReadError::TooLarge(max_bytes));
            sink.report(Location::Line(self.first_line_number), error);
        } else {
            add_line(
                &String::from_utf8_lossy(&self.text),
                self.first_line_number,
                sink,
            );
        }
        self.text.clear();
    }
}
