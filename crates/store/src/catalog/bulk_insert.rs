//! Inserts many rows with few statements. All writers share one lock, so a transaction should not
//! spend a statement on each of thousands of rows.

use rusqlite::types::Value;

use super::sql::{Params, Transaction};
use crate::error::Result;

/// Stands for the rows in a statement.
pub(super) const ROWS: &str = "(ROWS)";
/// The database inserts these while the next are being encoded.
const ROWS_PER_STATEMENT: usize = 256;

/// Inserts rows in the order in which they are added. No two of them may have the same key.
#[must_use = "the last rows are inserted by `finish`"]
pub(crate) struct BulkInsert<'a> {
    tx: &'a dyn Transaction,
    /// Has `VALUES (ROWS)`, and no placeholder.
    sql: &'a str,
    /// The statement for a database that takes one row at a time.
    for_one: Option<String>,
    /// The rows that have not been sent, by column. It is empty if there are none.
    waiting: Vec<Vec<Value>>,
}

impl<'a> BulkInsert<'a> {
    pub(crate) fn new(tx: &'a dyn Transaction, sql: &'a str) -> Self {
        Self {
            tx,
            sql,
            for_one: None,
            waiting: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, row: Params<'_>) -> Result<()> {
        if self.tx.arrays().is_none() {
            let sql = self
                .for_one
                .get_or_insert_with(|| for_one_row(self.sql, row.len()));
            return self.tx.execute(sql, row);
        }

        self.waiting.resize_with(row.len(), Vec::new);
        for (column, param) in self.waiting.iter_mut().zip(row) {
            column.push(param.to_cell().try_into()?);
        }
        if self.waiting[0].len() == ROWS_PER_STATEMENT {
            self.send()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        let columns = std::mem::take(&mut self.waiting);
        match self.tx.arrays() {
            Some(arrays) if !columns.is_empty() => arrays.insert_columns(self.sql, columns),
            _ => Ok(()),
        }
    }
}

pub(super) fn for_one_row(sql: &str, column_count: usize) -> String {
    sql.replace(ROWS, &format!("({})", vec!["?"; column_count].join(", ")))
}
