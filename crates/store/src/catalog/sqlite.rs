//! The catalog of an embedded store: one SQLite file in write-ahead mode.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::FORMAT_VERSION;
use super::database::{Catalog, Job, Lease, ShardLease};
use super::sql::{Cells, Params, Row, RowVisitor, Transaction};
use crate::error::{Error, Result};
use crate::folder::CATALOG_FILE;

/// A released migration is never edited.
const MIGRATIONS: [&str; FORMAT_VERSION] =
    [include_str!("sqlite.sql"), include_str!("sqlite_2.sql")];
/// rusqlite's default.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for another process that is migrating the catalog.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_IDLE_READERS: usize = 4;

/// `secure_delete` keeps an erased secret from staying in the unused part of a page. `fullfsync` is
/// the only way to flush the drive's cache on macOS.
const CONNECTION_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA secure_delete = FAST";

pub(crate) struct Sqlite {
    /// `None` for an empty catalog in memory, which a reader of a folder with no store gets.
    path: Option<PathBuf>,
    writer: Mutex<Connection>,
    /// A reader never waits for a connection. It opens another if none is idle.
    idle_readers: Mutex<Vec<Connection>>,
    is_reclaim_due: AtomicBool,
    time_under_lock: Mutex<Duration>,
}

impl Sqlite {
    /// Creates the file if it is new, and migrates it if it is old.
    pub(crate) fn open(path: Option<&Path>) -> Result<Arc<dyn Catalog>> {
        Ok(Arc::new(Self {
            path: path.map(Path::to_owned),
            writer: Mutex::new(connect(path)?),
            idle_readers: Mutex::default(),
            is_reclaim_due: AtomicBool::new(false),
            time_under_lock: Mutex::default(),
        }))
    }

    fn begin<'a>(
        &'a self,
        connection: impl Deref<Target = Connection> + 'a,
        sql: &str,
    ) -> Result<Box<dyn Transaction + 'a>> {
        let path = self.path.as_deref();
        connection
            .execute_batch(sql)
            .map_err(|error| convert_error(error, path))?;
        Ok(Box::new(SqliteTransaction { connection, path }))
    }
}

impl Catalog for Sqlite {
    fn begin_read(&self) -> Result<Box<dyn Transaction + '_>> {
        let idle = self.idle_readers.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => connect(self.path.as_deref())?,
        };
        let connection = scopeguard::guard(connection, |connection| {
            let mut idle_readers = self.idle_readers.lock();
            if idle_readers.len() < MAX_IDLE_READERS {
                idle_readers.push(connection);
            }
        });
        self.begin(connection, "BEGIN DEFERRED")
    }

    fn begin_write(&self) -> Result<Box<dyn Transaction + '_>> {
        self.begin(self.writer.lock(), "BEGIN IMMEDIATE")
    }

    fn location(&self) -> PathBuf {
        CATALOG_FILE.into()
    }

    /// There are no other nodes, so every claim is granted.
    fn try_claim(self: Arc<Self>, _job: Job, _wait: Duration) -> Result<Option<Lease>> {
        Ok(Some(Box::new(())))
    }

    fn is_claimed(&self, _job: Job) -> Result<bool> {
        Ok(false)
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn claim_shard(self: Arc<Self>) -> Result<Option<ShardLease>> {
        Ok(None)
    }

    fn time_under_lock(&self) -> &Mutex<Duration> {
        &self.time_under_lock
    }

    fn copy_to_sqlite(&self, path: &Path) -> Result<()> {
        connect(self.path.as_deref())?.execute("VACUUM INTO ?", [path.to_string_lossy()])?;
        Connection::open(path)?.execute_batch("PRAGMA journal_mode = WAL")?;
        Ok(())
    }

    /// SQLite checks its structure only. It keeps no checksums of values.
    fn check_integrity(&self) -> Result<()> {
        let verdict: String = self.begin_read()?.value("PRAGMA integrity_check(1)", &[])?;
        if verdict != "ok" {
            let path = self.path.as_deref().unwrap_or(Path::new(CATALOG_FILE));
            return Err(Error::damaged(path, verdict));
        }
        Ok(())
    }

    /// Frees unused pages and empties the write-ahead log, which may still hold deleted rows.
    fn reclaim_space(&self) -> Result<bool> {
        let connection = self.writer.lock();
        let mut vacuum = connection.prepare("PRAGMA incremental_vacuum")?;
        // The statement frees one page for each row that is fetched.
        let mut freed_pages = vacuum.query([])?;
        while freed_pages.next()?.is_some() {}
        drop(freed_pages);

        // Senders are blocked meanwhile, so wait only briefly for readers.
        connection.busy_timeout(Duration::from_millis(100))?;
        let was_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
            row.get::<_, bool>("busy")
        });
        connection.busy_timeout(BUSY_TIMEOUT)?;
        self.is_reclaim_due
            .store(was_blocked != Ok(false), Ordering::Relaxed);
        Ok(!was_blocked?)
    }

    fn is_reclaim_due(&self) -> bool {
        self.is_reclaim_due.load(Ordering::Relaxed)
    }
}

