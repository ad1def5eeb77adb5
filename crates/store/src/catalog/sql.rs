//! Statements, on either database. They are written in the SQL that SQLite and PostgreSQL share, with SQLite's
//! placeholders, and values go in and out as SQLite has them.

use rusqlite::types::{FromSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// An open transaction.
pub(crate) type Connection = dyn Driver;

pub(crate) trait Driver {
    /// Shows each row until `visit`, which must run no statement, returns false.
    fn each(
        &self,
        sql: &str,
        values: &[ValueRef<'_>],
        visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()>;

    /// It need not wait for the answer, so its error may be that of a later call. The transaction fails either way.
    fn execute(&self, sql: &str, values: &[ValueRef<'_>]) -> Result<()>;
}

pub(crate) enum Row<'r> {
    Sqlite(&'r rusqlite::Row<'r>),
    Postgres(&'r tokio_postgres::Row),
}

impl Row<'_> {
    pub(crate) fn get_ref(&self, column: usize) -> Result<ValueRef<'_>> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(column)?),
            Self::Postgres(row) => super::postgres::cell(row, column),
        }
    }

    pub(crate) fn get<T: FromSql>(&self, column: usize) -> Result<T> {
        Ok(T::column_result(self.get_ref(column)?)?)
    }

    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Sqlite(row) => row.as_ref().column_count(),
            Self::Postgres(row) => row.len(),
        }
    }
}

pub(crate) trait Value {
    fn value(&self) -> ValueRef<'_>;
}

macro_rules! values {
    ($it:ident: $($($kind:ty),+ => $value:expr;)+) => {
        $($(impl Value for $kind {
            fn value(&self) -> ValueRef<'_> {
                let $it = self;
                $value
            }
        })+)+
    };
}

values! { it:
    i64 => ValueRef::Integer(*it);
    // Counts and sizes, far below the sign's bit.
    u64, usize => ValueRef::Integer(*it as i64);
    bool => ValueRef::Integer((*it).into());
    f64 => ValueRef::Real(*it);
    str, String => ValueRef::Text(it.as_bytes());
    [u8], Vec<u8>, [u8; 16], [u8; 32] => ValueRef::Blob(it);
}

impl<V: Value + ?Sized> Value for &V {
    fn value(&self) -> ValueRef<'_> {
        (*self).value()
    }
}

impl<V: Value> Value for Option<V> {
    fn value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, V::value)
    }
}

/// The values of a statement's placeholders.
pub(crate) trait Values {
    fn with<T>(&self, take: impl FnOnce(&[ValueRef<'_>]) -> T) -> T;
}

impl<V: Value, const N: usize> Values for [V; N] {
    fn with<T>(&self, take: impl FnOnce(&[ValueRef<'_>]) -> T) -> T {
        take(&self.each_ref().map(Value::value))
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: Value, $($rest: Value),*)?> Values for ($($first, $($rest),*)?) {
            #[allow(non_snake_case, reason = "each value is named for its type")]
            fn with<T>(&self, take: impl FnOnce(&[ValueRef<'_>]) -> T) -> T {
                let ($($first, $($rest),*)?) = self;
                take(&[$($first.value(), $($rest.value()),*)?])
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K);

/// Shows each row until `visit` returns false.
pub(crate) fn each(
    catalog: &Connection,
    sql: &str,
    values: impl Values,
    mut visit: impl FnMut(&Row<'_>) -> Result<bool>,
) -> Result<()> {
    values.with(|values| catalog.each(sql, values, &mut visit))
}

pub(crate) fn select<T>(
    catalog: &Connection,
    sql: &str,
    values: impl Values,
    mut read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    each(catalog, sql, values, |row| {
        read(row).map(|it| rows.push(it)).map(|()| true)
    })
    .map(|()| rows)
}

/// Of a statement that gives one row at most.
pub(crate) fn optional<T>(
    catalog: &Connection,
    sql: &str,
    values: impl Values,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Option<T>> {
    select(catalog, sql, values, read).map(|mut rows| rows.pop())
}

pub(crate) fn one<T>(
    catalog: &Connection,
    sql: &str,
    values: impl Values,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<T> {
    optional(catalog, sql, values, read)?.ok_or(rusqlite::Error::QueryReturnedNoRows.into())
}

pub(crate) fn exists(catalog: &Connection, sql: &str, values: impl Values) -> Result<bool> {
    optional(catalog, sql, values, |_| Ok(())).map(|row| row.is_some())
}

pub(crate) fn execute(catalog: &Connection, sql: &str, values: impl Values) -> Result<()> {
    values.with(|values| catalog.execute(sql, values))
}

pub(crate) fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(unconvertible)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(unconvertible)
}

pub(crate) fn unconvertible(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    rusqlite::Error::ToSqlConversionFailure(error.into()).into()
}

impl From<rusqlite::types::FromSqlError> for Error {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        unconvertible(error)
    }
}
