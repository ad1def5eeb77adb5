//! Each tenant's counters.

use untaken_model::Tenant;
use untaken_retention::Counts;

use super::{Connection, execute, optional};
use crate::error::Result;

pub(crate) fn counts(catalog: &Connection, tenant: &Tenant) -> Result<Counts> {
    let sql = "SELECT received, (SELECT CAST(coalesce(sum(records), 0) AS BIGINT) FROM pending WHERE tenant = ?1), stored, duplicate, rejected,
                      sampled_out, expired, erased, lost
               FROM tenants WHERE tenant = ?1";
    let counts = optional(catalog, sql, [tenant.as_str()], |row| {
        Ok(Counts {
            received: row.get(0)?,
            pending: row.get(1)?,
            stored: row.get(2)?,
            duplicate: row.get(3)?,
            rejected: row.get(4)?,
            sampled_out: row.get(5)?,
            expired: row.get(6)?,
            erased: row.get(7)?,
            lost: row.get(8)?,
        })
    });
    Ok(counts?.unwrap_or_default())
}

pub(crate) fn count(catalog: &Connection, tenant: &Tenant, more: Counts) -> Result<()> {
    let sql = "UPDATE tenants SET received = received + ?, stored = stored + ?, duplicate = duplicate + ?, rejected = rejected + ?,
               erased = erased + ?, lost = lost + ? WHERE tenant = ?";
    execute(
        catalog,
        sql,
        (
            more.received,
            more.stored,
            more.duplicate,
            more.rejected,
            more.erased,
            more.lost,
            tenant.as_str(),
        ),
    )
}

/// Counts stored records as sampled out, expired or erased.
pub(crate) fn count_gone(catalog: &Connection, tenant: &Tenant, gone: Counts) -> Result<()> {
    let sql =
        "UPDATE tenants SET stored = stored - ?1 - ?2 - ?3, sampled_out = sampled_out + ?1, expired = expired + ?2,
               erased = erased + ?3 WHERE tenant = ?4";
    execute(
        catalog,
        sql,
        (gone.sampled_out, gone.expired, gone.erased, tenant.as_str()),
    )
}
