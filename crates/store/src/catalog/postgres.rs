//! The catalog of a fleet. Writers take turns under one lock, as they do in SQLite, so the same transactions give the
//! same results.

mod lease;
mod pool;
mod session;

use std::path::PathBuf;
use std::thread::ThreadId;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

pub(crate) use self::lease::{Lease, Work};
use self::pool::{Pool, Server};
use self::session::Session;
pub(super) use self::session::cell;
use super::{Connection, execute, exists, one};
use crate::error::{Error, Result};

const MIGRATIONS: [&str; super::VERSION] = [include_str!("postgres.sql")];

/// The writers' advisory lock: `untaken` in ASCII.
const LOCK: i64 = 0x75_6e_74_61_6b_65_6e;
/// A writer whose node says nothing for this many seconds is cut off, since it holds up all the others.
const STALL: u64 = 4;

pub(crate) struct Postgres {
    server: Server,
    readers: Pool,
    writer: Pool,
    /// Leases are renewed whatever the others wait for.
    renewer: Pool,
    lease: Duration,
    /// The lease that each thread works under, as its work and its epoch.
    fences: Mutex<HashMap<ThreadId, (Work, i64)>>,
}

impl Postgres {
    /// Makes the schema, or brings it up to date.
    pub(crate) fn open(url: &str, lease: Duration) -> Result<Self> {
        let (readers, writer, renewer) = (Pool::new(16), Pool::new(1), Pool::new(1));
        let this = Self {
            server: Server::new(url)?,
            readers,
            writer,
            renewer,
            lease,
            fences: Mutex::default(),
        };
        let encoding: String = this.read(|it| {
            one(it, "SELECT current_setting('server_encoding')", (), |row| {
                row.get(0)
            })
        })?;
        // SQL_ASCII keeps whatever bytes it is given.
        if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
            return Err(Error::Refused(format!(
                "{} has the encoding {encoding}, which cannot hold every name; make a database with ENCODING 'UTF8'",
                this.place().display()
            )));
        }
        // So that a command which only reads does not wait for the writers.
        if this.transaction(&this.readers, Session::begin_reading, version)? != MIGRATIONS.len() {
            this.transaction(&this.writer, begin_writing, |it| this.migrate(it))?;
        }
        Ok(this)
    }

    fn migrate(&self, session: &Session) -> Result<()> {
        let found = self.known(version(session)?)?;
        if found == 0 {
            // `IF NOT EXISTS` needs the right to make a schema even where there is one.
            if !exists(
                session,
                "SELECT 1 FROM pg_namespace WHERE nspname = 'untaken'",
                (),
            )? {
                session.script("CREATE SCHEMA untaken")?;
            }
            session.script(
                "CREATE TABLE format (version BIGINT NOT NULL); INSERT INTO format VALUES (0)",
            )?;
        }
        MIGRATIONS[found..]
            .iter()
            .try_for_each(|migration| session.script(migration))?;
        execute(session, "UPDATE format SET version = ?", [MIGRATIONS.len()])
    }

    fn known(&self, found: usize) -> Result<usize> {
        match found <= MIGRATIONS.len() {
            true => Ok(found),
            false => Err(Error::Newer {
                path: self.place(),
                found: found as u32,
                known: MIGRATIONS.len() as u32,
            }),
        }
    }

    /// Its URL, without the user and the password.
    pub(crate) fn place(&self) -> PathBuf {
        PathBuf::from(&*self.server.place)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transaction(&self.readers, Session::begin_reading, |it| {
            self.check_fence(it).and_then(|()| read(it))
        })
    }

    pub(crate) fn write<T>(&self, write: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.transaction(&self.writer, begin_writing, |it| {
            // A newer node may have migrated it since this one started. Senders should try another.
            let found = one(it, "SELECT version FROM format", (), |row| row.get(0))?;
            self.known(found)
                .map_err(|newer| Error::Shared(newer.into()))?;
            self.check_fence(it).and_then(|()| write(it))
        })
    }

    fn transaction<T>(
        &self,
        pool: &Pool,
        begin: impl FnOnce(&Session) -> Result<()>,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        pool.with(&self.server, |session| {
            let answer = begin(session).and_then(|()| work(session));
            session.end(answer)
        })
    }
}

/// 0 for a database that has no catalog yet.
fn version(session: &Session) -> Result<usize> {
    match exists(
        session,
        "SELECT 1 FROM pg_tables WHERE schemaname = 'untaken' AND tablename = 'format'",
        (),
    )? {
        true => one(session, "SELECT version FROM format", (), |row| row.get(0)),
        false => Ok(0),
    }
}

fn begin_writing(session: &Session) -> Result<()> {
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '{STALL}s';
         SET LOCAL lock_timeout = '{}s'; SELECT pg_advisory_xact_lock({LOCK})",
        STALL + 1
    );
    session.script(&begin).or_else(|_| {
        // The server's own timeout misses a node that stopped in the middle of a statement or of its answer.
        session.script(&format!(
            "ROLLBACK; SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {LOCK}
             AND datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '{STALL}s'"
        ))?;
        session.script(&begin)
    })
}

/// After rows have been copied in with their numbers.
pub(crate) fn continue_numbers(catalog: &Connection) -> Result<()> {
    [("batches", "batch"), ("segments", "segment"), ("outbox", "entry_id")].into_iter().try_for_each(
        |(table, column)| {
            execute(
                catalog,
                &format!("SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"),
                (),
            )
        },
    )
}
