//! The model's rows to and from Arrow columns.

use std::sync::{Arc, LazyLock};

use arrow::array::*;
use arrow::datatypes::{
    DataType, Field, Float64Type, Int64Type, Schema, SchemaRef, TimeUnit, TimestampNanosecondType,
};
use arrow::error::ArrowError;
use untaken_model::table::{Cell, Column, Fields, Kind, Row, Source, Table, Value};
use untaken_model::{Run, RunId, Tenant, Text, Time, VisitTables};

pub const RUN_ID: &str = "run_id";
pub const VERSION: &str = "version";
pub const ARRIVED_AT: &str = "arrived_at";

pub(crate) const KEY_COLUMNS: usize = 4;

/// Every stored table begins with these.
const KEY: [Column; KEY_COLUMNS] = [
    Column {
        name: "tenant",
        kind: Kind::Label,
        meaning: "Whose run it is.",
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

pub(crate) fn stored_columns(table: &Table) -> impl Iterator<Item = &Column> {
    KEY.iter().chain(table.columns)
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

/// The schema of a table as it is stored.
pub fn schema(table: &Table) -> SchemaRef {
    Arc::new(Schema::new(
        stored_columns(table)
            .map(|it| Field::new(it.name, data_type(it.kind), true))
            .collect::<Vec<_>>(),
    ))
}

enum Builder {
    Text(StringBuilder),
    Texts(ListBuilder<StringBuilder>),
    Integer(Int64Builder),
    Integers(ListBuilder<Int64Builder>),
    Float(Float64Builder),
    Boolean(BooleanBuilder),
    Time(TimestampNanosecondBuilder),
}

impl Builder {
    #[inline(always)]
    fn new(kind: Kind, rows: usize) -> Self {
        let texts = || StringBuilder::with_capacity(rows, 32 * rows);
        match kind {
            Kind::Id | Kind::Label | Kind::Text | Kind::Identity => Self::Text(texts()),
            Kind::Texts => Self::Texts(ListBuilder::with_capacity(texts(), rows)),
            Kind::Integer => Self::Integer(Int64Builder::with_capacity(rows)),
            Kind::Integers => Self::Integers(ListBuilder::with_capacity(Int64Builder::new(), rows)),
            Kind::Float => Self::Float(Float64Builder::with_capacity(rows)),
            Kind::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            Kind::Time => Self::Time(
                TimestampNanosecondBuilder::with_capacity(rows).with_data_type(data_type(kind)),
            ),
        }
    }

    /// A cell's value is of its column's kind, or else null.
    #[inline(always)]
    fn push(&mut self, value: Value<'_>) {
        match (self, value) {
            (Self::Text(column), Value::Text(text)) => column.append_value(text),
            (Self::Texts(column), Value::Texts(texts)) => column.append_value(texts.map(Some)),
            (Self::Integer(column), Value::Integer(integer)) => column.append_value(integer),
            (Self::Integers(column), Value::Integers(integers)) => {
                column.append_value(integers.iter().copied().map(Some))
            }
            (Self::Float(column), Value::Float(float)) => column.append_value(float),
            (Self::Boolean(column), Value::Boolean(boolean)) => column.append_value(boolean),
            (Self::Time(column), Value::Integer(time)) => column.append_value(time),
            (Self::Text(column), _) => column.append_null(),
            (Self::Texts(column), _) => column.append_null(),
            (Self::Integer(column), _) => column.append_null(),
            (Self::Integers(column), _) => column.append_null(),
            (Self::Float(column), _) => column.append_null(),
            (Self::Boolean(column), _) => column.append_null(),
            (Self::Time(column), _) => column.append_null(),
        }
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Text(mut column) => Arc::new(column.finish()),
            Self::Texts(mut column) => Arc::new(column.finish()),
            Self::Integer(mut column) => Arc::new(column.finish()),
            Self::Integers(mut column) => Arc::new(column.finish()),
            Self::Float(mut column) => Arc::new(column.finish()),
            Self::Boolean(mut column) => Arc::new(column.finish()),
            Self::Time(mut column) => Arc::new(column.finish()),
        }
    }
}

/// The cells that every row begins with.
pub(crate) struct Key {
    tenant: Text,
    run_id: Option<Text>,
    version: i64,
    arrived_at: Option<Time>,
}

impl Key {
    pub(crate) fn new(
        tenant: &Tenant,
        run_id: Option<RunId>,
        version: i64,
        arrived_at: Option<Time>,
    ) -> Self {
        Self {
            tenant: tenant.as_str().into(),
            run_id: run_id.map(|id| id.to_string().into()),
            version,
            arrived_at,
        }
    }
}

/// Rows, and the columns that have been made of them so far.
struct Transposing<'r, R> {
    rows: Vec<&'r R>,
    columns: Vec<ArrayRef>,
}

impl<R> Fields<R> for Transposing<'_, R> {
    fn field<C: Cell + 'static>(&mut self, of: impl Fn(&R) -> &C) {
        let mut cells = self.rows.iter().map(|row| of(row));
        let column = match cells.clone().all(C::is_null) {
            true => new_null_array(&data_type(C::KIND), cells.len()),
            false => {
                let mut column = Builder::new(C::KIND, cells.len());
                cells
                    .by_ref()
                    .for_each(|cell| cell.write(|value| column.push(value)));
                column.finish()
            }
        };
        self.columns.push(column);
    }
}

