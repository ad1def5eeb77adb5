//! The table `missing_turns`: marks which say that a session lacks a turn, where no tombstone does.
//!
//! A mark names no run. It lasts while a stored run matches it, and otherwise for a few weeks.

use untaken_model::{ClosedSet, NANOS_PER_HOUR, Tenant, Time};
use untaken_vocabulary::closed_set;

use super::run_index::DedupState;
use super::sql::{Row, Transaction};
use crate::error::Result;

/// One session id in a million has any given short tag, so the tag cannot be turned back into an id
/// even with the key. Fewer bits would leave many other sessions undetermined after a large erasure.
const SHORT_TAG_BITS: u32 = 20;

closed_set! {
    /// What a mark's tag is.
    MarkKind {
        /// The session's tag.
        Removed = "removed",
        /// A few bits of the session's tag.
        Erased = "erased",
        /// The hour in which the turn arrived, since its session was lost with it.
        Lost = "lost",
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MarkKey {
    pub(crate) kind: MarkKind,
    pub(crate) tag: i64,
}

impl MarkKey {
    pub(crate) fn removed(session_tag: u32) -> Self {
        Self {
            kind: MarkKind::Removed,
            tag: session_tag.into(),
        }
    }

    pub(crate) fn erased(session_tag: u32) -> Self {
        Self {
            kind: MarkKind::Erased,
            tag: (session_tag % (1 << SHORT_TAG_BITS)).into(),
        }
    }

    pub(crate) fn lost(arrived_at: Time) -> Self {
        Self {
            kind: MarkKind::Lost,
            tag: arrived_at.0.div_euclid(NANOS_PER_HOUR),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) key: MarkKey,
    /// When the first of the missing turns started. `None` sorts as the earliest.
    pub(crate) started_at: Option<Time>,
}

impl Mark {
    /// The mark that stands for a tombstone, if its run had a session.
    pub(crate) fn of_removed(removed: &DedupState) -> Option<Self> {
        Some(Self {
            key: MarkKey::removed(removed.session_tag?),
            started_at: removed.start_time(),
        })
    }
}

pub(crate) fn add(tx: &dyn Transaction, tenant: &Tenant, mark: Mark, now: Time) -> Result<()> {
    let sql = "
        INSERT INTO missing_turns VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (tenant, kind, tag) DO UPDATE SET
            needed_at = excluded.needed_at,
            started_at = CASE WHEN excluded.started_at < missing_turns.started_at
                              THEN excluded.started_at ELSE missing_turns.started_at END";
    let MarkKey { kind, tag } = mark.key;
    let started_at = mark.started_at.unwrap_or(Time(i64::MIN));
    tx.execute(sql, &[tenant, &kind.as_str(), &tag, &started_at, &now])
}

/// Marks the session of an erased turn. A mark that has the session's whole tag is merged into this.
pub(crate) fn add_erased(
    tx: &dyn Transaction,
    tenant: &Tenant,
    session_tag: u32,
    mut started_at: Option<Time>,
    now: Time,
) -> Result<()> {
    if let Some(removed) = delete(tx, tenant, MarkKey::removed(session_tag))? {
        started_at = started_at.min(removed.started_at);
    }
    let key = MarkKey::erased(session_tag);
    add(tx, tenant, Mark { key, started_at }, now)
}

fn delete(tx: &dyn Transaction, tenant: &Tenant, key: MarkKey) -> Result<Option<Mark>> {
    let sql = "DELETE FROM missing_turns WHERE tenant = ? AND kind = ? AND tag = ?
               RETURNING kind, tag, started_at";
    tx.optional_row(sql, &[tenant, &key.kind.as_str(), &key.tag], read_mark)
}

fn read_mark(row: &Row<'_>) -> Result<Mark> {
    let started_at: Time = row.get("started_at")?;
    Ok(Mark {
        key: MarkKey {
            kind: row.member("kind")?,
            tag: row.get("tag")?,
        },
        started_at: (started_at.0 != i64::MIN).then_some(started_at),
    })
}

pub(crate) fn list(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Mark>> {
    let sql = "SELECT kind, tag, started_at FROM missing_turns WHERE tenant = ?";
    tx.rows(sql, &[tenant], read_mark)
}

/// True if some mark has not been known to be needed since this time.
pub(crate) fn any_unneeded_since(
    tx: &dyn Transaction,
    tenant: &Tenant,
    time: Time,
) -> Result<bool> {
    let sql = "SELECT 1 FROM missing_turns WHERE tenant = ? AND needed_at <= ? LIMIT 1";
    tx.exists(sql, &[tenant, &time])
}

pub(crate) fn renew(tx: &dyn Transaction, tenant: &Tenant, key: MarkKey, now: Time) -> Result<()> {
    let sql = "UPDATE missing_turns SET needed_at = ? WHERE tenant = ? AND kind = ? AND tag = ?";
    tx.execute(sql, &[&now, tenant, &key.kind.as_str(), &key.tag])
}

pub(crate) fn delete_unneeded_since(
    tx: &dyn Transaction,
    tenant: &Tenant,
    time: Time,
) -> Result<()> {
    let sql = "DELETE FROM missing_turns WHERE tenant = ? AND needed_at <= ?";
    tx.execute(sql, &[tenant, &time])
}
