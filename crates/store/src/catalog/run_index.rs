//! The run index, which is the table `receipts`: where the current version of each hot run is.
//!
//! When a late span gives a run a new version, the old version's rows stay in their file. The table
//! `superseded` lists them, so that queries leave them out.

mod dedup;

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use foldhash::HashSet;
use prost::Message;
use untaken_model::{ClosedSet, RunId, Tenant, Time};

pub(crate) use self::dedup::DedupState;
use super::bulk_insert::BulkInsert;
use super::sql::{Row, Transaction, conversion_error};
use crate::error::{Error, Result};
use crate::objects::{ByteRange, SegmentId, Tier};

/// One settled version of a run.
#[derive(Clone)]
pub(crate) struct RunIndexEntry {
    pub(crate) run_id: RunId,
    /// Starts at 1, and rises each time the run settles again.
    pub(crate) version: i64,
    /// When the run's last span arrived. Retention periods count from here.
    pub(crate) arrived_at: Time,
    /// How many spans and log records the run has had.
    pub(crate) records: u64,
    pub(crate) segment: SegmentId,
    pub(crate) location: RunLocation,
    /// When the run's last span or log record arrived. Sampling's grace period counts from here.
    /// `None` if the run has not finished, or already has a sampling verdict.
    pub(crate) quiet_since: Option<Time>,
    pub(crate) has_payloads: bool,
    /// This version should have a cold record, which has not been written yet.
    pub(crate) cold_pending: bool,
    pub(crate) dedup: DedupState,
}

impl RunIndexEntry {
    /// An entry that has no place in a segment yet.
    pub(crate) fn new(run_id: RunId, version: i64, arrived_at: Time) -> Self {
        Self {
            run_id,
            version,
            arrived_at,
            records: 0,
            segment: SegmentId::default(),
            location: RunLocation::default(),
            quiet_since: None,
            has_payloads: false,
            cold_pending: false,
            dedup: DedupState::default(),
        }
    }

    pub(crate) fn stored_version(&self) -> StoredVersion {
        StoredVersion {
            run_id: self.run_id,
            version: self.version,
            segment_number: self.segment.number,
        }
    }

    /// When the run's last record of any kind arrived, as far as the entry still knows.
    pub(crate) fn last_arrival(&self) -> Time {
        self.quiet_since.unwrap_or(self.arrived_at)
    }

    /// Neither database checksums its values, and one flipped bit in an entry could show another
    /// run's rows or expire this run early.
    fn checksum(&self, segment_name: &str) -> u32 {
        let location = RunLocation {
            checksum: None,
            ..self.location.clone()
        };
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.run_id.0);
        hasher.update(&self.version.to_le_bytes());
        hasher.update(&self.arrived_at.0.to_le_bytes());
        hasher.update(segment_name.as_bytes());
        hasher.update(&location.encode_to_vec());
        let mut bytes = [0; 4];
        hasher.finalize_xof().fill(&mut bytes);
        u32::from_le_bytes(bytes)
    }

    /// The value of the column `place`.
    pub(super) fn encode_location(&self, segment: &SegmentId) -> Vec<u8> {
        RunLocation {
            checksum: Some(self.checksum(&segment.name)),
            ..self.location.clone()
        }
        .encode_to_vec()
    }
}

impl AsRef<Self> for RunIndexEntry {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Names a settled version of a run, and the segment that has its rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StoredVersion {
    pub(crate) run_id: RunId,
    pub(crate) version: i64,
    pub(crate) segment_number: i64,
}

/// Where a run is within its segment. The tags are a stored format.
#[derive(Clone, Message)]
pub(crate) struct RunLocation {
    /// Where in the payload object the encrypted block that holds the run's records is.
    #[prost(uint64, tag = "1")]
    pub(crate) block_offset: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) block_length: u64,
    /// Where the run's records are within that block, once it has been decrypted.
    #[prost(uint64, tag = "3")]
    pub(crate) payload_start: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) payload_length: u64,
    /// Two numbers for each of `Run::TABLES`: the run's first row, and how many rows it has. Empty
    /// for a trace of log records alone.
    #[prost(uint64, repeated, tag = "5")]
    pub(crate) row_ranges: Vec<u64>,
    /// The size of the run's records with each repeated message history written out in full.
    #[prost(uint64, tag = "6")]
    pub(crate) expanded_bytes: u64,
    /// Identifies the rules that the rows were assembled under. Zero if there is no single such set.
    #[prost(fixed32, tag = "7")]
    pub(crate) rules_fingerprint: u32,
    /// The checksum of the whole entry. Format version 1 wrote none.
    #[prost(fixed32, optional, tag = "8")]
    pub(crate) checksum: Option<u32>,
}

