//! The first rows of a SQL answer, as text.

use std::borrow::Cow;

pub struct Heading {
    pub name: String,
    pub is_number: bool,
}

pub struct Sheet {
    pub columns: Vec<Heading>,
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether the answer has more rows than fitted.
    pub is_cut: bool,
    room: Room,
}

/// The most that a sheet may hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    pub bytes: usize,
}

impl Room {
    pub const ENDLESS: Self = Self {
        rows: usize::MAX,
        bytes: usize::MAX,
    };
}

impl Sheet {
    pub fn new(columns: Vec<Heading>, room: Room) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            is_cut: false,
            room,
        }
    }

    /// Adds the row if it fits, and otherwise marks the sheet as cut.
    pub fn push(&mut self, row: Vec<Option<String>>) {
        let bytes: usize = row
            .iter()
            .map(|cell| cell.as_ref().map_or(0, String::len) + 4)
            .sum();
        if self.is_cut || self.rows.len() >= self.room.rows || bytes > self.room.bytes {
            self.is_cut = true;
            return;
        }
        self.room.bytes -= bytes;
        self.rows.push(row);
    }

    /// The header, as a spreadsheet can safely open it.
    pub fn inert_header(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|column| spreadsheet_text(&column.name).into_owned())
            .collect()
    }

    /// Takes out the rows, as a spreadsheet can safely open them.
    pub fn drain_inert(&mut self) -> impl Iterator<Item = Vec<String>> {
        let inert = |(cell, column): (Option<String>, &Heading)| match cell.unwrap_or_default() {
            number if column.is_number => number,
            text => spreadsheet_text(&text).into_owned(),
        };
        let columns = &self.columns;
        self.rows
            .drain(..)
            .map(move |row| row.into_iter().zip(columns).map(inert).collect())
    }
}

/// Puts a `'` in front of a cell that a spreadsheet would otherwise run as a formula.
pub fn spreadsheet_text(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
