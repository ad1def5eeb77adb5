//! The table `conversation_writes`, in which a write is matched with those of other runs.

use untaken_findings::across_runs::repeated_write::{ConversationWrite, WriteVerdict};
use untaken_model::{ClosedSet, RunId, Tenant};

use super::bulk_insert::BulkInsert;
use super::sql::{Row, Transaction};
use crate::error::Result;

pub(crate) struct StoredWrite {
    pub(crate) write: ConversationWrite,
    pub(crate) verdict: WriteVerdict,
}

fn read_write(row: &Row<'_>) -> Result<StoredWrite> {
    let write = ConversationWrite {
        topic_hash: row.get("topic_hash")?,
        began_at: row.get("began_at")?,
        run_id: row.get("run_id")?,
        position: row.get("position")?,
        workflow: row.get("workflow")?,
        name: row.get("name")?,
        span_id: row.get("span_id")?,
        effect: row.member("effect")?,
        args_hash: row.get("args_hash")?,
        call_hash: row.get("call_hash")?,
        mutation_hash: row.get("mutation_hash")?,
        executed_at: row.get("executed_at")?,
        took_effect: row.get("took_effect")?,
        leaves_doubt: row.get("leaves_doubt")?,
        is_unchecked: row.get("is_unchecked")?,
    };
    Ok(StoredWrite {
        write,
        verdict: WriteVerdict {
            is_repeat: row.get("is_repeat")?,
            is_blind_retry: row.get("is_blind_retry")?,
        },
    })
}

pub(crate) fn insert(
    tx: &dyn Transaction,
    tenant: &Tenant,
    writes: &[ConversationWrite],
) -> Result<()> {
    let mut insert = BulkInsert::new(tx, "INSERT INTO conversation_writes VALUES (ROWS)");
    let verdict = WriteVerdict::default();
    for write in writes {
        insert.add(&[
            tenant,
            &write.run_id,
            &write.position,
            &write.topic_hash,
            &write.began_at,
            &write.workflow,
            &write.name,
            &write.span_id,
            &write.effect.as_str(),
            &write.args_hash,
            &write.call_hash,
            &write.mutation_hash,
            &write.executed_at,
            &write.took_effect,
            &write.leaves_doubt,
            &write.is_unchecked,
            &verdict.is_repeat,
            &verdict.is_blind_retry,
        ])?;
    }
    insert.finish()
}

/// Deletes the writes of these runs, and returns their topics.
pub(crate) fn take_of_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<i64>> {
    let sql = "DELETE FROM conversation_writes WHERE tenant = ? AND run_id IN (LIST) RETURNING topic_hash";
    tx.rows_for_list(sql, tenant, run_ids, |row| row.get("topic_hash"))
}

/// Those of these topics that have a write.
pub(crate) fn known_topics(
    tx: &dyn Transaction,
    tenant: &Tenant,
    topics: &[i64],
) -> Result<Vec<i64>> {
    let sql = "SELECT DISTINCT topic_hash FROM conversation_writes INDEXED BY conversation_writes_by_topic
               WHERE tenant = ? AND topic_hash IN (LIST)";
    tx.rows_for_list(sql, tenant, topics, |row| row.get("topic_hash"))
}

/// The first `limit` writes of each topic. Those of one topic are together, and in order.
pub(crate) fn first_of_topics(
    tx: &dyn Transaction,
    tenant: &Tenant,
    topics: &[i64],
    limit: usize,
) -> Result<Vec<StoredWrite>> {
    let sql = "SELECT * FROM conversation_writes INDEXED BY conversation_writes_by_topic
               WHERE tenant = ?1 AND topic_hash = ITEM ORDER BY began_at, run_id, position LIMIT ?2";
    tx.rows_for_each(sql, &[tenant, &limit], topics, read_write)
}

/// The run's calls of the tool on which a rule fires, in order.
pub(crate) fn flagged(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
    name: &str,
) -> Result<Vec<StoredWrite>> {
    let sql = "SELECT * FROM conversation_writes WHERE tenant = ? AND run_id = ? AND name = ?
               AND (is_repeat OR is_blind_retry) ORDER BY position";
    tx.rows(sql, &[tenant, &run_id, &name], read_write)
}

pub(crate) fn set_verdict(
    tx: &dyn Transaction,
    tenant: &Tenant,
    write: &ConversationWrite,
    verdict: WriteVerdict,
) -> Result<()> {
    let sql = "UPDATE conversation_writes SET is_repeat = ?, is_blind_retry = ?
               WHERE tenant = ? AND run_id = ? AND position = ?";
    tx.execute(
        sql,
        &[
            &verdict.is_repeat,
            &verdict.is_blind_retry,
            tenant,
            &write.run_id,
            &write.position,
        ],
    )
}