impl RunLocation {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(conversion_error)
    }

    pub(crate) fn block(&self) -> ByteRange {
        ByteRange {
            offset: self.block_offset,
            length: self.block_length,
        }
    }

    pub(crate) fn has_rows(&self) -> bool {
        !self.row_ranges.is_empty()
    }

    /// The run's row in the first table, which has one row for each run.
    pub(crate) fn overview_row(&self) -> Option<u64> {
        self.row_ranges.first().copied()
    }

    /// The run's rows in the table that has this index in `Run::TABLES`.
    pub(crate) fn rows(&self, table_index: usize) -> Range<usize> {
        let (pairs, _) = self.row_ranges.as_chunks();
        match pairs.get(table_index) {
            Some(&[first, count]) => first as usize..(first + count) as usize,
            None => 0..0,
        }
    }

    /// Gives up the run's rows in one table, and returns how many they were.
    pub(crate) fn forget_rows(&mut self, table_index: usize) -> u64 {
        let (pairs, _) = self.row_ranges.as_chunks_mut();
        match pairs.get_mut(table_index) {
            Some([_first, count]) => std::mem::take(count),
            None => 0,
        }
    }
}

/// Reads the columns `segment`, `tier` and `name`.
pub(super) fn read_segment_id(row: &Row<'_>) -> Result<SegmentId> {
    let tier = Tier::parse(row.text("tier")?).ok_or(rusqlite::Error::InvalidQuery)?;
    Ok(SegmentId {
        number: row.get("segment")?,
        tier,
        name: row.get("name")?,
    })
}

/// Reads the columns that the run index shares with the table `cold`, and verifies their checksum.
pub(super) fn read_located_entry(row: &Row<'_>) -> Result<RunIndexEntry> {
    let run_id = row.get("run_id")?;
    let damaged =
        || Error::damaged_catalog(format!("its index entry for run {run_id} has changed"));
    let mut entry = RunIndexEntry::new(run_id, row.get("version")?, row.get("arrived_at")?);
    entry.location = RunLocation::decode(row.bytes("place")?).map_err(|_| damaged())?;
    entry.segment = read_segment_id(row)?;
    if entry
        .location
        .checksum
        .is_some_and(|stored| stored != entry.checksum(&entry.segment.name))
    {
        return Err(damaged());
    }
    Ok(entry)
}

const SELECT_ENTRIES: &str = "
    SELECT run_id, version, arrived_at, place, segment, tier, name, receipts.records AS records,
           quiet_since, has_payloads, owes_cold, residue
    FROM receipts JOIN segments USING (segment)";

fn read_entry(row: &Row<'_>) -> Result<RunIndexEntry> {
    Ok(RunIndexEntry {
        records: row.get("records")?,
        quiet_since: row.get("quiet_since")?,
        has_payloads: row.get("has_payloads")?,
        cold_pending: row.get("owes_cold")?,
        dedup: DedupState::parse(row.bytes("residue")?)?,
        ..read_located_entry(row)?
    })
}

