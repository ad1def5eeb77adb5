//! The tables `cold` and `cold_mentions`: each cold record's place and secret, and the search index
//! of the runs that only the cold tier has.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use untaken_model::{RunId, Tenant, Time};

use super::bulk_insert::BulkInsert;
use super::run_index::{RunIndexEntry, read_located_entry};
use super::segments::{self, NewSegment};
use super::sql::{Row, Transaction};
use crate::error::Result;
use crate::objects::SegmentId;

/// The key to the personal part of one cold record.
pub(crate) type Secret = [u8; 16];

/// One version of a run in the cold tier.
pub(crate) struct ColdRecord {
    pub(crate) entry: RunIndexEntry,
    /// `None` once the run has been erased.
    pub(crate) secret: Option<Secret>,
}

impl AsRef<RunIndexEntry> for ColdRecord {
    fn as_ref(&self) -> &RunIndexEntry {
        &self.entry
    }
}

/// What the catalog stores about a new cold record, beside its place in the segment.
pub(crate) struct NewColdRecord {
    pub(crate) started_at: Time,
    pub(crate) secret: Secret,
}

const SELECT_RECORDS: &str = "
    SELECT run_id, version, arrived_at, place, segment, tier, name, secret
    FROM cold JOIN segments USING (segment)";

fn read_record(row: &Row<'_>) -> Result<ColdRecord> {
    Ok(ColdRecord {
        entry: read_located_entry(row)?,
        secret: row.get("secret")?,
    })
}

