//! A segment's files as the source of a stream of runs.

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::RowSelection;
use untaken_model::Run;

use super::SegmentReader;
use crate::error::{Error, Result};
use crate::format::run_stream::{Batches, RunTables};

/// Few enough that the decoded rows of every table stay in the CPU's cache.
const BATCH_ROWS: usize = 512;

impl RunTables for SegmentReader<'_> {
    fn read(
        &self,
        table_index: usize,
        columns: &[&str],
        rows: Option<RowSelection>,
    ) -> Result<Batches<'_>> {
        let table = Run::TABLES[table_index].name;
        let Some(mut builder) = self.open_table(table)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let schema = builder.schema();
        let indexes = columns.iter().filter_map(|name| schema.index_of(name).ok());
        let projection = ProjectionMask::roots(builder.parquet_schema(), indexes);
        builder = builder
            .with_projection(projection)
            .with_batch_size(BATCH_ROWS);
        if let Some(rows) = rows {
            builder = builder.with_row_selection(rows);
        }

        let path = self.table_path(table);
        let batches = builder
            .build()
            .map_err(|error| Error::damaged(&path, error))?;
        Ok(Box::new(batches.map(move |batch| {
            batch.map_err(|error| Error::damaged(&path, error))
        })))
    }

    fn damaged(&self, table_index: usize, reason: &str) -> Error {
        Error::damaged(&self.table_path(Run::TABLES[table_index].name), reason)
    }
}
