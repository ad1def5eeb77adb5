//! The catalog's side of each tenant's ledger: the table `outbox`, in which entries wait to be
//! appended to the log, and what the catalog knows about that log.

use untaken_ledger::Checkpoint;
use untaken_model::Tenant;

use super::bulk_insert::BulkInsert;
use super::settings;
use super::sql::Transaction;
use crate::error::Result;
use crate::random;

/// An entry that has not been appended to the log yet.
pub(crate) struct OutboxEntry {
    /// Rises with each entry.
    pub(crate) id: i64,
    pub(crate) json: String,
}

pub(crate) fn enqueue(
    tx: &dyn Transaction,
    tenant: &Tenant,
    entries_json: &[String],
) -> Result<()> {
    let mut insert = BulkInsert::new(tx, "INSERT INTO outbox (tenant, entry) VALUES (ROWS)");
    for entry in entries_json {
        insert.add(&[tenant, entry])?;
    }
    insert.finish()
}

/// The oldest waiting entries, in order.
pub(crate) fn peek_outbox(
    tx: &dyn Transaction,
    tenant: &Tenant,
    limit: usize,
) -> Result<Vec<OutboxEntry>> {
    let sql = "SELECT entry_id, entry FROM outbox WHERE tenant = ? ORDER BY entry_id LIMIT ?";
    tx.rows(sql, &[tenant, &limit], |row| {
        Ok(OutboxEntry {
            id: row.get("entry_id")?,
            json: row.get("entry")?,
        })
    })
}

pub(crate) fn has_waiting_entries(tx: &dyn Transaction, tenant: &Tenant) -> Result<bool> {
    tx.exists("SELECT 1 FROM outbox WHERE tenant = ? LIMIT 1", &[tenant])
}

/// Where the log ended when this catalog last wrote to it.
pub(crate) fn head(tx: &dyn Transaction, tenant: &Tenant) -> Result<Checkpoint> {
    Ok(settings::get(tx, &head_setting(tenant))?.unwrap_or_default())
}

/// Records that the log now ends at `head`, and holds the waiting entries up to `last_appended`.
pub(crate) fn advance_head(
    tx: &dyn Transaction,
    tenant: &Tenant,
    head: &Checkpoint,
    last_appended: Option<i64>,
) -> Result<()> {
    if let Some(id) = last_appended {
        tx.execute(
            "DELETE FROM outbox WHERE tenant = ? AND entry_id <= ?",
            &[tenant, &id],
        )?;
    }
    settings::set(tx, &head_setting(tenant), head)
}

/// Gives a new tenant's log a name that no other installation's log has.
pub(crate) fn create_origin(tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
    let unique = hex::encode(random::bytes::<8>()?);
    settings::set(
        tx,
        &origin_setting(tenant),
        &format!("untaken/{tenant}/{unique}"),
    )
}

/// The name under which the log's checkpoints are signed.
pub(crate) fn origin(tx: &dyn Transaction, tenant: &Tenant) -> Result<String> {
    let stored = settings::get(tx, &origin_setting(tenant))?;
    // A tenant from format version 1 has no such setting, and its checkpoints have this name.
    Ok(stored.unwrap_or_else(|| format!("untaken/{tenant}")))
}

/// Remembers a policy engine's decision by its id. Returns false if it was remembered already.
pub(crate) fn insert_opa_decision(
    tx: &dyn Transaction,
    tenant: &Tenant,
    decision_id: &str,
) -> Result<bool> {
    let hash = blake3::hash(decision_id.as_bytes());
    let short_hash = &hash.as_bytes()[..16];
    let sql = "INSERT INTO opa_decisions VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING hash";
    tx.exists(sql, &[tenant, &short_hash])
}

fn head_setting(tenant: &Tenant) -> String {
    format!("{tenant}/ledger")
}

fn origin_setting(tenant: &Tenant) -> String {
    format!("{tenant}/origin")
}
