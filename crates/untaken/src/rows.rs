//! The result of a query, and how it is written in the formats that other programs read.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonFormat;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use untaken_reports::SheetLimit;
use untaken_service::Failure;

use crate::error::{CliError, Result};

/// This is the size that DuckDB uses. One row group is in memory at a time.
const ROWS_PER_ROW_GROUP: usize = 122_880;

/// The result of a query, which is read one batch at a time.
pub(crate) struct Rows<'backend> {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'backend>,
}

impl Rows<'_> {
    pub(crate) fn write_json<F: JsonFormat>(self, out: impl Write) -> Result {
        let mut writer = WriterBuilder::new()
            .with_explicit_nulls(true)
            .build::<_, F>(out);
        for batch in self.batches {
            writer.write(&batch?).map_err(from_json_error)?;
        }
        writer.finish().map_err(from_json_error)
    }

    /// Text that a spreadsheet would run as a formula gets a leading `'`. After that, each cell
    /// goes through `escape_cell`.
    pub(crate) fn write_csv(
        self,
        out: impl Write,
        escape_cell: impl Fn(String) -> String,
    ) -> Result {
        let mut writer = csv::Writer::from_writer(out);
        let mut sheet = untaken_query::new_sheet(&self.schema, SheetLimit::UNLIMITED);
        let header = sheet.spreadsheet_header();
        writer
            .write_record(header.into_iter().map(&escape_cell))
            .map_err(from_csv_error)?;
        for batch in self.batches {
            untaken_query::add_to_sheet(&mut sheet, &batch?).map_err(Failure::from)?;
            for row in sheet.drain_spreadsheet_rows() {
                writer
                    .write_record(row.into_iter().map(&escape_cell))
                    .map_err(from_csv_error)?;
            }
        }
        Ok(writer.flush()?)
    }

    pub(crate) fn write_parquet(self, out: impl Write + Send) -> Result {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROWS_PER_ROW_GROUP))
            .build();
        let mut writer =
            ArrowWriter::try_new(out, self.schema, Some(properties)).map_err(io::Error::from)?;
        for batch in self.batches {
            writer.write(&batch?).map_err(io::Error::from)?;
        }
        writer.close().map_err(io::Error::from)?;
        Ok(())
    }
}

fn from_json_error(error: ArrowError) -> CliError {
    match error {
        ArrowError::IoError(_, error) => CliError::Output(error),
        error => CliError::usage(format!("the answer cannot be printed: {error}")),
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is still recognised.
fn from_csv_error(error: csv::Error) -> CliError {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => CliError::Output(error),
        other => CliError::Output(io::Error::other(format!("{other:?}"))),
    }
}
