//! Tombstones, which are the table `gone`: what is remembered of a run that has left the hot tier.
//!
//! A tombstone lasts as long as the run would have, or as long as the run's cold record does.

use prost::Message;
use untaken_model::{ClosedSet, Gap, GapKind, Run, RunId, Sampled, Tenant, Time};
use untaken_retention::RemovalReason;

use super::missing_turns::{self, Mark};
use super::run_index::{DedupState, RunIndexEntry};
use super::sql::Transaction;
use crate::error::Result;

pub(crate) struct Tombstone {
    pub(crate) run_id: RunId,
    pub(crate) version: i64,
    pub(crate) arrived_at: Time,
    pub(crate) reason: RemovalReason,
    pub(crate) dedup: DedupState,
}

impl Tombstone {
    pub(crate) fn new(entry: &RunIndexEntry, run: Option<&Run>, reason: RemovalReason) -> Self {
        Self {
            run_id: entry.run_id,
            version: entry.version,
            arrived_at: entry.arrived_at,
            reason,
            dedup: entry.dedup.after_removal(run),
        }
    }

    /// Stands in for the tombstone of an erased run after that has expired. The erasure itself is
    /// remembered for ever.
    pub(crate) fn for_old_erasure(run_id: RunId) -> Self {
        Self {
            run_id,
            version: 0,
            arrived_at: Time(0),
            reason: RemovalReason::Erased,
            dedup: DedupState::default(),
        }
    }

    /// A run with no steps, and with a gap that says what became of them.
    pub(crate) fn to_placeholder_run(&self) -> Run {
        let mut overview = self.dedup.overview();
        if self.dedup.routes().is_split() {
            overview.trace_id = Some(self.run_id);
        }
        overview.sampling = match self.reason {
            RemovalReason::SampledOut => Some(Sampled::Routine),
            RemovalReason::NoAgent => Some(Sampled::NoAgent),
            RemovalReason::Expired | RemovalReason::Erased => None,
        };
        let gap = match self.reason {
            RemovalReason::SampledOut | RemovalReason::NoAgent => {
                Gap::of(GapKind::SampledOut, overview.spans as usize)
            }
            RemovalReason::Expired => Gap::of(GapKind::Expired, overview.actions as usize),
            RemovalReason::Erased => Gap::of(GapKind::Erased, 1),
        };
        Run {
            run_id: self.run_id,
            overview,
            gaps: vec![gap],
            ..Run::default()
        }
    }
}

pub(crate) fn get(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Option<Tombstone>> {
    let sql = "SELECT version, arrived_at, fate, residue FROM gone WHERE tenant = ? AND run_id = ?";
    tx.optional_row(sql, &[tenant, &run_id], |row| {
        Ok(Tombstone {
            run_id,
            version: row.get("version")?,
            arrived_at: row.get("arrived_at")?,
            reason: RemovalReason::parse(row.text("fate")?).ok_or(rusqlite::Error::InvalidQuery)?,
            dedup: DedupState::parse(row.bytes("residue")?)?,
        })
    })
}

pub(crate) fn for_each_dedup_state(
    tx: &dyn Transaction,
    tenant: &Tenant,
    mut visit: impl FnMut(DedupState),
) -> Result<()> {
    tx.for_each_row(
        "SELECT residue FROM gone WHERE tenant = ?",
        &[tenant],
        |row| {
            visit(DedupState::parse(row.bytes("residue")?)?);
            Ok(())
        },
    )
}

/// Replaces the run's entry in the run index with a tombstone. If the run has a cold record, that
/// must be in the catalog already.
pub(crate) fn insert(tx: &dyn Transaction, tenant: &Tenant, tombstone: &Tombstone) -> Result<()> {
    let run_id = &tombstone.run_id;
    delete(tx, tenant, *run_id)?;
    tx.execute(
        "INSERT INTO gone
         VALUES (?1, ?2, ?3, ?4, ?5, EXISTS (SELECT 1 FROM cold WHERE tenant = ?1 AND run_id = ?2), ?6)",
        &[tenant, run_id, &tombstone.version, &tombstone.arrived_at, &tombstone.reason.as_str(), &tombstone.dedup.encode_to_vec()],
    )?;
    tx.execute(
        "DELETE FROM receipts WHERE tenant = ? AND run_id = ?",
        &[tenant, run_id],
    )?;
    tx.execute(
        "DELETE FROM interrupted_threads WHERE tenant = ? AND run_id = ?",
        &[tenant, run_id],
    )?;
    tx.execute(
        "DELETE FROM forwards WHERE tenant = ? AND run_id = ?",
        &[tenant, run_id],
    )
}

pub(crate) fn delete(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<()> {
    tx.execute(
        "DELETE FROM gone WHERE tenant = ? AND run_id = ?",
        &[tenant, &run_id],
    )
}

/// For a run that a late span has brought back. Its session still lacks the steps that were removed,
/// and the span may not name that session.
pub(crate) fn delete_revived(
    tx: &dyn Transaction,
    tenant: &Tenant,
    tombstone: &Tombstone,
    now: Time,
) -> Result<()> {
    if let Some(mark) = Mark::of_removed(&tombstone.dedup) {
        missing_turns::add(tx, tenant, mark, now)?;
    }
    delete(tx, tenant, tombstone.run_id)
}

/// Removes what could link the tombstone of an erased run to its session.
pub(super) fn forget_session(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
    now: Time,
) -> Result<()> {
    let Some(Tombstone { mut dedup, .. }) = get(tx, tenant, run_id)? else {
        return Ok(());
    };
    let Some(tag) = dedup.session_tag.take() else {
        return Ok(());
    };
    missing_turns::add_erased(tx, tenant, tag, dedup.start_time(), now)?;
    tx.execute(
        "UPDATE gone SET residue = ? WHERE tenant = ? AND run_id = ?",
        &[&dedup.encode_to_vec(), tenant, &run_id],
    )
}

/// Deletes the tombstones of the runs that had arrived by that time and have no cold record. Their
/// sessions may have later turns, so each leaves a mark.
pub(crate) fn expire(
    tx: &dyn Transaction,
    tenant: &Tenant,
    arrived_by: Time,
    now: Time,
) -> Result<()> {
    let sql = "DELETE FROM gone INDEXED BY gone_by_arrival
               WHERE tenant = ? AND arrived_at <= ? AND NOT is_cold RETURNING residue";
    let marks = tx.rows(sql, &[tenant, &arrived_by], |row| {
        Ok(Mark::of_removed(&DedupState::parse(row.bytes("residue")?)?))
    })?;
    for mark in marks.into_iter().flatten() {
        missing_turns::add(tx, tenant, mark, now)?;
    }
    Ok(())
}
