//! Runs SQL on either database, and converts its values.
//!
//! Statements use SQLite's placeholders (`?` and `?1`), and values travel in SQLite's five types.
//! The PostgreSQL driver translates both.

use std::ops::ControlFlow;

use foldhash::HashSet;
use rusqlite::types::{FromSql, FromSqlError, Value, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_findings::FindingId;
use untaken_model::{ClosedSet, RunId, SpanId, Tenant, Text, Time};

use crate::error::{Error, Result};

/// Stands for one item of a list, in a statement that is run for each.
pub(super) const ITEM: &str = "ITEM";

/// The values of a statement's placeholders.
pub(crate) type Params<'a> = &'a [&'a dyn Param];

/// A callback for each row, which returns `Break` to stop. It must not run another statement.
pub(crate) type RowVisitor<'a> = &'a mut dyn FnMut(&Row<'_>) -> Result<ControlFlow<()>>;

/// An open transaction. Dropping it without committing rolls it back.
pub(crate) trait Transaction {
    fn visit_rows(&self, sql: &str, params: Params<'_>, visit: RowVisitor<'_>) -> Result<()>;

    /// Runs a statement that returns no rows. This may return before the database has answered, so
    /// the statement's error may come from a later call. The transaction fails either way.
    fn execute(&self, sql: &str, params: Params<'_>) -> Result<()>;

    /// `None` if the database is in this process, where a statement for each row costs little.
    fn arrays(&self) -> Option<&dyn ArrayStatements> {
        None
    }

    /// A setting's JSON, or `Some(None)` for one that is absent, if that is known without asking.
    fn known_setting(&self, _name: &str) -> Option<Option<String>> {
        None
    }

    fn commit(self: Box<Self>) -> Result<()>;
}

/// Statements that do for whole arrays of values what they would do for one.
pub(crate) trait ArrayStatements {
    /// `sql` has `VALUES (ROWS)`. Like [`Transaction::execute`], this may not wait for the answer.
    fn insert_columns(&self, sql: &str, columns: Vec<Vec<Value>>) -> Result<()>;

    /// `sql` has [`ITEM`]. The rows of each item come together, in the order that `sql` gives them.
    fn visit_rows_for_each(
        &self,
        sql: &str,
        params: Params<'_>,
        items: Vec<Value>,
        visit: RowVisitor<'_>,
    ) -> Result<()>;
}

impl dyn Transaction + '_ {
    pub(crate) fn for_each_row(
        &self,
        sql: &str,
        params: Params<'_>,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit_rows(sql, params, &mut |row| {
            visit(row)?;
            Ok(ControlFlow::Continue(()))
        })
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each_row(sql, params, |row| {
            rows.push(read(row)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// For a statement whose placeholders are the tenant and then `IN (LIST)`. The list holds
    /// ids, integers or texts. The statement is run on parts of it, so `ORDER BY` and `LIMIT` do not apply
    /// to the whole.
    pub(crate) fn rows_for_list<T>(
        &self,
        sql: &str,
        tenant: &Tenant,
        list: &[impl Param],
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows_for_params_and_list(sql, &[tenant], list, read)
    }

    /// Like [`Self::rows_for_list`], for any placeholders before the list. `LIST` may be repeated.
    pub(crate) fn rows_for_params_and_list<T>(
        &self,
        sql: &str,
        first_params: Params<'_>,
        list: &[impl Param],
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        const VALUES_PER_STATEMENT: usize = 128;

        if list.is_empty() {
            return Ok(Vec::new());
        }
        if self.arrays().is_some() {
            let sql = sql.replace("IN (LIST)", &format!("= {ITEM}"));
            return self.rows_for_each(&sql, first_params, &without_repeats(list), read);
        }
        let placeholders: Vec<String> = (1..=VALUES_PER_STATEMENT)
            .map(|place| format!("?{}", first_params.len() + place))
            .collect();
        let sql = sql.replace("LIST", &placeholders.join(", "));
        let mut rows = Vec::new();
        for values in list.chunks(VALUES_PER_STATEMENT) {
            let mut params = first_params.to_vec();
            // The last values are repeated to fill the statement, so that only one is ever prepared.
            for value in values.iter().cycle().take(VALUES_PER_STATEMENT) {
                params.push(value);
            }
            rows.extend(self.rows(&sql, &params, &mut read)?);
        }
        Ok(rows)
    }

    /// The rows that a statement returns with each of the items in place of `ITEM`, which comes after
    /// its unnumbered placeholders. This costs one round trip in all.
    pub(crate) fn rows_for_each<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        items: &[impl Param],
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let mut visit = |row: &Row<'_>| {
            rows.push(read(row)?);
            Ok(ControlFlow::Continue(()))
        };
        if let Some(arrays) = self.arrays() {
            let values = items.iter().map(|item| Value::try_from(item.to_cell()));
            let values = values.collect::<Result<_, _>>()?;
            arrays.visit_rows_for_each(sql, params, values, &mut visit)?;
            return Ok(rows);
        }

        let sql = sql.replace(ITEM, &format!("?{}", params.len() + 1));
        let mut all_params = params.to_vec();
        for item in items {
            all_params.push(item);
            self.visit_rows(&sql, &all_params, &mut visit)?;
            all_params.pop();
        }
        Ok(rows)
    }

    /// For a statement that returns at most one row.
    pub(crate) fn optional_row<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, params, read)?.pop())
    }

    /// Fails if the statement returns no row.
    pub(crate) fn row<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<T> {
        let row = self.optional_row(sql, params, read)?;
        Ok(row.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    /// For a statement that returns one column.
    pub(crate) fn values<T: FromCell>(&self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.rows(sql, params, only_cell)
    }

    pub(crate) fn optional_value<T: FromCell>(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        self.optional_row(sql, params, only_cell)
    }

    pub(crate) fn value<T: FromCell>(&self, sql: &str, params: Params<'_>) -> Result<T> {
        self.row(sql, params, only_cell)
    }

    /// True if the statement returns any row.
    pub(crate) fn exists(&self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(self.optional_row(sql, params, |_row| Ok(()))?.is_some())
    }
}

fn without_repeats<T: Param>(list: &[T]) -> Vec<&T> {
    let mut seen = HashSet::default();
    let mut distinct = Vec::new();
    for item in list {
        let cell = item.to_cell();
        if seen.insert((cell.as_i64().ok(), cell.as_bytes().ok())) {
            distinct.push(item);
        }
    }
    distinct
}

fn only_cell<T: FromCell>(row: &Row<'_>) -> Result<T> {
    T::from_cell(row.cells.cell(0)?)
}

/// A driver's own form of a row.
pub(super) trait Cells {
    fn cell(&self, index: usize) -> Result<ValueRef<'_>>;
}

/// One row of an answer, read by the names of its columns.
pub(crate) struct Row<'a> {
    pub(super) column_names: &'a [String],
    pub(super) cells: &'a dyn Cells,
}

impl Row<'_> {
    pub(crate) fn get<T: FromCell>(&self, column: &str) -> Result<T> {
        T::from_cell(self.cell(column)?)
    }

    pub(crate) fn text(&self, column: &str) -> Result<&str> {
        Ok(self.cell(column)?.as_str()?)
    }

    /// The bytes of a text or a blob. A null has none.
    pub(crate) fn bytes(&self, column: &str) -> Result<&[u8]> {
        Ok(self.cell(column)?.as_bytes_or_null()?.unwrap_or_default())
    }

    pub(crate) fn member<T: ClosedSet>(&self, column: &str) -> Result<T> {
        T::parse(self.text(column)?).ok_or_else(|| conversion_error(format!("an unknown {column}")))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(self.text(column)?).map_err(conversion_error)
    }

    pub(super) fn all_cells(&self) -> Result<Vec<ValueRef<'_>>> {
        (0..self.column_names.len())
            .map(|index| self.cells.cell(index))
            .collect()
    }

    fn cell(&self, column: &str) -> Result<ValueRef<'_>> {
        match self.column_names.iter().position(|name| name == column) {
            Some(index) => self.cells.cell(index),
            None => Err(rusqlite::Error::InvalidColumnName(column.into()).into()),
        }
    }
}

