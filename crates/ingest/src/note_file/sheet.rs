//! Reads the rows of a file that a spreadsheet saved, whichever separator it chose.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder};

use super::columns::Header;
use super::{NoteFileError, Place, PlacedCells};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// A title and some remarks may come before the header.
const MAX_ROWS_BEFORE_HEADER: usize = 20;

/// This row is read after the file's own. The parser lets an open quotation mark take in all that
/// follows it, which shows in that this row does not come back. No accepted file has a NUL.
const END_ROW: &[u8] = b"\0";

pub(super) struct Sheet {
    pub(super) delimiter: u8,
    pub(super) rows: Vec<PlacedCells>,
}

struct NumberedRow {
    number: usize,
    record: ByteRecord,
}

pub(super) fn read(text: &str) -> Result<Sheet, NoteFileError> {
    let text = without_separator_line(text);
    for delimiter in DELIMITERS {
        let mut rows = numbered_rows(text, delimiter);
        for _ in 0..MAX_ROWS_BEFORE_HEADER {
            let Some(titles) = rows.next() else { break };
            let header = Header::new(titles.record.iter().map(cell_text))?;
            if header.names_a_run() && header.has_content() {
                let rows = read_rows(rows, &header, &titles, delimiter)?;
                return Ok(Sheet { delimiter, rows });
            }
        }
    }
    Err(NoteFileError::NoColumns)
}

/// Excel hides a first line such as `sep=;`, so it does not count as a row.
fn without_separator_line(text: &str) -> &str {
    let Some((first_line, rest)) = text.split_once(['\r', '\n']) else {
        return text;
    };
    let first_line = first_line.trim_start_matches('"').to_ascii_lowercase();
    if first_line.starts_with("sep=") {
        return rest.strip_prefix('\n').unwrap_or(rest);
    }
    text
}

fn numbered_rows(text: &str, delimiter: u8) -> impl Iterator<Item = NumberedRow> {
    let records = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes().chain(&b"\n"[..]).chain(END_ROW))
        .into_byte_records();

    let mut number = 0;
    // Reading bytes from memory, in rows of any length, cannot fail.
    records.flatten().map(move |record| {
        let start = record.position().map_or(0, |position| position.byte());
        number += 1 + count_empty_lines(text.as_bytes(), start as usize);
        NumberedRow { number, record }
    })
}

/// The parser skips the empty lines at the start of a record, and a spreadsheet numbers them.
fn count_empty_lines(text: &[u8], start: usize) -> usize {
    let mut count = 0;
    for index in start..text.len() {
        let follows_return = index > 0 && text[index - 1] == b'\r';
        match text[index] {
            b'\n' if follows_return => {}
            b'\n' | b'\r' => count += 1,
            _ => break,
        }
    }
    count
}

fn read_rows(
    rows: impl Iterator<Item = NumberedRow>,
    header: &Header,
    titles: &NumberedRow,
    delimiter: u8,
) -> Result<Vec<PlacedCells>, NoteFileError> {
    let mut placed = Vec::new();
    let mut place = Place::Row(titles.number);
    for NumberedRow { number, record } in rows {
        if record.as_slice() == END_ROW {
            return Ok(placed);
        }
        // Files that were joined end to end repeat their header.
        if record == titles.record {
            continue;
        }

        place = Place::Row(number);
        let mut extra_cells = record.iter().skip(titles.record.len());
        if extra_cells.any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(NoteFileError::TooManyCells(place, delimiter.into()));
        }
        let cells = header.pick_cells(|_column, index| {
            let cell = cell_text(record.get(index).unwrap_or_default());
            Ok(without_formula(cell).to_owned())
        })?;
        placed.push(PlacedCells { place, cells });
    }
    Err(NoteFileError::UnclosedQuote(place))
}

/// The file is UTF-8, and is only ever split at ASCII characters.
fn cell_text(cell: &[u8]) -> &str {
    str::from_utf8(cell).unwrap_or_default()
}

/// People write `="0123"` to keep a spreadsheet from reading an id as a number.
fn without_formula(cell: &str) -> &str {
    let quoted = cell
        .strip_prefix("=\"")
        .and_then(|rest| rest.strip_suffix('"'));
    quoted.unwrap_or(cell)
}
