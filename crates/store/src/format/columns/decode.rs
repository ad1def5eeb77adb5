//! Converts Arrow columns to the model's rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type, TimestampNanosecondType};
use untaken_model::table::{Cell, Kind, Row, Source, Value};
use untaken_model::{RunId, Time};

use super::{ARRIVED_AT, RUN_ID};

/// Returns `None` if a value is not one that its column may hold. A column that the batch lacks is
/// read as null, so a file from before that column was added can still be read.
pub fn rows<R: Row>(batch: &RecordBatch) -> Option<Vec<R>> {
    decode(batch, |_name| true)
}

/// Like [`rows`], with a placeholder in each column that is not among `names`.
pub(in crate::format) fn projected_rows<R: Row>(
    batch: &RecordBatch,
    names: &[&str],
) -> Option<Vec<R>> {
    decode(batch, |name| names.contains(&name))
}

fn decode<R: Row>(batch: &RecordBatch, is_wanted: impl Fn(&str) -> bool) -> Option<Vec<R>> {
    let mut columns = Vec::new();
    for column in R::TABLE.columns {
        columns.push(match batch.column_by_name(column.name) {
            _ if !is_wanted(column.name) => ColumnSource::LeftOut,
            Some(array) => ColumnSource::Array(array),
            None => ColumnSource::Missing,
        });
    }
    let mut rows = Vec::with_capacity(batch.num_rows());
    for row_index in 0..batch.num_rows() {
        rows.push(R::read(&mut RowCells {
            columns: columns.iter(),
            row_index,
        })?);
    }
    Some(rows)
}

/// Like [`rows`], with the id of each row's run.
pub fn rows_of_runs<R: Row>(batch: &RecordBatch) -> Option<Vec<(RunId, R)>> {
    Some(run_ids(batch)?.into_iter().zip(rows(batch)?).collect())
}

/// Each row's run, and when that run arrived. `None` if the batch lacks the key columns.
pub(in crate::format) fn run_ids_and_arrivals(batch: &RecordBatch) -> Option<Vec<(RunId, Time)>> {
    let arrivals = batch
        .column_by_name(ARRIVED_AT)?
        .as_primitive_opt::<TimestampNanosecondType>()?;
    let mut pairs = Vec::new();
    for (run_id, arrived_at) in run_ids(batch)?.into_iter().zip(arrivals) {
        pairs.push((run_id, Time(arrived_at?)));
    }
    Some(pairs)
}

fn run_ids(batch: &RecordBatch) -> Option<Vec<RunId>> {
    let column = batch.column_by_name(RUN_ID)?.as_string_opt::<i32>()?;
    column.iter().map(|hex| RunId::from_hex(hex?)).collect()
}

enum ColumnSource<'a> {
    Array(&'a ArrayRef),
    Missing,
    LeftOut,
}

/// What a cell holds if its column was not read: null if it can, or else its type's least value.
fn placeholder<C: Cell>() -> Option<C> {
    const ZERO_ID: &str = "00000000000000000000000000000000";

    C::read(Value::Null).or_else(|| match C::KIND {
        // A run's id is twice as long as a span's.
        Kind::Id => C::read(Value::Text(&ZERO_ID[..16])).or_else(|| C::read(Value::Text(ZERO_ID))),
        Kind::Label | Kind::Text | Kind::Identity => {
            C::read(Value::Text(C::VALUES.first().unwrap_or(&"")))
        }
        Kind::Texts => C::read(Value::Texts(&mut std::iter::empty())),
        Kind::Integer | Kind::Time => C::read(Value::Integer(0)),
        Kind::Integers => C::read(Value::Integers(&[])),
        Kind::Float => C::read(Value::Float(0.0)),
        Kind::Boolean => C::read(Value::Boolean(false)),
    })
}

/// Gives the cells of one row, from left to right.
struct RowCells<'a> {
    columns: std::slice::Iter<'a, ColumnSource<'a>>,
    row_index: usize,
}

impl Source for RowCells<'_> {
    fn take<C: Cell>(&mut self) -> Option<C> {
        let row = self.row_index;
        let column = match self.columns.next()? {
            ColumnSource::Array(column) if column.is_valid(row) => column,
            ColumnSource::Array(_) | ColumnSource::Missing => return C::read(Value::Null),
            ColumnSource::LeftOut => return placeholder(),
        };
        match C::KIND {
            Kind::Id | Kind::Label | Kind::Text | Kind::Identity => {
                C::read(Value::Text(column.as_string_opt::<i32>()?.value(row)))
            }
            Kind::Texts => {
                let list = column.as_list_opt::<i32>()?.value(row);
                let mut texts = list.as_string_opt::<i32>()?.iter().flatten();
                C::read(Value::Texts(&mut texts))
            }
            Kind::Integer => {
                let integers = column.as_primitive_opt::<Int64Type>()?;
                C::read(Value::Integer(integers.value(row)))
            }
            Kind::Integers => {
                let list = column.as_list_opt::<i32>()?.value(row);
                let integers = list.as_primitive_opt::<Int64Type>()?;
                C::read(Value::Integers(integers.values()))
            }
            Kind::Float => {
                let floats = column.as_primitive_opt::<Float64Type>()?;
                C::read(Value::Float(floats.value(row)))
            }
            Kind::Boolean => C::read(Value::Boolean(column.as_boolean_opt()?.value(row))),
            Kind::Time => {
                let times = column.as_primitive_opt::<TimestampNanosecondType>()?;
                C::read(Value::Integer(times.value(row)))
            }
        }
    }
}
