//! The table `signal_backlog`: the runs of format version 1 whose signals have yet to be read. No
//! history counts them.

use foldhash::HashSet;
use untaken_model::{RunId, Tenant};

use super::run_index::read_segment_id;
use super::sql::Transaction;
use crate::error::Result;
use crate::objects::SegmentId;

pub(crate) fn is_empty(tx: &dyn Transaction, tenant: &Tenant) -> Result<bool> {
    Ok(!tx.exists(
        "SELECT 1 FROM signal_backlog WHERE tenant = ? LIMIT 1",
        &[tenant],
    )?)
}

pub(crate) fn count(tx: &dyn Transaction, tenant: &Tenant) -> Result<u64> {
    tx.value(
        "SELECT count(*) FROM signal_backlog WHERE tenant = ?",
        &[tenant],
    )
}

/// A segment that holds one of the runs.
pub(crate) fn next_segment(tx: &dyn Transaction, tenant: &Tenant) -> Result<Option<SegmentId>> {
    let sql = "
        SELECT segment, tier, name FROM segments WHERE segment =
            (SELECT segment FROM signal_backlog CROSS JOIN receipts
             WHERE signal_backlog.tenant = ?1 AND receipts.tenant = ?1 AND receipts.run_id = signal_backlog.run_id
             LIMIT 1)";
    tx.optional_row(sql, &[tenant], read_segment_id)
}

pub(crate) fn among(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashSet<RunId>> {
    let sql = "SELECT run_id FROM signal_backlog WHERE tenant = ? AND run_id IN (LIST)";
    let found = tx.rows_for_list(sql, tenant, run_ids, |row| row.get("run_id"))?;
    Ok(found.into_iter().collect())
}

/// Takes these runs off the backlog, and returns those that were on it.
pub(crate) fn take(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashSet<RunId>> {
    if run_ids.is_empty() || is_empty(tx, tenant)? {
        return Ok(HashSet::default());
    }
    let sql = "DELETE FROM signal_backlog WHERE tenant = ? AND run_id IN (LIST) RETURNING run_id";
    let taken = tx.rows_for_list(sql, tenant, run_ids, |row| row.get("run_id"))?;
    Ok(taken.into_iter().collect())
}

pub(crate) fn clear(tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
    tx.execute("DELETE FROM signal_backlog WHERE tenant = ?", &[tenant])
}
