//! The tables `batches` and `pending`: records that have been appended and have not settled yet.

mod stamps;

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use untaken_model::{RunId, Tenant, Time};

pub(crate) use self::stamps::stamps;
use super::bulk_insert::BulkInsert;
use super::run_index::RunLocation;
use super::sql::{Row, Transaction};
use super::volume::Volume;
use crate::error::Result;
use crate::objects::ByteRange;

/// One run's records in one batch object.
#[derive(Clone)]
pub(crate) struct PendingChunk {
    pub(crate) run_id: RunId,
    pub(crate) batch_number: i64,
    pub(crate) batch_name: String,
    pub(crate) arrived_at: Time,
    /// Set if the chunk is a small addition to a large run, which need not settle before this time.
    pub(crate) deferred_until: Option<Time>,
    /// Where the chunk's block is in the batch object.
    pub(crate) block: ByteRange,
    pub(crate) summary: ChunkSummary,
}

/// What can be known about a chunk's records without opening its batch.
#[derive(Clone, Copy)]
pub(crate) struct ChunkSummary {
    pub(crate) volume: Volume,
    pub(crate) has_root_span: bool,
    /// False only if none of the records is a framework's pause for an approval.
    pub(crate) may_be_interrupted: bool,
}

/// All the pending chunks of one run, in the order of their batches. There is at least one.
pub(crate) struct PendingRun {
    pub(crate) run_id: RunId,
    pub(crate) chunks: Vec<PendingChunk>,
}

impl PendingRun {
    /// A deferred chunk may be in a later batch than one that arrived after it.
    pub(crate) fn last_arrival(&self) -> Time {
        let arrivals = self.chunks.iter().map(|chunk| chunk.arrived_at);
        arrivals.fold(self.chunks[0].arrived_at, Time::max)
    }

    /// The chunks that have not been deferred, oldest first.
    pub(crate) fn fresh_chunks(&self) -> impl Iterator<Item = &PendingChunk> {
        let chunks = self.chunks.iter();
        chunks.filter(|chunk| chunk.deferred_until.is_none())
    }

    pub(crate) fn deferred_until(&self) -> Option<Time> {
        let chunks = self.chunks.iter();
        chunks.filter_map(|chunk| chunk.deferred_until).min()
    }

    pub(crate) fn has_root_span(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.summary.has_root_span)
    }

    pub(crate) fn volume(&self) -> Volume {
        self.chunks.iter().map(|chunk| chunk.summary.volume).sum()
    }
}

const SELECT_CHUNKS: &str = "
    SELECT run_id, batch, name, arrived_at, block_offset, block_length, records, bytes, has_root,
           may_be_interrupted, deferred_until
    FROM pending JOIN batches USING (batch)";

fn read_chunk(row: &Row<'_>) -> Result<PendingChunk> {
    Ok(PendingChunk {
        run_id: row.get("run_id")?,
        batch_number: row.get("batch")?,
        batch_name: row.get("name")?,
        arrived_at: row.get("arrived_at")?,
        deferred_until: row.get("deferred_until")?,
        block: ByteRange {
            offset: row.get("block_offset")?,
            length: row.get("block_length")?,
        },
        summary: ChunkSummary {
            volume: Volume {
                records: row.get("records")?,
                bytes: row.get("bytes")?,
            },
            has_root_span: row.get("has_root")?,
            may_be_interrupted: row.get("may_be_interrupted")?,
        },
    })
}

pub(crate) fn chunks_of_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Vec<PendingChunk>> {
    let sql =
        format!("{SELECT_CHUNKS} WHERE tenant = ? AND run_id = ? ORDER BY batch, block_offset");
    tx.rows(&sql, &[tenant, &run_id], read_chunk)
}

pub(crate) fn has_chunks(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM pending WHERE tenant = ? AND run_id = ? LIMIT 1",
        &[tenant, &run_id],
    )
}

/// A run counts as finished if its root span is pending, or if it has settled before: these records are
/// then a note or a late span.
const SELECT_FINISHED: &str = "
    SELECT run_id FROM pending JOIN batches USING (batch) WHERE tenant = ?1 AND arrived_at <= ?2
    AND (has_root OR EXISTS (SELECT 1 FROM receipts WHERE receipts.tenant = ?1 AND receipts.run_id = pending.run_id))";

pub(crate) fn has_finished_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    arrived_by: Time,
) -> Result<bool> {
    tx.exists(
        &format!("{SELECT_FINISHED} LIMIT 1"),
        &[tenant, &arrived_by],
    )
}