/// The tables of a SQLite catalog. A fleet's catalog has these and a few more.
pub(super) fn table_names(sqlite: &dyn Transaction) -> Result<Vec<String>> {
    sqlite.values(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        &[],
    )
}

fn connect(path: Option<&Path>) -> Result<Connection> {
    let (connection, found) =
        connect_and_migrate(path).map_err(|error| convert_error(error, path))?;
    let known = FORMAT_VERSION as u32;
    if found > known {
        let path = path.map(Path::to_owned).unwrap_or_default();
        return Err(Error::NewerFormat { path, found, known });
    }
    Ok(connection)
}

/// Also returns the format version that the file had.
fn connect_and_migrate(path: Option<&Path>) -> rusqlite::Result<(Connection, u32)> {
    let connection = match path {
        Some(path) => Connection::open(path)?,
        None => Connection::open_in_memory()?,
    };
    connection.set_prepared_statement_cache_capacity(128);
    connection.execute_batch(CONNECTION_SETTINGS)?;
    let version = format_version(&connection)?;
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    }
    if (version as usize) < FORMAT_VERSION {
        migrate(&connection)?;
    }
    Ok((connection, version))
}

fn format_version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get("user_version"))
}

/// Several readers may open an old store at once, so the version is read again under the write lock.
fn migrate(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(MIGRATION_TIMEOUT)?;
    connection.execute_batch("BEGIN IMMEDIATE")?;
    let version = format_version(connection)?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version as usize) {
        let new_version = index + 1;
        connection.execute_batch(&format!("{migration} PRAGMA user_version = {new_version}"))?;
    }
    connection.execute_batch("COMMIT")?;
    connection.busy_timeout(BUSY_TIMEOUT)
}

fn convert_error(error: rusqlite::Error, path: Option<&Path>) -> Error {
    let is_corrupt = matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    );
    match path {
        Some(path) if is_corrupt => Error::damaged(path, error),
        _ => Error::Catalog(error),
    }
}

struct SqliteTransaction<'a, C: Deref<Target = Connection>> {
    connection: C,
    path: Option<&'a Path>,
}

impl<C: Deref<Target = Connection>> Transaction for SqliteTransaction<'_, C> {
    fn visit_rows(&self, sql: &str, params: Params<'_>, visit: RowVisitor<'_>) -> Result<()> {
        let convert = |error| convert_error(error, self.path);
        let mut statement = self.connection.prepare_cached(sql).map_err(convert)?;
        let values = params_from_iter(params.iter().map(|param| param.to_cell()));
        let mut rows = statement.query(values).map_err(convert)?;
        let mut column_names = Vec::new();
        while let Some(cells) = rows.next().map_err(convert)? {
            // Many statements return no row, so the names are copied only once there is one.
            if column_names.is_empty() {
                column_names = cells.as_ref().column_names().map(String::from).collect();
            }
            if visit(&Row {
                column_names: &column_names,
                cells,
            })?
            .is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<()> {
        let convert = |error| convert_error(error, self.path);
        let mut statement = self.connection.prepare_cached(sql).map_err(convert)?;
        let values = params_from_iter(params.iter().map(|param| param.to_cell()));
        statement.execute(values).map_err(convert)?;
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.connection
            .execute_batch("COMMIT")
            .map_err(|error| convert_error(error, self.path))
    }
}

impl<C: Deref<Target = Connection>> Drop for SqliteTransaction<'_, C> {
    fn drop(&mut self) {
        let is_still_open = !self.connection.is_autocommit();
        if is_still_open {
            _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

impl Cells for rusqlite::Row<'_> {
    fn cell(&self, index: usize) -> Result<ValueRef<'_>> {
        Ok(self.get_ref(index)?)
    }
}
