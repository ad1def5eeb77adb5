//! Inserts many rows with few statements. All writers share one lock, so a transaction should not
//! spend a statement on each of thousands of rows.

use rusqlite::types::{Value, ValueRef};

use super::sql::{Param, Params, Transaction};
use crate::error::Result;

/// Stands for the rows in a statement.
const ROWS: &str = "(ROWS)";

/// Inserts rows in the order in which they are added. No two of them may have the same key.
#[must_use = "the last rows are inserted by `finish`"]
pub(crate) struct BulkInsert<'a> {
    tx: &'a dyn Transaction,
    /// Has `VALUES (ROWS)`, and no placeholder.
    sql: &'a str,
    /// The statement for a database that takes one row at a time.
    for_one: Option<String>,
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
        if self.tx.rows_per_insert() == 1 {
            let sql = self
                .for_one
                .get_or_insert_with(|| with_placeholders(self.sql, 1, row.len()));
            return self.tx.execute(sql, row);
        }

        let values = row.iter().map(|param| Value::try_from(param.to_cell()));
        self.waiting.push(values.collect::<Result<_, _>>()?);
        if self.waiting.len() == self.tx.rows_per_insert() {
            self.send(&self.waiting)?;
            self.waiting.clear();
        }
        Ok(())
    }

    /// Each statement has a power of two rows, so that few statements are ever prepared.
    pub(crate) fn finish(self) -> Result<()> {
        let mut rest = &self.waiting[..];
        while let Some(exponent) = rest.len().checked_ilog2() {
            let (rows, later_rows) = rest.split_at(1 << exponent);
            self.send(rows)?;
            rest = later_rows;
        }
        Ok(())
    }

    /// There is at least one row.
    fn send(&self, rows: &[Vec<Value>]) -> Result<()> {
        let cells: Vec<ValueRef<'_>> = rows.iter().flatten().map(ValueRef::from).collect();
        let params: Vec<&dyn Param> = cells.iter().map(|cell| cell as &dyn Param).collect();
        let sql = with_placeholders(self.sql, rows.len(), rows[0].len());
        self.tx.execute(&sql, &params)
    }
}

fn with_placeholders(sql: &str, row_count: usize, column_count: usize) -> String {
    let row = format!("({})", vec!["?"; column_count].join(", "));
    sql.replace(ROWS, &vec![row; row_count].join(", "))
}
