//! The settings with which a table is written to Parquet.

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use untaken_model::table::{Column, Kind, Table};

use super::columns;
use crate::error::Result;
use crate::objects::Tier;

/// The key in a file's metadata whose value is [`FORMAT_VERSION`].
pub(super) const FORMAT_KEY: &str = "untaken.format";
pub(super) const FORMAT_VERSION: u32 = 1;

/// Reading one run decodes one page of each column, so pages are small.
const PAGE_ROWS: usize = 2048;
/// Reading one run also decodes each dictionary whole. With a small limit, a column whose values
/// seldom repeat stops using its dictionary early.
const MAX_DICTIONARY_BYTES: usize = 8 << 10;

/// A writer of one table's file, in memory.
pub(super) fn new_file_writer(table: &Table, tier: Tier) -> Result<SerializedFileWriter<Vec<u8>>> {
    let columns = Vec::from_iter(columns::stored_columns(table));
    let (file, _factory) = new_writer(&columns, tier)?.into_serialized_writer()?;
    Ok(file)
}

/// Makes writers for this column alone. Their chunks fit the file of any table that has the column.
pub(super) fn new_column_factory(
    column: &Column,
    tier: Tier,
) -> Result<ArrowRowGroupWriterFactory> {
    let (_file, factory) = new_writer(&[column], tier)?.into_serialized_writer()?;
    Ok(factory)
}

fn new_writer(columns: &[&Column], tier: Tier) -> Result<ArrowWriter<Vec<u8>>> {
    let zstd_level = match tier {
        // A page is too short to gain much from a higher level.
        Tier::Hot | Tier::Cold => 1,
        Tier::Pinned => 15,
    };
    let format = KeyValue::new(FORMAT_KEY.into(), FORMAT_VERSION.to_string());
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(zstd_level)?))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![format]));
    for column in columns {
        properties = with_column_settings(properties, column, tier);
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(
        Vec::new(),
        columns::schema_of(columns.iter().copied()),
        options,
    )?)
}

fn with_column_settings(
    mut properties: WriterPropertiesBuilder,
    column: &Column,
    tier: Tier,
) -> WriterPropertiesBuilder {
    let path = match column.kind {
        Kind::Texts | Kind::Integers => {
            ColumnPath::new(vec![column.name.into(), "list".into(), "item".into()])
        }
        _ => ColumnPath::from(column.name),
    };
    let encoding = match column.kind {
        Kind::Id | Kind::Label | Kind::Text | Kind::Identity | Kind::Texts => {
            Encoding::DELTA_BYTE_ARRAY
        }
        Kind::Integer | Kind::Integers | Kind::Time => Encoding::DELTA_BINARY_PACKED,
        Kind::Float | Kind::Boolean => Encoding::PLAIN,
    };
    let has_dictionary = matches!(
        column.kind,
        Kind::Label | Kind::Text | Kind::Identity | Kind::Texts
    );
    properties = properties
        .set_column_encoding(path.clone(), encoding)
        .set_column_dictionary_enabled(path.clone(), has_dictionary);

    match column.kind {
        // These take only a few bits for each row, which leaves little to compress.
        Kind::Label | Kind::Boolean if tier != Tier::Pinned => {
            properties.set_column_compression(path, Compression::UNCOMPRESSED)
        }
        // A query for a period can then skip the file.
        Kind::Time => properties.set_column_statistics_enabled(path, EnabledStatistics::Chunk),
        _ => properties,
    }
}
