//! The table `settings`: named JSON values. A tenant's own are named `TENANT/NAME`.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Transaction, conversion_error, to_json};
use crate::error::Result;

/// The latest time that was trusted.
pub(super) const CLOCK: &str = "clock";
/// How many sweeps have found an orphan.
pub(crate) const SWEEP_COUNT: &str = "sweeps";

const SELECT: &str = "SELECT value FROM settings WHERE name = ?";

pub(crate) fn get<T: DeserializeOwned>(tx: &dyn Transaction, name: &str) -> Result<Option<T>> {
    match tx.known_setting(name) {
        Some(Some(json)) => serde_json::from_str(&json)
            .map(Some)
            .map_err(conversion_error),
        Some(None) => Ok(None),
        None => tx.optional_row(SELECT, &[&name], |row| row.json("value")),
    }
}

/// A hash of the setting's stored text.
pub(crate) fn checksum(tx: &dyn Transaction, name: &str) -> Result<Option<String>> {
    tx.optional_row(SELECT, &[&name], |row| {
        Ok(blake3::hash(row.bytes("value")?).to_string())
    })
}

pub(crate) fn set(tx: &dyn Transaction, name: &str, value: &impl Serialize) -> Result<()> {
    let sql = "INSERT INTO settings VALUES (?, ?)
               ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    tx.execute(sql, &[&name, &to_json(value)?])
}

pub(super) fn delete(tx: &dyn Transaction, name: &str) -> Result<()> {
    tx.execute("DELETE FROM settings WHERE name = ?", &[&name])
}
