//! The catalog's rows for what has settled.

use std::ops::RangeInclusive;

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Row};
use untaken_model::{RunId, Tenant};

use super::{Chunk, Sql, unconvertible};
use crate::Volume;

#[derive(Clone, Default)]
pub(crate) struct SegmentId {
    pub(crate) id: i64,
    pub(crate) name: String,
}

pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    pub(crate) runs: u64,
    pub(crate) superseded_runs: u64,
    pub(crate) volume: Volume,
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
    /// When its first record arrived, which is what retention counts from.
    pub(crate) arrived_at: i64,
    pub(crate) records: u64,
    pub(crate) segment: SegmentId,
    pub(crate) place: Place,
}

impl Receipt {
    /// The receipt that settling these chunks of one run will make, less its place.
    pub(crate) fn next(chunks: &[Chunk], earlier: Option<&Self>) -> Self {
        let (version, arrived_at) = earlier.map_or((0, chunks[0].arrived_at), |it| (it.version, it.arrived_at));
        Self { run_id: chunks[0].run_id, version: version + 1, arrived_at, ..Self::default() }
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
}

const SELECT: &str = "SELECT run_id, version, arrived_at, receipts.records, segment, name, place FROM receipts JOIN segments USING (segment)";

fn read_receipt(row: &Row<'_>) -> Sql<Receipt> {
    Ok(Receipt {
        run_id: RunId(row.get(0)?),
        version: row.get(1)?,
        arrived_at: row.get(2)?,
        records: row.get(3)?,
        segment: SegmentId { id: row.get(4)?, name: row.get(5)? },
        place: Place::decode(row.get_ref(6)?.as_blob()?).map_err(unconvertible)?,
    })
}

pub(crate) fn receipt(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Sql<Option<Receipt>> {
    let sql = [SELECT, " WHERE receipts.tenant = ? AND run_id = ?"].concat();
    catalog.prepare_cached(&sql)?.query_row((tenant.as_str(), run_id.0), read_receipt).optional()
}

pub(crate) fn receipts_in(catalog: &Connection, segment: &SegmentId) -> Sql<Vec<Receipt>> {
    catalog.prepare_cached(&format!("{SELECT} WHERE segment = ?"))?.query_map([segment.id], read_receipt)?.collect()
}

/// Up to two runs in the range, settled or not.
pub(crate) fn runs_in(catalog: &Connection, tenant: &Tenant, range: &RangeInclusive<RunId>) -> Sql<Vec<RunId>> {
    let sql = "SELECT run_id FROM receipts WHERE tenant = ?1 AND run_id BETWEEN ?2 AND ?3
               UNION SELECT run_id FROM pending WHERE tenant = ?1 AND run_id BETWEEN ?2 AND ?3 ORDER BY 1 LIMIT 2";
    catalog
        .prepare_cached(sql)?
        .query_map((tenant.as_str(), range.start().0, range.end().0), |row| row.get(0).map(RunId))?
        .collect()
}

pub(crate) fn all(catalog: &Connection, tenant: &Tenant) -> Sql<Vec<Segment>> {
    let sql = "SELECT segment, name, runs, (SELECT count(*) FROM superseded WHERE superseded.segment = segments.segment), records, bytes
               FROM segments WHERE tenant = ? ORDER BY segment";
    let segment = |row: &Row<'_>| {
        let (id, volume) =
            (SegmentId { id: row.get(0)?, name: row.get(1)? }, Volume { records: row.get(4)?, bytes: row.get(5)? });
        Ok(Segment { id, runs: row.get(2)?, superseded_runs: row.get(3)?, volume })
    };
    catalog.prepare_cached(sql)?.query_map([tenant.as_str()], segment)?.collect()
}

pub(crate) fn files(catalog: &Connection, segment: &SegmentId) -> Sql<Vec<TableFile>> {
    let file = |row: &Row<'_>| Ok(TableFile { table: row.get(0)?, size: row.get(1)?, checksum: row.get(2)? });
    catalog
        .prepare_cached("SELECT table_name, size, checksum FROM files WHERE segment = ?")?
        .query_map([segment.id], file)?
        .collect()
}

pub(crate) fn superseded_in(catalog: &Connection, segment: &SegmentId) -> Sql<Vec<(RunId, i64)>> {
    let mut select = catalog.prepare_cached("SELECT run_id, version FROM superseded WHERE segment = ?")?;
    select.query_map([segment.id], |row| Ok((RunId(row.get(0)?), row.get(1)?)))?.collect()
}

/// Whether a run was interrupted in this thread, or with `None` in any.
pub(crate) fn has_interrupt(catalog: &Connection, tenant: &Tenant, thread: Option<i64>) -> Sql<bool> {
    let range = thread.map_or((i64::MIN, i64::MAX), |thread| (thread, thread));
    let sql = "SELECT 1 FROM interrupted_threads WHERE tenant = ? AND thread BETWEEN ? AND ?";
    catalog.prepare_cached(sql)?.exists((tenant.as_str(), range.0, range.1))
}

/// A segment that has been written and that the catalog does not name yet.
#[derive(Default)]
pub(crate) struct NewSegment {
    pub(crate) name: String,
    pub(crate) volume: Volume,
    pub(crate) files: Vec<TableFile>,
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) interrupted_threads: Vec<i64>,
}

pub(crate) fn publish(catalog: &Connection, tenant: &Tenant, new: &NewSegment) -> Sql<()> {
    let tenant = tenant.as_str();
    let row = (tenant, &new.name, new.receipts.len(), new.volume.records, new.volume.bytes);
    let segment = catalog
        .prepare_cached("INSERT INTO segments (tenant, name, runs, records, bytes) VALUES (?, ?, ?, ?, ?)")?
        .insert(row)?;
    for file in &new.files {
        catalog
            .prepare_cached("INSERT INTO files VALUES (?, ?, ?, ?)")?
            .execute((segment, &file.table, file.size, file.checksum))?;
    }
    // In key order, so that each page of the index is visited once.
    let mut receipts: Vec<_> = new.receipts.iter().collect();
    receipts.sort_unstable_by_key(|receipt| receipt.run_id);
    let mut insert = catalog.prepare_cached("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for it in receipts {
        insert.execute((
            tenant,
            it.run_id.0,
            it.version,
            it.arrived_at,
            it.records,
            segment,
            it.place.encode_to_vec(),
        ))?;
    }
    let mut insert = catalog.prepare_cached("INSERT OR IGNORE INTO interrupted_threads VALUES (?, ?)")?;
    new.interrupted_threads.iter().try_for_each(|thread| insert.execute((tenant, thread)).map(drop))
}

/// Fails unless `earlier` is still the run's current version, so that two settles of one run cannot both count.
pub(crate) fn supersede(catalog: &Connection, tenant: &Tenant, earlier: &Receipt) -> Sql<()> {
    let sql = "INSERT INTO superseded SELECT segment, run_id, version FROM receipts WHERE tenant = ? AND run_id = ? AND version = ?";
    match catalog.prepare_cached(sql)?.execute((tenant.as_str(), earlier.run_id.0, earlier.version))? {
        1 => Ok(()),
        changed => Err(rusqlite::Error::StatementChangedRows(changed)),
    }
}

pub(crate) fn remove(catalog: &Connection, segment: &SegmentId) -> Sql<()> {
    ["segments", "files", "superseded"].iter().try_for_each(|table| {
        catalog.prepare_cached(&format!("DELETE FROM {table} WHERE segment = ?"))?.execute([segment.id]).map(drop)
    })
}
