//! The rows of some runs in memory.

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::RowSelection;
use untaken_model::table::Row;
use untaken_model::{Run, RunId};

use super::columns::rows_of_runs;
use super::projection::table_index;
use super::run_stream::{Batches, RunTables, UNKNOWN_VALUE};
use crate::error::{Error, Result};

/// Every table has its rows in the same order of runs, as in a segment.
pub(crate) struct RowGroup {
    /// One for each of `Run::TABLES`. `None` if the table has no rows.
    pub(crate) batches: Vec<Option<RecordBatch>>,
}

impl RowGroup {
    pub(crate) fn read_table<R: Row>(&self) -> Result<Vec<(RunId, R)>> {
        let Some(index) = table_index::<R>() else {
            return Ok(Vec::new());
        };
        match &self.batches[index] {
            Some(batch) => rows_of_runs(batch).ok_or_else(|| self.damaged(index, UNKNOWN_VALUE)),
            None => Ok(Vec::new()),
        }
    }
}

impl RunTables for RowGroup {
    /// Leaving columns out would save nothing, so this gives them all.
    fn read(
        &self,
        table_index: usize,
        _columns: &[&str],
        rows: Option<RowSelection>,
    ) -> Result<Batches<'_>> {
        let Some(batch) = &self.batches[table_index] else {
            return Ok(Box::new(std::iter::empty()));
        };
        let Some(rows) = rows else {
            return Ok(Box::new(std::iter::once(Ok(batch.clone()))));
        };
        let mut slices = Vec::new();
        let mut start = 0;
        for selector in rows.iter() {
            if !selector.skip {
                slices.push(Ok(batch.slice(start, selector.row_count)));
            }
            start += selector.row_count;
        }
        Ok(Box::new(slices.into_iter()))
    }

    fn damaged(&self, table_index: usize, reason: &str) -> Error {
        let table = Run::TABLES[table_index].name;
        Error::damaged(format!("the table `{table}` in memory").as_ref(), reason)
    }
}
