//! The catalog of one machine.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use super::FILE;
use super::sql::{Driver, Row, one};
use crate::Access;
use crate::error::{Error, Result};
use crate::objects::Objects;

/// The catalog's format version is how many of these it has had. A released one is never edited.
const MIGRATIONS: [&str; super::VERSION] = [include_str!("sqlite.sql")];

/// rusqlite's default.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Sqlite {
    /// `None` for a reader of a folder with no store in it yet, who gets an empty catalog in memory.
    path: Option<PathBuf>,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
    is_shrink_due: AtomicBool,
}

impl Sqlite {
    pub(crate) fn open(folder: &Path, access: Access) -> Result<Self> {
        let path = folder.join(FILE);
        // A new catalog would name none of them, and they would all be swept.
        if path.metadata().map_or(true, |file| file.len() == 0) && Objects::new(folder).exist() {
            return Err(Error::damaged(
                &path,
                "it is missing or empty, though the folder holds data",
            ));
        }
        Self::at((access == Access::Write || path.exists()).then_some(path))
    }

    pub(crate) fn at(path: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            writer: Mutex::new(connect(path.as_deref())?),
            path,
            readers: Mutex::default(),
            is_shrink_due: false.into(),
        })
    }

    /// Sees one moment of the catalog, and never waits for the writer.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&super::Connection) -> Result<T>) -> Result<T> {
        const KEPT: usize = 4;
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| connect(self.path.as_deref()), Ok)?;
        let answer = connection
            .transaction()
            .map_err(Error::from)
            .and_then(|transaction| read(&*transaction));
        let mut readers = self.readers.lock();
        if readers.len() < KEPT {
            readers.push(connection);
        }
        answer.map_err(|error| explain(error, self.path.as_deref()))
    }

    /// All or nothing, and durable when it returns.
    pub(crate) fn write<T>(
        &self,
        write: impl FnOnce(&super::Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.writer.lock();
        let begun = connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let written = begun.map_err(Error::from).and_then(|transaction| {
            let answer = write(&*transaction)?;
            Ok(transaction.commit().map(|()| answer)?)
        });
        written.map_err(|error| explain(error, self.path.as_deref()))
    }

    /// SQLite's own check of its structure. It has no checksums of values.
    pub(crate) fn check(&self) -> Result<()> {
        match self.read(|it| {
            one(it, "PRAGMA integrity_check(1)", (), |row| {
                row.get::<String>(0)
            })
        })? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(Error::damaged(
                self.path.as_deref().unwrap_or(Path::new(FILE)),
                fault,
            )),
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
        connection
            .prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .collect::<rusqlite::Result<()>>()?;
        // Senders wait for as long as this does.
        connection.busy_timeout(Duration::from_millis(100))?;
        let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        connection.busy_timeout(BUSY_TIMEOUT)?;
        self.is_shrink_due
            .store(is_busy != Ok(false), Ordering::Relaxed);
        Ok(!is_busy?)
    }

    pub(crate) fn is_shrink_due(&self) -> bool {
        self.is_shrink_due.load(Ordering::Relaxed)
    }

    /// As [`Sqlite::shrink`], and waits some seconds for readers, since a secret has been deleted.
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
            connection
                .execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        }
        for (done, migration) in MIGRATIONS.iter().enumerate().skip(version as usize) {
            connection.execute_batch(&format!(
                "BEGIN IMMEDIATE; {migration} PRAGMA user_version = {}; COMMIT",
                done + 1
            ))?;
        }
        Ok((connection, version))
    };
    let known = MIGRATIONS.len() as u32;
    match open().map_err(|error| explain(error, path))? {
        (_, found) if found > known => Err(Error::Newer {
            path: path.map(Path::to_owned).unwrap_or_default(),
            found,
            known,
        }),
        (connection, _) => Ok(connection),
    }
}

fn explain(error: Error, path: Option<&Path>) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    match (error, path) {
        (Error::Catalog(error), Some(path))
            if matches!(
                error.sqlite_error_code(),
                Some(DatabaseCorrupt | NotADatabase)
            ) =>
        {
            Error::damaged(path, error)
        }
        (error, _) => error,
    }
}

impl Driver for Connection {
    fn each(
        &self,
        sql: &str,
        values: &[ValueRef<'_>],
        visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(values.iter().copied()))?;
        while let Some(row) = rows.next()?
            && visit(&Row::Sqlite(row))?
        {}
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[ValueRef<'_>]) -> Result<()> {
        Ok(self
            .prepare_cached(sql)?
            .execute(params_from_iter(values.iter().copied()))
            .map(drop)?)
    }
}
