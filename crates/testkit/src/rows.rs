//! Writes rows as short lines of text, so that a test can spell out a whole table.

use serde::Serialize;
use serde_json::Value;

/// Writes each row as [`cells`] does.
#[track_caller]
pub fn select(rows: impl IntoIterator<Item = impl Serialize>, columns: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for row in rows {
        lines.push(cells(row, columns));
    }
    lines
}

/// Like [`select`], for rows whose order does not matter.
#[track_caller]
pub fn select_sorted(rows: impl IntoIterator<Item = impl Serialize>, columns: &str) -> Vec<String> {
    let mut lines = select(rows, columns);
    lines.sort();
    lines
}

/// Joins some of a row's cells with spaces, with `-` for null. `columns` is a list of names such
/// as `"status, error_class"`.
#[track_caller]
pub fn cells(row: impl Serialize, columns: &str) -> String {
    let row = serde_json::to_value(row).unwrap();
    let mut texts = Vec::new();
    for column in columns.split(',').map(str::trim) {
        assert!(row.get(column).is_some(), "no `{column}` in {row}");
        texts.push(match &row[column] {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        });
    }
    texts.join(" ")
}
