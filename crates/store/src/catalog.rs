//! The catalog: the database that lists every object and says where each run is.
//!
//! [`Catalog`] is the one interface to SQLite and PostgreSQL. The other modules here each hold the
//! SQL for a table or two, in the dialect that both databases share. `sqlite.sql` has the schema,
//! with a comment on each table.

pub(crate) mod aggregates;
mod bulk_insert;
pub(crate) mod clock;
pub(crate) mod cold;
pub(crate) mod conversation_writes;
mod database;
pub(crate) mod erasures;
pub(crate) mod examples;
pub(crate) mod findings;
pub(crate) mod forwards;
pub(crate) mod histories;
pub(crate) mod leases;
pub(crate) mod ledger;
pub(crate) mod ledger_pages;
pub(crate) mod listing;
pub(crate) mod missing_turns;
pub(crate) mod notices;
pub(crate) mod pending;
pub(crate) mod pins;
pub(crate) mod postgres;
pub(crate) mod retired;
pub(crate) mod routes;
pub(crate) mod run_index;
pub(crate) mod segments;
pub(crate) mod settings;
pub(crate) mod shifts;
pub(crate) mod signal_backlog;
pub(crate) mod signals;
mod sql;
pub(crate) mod sqlite;
pub(crate) mod tenants;
pub(crate) mod tokens;
pub(crate) mod tombstones;
pub(crate) mod usage;
mod volume;
pub(crate) mod watch;

pub(crate) use self::database::{Catalog, Job, Lease, ShardLease};
pub(crate) use self::sql::{Transaction, to_json};
pub(crate) use self::volume::Volume;

/// The catalog's format version. Each database has this many migrations.
const FORMAT_VERSION: usize = 2;
