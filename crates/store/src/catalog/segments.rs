//! The tables `segments` and `files`.
//!
//! A segment holds some settled runs: a Parquet file for each table in which they have rows, and one
//! encrypted object with their payloads.

mod time_range;

use foldhash::HashSet;
use untaken_assembly::split::{is_split_off, possible_traces};
use untaken_model::{ClosedSet, RunId, Tenant, Time};

pub(crate) use self::time_range::{
    TimeRange, files_in_period, in_period, set_time_range, without_time_range,
};
use super::run_index::{self, RunIndexEntry, read_segment_id};
use super::sql::{Row, Transaction};
use super::volume::Volume;
use crate::error::Result;
use crate::objects::SegmentId;

pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    /// How many runs were written to it.
    pub(crate) runs: u64,
    /// How many of those have a newer version in another segment.
    pub(crate) superseded_runs: u64,
    /// `bytes` is the size of its payloads, and zero once they have been deleted.
    pub(crate) volume: Volume,
    pub(crate) oldest_arrival: Time,
    /// How many of its runs have finished and have no sampling verdict.
    pub(crate) unjudged_runs: u64,
}

impl Segment {
    pub(crate) fn has_payloads(&self) -> bool {
        self.volume.bytes > 0
    }
}

/// One Parquet file of a segment.
#[derive(Clone)]
pub(crate) struct TableFile {
    pub(crate) table: String,
    pub(crate) size: u64,
    pub(crate) checksum: [u8; 32],
}

/// A segment whose objects have been written, and which the catalog does not list yet.
#[derive(Default)]
pub(crate) struct NewSegment {
    pub(crate) id: SegmentId,
    pub(crate) volume: Volume,
    pub(crate) files: Vec<TableFile>,
    pub(crate) times: TimeRange,
    pub(crate) entries: Vec<RunIndexEntry>,
    /// Each run that paused for an approval, with the keyed hash of its thread.
    pub(crate) interrupted_threads: Vec<(RunId, i64)>,
}

const SELECT_SEGMENTS: &str = "
    SELECT segment, tier, name, runs, records, bytes, oldest, unjudged,
           (SELECT count(*) FROM superseded WHERE superseded.segment = segments.segment)
               AS superseded_runs
    FROM segments";

fn read_segment(row: &Row<'_>) -> Result<Segment> {
    Ok(Segment {
        id: read_segment_id(row)?,
        runs: row.get("runs")?,
        superseded_runs: row.get("superseded_runs")?,
        volume: Volume {
            records: row.get("records")?,
            bytes: row.get("bytes")?,
        },
        oldest_arrival: row.get("oldest")?,
        unjudged_runs: row.get("unjudged")?,
    })
}

