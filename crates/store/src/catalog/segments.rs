//! The catalog's rows for what has settled.

use std::ops::RangeInclusive;
use std::path::Path;

use foldhash::HashMap;
use prost::Message;
use untaken_model::{ClosedSet, RunId, Tenant, Time};
use untaken_vocabulary::closed_set;

use super::gone::Residue;
use super::{Connection, Row, each, execute, exists, one, optional, select, unconvertible};
use crate::Volume;
use crate::error::{Error, Result};

closed_set! {
    #[derive(Default)]
    Tier {
        #[default]
        Hot = "hot",
        /// Read as the hot tier is, and packed tighter. It holds the pinned runs that have outlived that one.
        Pinned = "pinned",
        Cold = "cold",
    }
}

#[derive(Clone, Default)]
pub(crate) struct SegmentId {
    pub(crate) id: i64,
    pub(crate) tier: Tier,
    pub(crate) name: String,
}

impl SegmentId {
    /// From the columns `segment, tier, name`.
    pub(crate) fn read(row: &Row<'_>, first: usize) -> Result<Self> {
        let tier =
            Tier::parse(row.get_ref(first + 1)?.as_str()?).ok_or(rusqlite::Error::InvalidQuery)?;
        Ok(Self {
            id: row.get(first)?,
            tier,
            name: row.get(first + 2)?,
        })
    }
}

pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    pub(crate) runs: u64,
    pub(crate) superseded_runs: u64,
    pub(crate) volume: Volume,
    pub(crate) oldest: Time,
    pub(crate) unjudged: u64,
}

pub(crate) struct TableFile {
    pub(crate) table: String,
    pub(crate) size: u64,
    pub(crate) checksum: [u8; 32],
}

/// What has settled of a run.
#[derive(Clone, Default)]
pub(crate) struct Receipt {
    pub(crate) run_id: RunId,
    pub(crate) version: i64,
    /// When its last span arrived, which is what retention counts from.
    pub(crate) arrived_at: i64,
    pub(crate) records: u64,
    pub(crate) segment: SegmentId,
    pub(crate) place: Place,
    /// When its last record arrived, if it has finished and has no verdict.
    pub(crate) quiet_since: Option<i64>,
    pub(crate) has_payloads: bool,
    /// This version is consequential, and waits for the next cold file.
    pub(crate) owes_cold: bool,
    pub(crate) residue: Residue,
}

impl Receipt {
    /// Neither database checks its values, and a flipped bit here would show another run's rows or expire this one.
    fn checksum(&self, segment: &str) -> u32 {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&self.run_id.0)
            .update(&self.version.to_le_bytes())
            .update(&self.arrived_at.to_le_bytes());
        hasher.update(segment.as_bytes()).update(
            &Place {
                checksum: None,
                ..self.place.clone()
            }
            .encode_to_vec(),
        );
        hasher
            .finalize()
            .as_bytes()
            .first_chunk()
            .copied()
            .map_or(0, u32::from_le_bytes)
    }

    /// As the column `place` holds it.
    pub(super) fn stored_place(&self, segment: &SegmentId) -> Vec<u8> {
        Place {
            checksum: Some(self.checksum(&segment.name)),
            ..self.place.clone()
        }
        .encode_to_vec()
    }

    /// As far as it is known.
    pub(crate) fn last_arrival(&self) -> Time {
        Time(self.quiet_since.unwrap_or(self.arrived_at))
    }
}

/// Where a run is in its segment.
#[derive(Clone, Message)]
pub(crate) struct Place {
    #[prost(uint64, tag = "1")]
    pub(crate) block_offset: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) block_length: u64,
    /// The run's bytes within the opened block.
    #[prost(uint64, tag = "3")]
    pub(crate) start: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) length: u64,
    /// For each of `Run::TABLES`, its first row and its number of rows. Empty for a trace of log records alone.
    #[prost(uint64, repeated, tag = "5")]
    pub(crate) rows: Vec<u64>,
    /// Of its records, with their repeats.
    #[prost(uint64, tag = "6")]
    pub(crate) size: u64,
    /// The fingerprint of the rules that its rows were assembled under. Zero if they are not those of any one set.
    #[prost(fixed32, tag = "7")]
    pub(crate) rules: u32,
    /// Of its receipt. Version 1 of the store wrote none.
    #[prost(fixed32, optional, tag = "8")]
    pub(crate) checksum: Option<u32>,
}

