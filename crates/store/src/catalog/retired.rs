//! The table `retired`, which only a fleet has: objects that the catalog no longer lists, and that
//! wait to be deleted.

use std::path::PathBuf;
use std::time::Duration;

use super::bulk_insert::BulkInsert;
use super::sql::Transaction;
use crate::error::Result;

pub(crate) fn insert(tx: &dyn Transaction, paths: &[PathBuf]) -> Result<()> {
    let sql = "INSERT INTO retired (path) VALUES (ROWS) ON CONFLICT DO NOTHING";
    let mut insert = BulkInsert::new(tx, sql);
    for path in as_texts(paths) {
        insert.add(&[&path])?;
    }
    insert.finish()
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

pub(crate) fn delete(tx: &dyn Transaction, paths: &[PathBuf]) -> Result<()> {
    let sql = "DELETE FROM retired WHERE path IN (LIST)";
    tx.rows_for_params_and_list(sql, &[], &as_texts(paths), |_row| Ok(()))?;
    Ok(())
}

fn as_texts(paths: &[PathBuf]) -> Vec<String> {
    let texts = paths.iter().map(|path| path.to_string_lossy().into_owned());
    texts.collect()
}