/// A type that a column's value can be read as.
pub(crate) trait FromCell: Sized {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self>;
}

macro_rules! from_cell_like_sqlite {
    ($($type:ty),+) => {$(
        impl FromCell for $type {
            fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
                Ok(Self::column_result(cell)?)
            }
        }
    )+};
}

from_cell_like_sqlite!(bool, i64, u64, usize, String, Vec<u8>, [u8; 16], [u8; 32]);

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        match cell {
            ValueRef::Null => Ok(None),
            cell => Ok(Some(T::from_cell(cell)?)),
        }
    }
}

impl FromCell for RunId {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        FromCell::from_cell(cell).map(Self)
    }
}

impl FromCell for SpanId {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        Ok(Self(FromSql::column_result(cell)?))
    }
}

impl FromCell for Text {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        Ok(cell.as_str()?.into())
    }
}

impl FromCell for FindingId {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        FromCell::from_cell(cell).map(Self)
    }
}

impl FromCell for Time {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        FromCell::from_cell(cell).map(Self)
    }
}

impl FromCell for Tenant {
    fn from_cell(cell: ValueRef<'_>) -> Result<Self> {
        Ok(Self::new(cell.as_str()?))
    }
}

/// A type that can fill a placeholder.
pub(crate) trait Param {
    fn to_cell(&self) -> ValueRef<'_>;
}