const SELECT: &str = "SELECT run_id, version, arrived_at, place, segment, tier, name, receipts.records, quiet_since, has_payloads, owes_cold, residue
                      FROM receipts JOIN segments USING (segment)";

/// From the columns `run_id, version, arrived_at, place, segment, tier, name`.
pub(super) fn read_place(row: &Row<'_>) -> Result<Receipt> {
    let run_id = RunId(row.get(0)?);
    let changed = || {
        Error::damaged(
            Path::new("the catalog"),
            format!("its receipt of run {run_id} has changed"),
        )
    };
    let receipt = Receipt {
        run_id,
        version: row.get(1)?,
        arrived_at: row.get(2)?,
        place: Place::decode(row.get_ref(3)?.as_blob()?).map_err(|_| changed())?,
        segment: SegmentId::read(row, 4)?,
        ..Receipt::default()
    };
    match receipt.place.checksum {
        Some(written) if written != receipt.checksum(&receipt.segment.name) => Err(changed()),
        _ => Ok(receipt),
    }
}

fn read_receipt(row: &Row<'_>) -> Result<Receipt> {
    Ok(Receipt {
        records: row.get(7)?,
        quiet_since: row.get(8)?,
        has_payloads: row.get(9)?,
        owes_cold: row.get(10)?,
        residue: Residue::decode(row.get_ref(11)?.as_blob()?).map_err(unconvertible)?,
        ..read_place(row)?
    })
}

