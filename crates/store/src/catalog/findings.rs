//! The tables `findings` and `finding_states`, and the writing of `finding_notices`.

use untaken_findings::{FindingId, FindingState, SignalKind, Subject};
use untaken_model::{ClosedSet, Tenant, Text, Time};
use untaken_vocabulary::closed_set;

use super::sql::{Row, Transaction};
use crate::error::Result;

closed_set! {
    /// Why the webhook is to be told of a finding.
    NoticeReason {
        New = "new",
        Reopened = "reopened",
    }
}

/// A finding that is shown.
pub(crate) struct StoredFinding {
    pub(crate) id: FindingId,
    pub(crate) workflow: Option<Text>,
    pub(crate) subject: Subject,
    /// For a shift, the end of its title.
    pub(crate) evidence: Option<Text>,
    pub(crate) state: StoredState,
    /// `None` only inside a transaction that has taken away its last run.
    pub(crate) first_seen: Option<Time>,
}

#[derive(Clone, Copy)]
pub(crate) struct StoredState {
    pub(crate) state: FindingState,
    pub(crate) changed_at: Time,
    pub(crate) reopened_at: Option<Time>,
}

const SELECT: &str = "
    SELECT finding, findings.workflow AS workflow, kind, subject, detail, evidence, state, changed_at, reopened_at,
           (SELECT min(began_at) FROM signals INDEXED BY signals_by_finding
            WHERE signals.tenant = findings.tenant AND signals.finding = findings.finding) AS first_seen
    FROM findings JOIN finding_states USING (tenant, finding) LEFT JOIN shifts USING (tenant, finding)
    WHERE tenant = ? AND is_shown";

fn read_finding(row: &Row<'_>) -> Result<StoredFinding> {
    Ok(StoredFinding {
        id: row.get("finding")?,
        workflow: row.get("workflow")?,
        subject: Subject {
            kind: row.member("kind")?,
            name: row.get("subject")?,
            detail: row.get("detail")?,
        },
        evidence: row.get("evidence")?,
        state: read_state(row)?,
        first_seen: row.get("first_seen")?,
    })
}

fn read_state(row: &Row<'_>) -> Result<StoredState> {
    Ok(StoredState {
        state: row.member("state")?,
        changed_at: row.get("changed_at")?,
        reopened_at: row.get("reopened_at")?,
    })
}

/// In the order of their ids.
pub(crate) fn list(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<StoredFinding>> {
    tx.rows(
        &format!("{SELECT} ORDER BY finding"),
        &[tenant],
        read_finding,
    )
}

pub(crate) fn get(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
) -> Result<Option<StoredFinding>> {
    tx.optional_row(
        &format!("{SELECT} AND finding = ?"),
        &[tenant, id],
        read_finding,
    )
}

/// `None` if no run has the signal. The finding need not be shown.
pub(crate) fn kind(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
) -> Result<Option<SignalKind>> {
    let sql = "SELECT kind FROM findings WHERE tenant = ? AND finding = ?";
    tx.optional_row(sql, &[tenant, id], |row| row.member("kind"))
}

pub(crate) fn set_is_shown(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    is_shown: bool,
) -> Result<()> {
    let sql =
        "UPDATE findings SET is_shown = ?3 WHERE tenant = ?1 AND finding = ?2 AND is_shown <> ?3";
    tx.execute(sql, &[tenant, id, &is_shown])
}

pub(crate) fn count(tx: &dyn Transaction, tenant: &Tenant) -> Result<usize> {
    tx.value("SELECT count(*) FROM findings WHERE tenant = ?", &[tenant])
}

/// The workflow's name is empty if it has none.
pub(crate) fn count_of_kind(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    kind: SignalKind,
) -> Result<usize> {
    let sql = "SELECT count(*) FROM findings WHERE tenant = ? AND coalesce(workflow, '') = ? AND kind = ?";
    tx.value(sql, &[tenant, &workflow, &kind.as_str()])
}

/// It is not shown yet. The workflow's name is empty if it has none.
pub(crate) fn insert(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    workflow: &str,
    subject: &Subject,
) -> Result<()> {
    tx.execute(
        "INSERT INTO findings VALUES (?, ?, nullif(?, ''), ?, ?, ?, false)",
        &[
            tenant,
            id,
            &workflow,
            &subject.kind.as_str(),
            &subject.name,
            &subject.detail,
        ],
    )
}

/// Leaves the finding's state.
pub(crate) fn delete(tx: &dyn Transaction, tenant: &Tenant, id: &FindingId) -> Result<()> {
    tx.execute(
        "DELETE FROM findings WHERE tenant = ? AND finding = ?",
        &[tenant, id],
    )
}

pub(crate) fn state(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
) -> Result<Option<StoredState>> {
    let sql = "SELECT state, changed_at, reopened_at FROM finding_states WHERE tenant = ? AND finding = ?";
    tx.optional_row(sql, &[tenant, id], read_state)
}

pub(crate) fn save_state(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    state: StoredState,
) -> Result<()> {
    let sql = "INSERT INTO finding_states VALUES (?, ?, ?, ?, ?) ON CONFLICT (tenant, finding) DO UPDATE
               SET state = excluded.state, changed_at = excluded.changed_at, reopened_at = excluded.reopened_at";
    tx.execute(
        sql,
        &[
            tenant,
            id,
            &state.state.as_str(),
            &state.changed_at,
            &state.reopened_at,
        ],
    )
}

pub(crate) fn delete_state(tx: &dyn Transaction, tenant: &Tenant, id: &FindingId) -> Result<()> {
    let sql = "DELETE FROM finding_states WHERE tenant = ? AND finding = ?";
    tx.execute(sql, &[tenant, id])
}

pub(crate) fn queue_notice(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    reason: NoticeReason,
    now: Time,
) -> Result<()> {
    let sql =
        "INSERT INTO finding_notices (tenant, finding, noticed_at, reason) VALUES (?, ?, ?, ?)
               ON CONFLICT DO NOTHING";
    tx.execute(sql, &[tenant, id, &now, &reason.as_str()])
}

/// Returns true if any notice of the finding was waiting.
pub(crate) fn cancel_notices(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
) -> Result<bool> {
    let sql = "DELETE FROM finding_notices WHERE tenant = ? AND finding = ? RETURNING finding";
    tx.exists(sql, &[tenant, id])
}
