//! Converts the model's rows to Arrow columns.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, ListBuilder, RecordBatch,
    StringBuilder, TimestampNanosecondBuilder, new_null_array,
};
use arrow::datatypes::SchemaRef;
use parquet::errors::ParquetError;
use untaken_model::table::{Cell, Fields, Kind, Row, Value};
use untaken_model::{Run, RunId, Tenant, Text, Time, VisitTables};

use super::{data_type, schema};
use crate::error::Result;

/// A row's values for the key columns.
pub(crate) struct RowKey {
    tenant: Text,
    run_id: Option<Text>,
    version: i64,
    arrived_at: Option<Time>,
}

impl RowKey {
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

/// Gathers runs until there are enough rows to convert.
#[derive(Default)]
pub(crate) struct RunBuffer {
    runs: Vec<(RowKey, Run)>,
    row_count: usize,
}

impl RunBuffer {
    /// Enough rows to be worth a batch for each table, and few enough to stay in the CPU's cache.
    const FULL_ROW_COUNT: usize = 4096;

    pub(crate) fn add(&mut self, tenant: &Tenant, run: Run, version: i64, arrived_at: Time) {
        self.row_count += run.row_counts().iter().sum::<usize>();
        let key = RowKey::new(tenant, Some(run.run_id), version, Some(arrived_at));
        self.runs.push((key, run));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.row_count >= Self::FULL_ROW_COUNT
    }

    /// Empties the buffer. Returns a batch for each of `Run::TABLES`, or `None` if it has no rows.
    pub(crate) fn take_batches(&mut self) -> Result<Vec<Option<RecordBatch>>> {
        let buffer = std::mem::take(self);
        let mut converter = TableConverter {
            runs: &buffer.runs,
            batches: Vec::new(),
        };
        Run::visit(&mut converter);
        converter.batches.into_iter().collect()
    }
}

struct TableConverter<'a> {
    runs: &'a [(RowKey, Run)],
    /// One for each table that has been visited.
    batches: Vec<Result<Option<RecordBatch>>>,
}

impl VisitTables for TableConverter<'_> {
    fn visit<R: Row>(&mut self, rows_of: fn(&Run) -> &[R]) {
        static SCHEMAS: LazyLock<Vec<SchemaRef>> =
            LazyLock::new(|| Run::TABLES.iter().map(schema).collect());

        let mut keys = Vec::new();
        let mut rows = Vec::new();
        for (key, run) in self.runs {
            for row in rows_of(run) {
                keys.push(key);
                rows.push(row);
            }
        }
        if rows.is_empty() {
            self.batches.push(Ok(None));
            return;
        }
        let schema = SCHEMAS[self.batches.len()].clone();
        self.batches
            .push(to_record_batch(schema, keys, rows).map(Some));
    }
}

/// `keys` has one key for each of `rows`. This fills one column at a time, which is several times
/// faster than filling one row at a time.
pub(crate) fn to_record_batch<R: Row>(
    schema: SchemaRef,
    keys: Vec<&RowKey>,
    rows: Vec<&R>,
) -> Result<RecordBatch> {
    let mut key_columns = Transposer {
        rows: keys,
        columns: Vec::new(),
    };
    key_columns.field(|key| &key.tenant);
    key_columns.field(|key| &key.run_id);
    key_columns.field(|key| &key.version);
    key_columns.field(|key| &key.arrived_at);

    let mut all_columns = Transposer {
        rows,
        columns: key_columns.columns,
    };
    R::fields(&mut all_columns);
    Ok(RecordBatch::try_new(schema, all_columns.columns).map_err(ParquetError::from)?)
}

/// Adds a column for each field that it is shown.
struct Transposer<'a, R> {
    rows: Vec<&'a R>,
    columns: Vec<ArrayRef>,
}

impl<R> Fields<R> for Transposer<'_, R> {
    fn field<C: Cell + 'static>(&mut self, cell_of: impl Fn(&R) -> &C) {
        if self.rows.iter().all(|row| cell_of(row).is_null()) {
            self.columns
                .push(new_null_array(&data_type(C::KIND), self.rows.len()));
            return;
        }
        let mut column = ColumnBuilder::new(C::KIND, self.rows.len());
        for row in &self.rows {
            cell_of(row).write(|value| column.push(value));
        }
        self.columns.push(column.finish());
    }
}

enum ColumnBuilder {
    Text(StringBuilder),
    Texts(ListBuilder<StringBuilder>),
    Integer(Int64Builder),
    Integers(ListBuilder<Int64Builder>),
    Float(Float64Builder),
    Boolean(BooleanBuilder),
    Time(TimestampNanosecondBuilder),
}

// `new` and `push` are always inlined. Their caller knows the kind at compile time, so the matches
// then disappear.
impl ColumnBuilder {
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

    /// A value that is not of the column's kind is always a null.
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
