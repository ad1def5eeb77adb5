//! The SQLite catalog: its connections, its settings and its counters.

pub(crate) mod cold;
pub(crate) mod gone;
pub(crate) mod pending;
pub(crate) mod segments;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use untaken_model::Tenant;

pub(crate) use self::pending::Chunk;
pub(crate) use self::segments::Receipt;
use crate::Access;
use crate::error::{Error, Result};
use crate::objects::Objects;

pub(crate) const FILE: &str = "catalog.sqlite";

/// The catalog's format version is how many of these it has had. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("catalog/schema.sql")];

/// rusqlite's default.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Sql<T> = rusqlite::Result<T>;

pub(crate) struct Catalog {
    /// `None` for a reader of a folder with no store in it yet, who gets an empty catalog in memory.
    path: Option<PathBuf>,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
    is_shrink_due: AtomicBool,
}

impl Catalog {
    pub(crate) fn open(folder: &Path, access: Access) -> Result<Self> {
        let path = folder.join(FILE);
        // A new catalog would name none of them, and they would all be swept.
        if path.metadata().map_or(true, |file| file.len() == 0) && Objects::new(folder).exist() {
            return Err(Error::damaged(&path, "it is missing or empty, though the folder holds data"));
        }
        let path = (access == Access::Write || path.exists()).then_some(path);
        Ok(Self {
            writer: Mutex::new(connect(path.as_deref())?),
            path,
            readers: Mutex::default(),
            is_shrink_due: false.into(),
        })
    }

    /// Sees one moment of the catalog, and never waits for the writer.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        const KEPT: usize = 4;
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| connect(self.path.as_deref()), Ok)?;
        let answer = connection.transaction().and_then(|transaction| read(&transaction));
        let mut readers = self.readers.lock();
        if readers.len() < KEPT {
            readers.push(connection);
        }
        answer.map_err(|error| explain(error, self.path.as_deref()))
    }

    /// All or nothing, and durable when it returns.
    pub(crate) fn write<T>(&self, write: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        let mut connection = self.writer.lock();
        let written = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
            let answer = write(&transaction)?;
            transaction.commit().map(|()| answer)
        });
        written.map_err(|error| explain(error, self.path.as_deref()))
    }

    /// SQLite's own check of its structure. It has no checksums of values.
    pub(crate) fn check(&self) -> Result<()> {
        match self.read(|it| it.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0)))? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(Error::damaged(self.path.as_deref().unwrap_or(Path::new(FILE)), fault)),
        }
    }

    /// Writes one moment of it to a new file, and holds up no writer.
    pub(crate) fn copy_to(&self, path: &Path) -> Result<()> {
        connect(self.path.as_deref())?.execute("VACUUM INTO ?", [path.to_string_lossy()])?;
        Ok(Connection::open(path)?.execute_batch("PRAGMA journal_mode = WAL")?)
    }

    /// Gives back the space of deleted rows, and empties the write-ahead log. Returns whether it could: a reader that
    /// began earlier keeps both as they were, and then it stays due.
    pub(crate) fn shrink(&self) -> Result<bool> {
        let connection = self.writer.lock();
        connection.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.collect::<Sql<()>>()?;
        // Senders wait for as long as this does.
        connection.busy_timeout(Duration::from_millis(100))?;
        let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        connection.busy_timeout(BUSY_TIMEOUT)?;
        self.is_shrink_due.store(is_busy != Ok(false), Ordering::Relaxed);
        Ok(!is_busy?)
    }

    pub(crate) fn is_shrink_due(&self) -> bool {
        self.is_shrink_due.load(Ordering::Relaxed)
    }

    /// As [`Catalog::shrink`], and waits some seconds for readers, since a secret has been deleted.
    pub(crate) fn scrub(&self) -> Result<bool> {
        for _ in 0..20 {
            if self.shrink()? {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(150));
        }
        Ok(false)
    }
}

fn connect(path: Option<&Path>) -> Result<Connection> {
    let open = || {
        let connection = path.map_or_else(Connection::open_in_memory, Connection::open)?;
        connection.set_prepared_statement_cache_capacity(64);
        // An erased secret must not stay in the free part of a page. `shrink` removes the free pages and the log.
        // On macOS only `fullfsync` empties the drive's cache.
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST",
        )?;
        let version: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if version == 0 {
            connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        }
        for (done, migration) in MIGRATIONS.iter().enumerate().skip(version as usize) {
            connection
                .execute_batch(&format!("BEGIN IMMEDIATE; {migration} PRAGMA user_version = {}; COMMIT", done + 1))?;
        }
        Ok((connection, version))
    };
    let known = MIGRATIONS.len() as u32;
    match open().map_err(|error| explain(error, path))? {
        (_, found) if found > known => {
            Err(Error::Newer { path: path.map(Path::to_owned).unwrap_or_default(), found, known })
        }
        (connection, _) => Ok(connection),
    }
}

fn explain(error: rusqlite::Error, path: Option<&Path>) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    match (error.sqlite_error_code(), path) {
        (Some(DatabaseCorrupt | NotADatabase), Some(path)) => Error::damaged(path, error),
        _ => error.into(),
    }
}

/// Settings are JSON. A tenant's own are named `TENANT/NAME`.
pub(crate) fn setting<T: DeserializeOwned>(catalog: &Connection, name: &str) -> Sql<Option<T>> {
    catalog
        .prepare_cached("SELECT value FROM settings WHERE name = ?")?
        .query_row([name], |row| from_json(row, 0))
        .optional()
}

