//! The index of hot segments by the times in their rows. With it, a read of a recent period costs the
//! same however long the history is.

use std::ops::Range;

use foldhash::HashMap;
use untaken_model::{Tenant, Time};

use super::{SELECT_SEGMENTS, Segment, TableFile, read_file, read_segment};
use crate::catalog::sql::Transaction;
use crate::error::Result;
use crate::objects::SegmentId;

/// Covers every value in a segment's columns of times, and the arrival of each run that has no start
/// time.
#[derive(Clone, Copy)]
pub(crate) struct TimeRange {
    pub(crate) earliest: Time,
    pub(crate) latest: Time,
}

impl TimeRange {
    pub(crate) const EMPTY: Self = Self {
        earliest: Time(i64::MAX),
        latest: Time(i64::MIN),
    };
    pub(crate) const ANY: Self = Self {
        earliest: Time(i64::MIN),
        latest: Time(i64::MAX),
    };

    pub(crate) fn extend(&mut self, other: Self) {
        self.earliest = self.earliest.min(other.earliest);
        self.latest = self.latest.max(other.latest);
    }
}

impl Default for TimeRange {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// The end is taken as included, so that a period of all time has even the segments with no times.
const IS_IN_PERIOD: &str =
    "tenant = ? AND tier <> 'cold' AND latest >= ? AND (earliest IS NULL OR earliest <= ?)";

/// The hot and pinned segments that may have a time in the period, in the order of their numbers.
pub(crate) fn in_period(
    tx: &dyn Transaction,
    tenant: &Tenant,
    period: &Range<Time>,
) -> Result<Vec<Segment>> {
    // With `ORDER BY`, a database may choose to read every segment in that order.
    let sql = format!("{SELECT_SEGMENTS} INDEXED BY segments_by_time WHERE {IS_IN_PERIOD}");
    let mut segments = tx.rows(&sql, &[tenant, &period.start, &period.end], read_segment)?;
    segments.sort_unstable_by_key(|segment| segment.id.number);
    Ok(segments)
}

/// The files of the segments [`in_period`], by each segment's number.
pub(crate) fn files_in_period(
    tx: &dyn Transaction,
    tenant: &Tenant,
    period: &Range<Time>,
) -> Result<HashMap<i64, Vec<TableFile>>> {
    let sql = format!(
        "SELECT segment, table_name, size, checksum
         FROM segments INDEXED BY segments_by_time JOIN files USING (segment) WHERE {IS_IN_PERIOD}"
    );
    let mut files: HashMap<i64, Vec<TableFile>> = HashMap::default();
    tx.for_each_row(&sql, &[tenant, &period.start, &period.end], |row| {
        let of_segment = files.entry(row.get("segment")?).or_default();
        of_segment.push(read_file(row)?);
        Ok(())
    })?;
    Ok(files)
}

/// The hot and pinned segments that were written in format version 1, and have not been measured.
pub(crate) fn without_time_range(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Segment>> {
    let sql = format!(
        "{SELECT_SEGMENTS} INDEXED BY segments_by_time
         WHERE tenant = ? AND tier <> 'cold' AND latest = ? AND earliest IS NULL"
    );
    tx.rows(&sql, &[tenant, &TimeRange::ANY.latest], read_segment)
}

pub(crate) fn set_time_range(
    tx: &dyn Transaction,
    segment: &SegmentId,
    times: TimeRange,
) -> Result<()> {
    tx.execute(
        "UPDATE segments SET earliest = ?, latest = ? WHERE segment = ?",
        &[&times.earliest, &times.latest, &segment.number],
    )
}
