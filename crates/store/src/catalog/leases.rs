//! The table `leases`, which only a fleet has. Each claim raises a lease's epoch.

use std::time::Duration;

use super::sql::Transaction;
use crate::error::Result;

#[derive(Clone, PartialEq)]
pub(crate) struct Claim {
    pub(crate) name: String,
    pub(crate) epoch: i64,
}

/// Returns `None` if the lease has not expired.
pub(crate) fn claim(tx: &dyn Transaction, name: &str, duration: Duration) -> Result<Option<Claim>> {
    let sql = "
        INSERT INTO leases VALUES (?, 1, clock_timestamp() + make_interval(secs => ?))
        ON CONFLICT (name) DO UPDATE SET epoch = leases.epoch + 1, expires_at = excluded.expires_at
        WHERE leases.expires_at < clock_timestamp()
        RETURNING epoch";
    let epoch = tx.optional_value(sql, &[&name, &duration.as_secs_f64()])?;
    Ok(epoch.map(|epoch| Claim {
        name: name.into(),
        epoch,
    }))
}

/// Claims the first shard that no node holds, or a new one.
pub(super) fn claim_shard(tx: &dyn Transaction, duration: Duration) -> Result<Claim> {
    let mut number = 0;
    loop {
        if let Some(claim) = claim(tx, &format!("shard/{number}"), duration)? {
            return Ok(claim);
        }
        number += 1;
    }
}

/// The shards that some node holds, in an order on which all nodes agree.
pub(crate) fn live_shards(tx: &dyn Transaction) -> Result<Vec<Claim>> {
    let sql = "SELECT name, epoch FROM leases
               WHERE name LIKE 'shard/%' AND expires_at >= clock_timestamp() ORDER BY name";
    tx.rows(sql, &[], |row| {
        Ok(Claim {
            name: row.get("name")?,
            epoch: row.get("epoch")?,
        })
    })
}

pub(super) fn is_claimed(tx: &dyn Transaction, name: &str) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM leases WHERE name = ? AND expires_at >= clock_timestamp()",
        &[&name],
    )
}

/// True if no other claim has followed this one.
pub(super) fn is_latest(tx: &dyn Transaction, claim: &Claim) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM leases WHERE name = ? AND epoch = ?",
        &[&claim.name, &claim.epoch],
    )
}

/// Does nothing if another claim has followed this one.
pub(super) fn set_expiry(tx: &dyn Transaction, claim: &Claim, from_now: Duration) -> Result<()> {
    let sql = "UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => ?)
               WHERE name = ? AND epoch = ? RETURNING epoch";
    tx.exists(sql, &[&from_now.as_secs_f64(), &claim.name, &claim.epoch])?;
    Ok(())
}