macro_rules! params {
    ($($($type:ty),+ => |$value:ident| $cell:expr;)+) => {$($(
        impl Param for $type {
            fn to_cell(&self) -> ValueRef<'_> {
                let $value = self;
                $cell
            }
        }
    )+)+};
}

params! {
    ValueRef<'_> => |cell| *cell;
    i64 => |integer| ValueRef::Integer(*integer);
    // These are counts and sizes, far too small to reach the sign bit.
    u64, usize => |count| ValueRef::Integer(*count as i64);
    bool => |flag| ValueRef::Integer((*flag).into());
    f64 => |number| ValueRef::Real(*number);
    str, String, Text => |text| ValueRef::Text(text.as_bytes());
    [u8], Vec<u8>, [u8; 16], [u8; 32] => |bytes| ValueRef::Blob(bytes);
    RunId => |run_id| ValueRef::Blob(&run_id.0);
    SpanId => |span_id| ValueRef::Blob(&span_id.0);
    FindingId => |id| ValueRef::Text(id.0.as_bytes());
    Time => |time| ValueRef::Integer(time.0);
    Tenant => |tenant| ValueRef::Text(tenant.as_str().as_bytes());
}

impl<T: Param + ?Sized> Param for &T {
    fn to_cell(&self) -> ValueRef<'_> {
        (*self).to_cell()
    }
}

impl<T: Param> Param for Option<T> {
    fn to_cell(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::to_cell)
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(conversion_error)
}

/// A value in the catalog is not of the form that its column should hold.
pub(super) fn conversion_error(
    error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> Error {
    rusqlite::Error::ToSqlConversionFailure(error.into()).into()
}

impl From<FromSqlError> for Error {
    fn from(error: FromSqlError) -> Self {
        conversion_error(error)
    }
}

/// Copies every row of these tables from one catalog to another.
pub(super) fn copy_rows(
    tables: &[String],
    from: &dyn Transaction,
    to: &dyn Transaction,
) -> Result<()> {
    for table in tables {
        from.for_each_row(&format!("SELECT * FROM {table}"), &[], |row| {
            let cells = row.all_cells()?;
            let params: Vec<&dyn Param> = cells.iter().map(|cell| cell as &dyn Param).collect();
            let placeholders = vec!["?"; params.len()].join(", ");
            to.execute(
                &format!("INSERT INTO {table} VALUES ({placeholders})"),
                &params,
            )
        })?;
    }
    Ok(())
}
