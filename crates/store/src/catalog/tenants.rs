//! The table `tenants`: each tenant's encrypted keys, and its counts of records.

use untaken_model::Tenant;
use untaken_retention::RecordCounts;

use super::sql::Transaction;
use crate::error::Result;

pub(crate) fn list(tx: &dyn Transaction) -> Result<Vec<Tenant>> {
    tx.values("SELECT tenant FROM tenants ORDER BY tenant", &[])
}

pub(crate) fn any_exist(tx: &dyn Transaction) -> Result<bool> {
    tx.exists("SELECT tenant FROM tenants LIMIT 1", &[])
}

/// Returns false, and changes nothing, if the tenant exists already.
pub(crate) fn insert(tx: &dyn Transaction, tenant: &Tenant, wrapped_keys: &[u8]) -> Result<bool> {
    let sql = "INSERT INTO tenants (tenant, wrapped_keys) VALUES (?, ?)
               ON CONFLICT DO NOTHING RETURNING tenant";
    tx.exists(sql, &[tenant, &wrapped_keys])
}

/// The tenant's keys, encrypted under the root key.
pub(crate) fn wrapped_keys(tx: &dyn Transaction, tenant: &Tenant) -> Result<Option<Vec<u8>>> {
    tx.optional_value(
        "SELECT wrapped_keys FROM tenants WHERE tenant = ?",
        &[tenant],
    )
}

pub(crate) fn set_wrapped_keys(
    tx: &dyn Transaction,
    tenant: &Tenant,
    wrapped_keys: &[u8],
) -> Result<()> {
    tx.execute(
        "UPDATE tenants SET wrapped_keys = ? WHERE tenant = ?",
        &[&wrapped_keys, tenant],
    )
}

pub(crate) fn record_counts(tx: &dyn Transaction, tenant: &Tenant) -> Result<RecordCounts> {
    let sql = "
        SELECT received, stored, duplicate, rejected, sampled_out, expired, erased, lost,
               (SELECT CAST(coalesce(sum(records), 0) AS BIGINT) FROM pending WHERE tenant = ?1)
                   AS pending
        FROM tenants WHERE tenant = ?1";
    let counts = tx.optional_row(sql, &[tenant], |row| {
        Ok(RecordCounts {
            received: row.get("received")?,
            pending: row.get("pending")?,
            stored: row.get("stored")?,
            duplicate: row.get("duplicate")?,
            rejected: row.get("rejected")?,
            sampled_out: row.get("sampled_out")?,
            expired: row.get("expired")?,
            erased: row.get("erased")?,
            lost: row.get("lost")?,
        })
    })?;
    Ok(counts.unwrap_or_default())
}

/// Counts records that have just arrived or have just left `pending`.
pub(crate) fn add_counts(
    tx: &dyn Transaction,
    tenant: &Tenant,
    counts: RecordCounts,
) -> Result<()> {
    let sql = "
        UPDATE tenants
        SET received = received + ?, stored = stored + ?, duplicate = duplicate + ?,
            rejected = rejected + ?, erased = erased + ?, lost = lost + ?
        WHERE tenant = ?";
    tx.execute(
        sql,
        &[
            &counts.received,
            &counts.stored,
            &counts.duplicate,
            &counts.rejected,
            &counts.erased,
            &counts.lost,
            tenant,
        ],
    )
}

/// Takes out of `stored` the records that have left their runs for others, and are counted again there.
pub(crate) fn count_moved(tx: &dyn Transaction, tenant: &Tenant, records: u64) -> Result<()> {
    let sql = "UPDATE tenants SET stored = stored - ? WHERE tenant = ?";
    tx.execute(sql, &[&records, tenant])
}

/// Moves records from `stored` to `sampled_out`, `expired` and `erased`.
pub(crate) fn count_removed(
    tx: &dyn Transaction,
    tenant: &Tenant,
    removed: RecordCounts,
) -> Result<()> {
    let sql = "
        UPDATE tenants
        SET stored = stored - ?1 - ?2 - ?3,
            sampled_out = sampled_out + ?1, expired = expired + ?2, erased = erased + ?3
        WHERE tenant = ?4";
    tx.execute(
        sql,
        &[
            &removed.sampled_out,
            &removed.expired,
            &removed.erased,
            tenant,
        ],
    )
}
