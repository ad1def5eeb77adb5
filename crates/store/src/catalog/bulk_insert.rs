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
    /// The statement for one row, and the one for as many as the database takes at once.
    statements: Option<[String; 2]>,
    waiting: Vec<Vec<Value>>,
}

impl<'a> BulkInsert<'a> {
    pub(crate) fn new(tx: &'a dyn Transaction, sql: &'a str) -> Self {
        Self {
            tx,
            sql,
            statements: None,
            waiting: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, row: Params<'_>) -> Result<()> {
        let row_count = self.tx.rows_per_insert();
        let [for_one, for_many] = self.statements.get_or_insert_with(|| {
            let tuple = format!("({})", vec!["?"; row.len()].join(", "));
            [1, row_count].map(|count| self.sql.replace(ROWS, &vec![&*tuple; count].join(", ")))
        });
        if row_count == 1 {
            return self.tx.execute(for_one, row);
        }

        let values = row.iter().map(|param| Value::try_from(param.to_cell()));
        self.waiting.push(values.collect::<Result<_, _>>()?);
        if self.waiting.len() == row_count {
            execute(self.tx, for_many, self.waiting.iter().flatten())?;
            self.waiting.clear();
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        let Some([for_one, _for_many]) = &self.statements else {
            return Ok(());
        };
        for row in &self.waiting {
            execute(self.tx, for_one, row.iter())?;
        }
        Ok(())
    }
}

fn execute<'v>(
    tx: &dyn Transaction,
    sql: &str,
    values: impl Iterator<Item = &'v Value>,
) -> Result<()> {
    let cells: Vec<ValueRef<'_>> = values.map(ValueRef::from).collect();
    let params: Vec<&dyn Param> = cells.iter().map(|cell| cell as &dyn Param).collect();
    tx.execute(sql, &params)
}
