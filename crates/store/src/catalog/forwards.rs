//! The table `forwards`: the queue of runs whose spans are still to be sent to another backend.

use foldhash::HashSet;
use untaken_model::{RunId, SpanId, Tenant};

use super::sql::Transaction;
use crate::error::Result;

pub(crate) struct QueuedRun {
    pub(crate) run_id: RunId,
    pub(crate) version: i64,
    /// The spans that an earlier version had, and that have therefore been sent.
    pub(crate) already_sent: HashSet<SpanId>,
}

/// If the run is queued already, it keeps the shorter list of spans that it was first queued with.
pub(crate) fn enqueue(tx: &dyn Transaction, tenant: &Tenant, run: &QueuedRun) -> Result<()> {
    let sql = "INSERT INTO forwards VALUES (?, ?, ?, ?)
               ON CONFLICT (tenant, run_id) DO UPDATE SET version = excluded.version";
    let already_sent: Vec<u8> = run
        .already_sent
        .iter()
        .flat_map(|span_id| span_id.0)
        .collect();
    tx.execute(sql, &[tenant, &run.run_id, &run.version, &already_sent])
}

pub(crate) fn peek(tx: &dyn Transaction, tenant: &Tenant, limit: usize) -> Result<Vec<QueuedRun>> {
    let sql = "SELECT run_id, version, sent FROM forwards WHERE tenant = ? LIMIT ?";
    tx.rows(sql, &[tenant, &limit], |row| {
        let (span_ids, _) = row.bytes("sent")?.as_chunks();
        Ok(QueuedRun {
            run_id: row.get("run_id")?,
            version: row.get("version")?,
            already_sent: span_ids.iter().copied().map(SpanId).collect(),
        })
    })
}

/// Leaves the run in the queue if it has got a newer version since it was read.
pub(crate) fn dequeue(tx: &dyn Transaction, tenant: &Tenant, run: &QueuedRun) -> Result<()> {
    tx.execute(
        "DELETE FROM forwards WHERE tenant = ? AND run_id = ? AND version = ?",
        &[tenant, &run.run_id, &run.version],
    )
}

pub(crate) fn count(tx: &dyn Transaction, tenant: &Tenant) -> Result<u64> {
    tx.value("SELECT count(*) FROM forwards WHERE tenant = ?", &[tenant])
}
