//! Lists every object that the catalog refers to, for all tenants.

use std::path::PathBuf;

use super::run_index::read_segment_id;
use super::sql::Transaction;
use crate::error::Result;
use crate::objects::Objects;

pub(crate) fn has_any_object(tx: &dyn Transaction) -> Result<bool> {
    Ok(tx.exists("SELECT segment FROM segments LIMIT 1", &[])?
        || tx.exists("SELECT batch FROM batches LIMIT 1", &[])?)
}

/// The entries that the object folders should have. A segment's tables are one entry: their folder.
pub(crate) fn folder_entries(tx: &dyn Transaction, objects: &Objects) -> Result<Vec<PathBuf>> {
    let sql = "SELECT segment, tier, name FROM segments";
    let mut paths = tx.rows(sql, &[], |row| {
        Ok(objects.tables_path(&read_segment_id(row)?))
    })?;
    paths.extend(encrypted_objects(tx, objects)?);
    Ok(paths)
}

/// Every file, always in the same order. So the lists for two layouts can be zipped, to copy a store.
pub(crate) fn files(tx: &dyn Transaction, objects: &Objects) -> Result<Vec<PathBuf>> {
    let sql = "SELECT segment, tier, name, table_name FROM segments JOIN files USING (segment)
               ORDER BY segment, table_name";
    let mut paths = tx.rows(sql, &[], |row| {
        Ok(objects.table_path(&read_segment_id(row)?, row.text("table_name")?))
    })?;
    paths.extend(encrypted_objects(tx, objects)?);
    Ok(paths)
}

fn encrypted_objects(tx: &dyn Transaction, objects: &Objects) -> Result<Vec<PathBuf>> {
    let sql = "SELECT segment, tier, name FROM segments WHERE bytes > 0 ORDER BY segment";
    let mut paths = tx.rows(sql, &[], |row| {
        Ok(objects.payloads_path(&read_segment_id(row)?))
    })?;
    for name in tx.values::<String>("SELECT name FROM batches ORDER BY batch", &[])? {
        paths.push(objects.batch_path(&name));
    }
    Ok(paths)
}
