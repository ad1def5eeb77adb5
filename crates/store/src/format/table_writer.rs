//! Writes one table's Parquet file, in memory.

use arrow::array::RecordBatch;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::file::writer::SerializedFileWriter;
use untaken_model::table::{Column, Table};

use super::{columns, parquet_layout, time_range};
use crate::catalog::segments::TimeRange;
use crate::error::Result;
use crate::objects::Tier;

/// Keeps rows as Arrow batches, and encodes a row group of them one column at a time.
///
/// Parquet's own `ArrowWriter` keeps an encoder and a compressor open for every column, and a run's
/// tables have hundreds. Here only one column has them, and the caller can bound the waiting rows.
pub(super) struct TableWriter {
    table: &'static Table,
    tier: Tier,
    file: SerializedFileWriter<Vec<u8>>,
    unwritten: Vec<RecordBatch>,
    unwritten_bytes: usize,
}

impl TableWriter {
    pub(super) fn new(table: &'static Table, tier: Tier) -> Result<Self> {
        Ok(Self {
            table,
            tier,
            file: parquet_layout::new_file_writer(table, tier)?,
            unwritten: Vec::new(),
            unwritten_bytes: 0,
        })
    }

    pub(super) fn add(&mut self, batch: RecordBatch) {
        self.unwritten_bytes += batch.get_array_memory_size();
        self.unwritten.push(batch);
    }

    pub(super) fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    pub(super) fn write_row_group(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.unwritten);
        self.unwritten_bytes = 0;

        let mut row_group = self.file.next_row_group()?;
        for (index, column) in columns::stored_columns(self.table).enumerate() {
            let chunk = encode_column(&batches, index, column, self.tier)?;
            chunk.append_to_row_group(&mut row_group)?;
        }
        row_group.close()?;
        Ok(())
    }

    /// Returns the file's bytes, and the times that its rows span.
    pub(super) fn finish(mut self) -> Result<(Vec<u8>, TimeRange)> {
        if !self.unwritten.is_empty() {
            self.write_row_group()?;
        }
        let times = time_range::of_table(self.table, self.file.flushed_row_groups());
        Ok((self.file.into_inner()?, times))
    }
}

/// `index` is the column's place in each batch.
fn encode_column(
    batches: &[RecordBatch],
    index: usize,
    column: &Column,
    tier: Tier,
) -> Result<ArrowColumnChunk> {
    // No column is a struct, so each has one leaf and one writer. The index of the row group matters
    // only to Parquet's encryption.
    let factory = parquet_layout::new_column_factory(column, tier)?;
    let mut writer = factory.create_column_writers(0)?.remove(0);
    for batch in batches {
        for leaf in compute_leaves(batch.schema_ref().field(index), batch.column(index))? {
            writer.write(&leaf)?;
        }
    }
    Ok(writer.close()?)
}
