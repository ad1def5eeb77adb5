//! The first rows of a SQL result, as text.

use std::borrow::Cow;

/// Each cell counts as its text plus this many bytes, so that empty cells use up the limit too.
const CELL_OVERHEAD_BYTES: usize = 4;

/// A table of text that stops growing at a [`SheetLimit`].
pub struct Sheet {
    pub columns: Vec<SheetColumn>,
    /// A cell is `None` for SQL's `NULL`.
    pub rows: Vec<Vec<Option<String>>>,
    /// True if the result has more rows than the limit allowed.
    pub is_truncated: bool,
    max_rows: usize,
    remaining_bytes: usize,
}

pub struct SheetColumn {
    pub name: String,
    pub is_number: bool,
}

/// The most that a sheet may hold.
#[derive(Clone, Copy)]
pub struct SheetLimit {
    pub rows: usize,
    pub bytes: usize,
}

impl SheetLimit {
    pub const UNLIMITED: Self = Self {
        rows: usize::MAX,
        bytes: usize::MAX,
    };
}

impl Sheet {
    pub fn new(columns: Vec<SheetColumn>, limit: SheetLimit) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            is_truncated: false,
            max_rows: limit.rows,
            remaining_bytes: limit.bytes,
        }
    }

    /// Adds the row if it fits. Otherwise the sheet is marked as truncated and takes no more rows.
    pub fn push(&mut self, row: Vec<Option<String>>) {
        let row_bytes: usize = row
            .iter()
            .map(|cell| cell.as_ref().map_or(0, String::len) + CELL_OVERHEAD_BYTES)
            .sum();
        let fits = self.rows.len() < self.max_rows && row_bytes <= self.remaining_bytes;
        if self.is_truncated || !fits {
            self.is_truncated = true;
            return;
        }
        self.remaining_bytes -= row_bytes;
        self.rows.push(row);
    }

    /// Returns the column names, escaped so that a spreadsheet can open them safely.
    pub fn spreadsheet_header(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|column| escape_formula(&column.name).into_owned())
            .collect()
    }

    /// Removes and returns the rows, escaped so that a spreadsheet can open them safely.
    pub fn drain_spreadsheet_rows(&mut self) -> impl Iterator<Item = Vec<String>> {
        let columns = &self.columns;
        self.rows.drain(..).map(|row| escape_row(row, columns))
    }
}

fn escape_row(row: Vec<Option<String>>, columns: &[SheetColumn]) -> Vec<String> {
    row.into_iter()
        .zip(columns)
        .map(|(cell, column)| escape_cell(cell.unwrap_or_default(), column))
        .collect()
}

fn escape_cell(text: String, column: &SheetColumn) -> String {
    // A negative number starts with `-` too, but it must stay a number.
    if column.is_number {
        text
    } else {
        escape_formula(&text).into_owned()
    }
}

/// Puts a `'` in front of a cell that a spreadsheet would otherwise run as a formula.
pub fn escape_formula(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
