//! The reading of the table `finding_notices`: the queue of openings and withdrawals that the
//! webhook is still to be told of.

use untaken_findings::{FindingId, FindingState, WithdrawnFinding};
use untaken_model::{ClosedSet, Tenant, Time};

use super::findings::NoticeReason;
use super::sql::Transaction;
use crate::error::Result;

/// One opening or withdrawal of a finding.
#[derive(Clone)]
pub struct Notice {
    pub tenant: Tenant,
    pub finding_id: FindingId,
    pub noticed_at: Time,
    pub(crate) reason: NoticeReason,
}

/// The notices of a tenant's open findings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NoticeCounts {
    /// All that have not been accepted.
    pub unsent: u64,
    /// Those of them that the receiver refused at their last attempt.
    pub refused: u64,
}

/// Of any tenant. Those with the fewest attempts come first, so that one which keeps failing holds
/// up no other.
pub(crate) fn next(tx: &dyn Transaction, refused_by: Time) -> Result<Option<Notice>> {
    let sql = "
        SELECT tenant, finding, noticed_at, reason FROM finding_notices
        WHERE refused_at IS NULL OR refused_at <= ?
        ORDER BY attempts, noticed_at, tenant, finding LIMIT 1";
    tx.optional_row(sql, &[&refused_by], |row| {
        Ok(Notice {
            tenant: row.get("tenant")?,
            finding_id: row.get("finding")?,
            noticed_at: row.get("noticed_at")?,
            reason: row.member("reason")?,
        })
    })
}

pub(crate) fn is_queued(tx: &dyn Transaction, notice: &Notice) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM finding_notices WHERE tenant = ? AND finding = ? AND noticed_at = ?",
        &[&notice.tenant, &notice.finding_id, &notice.noticed_at],
    )
}

/// For a withdrawal. `None` if it has left the queue.
pub(crate) fn withdrawn_finding(
    tx: &dyn Transaction,
    notice: &Notice,
) -> Result<Option<WithdrawnFinding>> {
    tx.optional_row(
        "SELECT withdrawn FROM finding_notices WHERE tenant = ? AND finding = ? AND noticed_at = ?",
        &[&notice.tenant, &notice.finding_id, &notice.noticed_at],
        |row| row.json("withdrawn"),
    )
}

/// Also deletes the finding's earlier notices, which would mislead if they arrived after this one.
pub(crate) fn delete_accepted(tx: &dyn Transaction, notice: &Notice) -> Result<()> {
    tx.execute(
        "DELETE FROM finding_notices WHERE tenant = ? AND finding = ? AND noticed_at <= ?",
        &[&notice.tenant, &notice.finding_id, &notice.noticed_at],
    )
}

pub(crate) fn delete(tx: &dyn Transaction, notice: &Notice) -> Result<()> {
    tx.execute(
        "DELETE FROM finding_notices WHERE tenant = ? AND finding = ? AND noticed_at = ?",
        &[&notice.tenant, &notice.finding_id, &notice.noticed_at],
    )
}

pub(crate) fn count_attempt(
    tx: &dyn Transaction,
    notice: &Notice,
    refused_at: Option<Time>,
) -> Result<()> {
    let sql = "UPDATE finding_notices SET attempts = attempts + 1, refused_at = ?
               WHERE tenant = ? AND finding = ? AND noticed_at = ?";
    tx.execute(
        sql,
        &[
            &refused_at,
            &notice.tenant,
            &notice.finding_id,
            &notice.noticed_at,
        ],
    )
}

pub(crate) fn counts(tx: &dyn Transaction, tenant: &Tenant) -> Result<NoticeCounts> {
    let sql = "
        SELECT count(*) AS unsent, count(refused_at) AS refused
        FROM finding_notices JOIN finding_states USING (tenant, finding)
        WHERE tenant = ? AND state = ? AND withdrawn IS NULL";
    tx.row(sql, &[tenant, &FindingState::Open.as_str()], |row| {
        Ok(NoticeCounts {
            unsent: row.get("unsent")?,
            refused: row.get("refused")?,
        })
    })
}
