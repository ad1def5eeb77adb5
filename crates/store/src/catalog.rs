//! The catalog, in SQLite or PostgreSQL. In both, one transaction writes at a time and each read sees one moment.

pub(crate) mod cold;
mod counts;
pub(crate) mod gone;
pub(crate) mod pending;
pub(crate) mod postgres;
pub(crate) mod segments;
mod sql;
mod sqlite;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_model::Tenant;
pub(crate) use untaken_retention::Counts;

pub(crate) use self::counts::{count, count_gone, counts};
pub(crate) use self::pending::Chunk;
use self::postgres::Postgres;
pub(crate) use self::segments::Receipt;
pub(crate) use self::sql::*;
pub(crate) use self::sqlite::Sqlite;
use crate::error::Result;
use crate::objects::Objects;

pub(crate) const FILE: &str = "catalog.sqlite";

/// Of the format. Each database has this many migrations.
const VERSION: usize = 1;

pub(crate) enum Catalog {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

impl Catalog {
    /// Sees one moment of the catalog, and never waits for a writer.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(it) => it.read(read),
            Self::Postgres(it) => it.read(read),
        }
    }

    /// All or nothing, and durable when it returns. After an error it may have been either.
    pub(crate) fn write<T>(&self, write: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(it) => it.write(write),
            Self::Postgres(it) => it.write(write),
        }
    }

    /// For the care of its file. PostgreSQL looks after its own.
    pub(crate) fn sqlite(&self) -> Option<&Sqlite> {
        if let Self::Sqlite(it) = self {
            Some(it)
        } else {
            None
        }
    }

    /// For what nodes must agree on.
    pub(crate) fn postgres(&self) -> Option<&Arc<Postgres>> {
        if let Self::Postgres(it) = self {
            Some(it)
        } else {
            None
        }
    }

    /// Removes deleted secrets from its file. Returns whether it could.
    pub(crate) fn scrub(&self) -> Result<bool> {
        self.sqlite().map_or(Ok(true), Sqlite::scrub)
    }

    /// Writes one moment of it as a new SQLite file, and holds up no writer.
    pub(crate) fn copy_to(&self, path: &Path) -> Result<()> {
        match self {
            Self::Sqlite(it) => it.copy_to(path),
            Self::Postgres(_) => {
                let copy = Sqlite::at(Some(path.into()))?;
                let tables = copy.read(tables)?;
                self.read(|from| copy.write(|to| copy_rows(&tables, from, to)))?;
                copy.write(|it| {
                    execute(it, "DELETE FROM settings WHERE name = ?", [crate::join::ID])
                })
            }
        }
    }
}

/// Those of a SQLite catalog, which a fleet's has too.
pub(crate) fn tables(sqlite: &Connection) -> Result<Vec<String>> {
    select(
        sqlite,
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        (),
        |row| row.get(0),
    )
}

pub(crate) fn copy_rows(tables: &[String], from: &Connection, to: &Connection) -> Result<()> {
    tables.iter().try_for_each(|table| {
        each(from, &format!("SELECT * FROM {table}"), (), |row| {
            let values = (0..row.width())
                .map(|at| row.get_ref(at))
                .collect::<Result<Vec<_>>>()?;
            to.execute(
                &format!(
                    "INSERT INTO {table} VALUES ({})",
                    vec!["?"; values.len()].join(", ")
                ),
                &values,
            )
            .map(|()| true)
        })
    })
}

/// Settings are JSON. A tenant's own are named `TENANT/NAME`.
pub(crate) fn setting<T: DeserializeOwned>(catalog: &Connection, name: &str) -> Result<Option<T>> {
    optional(
        catalog,
        "SELECT value FROM settings WHERE name = ?",
        [name],
        |row| from_json(row, 0),
    )
}

pub(crate) fn set(catalog: &Connection, name: &str, value: &impl Serialize) -> Result<()> {
    let sql = "INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    execute(catalog, sql, [name, &to_json(value)?])
}

pub(crate) fn tenants(catalog: &Connection) -> Result<Vec<Tenant>> {
    select(
        catalog,
        "SELECT tenant FROM tenants ORDER BY tenant",
        (),
        |row| Ok(Tenant::new(row.get_ref(0)?.as_str()?)),
    )
}

/// Every object that the catalog names, with each segment's tables as their folder.
pub(crate) fn object_paths(catalog: &Connection, objects: &Objects) -> Result<Vec<PathBuf>> {
    let sql = "SELECT segment, tier, name FROM segments";
    let tables = select(catalog, sql, (), |row| {
        Ok(objects.tables(&segments::SegmentId::read(row, 0)?))
    })?;
    Ok([tables, sealed_paths(catalog, objects)?].concat())
}

/// The same as files, in a fixed order.
pub(crate) fn file_paths(catalog: &Connection, objects: &Objects) -> Result<Vec<PathBuf>> {
    let sql = "SELECT segment, tier, name, table_name FROM segments JOIN files USING (segment) ORDER BY 1, 4";
    let table = |row: &Row<'_>| {
        Ok(objects.table(
            &segments::SegmentId::read(row, 0)?,
            row.get_ref(3)?.as_str()?,
        ))
    };
    Ok([
        select(catalog, sql, (), table)?,
        sealed_paths(catalog, objects)?,
    ]
    .concat())
}

fn sealed_paths(catalog: &Connection, objects: &Objects) -> Result<Vec<PathBuf>> {
    let batch = |row: &Row<'_>| Ok(objects.batch(row.get_ref(0)?.as_str()?));
    let sql = "SELECT segment, tier, name FROM segments WHERE bytes > 0 ORDER BY 1";
    let payloads = select(catalog, sql, (), |row| {
        Ok(objects.payloads(&segments::SegmentId::read(row, 0)?))
    })?;
    Ok([
        payloads,
        select(
            catalog,
            "SELECT name FROM batches ORDER BY batch",
            (),
            batch,
        )?,
    ]
    .concat())
}
