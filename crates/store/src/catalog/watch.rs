//! The tables `watched_turns` and `watch_rechecks`: what is still to be checked against the watched
//! rules.

use untaken_model::{RunId, Tenant, Time};

use super::sql::{Row, Transaction};
use crate::error::Result;

/// A run's place in its session. Turns are in the order of their starts, and then of their ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TurnPlace {
    /// A keyed hash of the session's id.
    pub(crate) session: i64,
    pub(crate) started_at: Time,
    pub(crate) run_id: RunId,
}

pub(crate) struct NewTurn {
    pub(crate) place: TurnPlace,
    pub(crate) spans: u64,
    pub(crate) needs_earlier_turns: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct StoredTurn {
    pub(crate) place: TurnPlace,
    pub(crate) spans: u64,
    /// Since when the turn has waited to be checked with its earlier turns.
    pub(crate) waits_since: Option<Time>,
    /// Rises whenever the turn, or an earlier one, changes.
    pub(crate) revision: i64,
}

const COLUMNS: &str = "session, started_at, run_id, spans, waits_since, revision";

fn read_turn(row: &Row<'_>) -> Result<StoredTurn> {
    Ok(StoredTurn {
        place: TurnPlace {
            session: row.get("session")?,
            started_at: row.get("started_at")?,
            run_id: row.get("run_id")?,
        },
        spans: row.get("spans")?,
        waits_since: row.get("waits_since")?,
        revision: row.get("revision")?,
    })
}

/// A turn that was waiting keeps its time, so that one which keeps changing is still checked.
pub(crate) fn save_turn(tx: &dyn Transaction, tenant: &Tenant, turn: &NewTurn) -> Result<()> {
    let sql = "
        INSERT INTO watched_turns VALUES (?, ?, ?, ?, ?, ?, NULL, 0)
        ON CONFLICT (tenant, run_id) DO UPDATE SET
            session = excluded.session, started_at = excluded.started_at, spans = excluded.spans,
            needs_earlier_turns = excluded.needs_earlier_turns,
            waits_since = CASE WHEN excluded.needs_earlier_turns THEN watched_turns.waits_since END,
            revision = watched_turns.revision + 1";
    let place = &turn.place;
    tx.execute(
        sql,
        &[
            tenant,
            &place.run_id,
            &place.session,
            &place.started_at,
            &turn.spans,
            &turn.needs_earlier_turns,
        ],
    )
}

pub(crate) fn turns_of_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<StoredTurn>> {
    let sql = format!("SELECT {COLUMNS} FROM watched_turns WHERE tenant = ? AND run_id IN (LIST)");
    tx.rows_for_list(&sql, tenant, run_ids, read_turn)
}

pub(crate) fn delete_turns(tx: &dyn Transaction, tenant: &Tenant, run_ids: &[RunId]) -> Result<()> {
    let sql = "DELETE FROM watched_turns WHERE tenant = ? AND run_id IN (LIST) RETURNING run_id";
    tx.rows_for_list(sql, tenant, run_ids, |_row| Ok(()))?;
    Ok(())
}

/// Has the session's turns from this time on checked again, if they need their earlier turns.
pub(crate) fn queue_turns_from(
    tx: &dyn Transaction,
    tenant: &Tenant,
    session: i64,
    started_at: Time,
    now: Time,
) -> Result<()> {
    let sql = "
        UPDATE watched_turns INDEXED BY watched_turns_by_session
        SET waits_since = coalesce(waits_since, ?), revision = revision + 1
        WHERE tenant = ? AND session = ? AND started_at >= ? AND needs_earlier_turns";
    tx.execute(sql, &[&now, tenant, &session, &started_at])
}

/// The turns that have waited since `latest` or before, the longest first.
pub(crate) fn waiting_turns(
    tx: &dyn Transaction,
    tenant: &Tenant,
    latest: Time,
    limit: usize,
) -> Result<Vec<StoredTurn>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM watched_turns INDEXED BY watched_turns_by_wait
         WHERE tenant = ? AND waits_since <= ? ORDER BY waits_since LIMIT ?"
    );
    tx.rows(&sql, &[tenant, &latest, &limit], read_turn)
}

pub(crate) fn count_waiting_turns(tx: &dyn Transaction, tenant: &Tenant) -> Result<u64> {
    let sql = "SELECT count(*) FROM watched_turns INDEXED BY watched_turns_by_wait
               WHERE tenant = ? AND waits_since IS NOT NULL";
    tx.value(sql, &[tenant])
}

pub(crate) fn first_turns(
    tx: &dyn Transaction,
    tenant: &Tenant,
    session: i64,
    limit: usize,
) -> Result<Vec<StoredTurn>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM watched_turns INDEXED BY watched_turns_by_session
         WHERE tenant = ? AND session = ? ORDER BY started_at, run_id LIMIT ?"
    );
    tx.rows(&sql, &[tenant, &session, &limit], read_turn)
}

pub(crate) fn mark_checked(tx: &dyn Transaction, tenant: &Tenant, run_ids: &[RunId]) -> Result<()> {
    let sql = "UPDATE watched_turns SET waits_since = NULL WHERE tenant = ? AND run_id IN (LIST)
               RETURNING run_id";
    tx.rows_for_list(sql, tenant, run_ids, |_row| Ok(()))?;
    Ok(())
}

/// While the stored runs are being checked against new rules, the number of the last segment done.
pub(crate) fn recheck_position(tx: &dyn Transaction, tenant: &Tenant) -> Result<Option<i64>> {
    tx.optional_value(
        "SELECT segment FROM watch_rechecks WHERE tenant = ?",
        &[tenant],
    )
}

pub(crate) fn set_recheck_position(
    tx: &dyn Transaction,
    tenant: &Tenant,
    segment: i64,
) -> Result<()> {
    let sql = "INSERT INTO watch_rechecks VALUES (?, ?)
               ON CONFLICT (tenant) DO UPDATE SET segment = excluded.segment";
    tx.execute(sql, &[tenant, &segment])
}

pub(crate) fn end_recheck(tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
    tx.execute("DELETE FROM watch_rechecks WHERE tenant = ?", &[tenant])
}
