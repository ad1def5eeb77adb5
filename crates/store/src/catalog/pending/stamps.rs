//! Tells cheaply whether anything has changed that a run's next version is built from.

use std::hash::{DefaultHasher, Hash, Hasher};

use rusqlite::types::ValueRef;
use untaken_model::{RunId, Tenant};

use crate::catalog::sql::Transaction;
use crate::error::Result;

/// For each id that has pending chunks, a hash of those and of what is stored under the id. The
/// hashes mean nothing outside this process.
///
/// A batch's number is never used again, so the count and the sum stand for the chunks. A stored
/// run's rows change only when the run moves to another segment.
pub(crate) fn stamps(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<(RunId, u64)>> {
    let sql = "
        SELECT chunks.run_id AS run_id, chunk_count, batch_sum,
               receipts.segment, receipts.has_payloads, receipts.residue,
               gone.version, gone.fate, gone.is_cold, gone.residue AS gone_residue,
               erasures.run_id AS erased_id
        FROM (SELECT run_id, count(*) AS chunk_count, CAST(sum(batch) AS BIGINT) AS batch_sum
              FROM pending WHERE tenant = ?1 GROUP BY run_id) AS chunks
        LEFT JOIN receipts ON receipts.tenant = ?1 AND receipts.run_id = chunks.run_id
        LEFT JOIN gone ON gone.tenant = ?1 AND gone.run_id = chunks.run_id
        LEFT JOIN erasures ON erasures.tenant = ?1 AND erasures.run_id = chunks.run_id";
    tx.rows(sql, &[tenant], |row| {
        let mut hasher = DefaultHasher::new();
        for (index, cell) in row.all_cells()?.into_iter().enumerate() {
            match cell {
                ValueRef::Null => {}
                ValueRef::Integer(integer) => (index, integer).hash(&mut hasher),
                ValueRef::Real(number) => (index, number.to_bits()).hash(&mut hasher),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => (index, bytes).hash(&mut hasher),
            }
        }
        Ok((row.get("run_id")?, hasher.finish()))
    })
}
