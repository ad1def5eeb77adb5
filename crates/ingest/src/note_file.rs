//! Reads a file of notes: CSV as a spreadsheet saves it, or JSON Lines.
//!
//! A file is read whole or not at all, so that a mistake in it never leaves half of its notes stored.

mod columns;
mod json_rows;
mod scores;
mod sheet;

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::columns::{Cells, Column};
use self::scores::DecimalMark;
use crate::capped::{CappedReadError, read_capped};

const MAX_FILE_MIB: usize = 64;

/// A note, and the run or the session that it is for. It has a label, a score or a text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NoteRow {
    /// A run's id, whole or shortened, or the `id` of an imported transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// A session's id, as it was sent. Each of its runs gets the note. It is used if there is no `run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// A step's number or its span's id. By default the note is about the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// What it judges. By default, `review`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl NoteRow {
    pub fn says_something(&self) -> bool {
        self.label.is_some() || self.score.is_some() || self.text.is_some()
    }
}

/// Where a note is in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// As a spreadsheet numbers them, so a cell with line breaks is still on one row.
    Row(usize),
    Line(usize),
    /// In a JSON array.
    Item(usize),
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Row(number) => write!(formatter, "row {number}"),
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Item(number) => write!(formatter, "item {number}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct NoteFile {
    pub notes: Vec<PlacedNote>,
    /// The rows that name a run and say nothing of it, such as those that nobody has reviewed yet.
    pub unfilled_rows: usize,
}

#[derive(Debug)]
pub struct PlacedNote {
    pub place: Place,
    pub row: NoteRow,
}

#[derive(Debug, thiserror::Error)]
pub enum NoteFileError {
    #[error("{0}")]
    Io(io::Error),
    #[error(
        "it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as \"CSV UTF-8\""
    )]
    NotUnicode,
    #[error("it is over {MAX_FILE_MIB} MiB; split it")]
    TooLarge,
    #[error("it is empty")]
    Empty,
    #[error("it needs the column `run` or `session`, and one of `label`, `score` and `text`")]
    NoColumns,
    #[error("it has two columns named `{0}`")]
    RepeatedColumn(&'static str),
    #[error("{0}: a quotation mark is never closed")]
    UnclosedQuote(Place),
    #[error(
        "{0}: it has more cells than the header; put a cell that holds `{1}` in quotation marks"
    )]
    TooManyCells(Place, char),
    #[error("{0}: it is not a JSON object")]
    NotAnObject(Place),
    #[error("it is not valid JSON: {0}")]
    InvalidJson(serde_json::Error),
    #[error("{0}: `{1}` is a list or an object, and not a single value")]
    NotAValue(Place, &'static str),
    #[error("{0}: the score is not a number in the form 1234.5; a word goes in the column `label`")]
    NotANumber(Place),
    /// The text has only digits, a sign and one separator.
    #[error(
        "{0}: the score {1} may have decimals or thousands; write every score in the form 1234.5"
    )]
    AmbiguousNumber(Place, String),
}

/// The cells of one row, before its score has been read.
struct PlacedCells {
    place: Place,
    cells: Cells,
}

pub fn read(stream: impl Read) -> Result<NoteFile, NoteFileError> {
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    let bytes = read_capped(decoder, MAX_FILE_MIB << 20).map_err(|error| match error {
        CappedReadError::TooLarge(_) => NoteFileError::TooLarge,
        CappedReadError::Io(error) => NoteFileError::Io(error),
    })?;
    let text = String::from_utf8(bytes).map_err(|_| NoteFileError::NotUnicode)?;
    if text.contains('\0') {
        return Err(NoteFileError::NotUnicode);
    }

    match text.trim_start().chars().next() {
        None => Err(NoteFileError::Empty),
        Some('{' | '[') => to_notes(json_rows::read(&text)?, false),
        Some(_) => {
            let sheet = sheet::read(&text)?;
            to_notes(sheet.rows, sheet.delimiter == b';')
        }
    }
}

fn to_notes(rows: Vec<PlacedCells>, has_semicolons: bool) -> Result<NoteFile, NoteFileError> {
    let scores = rows.iter().filter_map(|row| row.cells.get(Column::Score));
    let decimal_mark = DecimalMark::of_file(scores, has_semicolons);

    let mut file = NoteFile::default();
    for PlacedCells { place, mut cells } in rows {
        let mut row = NoteRow {
            run: cells.take(Column::Run),
            session: cells.take(Column::Session),
            step: cells.take(Column::Step),
            name: cells.take(Column::Name),
            label: cells.take(Column::Label),
            score: None,
            text: cells.take(Column::Text),
        };
        if let Some(score) = cells.get(Column::Score) {
            row.score = Some(scores::parse(score, decimal_mark, place)?);
        }

        if row.says_something() {
            file.notes.push(PlacedNote { place, row });
        } else if row.run.is_some() || row.session.is_some() {
            file.unfilled_rows += 1;
        }
    }
    Ok(file)
}
