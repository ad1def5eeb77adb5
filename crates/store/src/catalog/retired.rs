//! The table `retired`, which only a fleet has: objects that the catalog no longer lists, and that
//! wait to be deleted.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sql::Transaction;
use crate::error::Result;

pub(crate) fn insert(tx: &dyn Transaction, path: &Path) -> Result<()> {
    let path = path.to_string_lossy().into_owned();
    tx.execute(
        "INSERT INTO retired (path) VALUES (?) ON CONFLICT DO NOTHING",
        &[&path],
    )
}

pub(crate) fn list(tx: &dyn Transaction) -> Result<Vec<PathBuf>> {
    tx.rows("SELECT path FROM retired", &[], |row| {
        Ok(row.text("path")?.into())
    })
}

/// Up to a thousand of the objects that were retired at least this long ago.
pub(crate) fn older_than(tx: &dyn Transaction, age: Duration) -> Result<Vec<PathBuf>> {
    let sql = "SELECT path FROM retired WHERE since <= now() - make_interval(secs => ?) LIMIT 1000";
    tx.rows(sql, &[&age.as_secs_f64()], |row| {
        Ok(row.text("path")?.into())
    })
}

pub(crate) fn delete(tx: &dyn Transaction, path: &Path) -> Result<()> {
    let path = path.to_string_lossy().into_owned();
    tx.execute("DELETE FROM retired WHERE path = ?", &[&path])
}
