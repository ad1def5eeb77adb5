//! The rows of some runs in memory.

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::RowSelection;
use untaken_model::Run;

use super::run_stream::{Batches, RunTables};
use crate::error::{Error, Result};

/// Every table has its rows in the same order of runs, as in a segment.
pub(crate) struct RowGroup {
    /// One for each of `Run::TABLES`. `None` if the table has no rows.
    pub(crate) batches: Vec<Option<RecordBatch>>,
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
