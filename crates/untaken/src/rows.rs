//! A query's answer in the forms that other programs read.

use std::io::{self, Write};

use arrow::error::ArrowError;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonFormat;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use untaken_reports::Room;
use untaken_server::Failure;

use crate::backend::Rows;
use crate::error::{Error, Result};

fn unprintable(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => error.into(),
        error => Error::usage(format!("the answer cannot be printed: {error}")),
    }
}

impl Rows<'_> {
    pub(crate) fn write_json<F: JsonFormat>(self, out: impl Write) -> Result {
        let mut writer = WriterBuilder::new()
            .with_explicit_nulls(true)
            .build::<_, F>(out);
        for batch in self.batches {
            writer.write(&batch?).map_err(unprintable)?;
        }
        writer.finish().map_err(unprintable)
    }

    /// Text that a spreadsheet would run as a formula gets a leading `'`. Then each cell goes through `shown`.
    pub(crate) fn write_csv(self, out: impl Write, shown: impl Fn(String) -> String) -> Result {
        let (mut out, mut sheet) = (
            csv::Writer::from_writer(out),
            untaken_query::new_sheet(&self.schema, Room::ENDLESS),
        );
        let mut write = |row: Vec<String>| {
            out.write_record(row.into_iter().map(&shown))
                .map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })
        };
        write(sheet.inert_header())?;
        for batch in self.batches {
            untaken_query::add_to_sheet(&mut sheet, &batch?).map_err(Failure::from)?;
            sheet.drain_inert().try_for_each(&mut write)?;
        }
        Ok(out.flush()?)
    }

    pub(crate) fn write_parquet(self, out: impl Write + Send) -> Result {
        // DuckDB's own size of a row group. One is in memory at a time.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(122_880));
        let mut writer = ArrowWriter::try_new(out, self.schema, Some(properties.build()))
            .map_err(io::Error::from)?;
        for batch in self.batches {
            writer.write(&batch?).map_err(io::Error::from)?;
        }
        Ok(writer.close().map(drop).map_err(io::Error::from)?)
    }
}