pub(crate) fn receipt(
    catalog: &Connection,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Option<Receipt>> {
    let sql = [SELECT, " WHERE receipts.tenant = ? AND run_id = ?"].concat();
    optional(catalog, &sql, (tenant.as_str(), run_id.0), read_receipt)
}

pub(crate) fn receipts_in(catalog: &Connection, segment: &SegmentId) -> Result<Vec<Receipt>> {
    select(
        catalog,
        &format!("{SELECT} WHERE segment = ?"),
        [segment.id],
        read_receipt,
    )
}

/// Up to two runs in the range, wherever they are.
pub(crate) fn runs_in(
    catalog: &Connection,
    tenant: &Tenant,
    range: &RangeInclusive<RunId>,
) -> Result<Vec<RunId>> {
    let each = ["receipts", "pending", "gone", "cold", "erasures"].map(|table| {
        format!("SELECT run_id FROM {table} WHERE tenant = ?1 AND run_id BETWEEN ?2 AND ?3")
    });
    select(
        catalog,
        &(each.join(" UNION ") + " ORDER BY 1 LIMIT 2"),
        (tenant.as_str(), range.start().0, range.end().0),
        |row| row.get(0).map(RunId),
    )
}

const SEGMENTS: &str =
    "SELECT segment, tier, name, runs, (SELECT count(*) FROM superseded WHERE superseded.segment = segments.segment),
                        records, bytes, oldest, unjudged FROM segments WHERE tenant = ?";

fn read_segment(row: &Row<'_>) -> Result<Segment> {
    let (id, volume) = (
        SegmentId::read(row, 0)?,
        Volume {
            records: row.get(5)?,
            bytes: row.get(6)?,
        },
    );
    Ok(Segment {
        id,
        runs: row.get(3)?,
        superseded_runs: row.get(4)?,
        volume,
        oldest: Time(row.get(7)?),
        unjudged: row.get(8)?,
    })
}

/// Those that the hot tables read.
pub(crate) fn all(catalog: &Connection, tenant: &Tenant) -> Result<Vec<Segment>> {
    select(
        catalog,
        &format!("{SEGMENTS} AND tier IN ('hot', 'pinned') ORDER BY segment"),
        [tenant.as_str()],
        read_segment,
    )
}

/// The cold ones that hold something which had arrived by then.
pub(crate) fn cold(catalog: &Connection, tenant: &Tenant, by: Time) -> Result<Vec<Segment>> {
    select(
        catalog,
        &format!("{SEGMENTS} AND tier = 'cold' AND oldest <= ? ORDER BY segment"),
        (tenant.as_str(), by.0),
        read_segment,
    )
}

/// Those that hold an erased run, or an earlier version's copy of what has since been let go.
pub(crate) fn to_purge(catalog: &Connection, tenant: &Tenant) -> Result<Vec<i64>> {
    let sql = "SELECT segment FROM erasures CROSS JOIN receipts
               WHERE erasures.tenant = ?1 AND receipts.tenant = ?1 AND receipts.run_id = erasures.run_id
               UNION SELECT superseded.segment FROM superseded JOIN segments USING (segment)
               LEFT JOIN receipts ON receipts.tenant = ?1 AND receipts.run_id = superseded.run_id
               WHERE segments.tenant = ?1 AND (has_payloads IS NULL OR bytes > 0 AND NOT has_payloads)";
    select(catalog, sql, [tenant.as_str()], |row| row.get(0))
}

/// Those with a run that waits for the cold tier.
pub(crate) fn owing(catalog: &Connection, tenant: &Tenant) -> Result<Vec<SegmentId>> {
    let sql = "SELECT segment, tier, name FROM segments WHERE segment IN
               (SELECT segment FROM receipts INDEXED BY receipts_owing WHERE tenant = ? AND owes_cold) ORDER BY segment";
    select(catalog, sql, [tenant.as_str()], |row| {
        SegmentId::read(row, 0)
    })
}

pub(crate) fn runs_owing(catalog: &Connection, tenant: &Tenant) -> Result<usize> {
    let sql =
        "SELECT count(*) FROM receipts INDEXED BY receipts_owing WHERE tenant = ? AND owes_cold";
    one(catalog, sql, [tenant.as_str()], |row| row.get(0))
}

pub(crate) fn forget_payloads(catalog: &Connection, segment: &SegmentId) -> Result<()> {
    execute(
        catalog,
        "UPDATE receipts SET has_payloads = false WHERE segment = ?",
        [segment.id],
    )?;
    execute(
        catalog,
        "UPDATE segments SET bytes = 0 WHERE segment = ?",
        [segment.id],
    )
}

fn read_file(row: &Row<'_>) -> Result<TableFile> {
    Ok(TableFile {
        table: row.get(0)?,
        size: row.get(1)?,
        checksum: row.get(2)?,
    })
}

pub(crate) fn files(catalog: &Connection, segment: &SegmentId) -> Result<Vec<TableFile>> {
    select(
        catalog,
        "SELECT table_name, size, checksum FROM files WHERE segment = ?",
        [segment.id],
        read_file,
    )
}

/// Those of [`all`], by each segment's number.
pub(crate) fn all_files(
    catalog: &Connection,
    tenant: &Tenant,
) -> Result<HashMap<i64, Vec<TableFile>>> {
    let sql = "SELECT table_name, size, checksum, segment FROM segments JOIN files USING (segment)
               WHERE tenant = ? AND tier IN ('hot', 'pinned')";
    let mut files = HashMap::<_, Vec<_>>::default();
    each(catalog, sql, [tenant.as_str()], |row| {
        files.entry(row.get(3)?).or_default().push(read_file(row)?);
        Ok(true)
    })?;
    Ok(files)
}

pub(crate) fn superseded_in(
    catalog: &Connection,
    segment: &SegmentId,
) -> Result<Vec<(RunId, i64)>> {
    let sql = "SELECT run_id, version FROM superseded WHERE segment = ?";
    select(catalog, sql, [segment.id], |row| {
        Ok((RunId(row.get(0)?), row.get(1)?))
    })
}

/// Whether a run was interrupted in this thread, or with `None` in any.
pub(crate) fn has_interrupt(
    catalog: &Connection,
    tenant: &Tenant,
    thread: Option<i64>,
) -> Result<bool> {
    let range = thread.map_or((i64::MIN, i64::MAX), |thread| (thread, thread));
    let sql =
        "SELECT 1 FROM interrupted_threads WHERE tenant = ? AND thread BETWEEN ? AND ? LIMIT 1";
    exists(catalog, sql, (tenant.as_str(), range.0, range.1))
}

/// A segment that has been written and that the catalog does not name yet.
#[derive(Default)]
pub(crate) struct NewSegment {
    pub(crate) id: SegmentId,
    pub(crate) volume: Volume,
    pub(crate) files: Vec<TableFile>,
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) interrupted_threads: Vec<(RunId, i64)>,
}