pub(crate) fn finished_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    arrived_by: Time,
) -> Result<HashSet<RunId>> {
    let run_ids = tx.values(SELECT_FINISHED, &[tenant, &arrived_by])?;
    Ok(run_ids.into_iter().collect())
}

/// Every run that has pending chunks, in order of first arrival.
pub(crate) fn runs(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<PendingRun>> {
    let sql = format!("{SELECT_CHUNKS} WHERE tenant = ? ORDER BY run_id, batch, block_offset");
    Ok(group_by_run(tx.rows(&sql, &[tenant], read_chunk)?))
}

/// Like [`runs`], for the ids in this range.
pub(crate) fn runs_in_range(
    tx: &dyn Transaction,
    tenant: &Tenant,
    range: &RangeInclusive<RunId>,
) -> Result<Vec<PendingRun>> {
    let sql = format!(
        "{SELECT_CHUNKS} WHERE tenant = ? AND run_id BETWEEN ? AND ?
         ORDER BY run_id, batch, block_offset"
    );
    let chunks = tx.rows(&sql, &[tenant, range.start(), range.end()], read_chunk)?;
    Ok(group_by_run(chunks))
}

/// Like [`runs`], for these ids. None may be given twice.
pub(crate) fn runs_with_ids(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<PendingRun>> {
    let sql = format!(
        "{SELECT_CHUNKS} WHERE tenant = ? AND run_id IN (LIST) ORDER BY run_id, batch, block_offset"
    );
    let chunks = tx.rows_for_list(&sql, tenant, run_ids, read_chunk)?;
    Ok(group_by_run(chunks))
}

/// Each run's chunks are together, and in order.
fn group_by_run(chunks: Vec<PendingChunk>) -> Vec<PendingRun> {
    let mut runs: Vec<PendingRun> = Vec::new();
    for chunk in chunks {
        match runs.last_mut() {
            Some(run) if run.run_id == chunk.run_id => run.chunks.push(chunk),
            _ => runs.push(PendingRun {
                run_id: chunk.run_id,
                chunks: vec![chunk],
            }),
        }
    }
    runs.sort_by_key(|run| (run.chunks[0].batch_number, run.chunks[0].block.offset));
    runs
}

/// When the tenant's oldest pending record arrived. A deferred record counts as arriving when its
/// time is up, and not at all before.
pub(crate) fn oldest_arrival(
    tx: &dyn Transaction,
    tenant: &Tenant,
    now: Time,
) -> Result<Option<Time>> {
    let sql = "SELECT min(coalesce(deferred_until, arrived_at)) FROM batches
               WHERE batch IN (SELECT batch FROM pending WHERE tenant = ?)
                 AND (deferred_until IS NULL OR deferred_until <= ?)";
    tx.value(sql, &[tenant, &now])
}

const SELECT_VOLUME: &str = "
    SELECT CAST(coalesce(sum(records), 0) AS BIGINT) AS records,
           CAST(coalesce(sum(bytes), 0) AS BIGINT) AS bytes
    FROM pending";

fn read_volume(row: &Row<'_>) -> Result<Volume> {
    Ok(Volume {
        records: row.get("records")?,
        bytes: row.get("bytes")?,
    })
}

/// How much is pending, for all tenants together.
pub(crate) fn total_volume(tx: &dyn Transaction) -> Result<Volume> {
    tx.row(SELECT_VOLUME, &[], read_volume)
}

/// How much of that is deferred.
pub(crate) fn deferred_volume(tx: &dyn Transaction) -> Result<Volume> {
    let sql =
        format!("{SELECT_VOLUME} JOIN batches USING (batch) WHERE deferred_until IS NOT NULL");
    tx.row(&sql, &[], read_volume)
}

/// An upper bound on the size of a run: its settled and its pending records together.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunSize {
    /// Counting each repeated message history in full.
    pub(crate) volume: Volume,
    /// Counting the repeated histories of the settled records once, as they are stored.
    pub(crate) stored_bytes: u64,
}

/// A run that has no records is left out. No id may be given twice.
pub(crate) fn run_sizes(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashMap<RunId, RunSize>> {
    // One statement, since this runs for every run of every request.
    let sql = "
        SELECT run_id, records, bytes AS pending_bytes, NULL AS place
        FROM pending WHERE tenant = ?1 AND run_id = ITEM
        UNION ALL
        SELECT run_id, records, 0, CASE WHEN has_payloads THEN place END
        FROM receipts WHERE tenant = ?1 AND run_id = ITEM";
    let mut sizes: HashMap<RunId, RunSize> = HashMap::default();
    tx.rows_for_each(sql, &[tenant], run_ids, |row| {
        let size = sizes.entry(row.get("run_id")?).or_default();
        let settled = RunLocation::parse(row.bytes("place")?)?;
        let pending_bytes: u64 = row.get("pending_bytes")?;
        size.volume += Volume {
            records: row.get("records")?,
            bytes: settled.expanded_bytes + pending_bytes,
        };
        size.stored_bytes += settled.payload_length.min(settled.expanded_bytes) + pending_bytes;
        Ok(())
    })?;
    Ok(sizes)
}

pub(crate) fn any_may_be_interrupted(tx: &dyn Transaction, tenant: &Tenant) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM pending WHERE tenant = ? AND may_be_interrupted LIMIT 1",
        &[tenant],
    )
}

