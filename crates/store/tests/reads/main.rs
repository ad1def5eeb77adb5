//! Reads of a whole store, and of runs that have not settled, while the store changes.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod during_writes;
mod long_runs;
mod open_runs;
mod row_groups;
mod scan;
mod sessions;
mod test_store;