/// Names the segment and its files, and returns its number.
pub(super) fn add(catalog: &Connection, tenant: &Tenant, new: &NewSegment) -> Result<i64> {
    let oldest = new.receipts.iter().map(|it| it.arrived_at).min();
    let unjudged = new
        .receipts
        .iter()
        .filter(|it| it.quiet_since.is_some())
        .count();
    let row = (
        tenant.as_str(),
        new.id.tier.as_str(),
        &new.id.name,
        new.receipts.len(),
        new.volume.records,
        new.volume.bytes,
        oldest,
        unjudged,
    );
    let sql = "INSERT INTO segments (tenant, tier, name, runs, records, bytes, oldest, unjudged)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING segment";
    let segment = one(catalog, sql, row, |row| row.get(0))?;
    for file in &new.files {
        execute(
            catalog,
            "INSERT INTO files VALUES (?, ?, ?, ?)",
            (segment, &file.table, file.size, file.checksum),
        )?;
    }
    Ok(segment)
}

pub(crate) fn publish(catalog: &Connection, tenant: &Tenant, new: &NewSegment) -> Result<()> {
    let (segment, tenant) = (add(catalog, tenant, new)?, tenant.as_str());
    // In key order, so that each page of the index is visited once.
    let mut receipts: Vec<_> = new.receipts.iter().collect();
    receipts.sort_unstable_by_key(|receipt| receipt.run_id);
    let sql = "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, run_id) DO UPDATE
               SET version = excluded.version, arrived_at = excluded.arrived_at, records = excluded.records,
                   segment = excluded.segment, place = excluded.place, quiet_since = excluded.quiet_since,
                   has_payloads = excluded.has_payloads, owes_cold = excluded.owes_cold, residue = excluded.residue";
    for it in receipts {
        let (place, residue) = (it.stored_place(&new.id), it.residue.encode_to_vec());
        let row = (
            tenant,
            it.run_id.0,
            it.version,
            it.arrived_at,
            it.records,
            segment,
            place,
            it.quiet_since,
            it.has_payloads,
            it.owes_cold,
            residue,
        );
        execute(catalog, sql, row)?;
    }
    let sql = "INSERT INTO interrupted_threads VALUES (?, ?, ?) ON CONFLICT (tenant, run_id) DO UPDATE SET thread = excluded.thread";
    new.interrupted_threads
        .iter()
        .try_for_each(|(run_id, thread)| execute(catalog, sql, (tenant, run_id.0, thread)))
}

/// Fails unless `earlier` is still the run's current version, so that two settles of one run cannot both count.
pub(crate) fn supersede(catalog: &Connection, tenant: &Tenant, earlier: &Receipt) -> Result<()> {
    let sql = "INSERT INTO superseded SELECT segment, run_id, version FROM receipts
               WHERE tenant = ? AND run_id = ? AND version = ? RETURNING version";
    one(
        catalog,
        sql,
        (tenant.as_str(), earlier.run_id.0, earlier.version),
        |_| Ok(()),
    )
}

pub(crate) fn remove(catalog: &Connection, segment: &SegmentId) -> Result<()> {
    ["segments", "files", "superseded"]
        .iter()
        .try_for_each(|table| {
            execute(
                catalog,
                &format!("DELETE FROM {table} WHERE segment = ?"),
                [segment.id],
            )
        })
}