/// The segments that the hot tables read: those of the hot and the pinned tier.
pub(crate) fn hot(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Segment>> {
    let sql = format!(
        "{SELECT_SEGMENTS} WHERE tenant = ? AND tier IN ('hot', 'pinned') ORDER BY segment"
    );
    tx.rows(&sql, &[tenant], read_segment)
}

/// Those of the segments with these numbers that are still listed.
pub(crate) fn with_numbers(tx: &dyn Transaction, numbers: &[i64]) -> Result<Vec<Segment>> {
    let sql = format!("{SELECT_SEGMENTS} WHERE segment IN (LIST)");
    tx.rows_for_params_and_list(&sql, &[], numbers, read_segment)
}

/// The latest of the [`hot`] segments that are small enough to be merged.
pub(crate) fn latest_small(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Segment>> {
    // The condition is that of the index, to the letter. Otherwise neither database uses it.
    let sql = format!(
        "{SELECT_SEGMENTS} INDEXED BY small_segments
         WHERE tenant = ? AND tier <> 'cold' AND runs < 16000 AND records < 16000 AND bytes < 33554432
         ORDER BY segment DESC LIMIT 128"
    );
    tx.rows(&sql, &[tenant], read_segment)
}

/// The first of the [`hot`] segments whose number is above `number`.
pub(crate) fn next_hot(
    tx: &dyn Transaction,
    tenant: &Tenant,
    number: i64,
) -> Result<Option<SegmentId>> {
    // With `||`, neither database uses the index by tier and then sorts all the segments.
    let sql = "SELECT segment, tier, name FROM segments
               WHERE segment > ? AND tenant || '' = ? AND tier IN ('hot', 'pinned')
               ORDER BY segment LIMIT 1";
    tx.optional_row(sql, &[&number, tenant], read_segment_id)
}

pub(crate) fn cold(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Segment>> {
    cold_with_arrivals_by(tx, tenant, Time(i64::MAX))
}

/// The cold segments that hold a run which had arrived by that time.
pub(crate) fn cold_with_arrivals_by(
    tx: &dyn Transaction,
    tenant: &Tenant,
    time: Time,
) -> Result<Vec<Segment>> {
    let sql = format!(
        "{SELECT_SEGMENTS} WHERE tenant = ? AND tier = 'cold' AND oldest <= ? ORDER BY segment"
    );
    tx.rows(&sql, &[tenant, &time], read_segment)
}

/// The numbers of the segments that hold data which should no longer exist: an erased run, or a
/// superseded copy of rows or payloads that the run's current version has lost.
pub(crate) fn needing_purge(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<i64>> {
    let sql = "
        SELECT segment FROM erasures CROSS JOIN receipts
        WHERE erasures.tenant = ?1 AND receipts.tenant = ?1 AND receipts.run_id = erasures.run_id
        UNION
        SELECT superseded.segment
        FROM superseded JOIN segments USING (segment)
        LEFT JOIN receipts ON receipts.tenant = ?1 AND receipts.run_id = superseded.run_id
        WHERE segments.tenant = ?1 AND (has_payloads IS NULL OR bytes > 0 AND NOT has_payloads)";
    let mut numbers = tx.values(sql, &[tenant])?;
    numbers.extend(with_moved_records_of_erased_runs(tx, tenant)?);
    Ok(numbers)
}

/// An old version of a run may hold records that have moved to another run of the same trace.
fn with_moved_records_of_erased_runs(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<i64>> {
    let sql =
        "SELECT segment, run_id FROM superseded JOIN segments USING (segment) WHERE tenant = ?";
    let superseded: Vec<(i64, RunId)> = tx.rows(sql, &[tenant], |row| {
        Ok((row.get("segment")?, row.get("run_id")?))
    })?;
    if superseded.is_empty() {
        return Ok(Vec::new());
    }

    let mut traces_with_erasure = HashSet::default();
    let mut traces_with_erased_split = HashSet::default();
    for run_id in tx.values("SELECT run_id FROM erasures WHERE tenant = ?", &[tenant])? {
        traces_with_erasure.insert(possible_traces(run_id));
        if is_split_off(run_id) {
            traces_with_erased_split.insert(possible_traces(run_id));
        }
    }
    let mut numbers = Vec::new();
    for (number, run_id) in superseded {
        let traces = possible_traces(run_id);
        if traces_with_erased_split.contains(&traces)
            || (is_split_off(run_id) && traces_with_erasure.contains(&traces))
        {
            numbers.push(number);
        }
    }
    Ok(numbers)
}

/// `None` if the segment has been replaced or deleted.
pub(crate) fn get(tx: &dyn Transaction, segment: &SegmentId) -> Result<Option<Segment>> {
    let sql = format!("{SELECT_SEGMENTS} WHERE segment = ?");
    tx.optional_row(&sql, &[&segment.number], read_segment)
}

pub(crate) fn is_listed(tx: &dyn Transaction, segment: &SegmentId) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM segments WHERE segment = ?",
        &[&segment.number],
    )
}

fn read_file(row: &Row<'_>) -> Result<TableFile> {
    Ok(TableFile {
        table: row.get("table_name")?,
        size: row.get("size")?,
        checksum: row.get("checksum")?,
    })
}

pub(crate) fn files(tx: &dyn Transaction, segment: &SegmentId) -> Result<Vec<TableFile>> {
    tx.rows(
        "SELECT table_name, size, checksum FROM files WHERE segment = ?",
        &[&segment.number],
        read_file,
    )
}

/// Lists the segment and its files, but not its runs. Returns the segment's number.
pub(super) fn insert(tx: &dyn Transaction, tenant: &Tenant, new: &NewSegment) -> Result<i64> {
    let oldest_arrival = new.entries.iter().map(|entry| entry.arrived_at).min();
    let unjudged_runs = new
        .entries
        .iter()
        .filter(|entry| entry.quiet_since.is_some())
        .count();
    let number: i64 = tx.value(
        "INSERT INTO segments (tenant, tier, name, runs, records, bytes, oldest, unjudged, earliest, latest)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING segment",
        &[
            tenant,
            &new.id.tier.as_str(),
            &new.id.name,
            &new.entries.len(),
            &new.volume.records,
            &new.volume.bytes,
            &oldest_arrival,
            &unjudged_runs,
            &new.times.earliest,
            &new.times.latest,
        ],
    )?;
    for file in &new.files {
        tx.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?)",
            &[&number, &file.table, &file.size, &file.checksum],
        )?;
    }
    Ok(number)
}

/// Lists a hot or pinned segment, and makes it the home of each of its runs.
pub(crate) fn publish(tx: &dyn Transaction, tenant: &Tenant, new: &NewSegment) -> Result<()> {
    let number = insert(tx, tenant, new)?;
    let id = SegmentId {
        number,
        ..new.id.clone()
    };
    // In key order, so that each page of the index is visited once.
    let mut entries: Vec<&RunIndexEntry> = new.entries.iter().collect();
    entries.sort_unstable_by_key(|entry| entry.run_id);
    run_index::upsert(tx, tenant, &entries, &id)?;
    for (run_id, thread_hash) in &new.interrupted_threads {
        let sql = "INSERT INTO interrupted_threads VALUES (?, ?, ?)
                   ON CONFLICT (tenant, run_id) DO UPDATE SET thread = excluded.thread";
        tx.execute(sql, &[tenant, run_id, thread_hash])?;
    }
    Ok(())
}

/// True if a settled run paused for an approval in the thread with this hash, or with `None` in any.
pub(crate) fn has_interrupted_thread(
    tx: &dyn Transaction,
    tenant: &Tenant,
    thread_hash: Option<i64>,
) -> Result<bool> {
    let lowest = thread_hash.unwrap_or(i64::MIN);
    let highest = thread_hash.unwrap_or(i64::MAX);
    let sql =
        "SELECT 1 FROM interrupted_threads WHERE tenant = ? AND thread BETWEEN ? AND ? LIMIT 1";
    tx.exists(sql, &[tenant, &lowest, &highest])
}

pub(crate) fn mark_payloads_deleted(tx: &dyn Transaction, segment: &SegmentId) -> Result<()> {
    tx.execute(
        "UPDATE receipts SET has_payloads = false WHERE segment = ?",
        &[&segment.number],
    )?;
    tx.execute(
        "UPDATE segments SET bytes = 0 WHERE segment = ?",
        &[&segment.number],
    )
}

/// The segment's runs must have been moved or removed in the same transaction.
pub(crate) fn delete(tx: &dyn Transaction, segment: &SegmentId) -> Result<()> {
    tx.execute("DELETE FROM segments WHERE segment = ?", &[&segment.number])?;
    tx.execute("DELETE FROM files WHERE segment = ?", &[&segment.number])?;
    tx.execute(
        "DELETE FROM superseded WHERE segment = ?",
        &[&segment.number],
    )
}
