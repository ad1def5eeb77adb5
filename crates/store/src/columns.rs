//! The model's rows to and from Arrow columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, SchemaRef, TimeUnit, TimestampNanosecondType};
use arrow::error::ArrowError;
use untaken_model::table::{Cell, Column, Kind, Row, Sink, Source, Table, Value};
use untaken_model::{Run, RunId, Tenant, Text, Time, VisitRows};

pub const RUN_ID: &str = "run_id";
pub const VERSION: &str = "version";
pub const ARRIVED_AT: &str = "arrived_at";

pub(crate) const KEY_COLUMNS: usize = 4;

/// Every stored table begins with these.
const KEY: [Column; KEY_COLUMNS] = [
    Column { name: "tenant", kind: Kind::Label, meaning: "Whose run it is.", values: &[] },
    Column { name: RUN_ID, kind: Kind::Id, meaning: "The run.", values: &[] },
    Column { name: VERSION, kind: Kind::Integer, meaning: "How many times the run has settled.", values: &[] },
    Column { name: ARRIVED_AT, kind: Kind::Time, meaning: "When the run's first record arrived.", values: &[] },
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
        stored_columns(table).map(|it| Field::new(it.name, data_type(it.kind), true)).collect::<Vec<_>>(),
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
    fn new(kind: Kind) -> Self {
        match kind {
            Kind::Id | Kind::Label | Kind::Text | Kind::Identity => Self::Text(StringBuilder::new()),
            Kind::Texts => Self::Texts(ListBuilder::new(StringBuilder::new())),
            Kind::Integer => Self::Integer(Int64Builder::new()),
            Kind::Integers => Self::Integers(ListBuilder::new(Int64Builder::new())),
            Kind::Float => Self::Float(Float64Builder::new()),
            Kind::Boolean => Self::Boolean(BooleanBuilder::new()),
            Kind::Time => Self::Time(TimestampNanosecondBuilder::new().with_data_type(data_type(kind))),
        }
    }

    /// A cell's value is of its column's kind, or else null.
    #[inline]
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

    /// Arrow's builders give their buffers away, so it starts again with room for as much.
    fn finish(&mut self) -> ArrayRef {
        let room = |used: usize| used + used / 8;
        let texts =
            |like: &StringBuilder| StringBuilder::with_capacity(room(like.len()), room(like.values_slice().len()));
        let fresh = match self {
            Self::Text(it) => Self::Text(texts(it)),
            Self::Texts(it) => Self::Texts(ListBuilder::with_capacity(texts(it.values_ref()), room(it.len()))),
            Self::Integer(it) => Self::Integer(Int64Builder::with_capacity(room(it.len()))),
            Self::Integers(it) => {
                Self::Integers(ListBuilder::new(Int64Builder::with_capacity(room(it.values_ref().len()))))
            }
            Self::Float(it) => Self::Float(Float64Builder::with_capacity(room(it.len()))),
            Self::Boolean(_) => Self::new(Kind::Boolean),
            Self::Time(it) => Self::Time(
                TimestampNanosecondBuilder::with_capacity(room(it.len())).with_data_type(data_type(Kind::Time)),
            ),
        };
        match std::mem::replace(self, fresh) {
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

/// The columns that a row has yet to fill.
struct Unfilled<'b>(std::slice::IterMut<'b, Builder>);

impl Sink for Unfilled<'_> {
    #[inline]
    fn put(&mut self, cell: &impl Cell) {
        if let Some(column) = self.0.next() {
            cell.write(|value| column.push(value));
        }
    }
}

pub(crate) struct TableBuilder {
    pub(crate) schema: SchemaRef,
    columns: Vec<Builder>,
    /// How many rows have been added, and how many of them taken.
    pub(crate) added: u64,
    taken: u64,
}

impl TableBuilder {
    pub(crate) fn waiting(&self) -> u64 {
        self.added - self.taken
    }

    pub(crate) fn take(&mut self) -> Result<RecordBatch, ArrowError> {
        self.taken = self.added;
        RecordBatch::try_new(self.schema.clone(), self.columns.iter_mut().map(Builder::finish).collect())
    }
}

impl TableBuilder {
    pub(crate) fn new(table: &Table) -> Self {
        Self {
            schema: schema(table),
            columns: stored_columns(table).map(|column| Builder::new(column.kind)).collect(),
            added: 0,
            taken: 0,
        }
    }

    pub(crate) fn add<R: Row>(&mut self, key: &RowKey, rows: &[R]) {
        self.added += rows.len() as u64;
        for row in rows {
            let mut cells = Unfilled(self.columns.iter_mut());
            cells.put(&key.0);
            cells.put(&key.1);
            cells.put(&key.2);
            cells.put(&key.3);
            row.write(&mut cells);
        }
    }
}

/// The cells that every row begins with.
pub(crate) type RowKey = (Text, Option<Text>, i64, Option<Time>);

/// One builder for each of `Run::TABLES`.
pub(crate) struct Tables(pub(crate) Vec<TableBuilder>);

impl Tables {
    pub(crate) fn new() -> Self {
        Self(Run::TABLES.iter().map(TableBuilder::new).collect())
    }

    pub(crate) fn add(&mut self, tenant: &Tenant, run: &Run, version: i64, arrived_at: Time) {
        let key = (tenant.as_str().into(), Some(run.run_id.to_string().into()), version, Some(arrived_at));
        run.visit(&mut Adding { tables: self.0.iter_mut(), key });
    }
}

struct Adding<'t> {
    tables: std::slice::IterMut<'t, TableBuilder>,
    key: RowKey,
}

