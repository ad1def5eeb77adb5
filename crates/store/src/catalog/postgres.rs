//! The catalog of a fleet, in PostgreSQL.
//!
//! Writers take turns under one advisory lock, as they do in SQLite, so the same transactions give
//! the same results in both databases.

mod arrays;
mod connect;
mod lease;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use untaken_model::ClosedSet;

use self::connect::{Connector, SessionPool};
use self::lease::HeldLeases;
use self::session::PostgresTransaction;
use super::database::{Catalog, Job, Lease, ShardLease};
use super::sql::{Transaction, copy_rows};
use super::sqlite::{self, Sqlite};
use super::{FORMAT_VERSION, leases, settings};
use crate::error::{Error, Refusal, Result};

/// A released migration is never edited.
const MIGRATIONS: [&str; FORMAT_VERSION] =
    [include_str!("postgres.sql"), include_str!("postgres_2.sql")];
/// The key of the writers' advisory lock: `untaken` in ASCII.
const WRITE_LOCK: i64 = 0x75_6e_74_61_6b_65_6e;
/// A writer that is silent for this long is disconnected, since it holds up all the others.
const STALL_SECONDS: u64 = 4;
const READER_CONNECTIONS: usize = 16;

/// The setting that holds the fleet's random id.
pub(crate) const FLEET_ID_SETTING: &str = "fleet";

pub(crate) struct Postgres {
    /// The URL, without the user and the password.
    location: Arc<str>,
    readers: SessionPool,
    writer: SessionPool,
    /// Leases are renewed on a connection of their own, so that busy writers cannot delay that.
    renewer: SessionPool,
    lease_duration: Duration,
    held_leases: HeldLeases,
    time_under_lock: Mutex<Duration>,
}

impl Postgres {
    /// Creates the schema, or brings it up to date.
    pub(crate) fn open(url: &str, lease_duration: Duration) -> Result<Arc<dyn Catalog>> {
        let connector = Connector::new(url)?;
        let postgres = Self {
            location: connector.location.clone(),
            readers: SessionPool::new(&connector, READER_CONNECTIONS),
            writer: SessionPool::new(&connector, 1),
            renewer: SessionPool::new(&connector, 1),
            lease_duration,
            held_leases: HeldLeases::default(),
            time_under_lock: Mutex::default(),
        };
        // Check as a reader first, so that a command which only reads never waits for the writers.
        let found_version = postgres.as_catalog().read(|tx| {
            postgres.check_encoding(tx)?;
            schema_version(tx)
        })?;
        if found_version != FORMAT_VERSION {
            postgres.migrate()?;
        }
        Ok(Arc::new(postgres))
    }

    fn as_catalog(&self) -> &(dyn Catalog + 'static) {
        self
    }

    fn check_encoding(&self, tx: &dyn Transaction) -> Result<()> {
        let encoding: String = tx.value("SELECT current_setting('server_encoding')", &[])?;
        // SQL_ASCII keeps whatever bytes it is given, so it can hold UTF-8 too.
        if encoding != "UTF8" && encoding != "SQL_ASCII" {
            return Err(Refusal::CatalogEncoding {
                catalog: self.location.to_string(),
                encoding,
            }
            .into());
        }
        Ok(())
    }

    fn migrate(&self) -> Result<()> {
        let transaction = Box::new(PostgresTransaction::new(self.writer.get()?));
        let tx: &dyn Transaction = &*transaction;
        let found_version = lock_for_writing(&transaction, || schema_version(tx))?;
        self.check_version(found_version)?;
        if found_version == 0 {
            // `CREATE SCHEMA IF NOT EXISTS` needs the right to create one even if it exists.
            if !tx.exists("SELECT 1 FROM pg_namespace WHERE nspname = 'untaken'", &[])? {
                transaction.run_script("CREATE SCHEMA untaken")?;
            }
            transaction.run_script(
                "CREATE TABLE format (version BIGINT NOT NULL); INSERT INTO format VALUES (0)",
            )?;
        }
        for migration in &MIGRATIONS[found_version..] {
            transaction.run_script(migration)?;
        }
        tx.execute("UPDATE format SET version = ?", &[&FORMAT_VERSION])?;
        transaction.commit()
    }

    fn check_version(&self, found: usize) -> Result<()> {
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path: self.location(),
                found: found as u32,
                known: FORMAT_VERSION as u32,
            });
        }
        Ok(())
    }
}

