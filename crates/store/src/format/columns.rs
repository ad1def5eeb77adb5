//! The Arrow schema of a stored table. The child modules convert the model's rows to and from it.

mod decode;
mod encode;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use untaken_model::table::{Column, Kind, Table};

pub(super) use self::decode::{projected_rows, run_ids_and_arrivals};
pub use self::decode::{rows, rows_of_runs};
pub(crate) use self::encode::{RowKey, RunBuffer, to_record_batch};

pub const RUN_ID: &str = "run_id";
pub const VERSION: &str = "version";
pub const ARRIVED_AT: &str = "arrived_at";

/// Every stored table begins with these columns.
pub(super) const KEY_COLUMNS: [Column; 4] = [
    Column {
        name: "tenant",
        kind: Kind::Label,
        meaning: "The tenant that the run belongs to.",
        values: &[],
    },
    Column {
        name: RUN_ID,
        kind: Kind::Id,
        meaning: "The run.",
        values: &[],
    },
    Column {
        name: VERSION,
        kind: Kind::Integer,
        meaning: "How many times the run has settled.",
        values: &[],
    },
    Column {
        name: ARRIVED_AT,
        kind: Kind::Time,
        meaning: "When the run's last span arrived.",
        values: &[],
    },
];

pub(super) fn stored_columns(table: &Table) -> impl Iterator<Item = &Column> {
    KEY_COLUMNS.iter().chain(table.columns)
}

/// The schema of a table as it is stored.
pub fn schema(table: &Table) -> SchemaRef {
    schema_of(stored_columns(table))
}

pub(super) fn schema_of<'a>(columns: impl Iterator<Item = &'a Column>) -> SchemaRef {
    let fields: Vec<Field> = columns
        .map(|column| Field::new(column.name, data_type(column.kind), true))
        .collect();
    Arc::new(Schema::new(fields))
}

fn data_type(kind: Kind) -> DataType {
    match kind {
        Kind::Id | Kind::Label | Kind::Text | Kind::Identity => DataType::Utf8,
        Kind::Texts => DataType::new_list(DataType::Utf8, true),
        Kind::Integer => DataType::Int64,
        Kind::Integers => DataType::new_list(DataType::Int64, true),
        Kind::Float => DataType::Float64,
        Kind::Boolean => DataType::Boolean,
        Kind::Time => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
    }
}
