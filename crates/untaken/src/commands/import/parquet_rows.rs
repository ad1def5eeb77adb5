//! Reads a Parquet file as JSON Lines, with one row to a line, which the importer then takes like
//! any other file.

use std::fs::File;
use std::io::{self, Cursor, Read};

use arrow::json::LineDelimitedWriter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

/// A Parquet file starts with these bytes.
pub(super) const MAGIC: &[u8] = b"PAR1";

/// A row may hold a whole conversation, so few are decoded at a time.
const ROWS_PER_BATCH: usize = 16;

pub(super) struct ParquetRows {
    batches: ParquetRecordBatchReader,
    /// The lines of the batch that was decoded last.
    lines: Cursor<Vec<u8>>,
}

impl ParquetRows {
    pub(super) fn open(file: File) -> io::Result<Self> {
        let batches = ParquetRecordBatchReaderBuilder::try_new(file)
            .and_then(|builder| builder.with_batch_size(ROWS_PER_BATCH).build())
            .map_err(io::Error::other)?;
        Ok(Self {
            batches,
            lines: Cursor::default(),
        })
    }
}

impl Read for ParquetRows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let bytes_read = self.lines.read(buffer)?;
            if bytes_read > 0 || buffer.is_empty() {
                return Ok(bytes_read);
            }
            let Some(batch) = self.batches.next() else {
                return Ok(0);
            };
            let mut writer = LineDelimitedWriter::new(Vec::new());
            batch
                .and_then(|batch| writer.write(&batch))
                .map_err(io::Error::other)?;
            self.lines = Cursor::new(writer.into_inner());
        }
    }
}