/// Returns the batch's number.
pub(crate) fn insert_batch(tx: &dyn Transaction, name: &str, arrived_at: Time) -> Result<i64> {
    tx.value(
        "INSERT INTO batches (name, arrived_at) VALUES (?, ?) RETURNING batch",
        &[&name, &arrived_at],
    )
}

/// Like [`insert_batch`], for records that arrived earlier and are deferred.
pub(crate) fn insert_deferred_batch(
    tx: &dyn Transaction,
    name: &str,
    arrived_at: Time,
    deferred_until: Time,
) -> Result<i64> {
    tx.value(
        "INSERT INTO batches (name, arrived_at, deferred_until) VALUES (?, ?, ?) RETURNING batch",
        &[&name, &arrived_at, &deferred_until],
    )
}

/// A chunk that is in a batch object, and that the catalog does not list yet.
pub(crate) struct UnlistedChunk<'a> {
    pub(crate) tenant: &'a Tenant,
    pub(crate) run_id: RunId,
    pub(crate) block: ByteRange,
    pub(crate) summary: ChunkSummary,
}

pub(crate) fn insert_chunks(
    tx: &dyn Transaction,
    batch_number: i64,
    chunks: &[UnlistedChunk<'_>],
) -> Result<()> {
    let mut insert = BulkInsert::new(tx, "INSERT INTO pending VALUES (ROWS)");
    for chunk in chunks {
        insert.add(&[
            chunk.tenant,
            &chunk.run_id,
            &batch_number,
            &chunk.block.offset,
            &chunk.block.length,
            &chunk.summary.volume.records,
            &chunk.summary.volume.bytes,
            &chunk.summary.has_root_span,
            &chunk.summary.may_be_interrupted,
        ])?;
    }
    insert.finish()
}

/// Returns false if the chunk had been deleted already.
pub(crate) fn delete_chunk(
    tx: &dyn Transaction,
    tenant: &Tenant,
    chunk: &PendingChunk,
) -> Result<bool> {
    let sql =
        "DELETE FROM pending WHERE tenant = ? AND run_id = ? AND batch = ? AND block_offset = ?
               RETURNING batch";
    tx.exists(
        sql,
        &[
            tenant,
            &chunk.run_id,
            &chunk.batch_number,
            &chunk.block.offset,
        ],
    )
}

/// Deletes the chunks of these runs, which must all have been listed at the same moment. Returns false
/// if some had been deleted already.
pub(crate) fn delete_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    runs: &[&PendingRun],
) -> Result<bool> {
    // Batches are numbered in the order of their commits, so chunks that have come since have higher
    // numbers than any of these.
    let chunks = runs.iter().flat_map(|run| &run.chunks);
    let last_batch = chunks.clone().map(|chunk| chunk.batch_number).max();
    let run_ids: Vec<RunId> = runs.iter().map(|run| run.run_id).collect();
    let sql =
        "DELETE FROM pending WHERE tenant = ? AND batch <= ? AND run_id IN (LIST) RETURNING batch";
    let deleted =
        tx.rows_for_params_and_list(sql, &[tenant, &last_batch], &run_ids, |_row| Ok(()))?;
    Ok(deleted.len() == chunks.count())
}

/// Deletes the batches that have no pending chunk left, and returns the names of their objects.
pub(crate) fn delete_empty_batches(tx: &dyn Transaction) -> Result<Vec<String>> {
    tx.values("DELETE FROM batches WHERE batch NOT IN (SELECT DISTINCT batch FROM pending) RETURNING name", &[])
}