impl VisitRows for Adding<'_> {
    fn visit<R: Row>(&mut self, rows: &[R]) {
        self.tables.next().into_iter().for_each(|table| table.add(&self.key, rows));
    }
}

/// As [`rows`], each after its run's id.
pub fn rows_of_runs<R: Row>(batch: &RecordBatch) -> Option<Vec<(RunId, R)>> {
    let ids = batch.column_by_name(RUN_ID)?.as_string_opt::<i32>()?;
    ids.iter().zip(rows(batch)?).map(|(id, row)| Some((RunId::from_hex(id?)?, row))).collect()
}

/// `None` if a value is not what its column should hold. A column that the file lacks reads as null.
pub fn rows<R: Row>(batch: &RecordBatch) -> Option<Vec<R>> {
    let columns: Vec<_> = R::TABLE.columns.iter().map(|column| batch.column_by_name(column.name)).collect();
    (0..batch.num_rows()).map(|row| R::read(&mut Cells { columns: columns.iter(), row })).collect()
}

struct Cells<'b> {
    columns: std::slice::Iter<'b, Option<&'b ArrayRef>>,
    row: usize,
}

impl Source for Cells<'_> {
    fn take<C: Cell>(&mut self) -> Option<C> {
        let Some(column) = self.columns.next()?.filter(|column| column.is_valid(self.row)) else {
            return C::read(Value::Null);
        };
        match C::KIND {
            Kind::Id | Kind::Label | Kind::Text | Kind::Identity => {
                C::read(Value::Text(column.as_string_opt::<i32>()?.value(self.row)))
            }
            Kind::Texts => {
                let texts = column.as_list_opt::<i32>()?.value(self.row);
                C::read(Value::Texts(&mut texts.as_string_opt::<i32>()?.iter().flatten()))
            }
            Kind::Integer => C::read(Value::Integer(column.as_primitive_opt::<Int64Type>()?.value(self.row))),
            Kind::Integers => {
                let integers = column.as_list_opt::<i32>()?.value(self.row);
                C::read(Value::Integers(integers.as_primitive_opt::<Int64Type>()?.values()))
            }
            Kind::Float => C::read(Value::Float(column.as_primitive_opt::<Float64Type>()?.value(self.row))),
            Kind::Boolean => C::read(Value::Boolean(column.as_boolean_opt()?.value(self.row))),
            Kind::Time => {
                C::read(Value::Integer(column.as_primitive_opt::<TimestampNanosecondType>()?.value(self.row)))
            }
        }
    }
}
