//! The catalog's rows for the cold tier.

use std::borrow::Borrow;
use std::ops::Range;

use untaken_model::{RunId, Tenant, Time};

use super::segments::{self, NewSegment, SegmentId};
use super::{Connection, Receipt, Row, execute, one, select};
use crate::error::Result;

pub(crate) type Secret = [u8; 16];

/// One version of a run.
pub(crate) struct Cold {
    pub(crate) receipt: Receipt,
    /// `None` once it has been erased.
    pub(crate) secret: Option<Secret>,
}

impl Borrow<Receipt> for Cold {
    fn borrow(&self) -> &Receipt {
        &self.receipt
    }
}

const SELECT: &str = "SELECT run_id, version, arrived_at, place, segment, tier, name, secret FROM cold JOIN segments USING (segment)";
const IS_LATEST: &str = "NOT EXISTS (SELECT 1 FROM cold later WHERE later.tenant = cold.tenant AND later.run_id = cold.run_id AND later.version > cold.version)";

fn read(row: &Row<'_>) -> Result<Cold> {
    Ok(Cold {
        receipt: segments::read_place(row)?,
        secret: row.get(7)?,
    })
}

pub(crate) fn latest(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Option<Cold>> {
    let sql = [
        SELECT,
        " WHERE cold.tenant = ? AND run_id = ? ORDER BY version DESC LIMIT 1",
    ]
    .concat();
    Ok(select(catalog, &sql, (tenant.as_str(), run_id.0), read)?.pop())
}

pub(crate) fn versions(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Vec<Cold>> {
    select(
        catalog,
        &[SELECT, " WHERE cold.tenant = ? AND run_id = ?"].concat(),
        (tenant.as_str(), run_id.0),
        read,
    )
}

/// Reading them checks them.
pub(crate) fn all_in(catalog: &Connection, segment: &SegmentId) -> Result<Vec<Cold>> {
    select(
        catalog,
        &[SELECT, " WHERE segment = ?"].concat(),
        [segment.id],
        read,
    )
}

/// The runs that began in this time and whose latest version is in the segment.
pub(crate) fn latest_in(
    catalog: &Connection,
    segment: &SegmentId,
    began: &Range<Time>,
) -> Result<Vec<Cold>> {
    let sql =
        format!("{SELECT} WHERE segment = ? AND began_at >= ? AND began_at < ? AND {IS_LATEST}");
    select(
        catalog,
        &sql,
        (segment.id, began.start.0, began.end.0),
        read,
    )
}

/// `runs` has, for each receipt, when the run began and its secret.
pub(crate) fn publish(
    catalog: &Connection,
    tenant: &Tenant,
    new: &NewSegment,
    runs: &[(Time, Secret)],
) -> Result<()> {
    let segment = segments::add(catalog, tenant, new)?;
    let mut rows = Vec::from_iter(new.receipts.iter().zip(runs));
    rows.sort_unstable_by_key(|(receipt, _)| receipt.run_id);
    for (it, (began, secret)) in rows {
        let row = (
            tenant.as_str(),
            it.run_id.0,
            it.version,
            it.arrived_at,
            began.0,
            segment,
            it.stored_place(&new.id),
            secret,
        );
        execute(
            catalog,
            "INSERT INTO cold VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            row,
        )?;
    }
    let sql = "UPDATE cold SET secret = NULL WHERE segment = ?
               AND EXISTS (SELECT 1 FROM erasures WHERE erasures.tenant = cold.tenant AND erasures.run_id = cold.run_id)";
    execute(catalog, sql, [segment])
}

const UNPINNED: &str = "NOT EXISTS (SELECT 1 FROM pins WHERE pins.tenant = cold.tenant AND pins.run_id = cold.run_id AND (until IS NULL OR until > ?3))";

/// How many of the segment's records had arrived by then and are not pinned, and how many it has.
pub(crate) fn count_due(
    catalog: &Connection,
    segment: &SegmentId,
    by: Time,
    now: Time,
) -> Result<(u64, u64)> {
    let sql = format!(
        "SELECT count(*) FILTER (WHERE arrived_at <= ?2 AND {UNPINNED}), count(*) FROM cold WHERE segment = ?1"
    );
    one(catalog, &sql, (segment.id, by.0, now.0), |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}

/// Lets go of those records.
pub(crate) fn expire(
    catalog: &Connection,
    tenant: &Tenant,
    segment: &SegmentId,
    by: Time,
    now: Time,
) -> Result<()> {
    let sql = format!(
        "DELETE FROM cold WHERE segment = ?1 AND arrived_at <= ?2 AND {UNPINNED} RETURNING run_id"
    );
    forget(
        catalog,
        tenant,
        select(catalog, &sql, (segment.id, by.0, now.0), |row| {
            row.get(0).map(RunId)
        })?,
    )
}

/// The run of each of the segment's records, and whether the hot tier has that version.
pub(crate) fn still_hot(catalog: &Connection, segment: &SegmentId) -> Result<Vec<(RunId, bool)>> {
    let sql = "SELECT run_id, receipts.segment IS NOT NULL FROM cold LEFT JOIN receipts USING (tenant, run_id, version) WHERE cold.segment = ?";
    select(catalog, sql, [segment.id], |row| {
        Ok((RunId(row.get(0)?), row.get(1)?))
    })
}

/// Lets go of all the segment's records. The runs that are still hot owe a new one.
pub(crate) fn give_up(catalog: &Connection, tenant: &Tenant, segment: &SegmentId) -> Result<()> {
    let owe = "UPDATE receipts SET owes_cold = true WHERE (tenant, run_id, version) IN (SELECT tenant, run_id, version FROM cold WHERE segment = ?)";
    execute(catalog, owe, [segment.id])?;
    let sql = "DELETE FROM cold WHERE segment = ? RETURNING run_id";
    forget(
        catalog,
        tenant,
        select(catalog, sql, [segment.id], |row| row.get(0).map(RunId))?,
    )
}

/// Drops all that is remembered of those of the runs which have no record left.
fn forget(catalog: &Connection, tenant: &Tenant, runs: Vec<RunId>) -> Result<()> {
    for run_id in runs {
        if latest(catalog, tenant, run_id)?.is_none() {
            execute(
                catalog,
                "DELETE FROM cold_mentions WHERE tenant = ? AND run_id = ?",
                (tenant.as_str(), run_id.0),
            )?;
            execute(
                catalog,
                "UPDATE gone SET is_cold = false WHERE tenant = ? AND run_id = ?",
                (tenant.as_str(), run_id.0),
            )?;
        }
    }
    Ok(())
}

/// By each file's name, how many records it has.
pub(crate) fn counts(
    catalog: &Connection,
    tenant: &Tenant,
) -> Result<foldhash::HashMap<String, u64>> {
    let sql = "SELECT name, count(*) FROM cold JOIN segments USING (segment) WHERE cold.tenant = ? GROUP BY name";
    Ok(select(catalog, sql, [tenant.as_str()], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })?
    .into_iter()
    .collect())
}

pub(crate) fn without_secret(catalog: &Connection, tenant: &Tenant) -> Result<Vec<RunId>> {
    select(
        catalog,
        "SELECT DISTINCT run_id FROM cold WHERE tenant = ? AND secret IS NULL",
        [tenant.as_str()],
        |row| row.get(0).map(RunId),
    )
}

pub(crate) fn index(
    catalog: &Connection,
    tenant: &Tenant,
    run_id: RunId,
    hashes: &[i64],
) -> Result<()> {
    let sql = "INSERT INTO cold_mentions VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    hashes
        .iter()
        .try_for_each(|hash| execute(catalog, sql, (tenant.as_str(), run_id.0, hash)))
}

pub(crate) fn mentions(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Vec<i64>> {
    select(
        catalog,
        "SELECT hash FROM cold_mentions WHERE tenant = ? AND run_id = ? ORDER BY hash",
        (tenant.as_str(), run_id.0),
        |row| row.get(0),
    )
}

/// The runs that held a value, and that the hot tier does not have.
pub(crate) fn mentioning(catalog: &Connection, tenant: &Tenant, hash: i64) -> Result<Vec<RunId>> {
    let sql = "SELECT run_id FROM cold_mentions INDEXED BY cold_mentions_by_hash WHERE tenant = ?1 AND hash = ?2
               AND NOT EXISTS (SELECT 1 FROM receipts WHERE tenant = ?1 AND receipts.run_id = cold_mentions.run_id)";
    select(catalog, sql, (tenant.as_str(), hash), |row| {
        row.get(0).map(RunId)
    })
}
