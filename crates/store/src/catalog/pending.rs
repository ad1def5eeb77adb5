//! The catalog's rows for what has been appended and has not settled.

use prost::Message;
use untaken_model::{RunId, Tenant, Time};

use super::segments::Place;
use super::{Connection, Row, each, execute, exists, one, select, unconvertible};
use crate::Volume;
use crate::archive::Extent;
use crate::error::Result;

/// One run's records in one batch.
#[derive(Clone, Default)]
pub(crate) struct Chunk {
    pub(crate) run_id: RunId,
    pub(crate) batch_id: i64,
    pub(crate) batch: String,
    pub(crate) arrived_at: i64,
    pub(crate) extent: Extent,
    pub(crate) volume: Volume,
    pub(crate) has_root: bool,
    pub(crate) may_be_interrupted: bool,
}

const SELECT: &str =
    "SELECT run_id, batch, name, arrived_at, block_offset, block_length, records, bytes, has_root, may_be_interrupted
                      FROM pending JOIN batches USING (batch) WHERE tenant = ?";

fn chunk(row: &Row<'_>) -> Result<Chunk> {
    Ok(Chunk {
        run_id: RunId(row.get(0)?),
        batch_id: row.get(1)?,
        batch: row.get(2)?,
        arrived_at: row.get(3)?,
        extent: Extent {
            offset: row.get(4)?,
            length: row.get(5)?,
        },
        volume: Volume {
            records: row.get(6)?,
            bytes: row.get(7)?,
        },
        has_root: row.get(8)?,
        may_be_interrupted: row.get(9)?,
    })
}

pub(crate) fn of_run(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Vec<Chunk>> {
    select(
        catalog,
        &format!("{SELECT} AND run_id = ? ORDER BY batch, block_offset"),
        (tenant.as_str(), run_id.0),
        chunk,
    )
}

/// Each run's chunks, with the runs in the order that they first arrived.
pub(crate) fn by_run(catalog: &Connection, tenant: &Tenant) -> Result<Vec<Vec<Chunk>>> {
    let sql = format!("{SELECT} ORDER BY run_id, batch, block_offset");
    let mut runs: Vec<Vec<Chunk>> = Vec::new();
    for chunk in select(catalog, &sql, [tenant.as_str()], chunk)? {
        match runs.last_mut().filter(|run| run[0].run_id == chunk.run_id) {
            Some(run) => run.push(chunk),
            None => runs.push(vec![chunk]),
        }
    }
    runs.sort_by_key(|run| (run[0].batch_id, run[0].extent.offset));
    Ok(runs)
}

pub(crate) fn volume(catalog: &Connection) -> Result<Volume> {
    let sql = "SELECT CAST(coalesce(sum(records), 0) AS BIGINT), CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM pending";
    one(catalog, sql, (), |row| {
        Ok(Volume {
            records: row.get(0)?,
            bytes: row.get(1)?,
        })
    })
}

/// How large a run is at most, settled or not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    /// With each repeated history in full.
    pub(crate) volume: Volume,
    /// With those of its settled part counted once.
    pub(crate) stored_bytes: u64,
}

pub(crate) fn so_far(catalog: &Connection, tenant: &Tenant, run_id: RunId) -> Result<Size> {
    let sql = "SELECT records, bytes, NULL FROM pending WHERE tenant = ?1 AND run_id = ?2
        UNION ALL SELECT records, 0, CASE WHEN has_payloads THEN place END FROM receipts WHERE tenant = ?1 AND run_id = ?2";
    let mut size = Size::default();
    each(catalog, sql, (tenant.as_str(), run_id.0), |row| {
        let place = Place::decode(row.get_ref(2)?.as_blob_or_null()?.unwrap_or_default())
            .map_err(unconvertible)?;
        let pending_bytes: u64 = row.get(1)?;
        size.volume += Volume {
            records: row.get(0)?,
            bytes: place.size + pending_bytes,
        };
        size.stored_bytes += place.length.min(place.size) + pending_bytes;
        Ok(true)
    })?;
    Ok(size)
}

pub(crate) fn any_may_be_interrupted(catalog: &Connection, tenant: &Tenant) -> Result<bool> {
    exists(
        catalog,
        "SELECT 1 FROM pending WHERE tenant = ? AND may_be_interrupted LIMIT 1",
        [tenant.as_str()],
    )
}

pub(crate) fn add_batch(catalog: &Connection, name: &str, arrived_at: Time) -> Result<i64> {
    one(
        catalog,
        "INSERT INTO batches (name, arrived_at) VALUES (?, ?) RETURNING batch",
        (name, arrived_at.0),
        |row| row.get(0),
    )
}

pub(crate) fn add(
    catalog: &Connection,
    tenant: &Tenant,
    batch_id: i64,
    chunk: &Chunk,
) -> Result<()> {
    let Chunk {
        run_id,
        extent,
        volume,
        has_root,
        may_be_interrupted,
        ..
    } = chunk;
    let row = (
        tenant.as_str(),
        run_id.0,
        batch_id,
        extent.offset,
        extent.length,
        volume.records,
        volume.bytes,
        has_root,
        may_be_interrupted,
    );
    execute(
        catalog,
        "INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        row,
    )
}

pub(crate) fn remove(catalog: &Connection, tenant: &Tenant, chunk: &Chunk) -> Result<()> {
    let sql =
        "DELETE FROM pending WHERE tenant = ? AND run_id = ? AND batch = ? AND block_offset = ?";
    execute(
        catalog,
        sql,
        (
            tenant.as_str(),
            chunk.run_id.0,
            chunk.batch_id,
            chunk.extent.offset,
        ),
    )
}

/// Forgets the batches that have settled whole, and returns their names.
pub(crate) fn release_batches(catalog: &Connection) -> Result<Vec<String>> {
    let sql = "DELETE FROM batches WHERE batch NOT IN (SELECT DISTINCT batch FROM pending) RETURNING name";
    select(catalog, sql, (), |row| row.get(0))
}