pub(crate) fn set(catalog: &Connection, name: &str, value: &impl Serialize) -> Sql<()> {
    catalog.prepare_cached("INSERT OR REPLACE INTO settings VALUES (?, ?)")?.execute([name, &to_json(value)?]).map(drop)
}

pub(crate) fn from_json<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Sql<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(unconvertible)
}

pub(crate) fn to_json(value: &impl Serialize) -> Sql<String> {
    serde_json::to_string(value).map_err(unconvertible)
}

/// The rows that a statement gives.
pub(crate) fn select<T>(
    catalog: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&rusqlite::Row<'_>) -> Sql<T>,
) -> Sql<Vec<T>> {
    catalog.prepare_cached(sql)?.query_map(values, read)?.collect()
}

/// Returns how many rows it changed.
pub(crate) fn execute(catalog: &Connection, sql: &str, values: impl rusqlite::Params) -> Sql<usize> {
    catalog.prepare_cached(sql)?.execute(values)
}

fn unconvertible(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

pub(crate) fn wrapped_keys(catalog: &Connection, tenant: &Tenant) -> Sql<Option<Vec<u8>>> {
    catalog
        .query_row("SELECT wrapped_keys FROM tenants WHERE tenant = ?", [tenant.as_str()], |row| row.get(0))
        .optional()
}

/// Of two that race, the first one's keys stand.
pub(crate) fn add_tenant(catalog: &Connection, tenant: &Tenant, wrapped_keys: &[u8]) -> Sql<()> {
    catalog
        .execute("INSERT OR IGNORE INTO tenants (tenant, wrapped_keys) VALUES (?, ?)", (tenant.as_str(), wrapped_keys))
        .map(drop)
}

pub(crate) fn tenants(catalog: &Connection) -> Sql<Vec<Tenant>> {
    catalog
        .prepare_cached("SELECT tenant FROM tenants")?
        .query_map([], |row| Ok(Tenant::new(row.get_ref(0)?.as_str()?)))?
        .collect()
}

/// Every object that the catalog names.
pub(crate) fn object_paths(catalog: &Connection, objects: &Objects) -> Sql<Vec<PathBuf>> {
    let batches = select(catalog, "SELECT name FROM batches", [], |row| Ok(objects.batch(row.get_ref(0)?.as_str()?)))?;
    let segments = select(catalog, "SELECT segment, tier, name, bytes > 0 FROM segments", [], |row| {
        let (segment, has_payloads) = (segments::SegmentId::read(row, 0)?, row.get::<_, bool>(3)?);
        Ok([Some(objects.tables(&segment)), has_payloads.then(|| objects.payloads(&segment))])
    })?;
    Ok(segments.into_iter().flatten().flatten().chain(batches).collect())
}

/// Those that a copy of the catalog names.
pub(crate) fn objects_of_copy(copy: &Path, objects: &Objects) -> Result<Vec<PathBuf>> {
    Ok(object_paths(&connect(Some(copy))?, objects)?)
}

/// What became of every span and log record: `received` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Counts {
    pub received: u64,
    /// Not settled yet, and so not yet told apart into stored and duplicate.
    pub pending: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub rejected: u64,
    pub sampled_out: u64,
    pub expired: u64,
    pub erased: u64,
    /// In a damaged batch that a repair gave up.
    pub lost: u64,
}

pub(crate) fn counts(catalog: &Connection, tenant: &Tenant) -> Sql<Counts> {
    let sql = "SELECT received, (SELECT coalesce(sum(records), 0) FROM pending WHERE tenant = ?1), stored, duplicate, rejected,
                      sampled_out, expired, erased, lost
               FROM tenants WHERE tenant = ?1";
    let counts = catalog.query_row(sql, [tenant.as_str()], |row| {
        Ok(Counts {
            received: row.get(0)?,
            pending: row.get(1)?,
            stored: row.get(2)?,
            duplicate: row.get(3)?,
            rejected: row.get(4)?,
            sampled_out: row.get(5)?,
            expired: row.get(6)?,
            erased: row.get(7)?,
            lost: row.get(8)?,
        })
    });
    Ok(counts.optional()?.unwrap_or_default())
}

pub(crate) fn count(catalog: &Connection, tenant: &Tenant, more: Counts) -> Sql<()> {
    let sql = "UPDATE tenants SET received = received + ?, stored = stored + ?, duplicate = duplicate + ?, rejected = rejected + ?,
               erased = erased + ?, lost = lost + ? WHERE tenant = ?";
    execute(
        catalog,
        sql,
        (more.received, more.stored, more.duplicate, more.rejected, more.erased, more.lost, tenant.as_str()),
    )
    .map(drop)
}

/// Counts stored records as sampled out, expired or erased.
pub(crate) fn count_gone(catalog: &Connection, tenant: &Tenant, gone: Counts) -> Sql<()> {
    let sql =
        "UPDATE tenants SET stored = stored - ?1 - ?2 - ?3, sampled_out = sampled_out + ?1, expired = expired + ?2,
               erased = erased + ?3 WHERE tenant = ?4";
    execute(catalog, sql, (gone.sampled_out, gone.expired, gone.erased, tenant.as_str())).map(drop)
}
