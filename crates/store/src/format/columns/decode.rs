//! Converts Arrow columns to the model's rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type, TimestampNanosecondType};
use untaken_model::table::{Cell, Kind, Row, Source, Value};
use untaken_model::{RunId, Time};

use super::{ARRIVED_AT, RUN_ID};

/// Returns `None` if a value is not one that its column may hold. A column that the batch lacks is
/// read as null, so a file from before that column was added can still be read.
pub fn rows<R: Row>(batch: &RecordBatch) -> Option<Vec<R>> {
    let columns: Vec<Option<&ArrayRef>> = R::TABLE
        .columns
        .iter()
        .map(|column| batch.column_by_name(column.name))
        .collect();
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

/// Gives the cells of one row, from left to right.
struct RowCells<'a> {
    columns: std::slice::Iter<'a, Option<&'a ArrayRef>>,
    row_index: usize,
}

impl Source for RowCells<'_> {
    fn take<C: Cell>(&mut self) -> Option<C> {
        let row = self.row_index;
        let column = match self.columns.next()? {
            Some(column) if column.is_valid(row) => column,
            _ => return C::read(Value::Null),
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
