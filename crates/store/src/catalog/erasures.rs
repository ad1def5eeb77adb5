//! The table `erasures`. It lists each erased run for ever, so that sending the run again does not
//! bring it back.

use untaken_model::{RunId, Tenant, Time};

use super::run_index::StoredVersion;
use super::sql::{Params, Transaction};
use super::{pins, routes, tombstones};
use crate::error::Result;

pub(crate) fn contains(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM erasures WHERE tenant = ? AND run_id = ?",
        &[tenant, &run_id],
    )
}

pub(crate) fn list(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<RunId>> {
    tx.values("SELECT run_id FROM erasures WHERE tenant = ?", &[tenant])
}

pub(crate) fn count(tx: &dyn Transaction, tenant: &Tenant) -> Result<u64> {
    tx.value("SELECT count(*) FROM erasures WHERE tenant = ?", &[tenant])
}

/// Erases what the catalog itself holds of a run. The next retention pass removes the run's rows and
/// payloads from their segment.
pub(crate) fn erase(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId, now: Time) -> Result<()> {
    let run: Params<'_> = &[tenant, &run_id];
    tx.execute(
        "INSERT INTO erasures VALUES (?, ?) ON CONFLICT DO NOTHING",
        run,
    )?;
    // Without its secret, the personal part of a cold record can never be decrypted.
    tx.execute(
        "UPDATE cold SET secret = NULL WHERE tenant = ? AND run_id = ?",
        run,
    )?;
    tx.execute(
        "UPDATE gone SET fate = 'erased' WHERE tenant = ? AND run_id = ?",
        run,
    )?;
    tx.execute(
        "DELETE FROM cold_mentions WHERE tenant = ? AND run_id = ?",
        run,
    )?;
    tx.execute("DELETE FROM forwards WHERE tenant = ? AND run_id = ?", run)?;
    tombstones::forget_session(tx, tenant, run_id, now)?;
    routes::forget_identity(tx, tenant, run_id)?;
    pins::delete_all_of_run(tx, tenant, run_id)
}

/// The erased runs that the hot tier still has, because their segments are yet to be rewritten.
pub(crate) fn awaiting_purge(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<StoredVersion>> {
    let sql = "
        SELECT erasures.run_id AS run_id, version, segment FROM erasures CROSS JOIN receipts
        WHERE erasures.tenant = ?1 AND receipts.tenant = ?1 AND receipts.run_id = erasures.run_id";
    tx.rows(sql, &[tenant], |row| {
        Ok(StoredVersion {
            run_id: row.get("run_id")?,
            version: row.get("version")?,
            segment_number: row.get("segment")?,
        })
    })
}