impl Catalog for Postgres {
    fn begin_read(&self) -> Result<Box<dyn Transaction + '_>> {
        let transaction = PostgresTransaction::new(self.readers.get()?);
        transaction.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
        self.held_leases.check_still_held(&transaction)?;
        Ok(Box::new(transaction))
    }

    fn begin_write(&self) -> Result<Box<dyn Transaction + '_>> {
        let transaction = PostgresTransaction::new(self.writer.get()?);
        // A newer node may have migrated the catalog since this one started. Senders should then
        // retry, so that they reach another node.
        let found_version =
            lock_for_writing(&transaction, || read_version_and_settings(&transaction))?;
        self.check_version(found_version)
            .map_err(|error| Error::WriteFailed(error.into()))?;
        self.held_leases.check_still_held(&transaction)?;
        Ok(Box::new(transaction))
    }

    fn location(&self) -> PathBuf {
        PathBuf::from(&*self.location)
    }

    fn try_claim(self: Arc<Self>, job: Job, wait: Duration) -> Result<Option<Lease>> {
        lease::try_claim(self, job, wait)
    }

    fn is_claimed(&self, job: Job) -> Result<bool> {
        self.as_catalog()
            .read(|tx| leases::is_claimed(tx, job.as_str()))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn claim_shard(self: Arc<Self>) -> Result<Option<ShardLease>> {
        lease::claim_shard(self).map(Some)
    }

    fn time_under_lock(&self) -> &Mutex<Duration> {
        &self.time_under_lock
    }

    fn copy_to_sqlite(&self, path: &Path) -> Result<()> {
        let copy = Sqlite::open(Some(path))?;
        let tables = copy.read(sqlite::table_names)?;
        self.as_catalog()
            .read(|from| copy.write(|to| copy_rows(&tables, from, to)))?;
        copy.write(|tx| settings::delete(tx, FLEET_ID_SETTING))
    }
}

/// Begins a transaction that holds the writers' lock, and calls `first_read` in it. That read is sent
/// with the request for the lock, so it costs no round trip while the lock is held.
fn lock_for_writing<T>(
    transaction: &PostgresTransaction,
    first_read: impl Fn() -> Result<T>,
) -> Result<T> {
    let begin = || {
        for statement in [
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            &format!("SET LOCAL idle_in_transaction_session_timeout = '{STALL_SECONDS}s'"),
            &format!("SET LOCAL lock_timeout = '{}s'", STALL_SECONDS + 1),
            &format!("SELECT pg_advisory_xact_lock({WRITE_LOCK})"),
        ] {
            transaction.execute(statement, &[])?;
        }
        first_read()
    };
    if let Ok(answer) = begin() {
        return Ok(answer);
    }
    // The holder of the lock may have stalled in the middle of a statement or of its answer,
    // which the idle timeout does not catch. Disconnect it, and try once more.
    transaction.run_script(&format!(
        "ROLLBACK;
         SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
         WHERE locktype = 'advisory' AND granted
           AND (classid::bigint << 32 | objid::bigint) = {WRITE_LOCK}
           AND datname = current_database()
           AND wait_event_type = 'Client'
           AND state_change < now() - interval '{STALL_SECONDS}s'"
    ))?;
    begin()
}

/// Returns the catalog's format. The two settings are those that every batch needs.
fn read_version_and_settings(transaction: &PostgresTransaction) -> Result<usize> {
    let sql = "SELECT version, (SELECT value FROM settings WHERE name = ?) AS clock,
                      (SELECT value FROM settings WHERE name = ?) AS sweep_count
               FROM format";
    let tx: &dyn Transaction = transaction;
    tx.row(sql, &[&settings::CLOCK, &settings::SWEEP_COUNT], |row| {
        transaction.keep_setting(settings::CLOCK, row.get("clock")?);
        transaction.keep_setting(settings::SWEEP_COUNT, row.get("sweep_count")?);
        row.get("version")
    })
}

/// Zero for a database that has no catalog yet.
fn schema_version(tx: &dyn Transaction) -> Result<usize> {
    let sql = "SELECT 1 FROM pg_tables WHERE schemaname = 'untaken' AND tablename = 'format'";
    if !tx.exists(sql, &[])? {
        return Ok(0);
    }
    tx.value("SELECT version FROM format", &[])
}

/// Copies all of a SQLite catalog into a fleet's catalog that holds nothing but settings.
pub(crate) fn import_sqlite(from: &dyn Transaction, to: &dyn Transaction) -> Result<()> {
    to.execute("DELETE FROM settings WHERE name <> ?", &[&FLEET_ID_SETTING])?;
    copy_rows(&sqlite::table_names(from)?, from, to)?;
    // The rows came with their numbers, so each sequence must continue after the highest.
    for (table, column) in [
        ("batches", "batch"),
        ("segments", "segment"),
        ("outbox", "entry_id"),
    ] {
        let sql = format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"
        );
        to.execute(&sql, &[])?;
    }
    Ok(())
}