/// Rows in their stored schema. It fills one column at a time, which is several times faster than a row at a time.
pub(crate) fn batch<'r, R: Row + 'r>(
    schema: SchemaRef,
    rows: impl Iterator<Item = (&'r Key, &'r R)>,
) -> Result<RecordBatch, ArrowError> {
    let (keys, rows) = rows.unzip();
    let mut table = Transposing {
        rows,
        columns: key_columns(keys),
    };
    R::fields(&mut table);
    RecordBatch::try_new(schema, table.columns)
}

fn key_columns(keys: Vec<&Key>) -> Vec<ArrayRef> {
    let mut keys = Transposing {
        rows: keys,
        columns: Vec::new(),
    };
    keys.field(|key| &key.tenant);
    keys.field(|key| &key.run_id);
    keys.field(|key| &key.version);
    keys.field(|key| &key.arrived_at);
    keys.columns
}

/// Runs that wait to become columns.
#[derive(Default)]
pub(crate) struct Tables {
    runs: Vec<(Key, Run)>,
    rows: usize,
}

impl Tables {
    /// Enough to be worth a batch of each table, and few enough to stay in the processor's cache.
    const ROWS: usize = 4096;

    pub(crate) fn add(&mut self, tenant: &Tenant, run: Run, version: i64, arrived_at: Time) {
        self.rows += run.row_counts().iter().sum::<usize>();
        self.runs.push((
            Key::new(tenant, Some(run.run_id), version, Some(arrived_at)),
            run,
        ));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.rows >= Self::ROWS
    }

    /// For each of `Run::TABLES`, its rows if it has any.
    pub(crate) fn take(&mut self) -> Result<Vec<Option<RecordBatch>>, ArrowError> {
        let mut batches = Batches {
            runs: &std::mem::take(self).runs,
            made: Vec::new(),
        };
        Run::visit(&mut batches);
        batches.made.into_iter().map(Option::transpose).collect()
    }
}

struct Batches<'r> {
    runs: &'r [(Key, Run)],
    made: Vec<Option<Result<RecordBatch, ArrowError>>>,
}

impl VisitTables for Batches<'_> {
    fn visit<R: Row>(&mut self, rows_of: fn(&Run) -> &[R]) {
        static SCHEMAS: LazyLock<Vec<SchemaRef>> =
            LazyLock::new(|| Run::TABLES.iter().map(schema).collect());
        let mut rows = self
            .runs
            .iter()
            .flat_map(|(key, run)| rows_of(run).iter().map(move |row| (key, row)))
            .peekable();
        self.made.push(
            rows.peek()
                .is_some()
                .then(|| batch(SCHEMAS[self.made.len()].clone(), rows)),
        );
    }
}

/// Each row's run, and when that arrived. `None` if the batch lacks those columns.
pub(crate) fn keys(batch: &RecordBatch) -> Option<Vec<(RunId, i64)>> {
    let ids = batch.column_by_name(RUN_ID)?.as_string_opt::<i32>()?;
    let arrivals = batch
        .column_by_name(ARRIVED_AT)?
        .as_primitive_opt::<TimestampNanosecondType>()?;
    ids.iter()
        .zip(arrivals)
        .map(|(id, arrived_at)| Some((RunId::from_hex(id?)?, arrived_at?)))
        .collect()
}

/// As [`rows`], each after its run's id.
pub fn rows_of_runs<R: Row>(batch: &RecordBatch) -> Option<Vec<(RunId, R)>> {
    let ids = batch.column_by_name(RUN_ID)?.as_string_opt::<i32>()?;
    ids.iter()
        .zip(rows(batch)?)
        .map(|(id, row)| Some((RunId::from_hex(id?)?, row)))
        .collect()
}

/// `None` if a value is not what its column should hold. A column that the file lacks reads as null.
pub fn rows<R: Row>(batch: &RecordBatch) -> Option<Vec<R>> {
    let columns: Vec<_> = R::TABLE
        .columns
        .iter()
        .map(|column| batch.column_by_name(column.name))
        .collect();
    (0..batch.num_rows())
        .map(|row| {
            R::read(&mut Cells {
                columns: columns.iter(),
                row,
            })
        })
        .collect()
}

struct Cells<'b> {
    columns: std::slice::Iter<'b, Option<&'b ArrayRef>>,
    row: usize,
}

impl Source for Cells<'_> {
    fn take<C: Cell>(&mut self) -> Option<C> {
        let Some(column) = self
            .columns
            .next()?
            .filter(|column| column.is_valid(self.row))
        else {
            return C::read(Value::Null);
        };
        match C::KIND {
            Kind::Id | Kind::Label | Kind::Text | Kind::Identity => {
                C::read(Value::Text(column.as_string_opt::<i32>()?.value(self.row)))
            }
            Kind::Texts => {
                let texts = column.as_list_opt::<i32>()?.value(self.row);
                C::read(Value::Texts(
                    &mut texts.as_string_opt::<i32>()?.iter().flatten(),
                ))
            }
            Kind::Integer => C::read(Value::Integer(
                column.as_primitive_opt::<Int64Type>()?.value(self.row),
            )),
            Kind::Integers => {
                let integers = column.as_list_opt::<i32>()?.value(self.row);
                C::read(Value::Integers(
                    integers.as_primitive_opt::<Int64Type>()?.values(),
                ))
            }
            Kind::Float => C::read(Value::Float(
                column.as_primitive_opt::<Float64Type>()?.value(self.row),
            )),
            Kind::Boolean => C::read(Value::Boolean(column.as_boolean_opt()?.value(self.row))),
            Kind::Time => C::read(Value::Integer(
                column
                    .as_primitive_opt::<TimestampNanosecondType>()?
                    .value(self.row),
            )),
        }
    }
}
