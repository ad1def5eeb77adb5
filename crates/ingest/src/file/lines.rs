//! Reads JSON Lines. A line that is damaged or too long is reported, and reading continues with the
//! next line.

use std::io::{self, BufRead, Read};

use serde::de::IgnoredAny;
use untaken_codec::Rejection;
use untaken_privacy::repair_json;

use super::sink::Sink;
use super::{FileError, Location, document};
use crate::capped::CappedReadError;
use crate::otlp::json_fields::LazyObject;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) fn read(mut text: impl BufRead, sink: &mut Sink<'_>) -> io::Result<()> {
    let max_bytes = sink.max_item_bytes();
    let mut line = Vec::new();
    let mut line_number = 0;
    while !sink.is_stopped() {
        // The extra byte is for the line feed.
        read_line_up_to(&mut text, max_bytes + 1, &mut line)?;
        if line.is_empty() {
            break;
        }
        line_number += 1;

        let is_too_long = line.len() > max_bytes && !line.ends_with(b"\n");
        if is_too_long {
            skip_long_line(&mut text, &mut line, sink)?;
            let error = CappedReadError::TooLarge(max_bytes);
            sink.report(Location::Line(line_number), error.into());
        } else {
            add_line(&String::from_utf8_lossy(&line), line_number, sink);
        }
    }
    Ok(())
}

/// Replaces the contents of `line` with the rest of the current line, or with its next `max_bytes`
/// bytes if it has more. `line` is empty at the end of the text.
pub(super) fn read_line_up_to(
    text: &mut impl BufRead,
    max_bytes: usize,
    line: &mut Vec<u8>,
) -> io::Result<()> {
    line.clear();
    text.take(max_bytes as u64).read_until(b'\n', line)?;
    Ok(())
}

/// Reads to the end of a line, one piece at a time, and adds losses for the records in each piece.
/// `piece` holds the part of the line that has already been read.
fn skip_long_line(
    text: &mut impl BufRead,
    piece: &mut Vec<u8>,
    sink: &mut Sink<'_>,
) -> io::Result<()> {
    while !piece.is_empty() {
        sink.add_losses_for_text(Rejection::BodyTooLarge, piece);
        if piece.ends_with(b"\n") {
            break;
        }
        read_line_up_to(text, sink.max_item_bytes(), piece)?;
    }
    Ok(())
}

pub(super) fn add_line(line: &str, line_number: usize, sink: &mut Sink<'_>) {
    // When files are concatenated, each one keeps its byte order mark.
    let line = line.trim_start_matches(BYTE_ORDER_MARK).trim();
    if line.is_empty() {
        return;
    }

    let Err(error) = add_valid_line(line, line_number, sink) else {
        return;
    };
    if add_valid_line(&repair_json(line), line_number, sink).is_ok() {
        return;
    }
    sink.add_losses_for_line(line);
    sink.report(Location::Line(line_number), FileError::InvalidJson(error));
}

/// The whole line is checked first, so that the first half of a truncated line is not stored.
fn add_valid_line(line: &str, line_number: usize, sink: &mut Sink<'_>) -> serde_json::Result<()> {
    if let Some(object) = LazyObject::parse(line) {
        // The forms are asked first, because a line of theirs may have a key like a wrapper's.
        if let Some(result) = sink.add_to_form(&object, line) {
            sink.finish_json_item(Location::Line(line_number), line, result);
            return Ok(());
        }
    } else {
        serde_json::from_str::<IgnoredAny>(line)?;
    }
    document::read(line.as_bytes(), Some(line_number), sink);
    Ok(())
}