pub(crate) fn get(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Option<RunIndexEntry>> {
    let sql = format!("{SELECT_ENTRIES} WHERE receipts.tenant = ? AND run_id = ?");
    tx.optional_row(&sql, &[tenant, &run_id], read_entry)
}

/// The entries of those of these runs that have one.
pub(crate) fn get_each(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<RunIndexEntry>> {
    let sql = format!("{SELECT_ENTRIES} WHERE receipts.tenant = ? AND run_id IN (LIST)");
    tx.rows_for_list(&sql, tenant, run_ids, read_entry)
}

/// Those of these runs that are in the run index and have not been erased.
pub(crate) fn unerased_among(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashSet<RunId>> {
    let sql = "
        SELECT run_id FROM receipts WHERE tenant = ?1 AND run_id IN (LIST)
        EXCEPT SELECT run_id FROM erasures WHERE tenant = ?1 AND run_id IN (LIST)";
    let found = tx.rows_for_list(sql, tenant, run_ids, |row| row.get::<RunId>("run_id"))?;
    Ok(found.into_iter().collect())
}

/// The entries of those of these runs that have payloads and have not been erased.
pub(crate) fn with_payloads(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<RunIndexEntry>> {
    let sql = format!(
        "{SELECT_ENTRIES} WHERE receipts.tenant = ? AND run_id IN (LIST) AND has_payloads
         AND NOT EXISTS (SELECT 1 FROM erasures
                         WHERE erasures.tenant = receipts.tenant AND erasures.run_id = receipts.run_id)"
    );
    tx.rows_for_list(&sql, tenant, run_ids, read_entry)
}

/// The runs whose current version is in the segment.
pub(crate) fn in_segment(tx: &dyn Transaction, segment: &SegmentId) -> Result<Vec<RunIndexEntry>> {
    tx.rows(
        &format!("{SELECT_ENTRIES} WHERE segment = ?"),
        &[&segment.number],
        read_entry,
    )
}

/// `test` is a condition on `run_id`, in a statement whose first parameter is the tenant.
fn known_runs_sql(test: &str) -> String {
    let selects = ["receipts", "gone", "erasures"]
        .map(|table| format!("SELECT run_id FROM {table} WHERE tenant = ?1 AND run_id {test}"));
    selects.join(" UNION ALL ")
}

/// True if the run has ever settled or been erased, as far as the catalog remembers.
pub(crate) fn is_known(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<bool> {
    // A list is padded to a fixed length, which would cost more than this lookup does.
    static SQL: LazyLock<String> = LazyLock::new(|| known_runs_sql("= ?2"));
    tx.exists(&SQL, &[tenant, &run_id])
}

/// Those of these runs of which [`is_known`] is true.
pub(crate) fn known_among(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashSet<RunId>> {
    let sql = known_runs_sql("IN (LIST)");
    let known = tx.rows_for_list(&sql, tenant, run_ids, |row| row.get::<RunId>("run_id"))?;
    Ok(known.into_iter().collect())
}

/// The first two run ids in the range, from any tier. Two are enough to show that a prefix is
/// ambiguous.
pub(crate) fn first_two_ids(
    tx: &dyn Transaction,
    tenant: &Tenant,
    range: &RangeInclusive<RunId>,
) -> Result<Vec<RunId>> {
    let sql = format!("{} ORDER BY 1 LIMIT 2", ids_in_range_sql());
    tx.values(&sql, &[tenant, range.start(), range.end()])
}

/// Every run id in the range, from any tier.
pub(crate) fn all_ids(
    tx: &dyn Transaction,
    tenant: &Tenant,
    range: &RangeInclusive<RunId>,
) -> Result<Vec<RunId>> {
    tx.values(&ids_in_range_sql(), &[tenant, range.start(), range.end()])
}

fn ids_in_range_sql() -> String {
    let selects = ["receipts", "pending", "gone", "cold", "erasures"].map(|table| {
        format!("SELECT run_id FROM {table} WHERE tenant = ?1 AND run_id BETWEEN ?2 AND ?3")
    });
    selects.join(" UNION ")
}

/// Makes the segment the home of each of these runs.
pub(super) fn upsert(
    tx: &dyn Transaction,
    tenant: &Tenant,
    entries: &[&RunIndexEntry],
    segment: &SegmentId,
) -> Result<()> {
    let sql = "
        INSERT INTO receipts VALUES (ROWS)
        ON CONFLICT (tenant, run_id) DO UPDATE
        SET version = excluded.version, arrived_at = excluded.arrived_at,
            records = excluded.records, segment = excluded.segment, place = excluded.place,
            quiet_since = excluded.quiet_since, has_payloads = excluded.has_payloads,
            owes_cold = excluded.owes_cold, residue = excluded.residue";
    let mut insert = BulkInsert::new(tx, sql);
    for entry in entries {
        insert.add(&[
            tenant,
            &entry.run_id,
            &entry.version,
            &entry.arrived_at,
            &entry.records,
            &segment.number,
            &entry.encode_location(segment),
            &entry.quiet_since,
            &entry.has_payloads,
            &entry.cold_pending,
            &entry.dedup.encode_to_vec(),
        ])?;
    }
    insert.finish()
}

/// Marks the rows of these versions as superseded. They must be their runs' current ones.
pub(crate) fn supersede<'a>(
    tx: &dyn Transaction,
    entries: impl Iterator<Item = &'a RunIndexEntry>,
) -> Result<()> {
    let mut insert = BulkInsert::new(tx, "INSERT INTO superseded VALUES (ROWS)");
    for entry in entries {
        insert.add(&[&entry.segment.number, &entry.run_id, &entry.version])?;
    }
    insert.finish()
}

/// Each run that has superseded rows in the segment, with the version of those rows.
pub(crate) fn superseded_in(
    tx: &dyn Transaction,
    segment: &SegmentId,
) -> Result<Vec<(RunId, i64)>> {
    let sql = "SELECT run_id, version FROM superseded WHERE segment = ?";
    tx.rows(sql, &[&segment.number], |row| {
        Ok((row.get("run_id")?, row.get("version")?))
    })
}

/// A segment that holds runs whose cold records are pending.
pub(crate) struct ColdPendingSegment {
    pub(crate) id: SegmentId,
    pub(crate) waiting_runs: usize,
}

pub(crate) fn segments_with_cold_pending(
    tx: &dyn Transaction,
    tenant: &Tenant,
) -> Result<Vec<ColdPendingSegment>> {
    let sql = "
        SELECT segment, tier, name, waiting_runs
        FROM (SELECT segment, count(*) AS waiting_runs FROM receipts INDEXED BY receipts_owing
              WHERE tenant = ? AND owes_cold GROUP BY segment) AS waiting
        JOIN segments USING (segment)
        ORDER BY segment";
    tx.rows(sql, &[tenant], |row| {
        Ok(ColdPendingSegment {
            id: read_segment_id(row)?,
            waiting_runs: row.get("waiting_runs")?,
        })
    })
}

pub(crate) fn count_cold_pending(tx: &dyn Transaction, tenant: &Tenant) -> Result<usize> {
    tx.value(
        "SELECT count(*) FROM receipts INDEXED BY receipts_owing WHERE tenant = ? AND owes_cold",
        &[tenant],
    )
}

pub(crate) fn clear_cold_pending(tx: &dyn Transaction, segment: &SegmentId) -> Result<()> {
    tx.execute(
        "UPDATE receipts SET owes_cold = false WHERE segment = ? AND owes_cold",
        &[&segment.number],
    )
}