pub(crate) fn latest(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Option<ColdRecord>> {
    let sql = format!(
        "{SELECT_RECORDS} WHERE cold.tenant = ? AND run_id = ? ORDER BY version DESC LIMIT 1"
    );
    tx.optional_row(&sql, &[tenant, &run_id], read_record)
}

pub(crate) fn all_versions(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Vec<ColdRecord>> {
    let sql = format!("{SELECT_RECORDS} WHERE cold.tenant = ? AND run_id = ?");
    tx.rows(&sql, &[tenant, &run_id], read_record)
}

pub(crate) fn in_segment(tx: &dyn Transaction, segment: &SegmentId) -> Result<Vec<ColdRecord>> {
    tx.rows(
        &format!("{SELECT_RECORDS} WHERE segment = ?"),
        &[&segment.number],
        read_record,
    )
}

/// The segment's records of the runs which started in this period, except for those that have a later
/// version in one of the segments that have these numbers.
pub(crate) fn latest_in_segment(
    tx: &dyn Transaction,
    segment: &SegmentId,
    started: &Range<Time>,
    among_segments: &HashSet<i64>,
) -> Result<Vec<ColdRecord>> {
    let sql = "
        SELECT run_id, version, arrived_at, place, segment, tier, name, secret,
               (SELECT min(later.segment) FROM cold later
                WHERE later.tenant = cold.tenant AND later.run_id = cold.run_id
                  AND later.version > cold.version) AS later_segment
        FROM cold JOIN segments USING (segment)
        WHERE segment = ? AND began_at >= ? AND began_at < ?";
    let mut records = Vec::new();
    tx.for_each_row(
        sql,
        &[&segment.number, &started.start, &started.end],
        |row| {
            let later_segment: Option<i64> = row.get("later_segment")?;
            if !later_segment.is_some_and(|number| among_segments.contains(&number)) {
                records.push(read_record(row)?);
            }
            Ok(())
        },
    )?;
    Ok(records)
}

/// Lists a cold segment and its records. `records` is in the order of the segment's entries.
pub(crate) fn publish(
    tx: &dyn Transaction,
    tenant: &Tenant,
    segment: &NewSegment,
    records: &[NewColdRecord],
) -> Result<()> {
    let number = segments::insert(tx, tenant, segment)?;
    let mut rows: Vec<_> = segment.entries.iter().zip(records).collect();
    rows.sort_unstable_by_key(|(entry, _)| entry.run_id);
    let mut insert = BulkInsert::new(tx, "INSERT INTO cold VALUES (ROWS)");
    for (entry, record) in rows {
        insert.add(&[
            tenant,
            &entry.run_id,
            &entry.version,
            &entry.arrived_at,
            &record.started_at,
            &number,
            &entry.encode_location(&segment.id),
            &record.secret,
        ])?;
    }
    insert.finish()?;
    // A run that has been erased still leaves evidence of what it did, but no secret.
    let sql = "
        UPDATE cold SET secret = NULL
        WHERE segment = ? AND EXISTS
            (SELECT 1 FROM erasures WHERE erasures.tenant = cold.tenant AND erasures.run_id = cold.run_id)";
    tx.execute(sql, &[&number])
}

/// A record has expired if it had arrived by `?2` and no pin is in force on its run at `?3`.
const HAS_EXPIRED: &str = "
    arrived_at <= ?2 AND NOT EXISTS (
        SELECT 1 FROM pins
        WHERE pins.tenant = cold.tenant AND pins.run_id = cold.run_id
          AND (until IS NULL OR until > ?3))";

pub(crate) struct ExpiryCount {
    pub(crate) expired: u64,
    pub(crate) total: u64,
}

pub(crate) fn count_expired(
    tx: &dyn Transaction,
    segment: &SegmentId,
    arrived_by: Time,
    now: Time,
) -> Result<ExpiryCount> {
    let sql = format!(
        "SELECT count(*) FILTER (WHERE {HAS_EXPIRED}) AS expired, count(*) AS total
         FROM cold WHERE segment = ?1"
    );
    tx.row(&sql, &[&segment.number, &arrived_by, &now], |row| {
        Ok(ExpiryCount {
            expired: row.get("expired")?,
            total: row.get("total")?,
        })
    })
}

/// Deletes the records that [`count_expired`] counts, and with them their secrets.
pub(crate) fn delete_expired(
    tx: &dyn Transaction,
    tenant: &Tenant,
    segment: &SegmentId,
    arrived_by: Time,
    now: Time,
) -> Result<()> {
    // Reading the records verifies their checksums, so a corrupted arrival time deletes nothing.
    in_segment(tx, segment)?;
    let sql = format!("DELETE FROM cold WHERE segment = ?1 AND {HAS_EXPIRED} RETURNING run_id");
    let run_ids = tx.values(&sql, &[&segment.number, &arrived_by, &now])?;
    clean_up_after_deletion(tx, tenant, run_ids)
}

/// Deletes one record, and with it its secret.
pub(crate) fn delete_version(
    tx: &dyn Transaction,
    tenant: &Tenant,
    entry: &RunIndexEntry,
) -> Result<()> {
    let sql = "DELETE FROM cold WHERE tenant = ? AND run_id = ? AND version = ?";
    tx.execute(sql, &[tenant, &entry.run_id, &entry.version])?;
    clean_up_after_deletion(tx, tenant, vec![entry.run_id])
}

pub(crate) fn is_empty(tx: &dyn Transaction, segment: &SegmentId) -> Result<bool> {
    let sql = "SELECT 1 FROM cold WHERE segment = ? LIMIT 1";
    Ok(!tx.exists(sql, &[&segment.number])?)
}

/// The run of each of the segment's records, and whether the hot tier still has that version.
pub(crate) fn runs_with_hot_copy(
    tx: &dyn Transaction,
    segment: &SegmentId,
) -> Result<Vec<(RunId, bool)>> {
    let sql = "
        SELECT run_id, receipts.segment IS NOT NULL AS is_hot
        FROM cold LEFT JOIN receipts USING (tenant, run_id, version)
        WHERE cold.segment = ?";
    tx.rows(sql, &[&segment.number], |row| {
        Ok((row.get("run_id")?, row.get("is_hot")?))
    })
}

/// Deletes all the records of a damaged segment. Each run that is still hot gets a new one later.
pub(crate) fn delete_damaged(
    tx: &dyn Transaction,
    tenant: &Tenant,
    segment: &SegmentId,
) -> Result<()> {
    let mark_pending = "
        UPDATE receipts SET owes_cold = true
        WHERE (tenant, run_id, version) IN (SELECT tenant, run_id, version FROM cold WHERE segment = ?)";
    tx.execute(mark_pending, &[&segment.number])?;
    let run_ids = tx.values(
        "DELETE FROM cold WHERE segment = ? RETURNING run_id",
        &[&segment.number],
    )?;
    clean_up_after_deletion(tx, tenant, run_ids)
}

/// For each of these runs that has no cold record left, deletes its search entries and lets its
/// tombstone expire.
fn clean_up_after_deletion(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: Vec<RunId>,
) -> Result<()> {
    for run_id in run_ids {
        if latest(tx, tenant, run_id)?.is_none() {
            tx.execute(
                "DELETE FROM cold_mentions WHERE tenant = ? AND run_id = ?",
                &[tenant, &run_id],
            )?;
            tx.execute(
                "UPDATE gone SET is_cold = false WHERE tenant = ? AND run_id = ?",
                &[tenant, &run_id],
            )?;
        }
    }
    Ok(())
}

/// How many records each cold segment has, by the segment's name.
pub(crate) fn records_by_segment(
    tx: &dyn Transaction,
    tenant: &Tenant,
) -> Result<HashMap<String, u64>> {
    let sql = "SELECT name, count(*) AS records FROM cold JOIN segments USING (segment)
               WHERE cold.tenant = ? GROUP BY name";
    let counts = tx.rows(sql, &[tenant], |row| {
        Ok((row.get("name")?, row.get("records")?))
    })?;
    Ok(counts.into_iter().collect())
}

pub(crate) fn runs_without_secret(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<RunId>> {
    tx.values(
        "SELECT DISTINCT run_id FROM cold WHERE tenant = ? AND secret IS NULL",
        &[tenant],
    )
}

/// Makes the run findable by these keyed hashes of values.
pub(crate) fn add_search_hashes(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
    hashes: &[i64],
) -> Result<()> {
    for hash in hashes {
        tx.execute(
            "INSERT INTO cold_mentions VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            &[tenant, &run_id, hash],
        )?;
    }
    Ok(())
}

pub(crate) fn search_hashes(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Vec<i64>> {
    tx.values(
        "SELECT hash FROM cold_mentions WHERE tenant = ? AND run_id = ? ORDER BY hash",
        &[tenant, &run_id],
    )
}

/// The runs that are findable by this hash and are not in the hot tier.
pub(crate) fn search(tx: &dyn Transaction, tenant: &Tenant, hash: i64) -> Result<Vec<RunId>> {
    let sql = "
        SELECT run_id FROM cold_mentions INDEXED BY cold_mentions_by_hash
        WHERE tenant = ?1 AND hash = ?2 AND NOT EXISTS
            (SELECT 1 FROM receipts WHERE tenant = ?1 AND receipts.run_id = cold_mentions.run_id)";
    tx.values(sql, &[tenant, &hash])
}
