//! The tables `findings` and `finding_states`, and the writing of `finding_notices`.

use untaken_findings::{FindingId, FindingState, SignalKind, Subject, WithdrawnFinding};
use untaken_model::{ClosedSet, Tenant, Text, Time};
use untaken_vocabulary::closed_set;

use super::sql::{Row, Transaction, to_json};
use crate::error::Result;

closed_set! {
    /// Why the webhook is to be told of a finding.
    NoticeReason {
        New = "new",
        Reopened = "reopened",
        Withdrawn = "withdrawn",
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
    let sql = "INSERT INTO finding_states (tenant, finding, state, changed_at, reopened_at)
               VALUES (?, ?, ?, ?, ?) ON CONFLICT (tenant, finding) DO UPDATE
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

pub(crate) fn is_announced(tx: &dyn Transaction, tenant: &Tenant, id: &FindingId) -> Result<bool> {
    let sql = "SELECT 1 FROM finding_states WHERE tenant = ? AND finding = ? AND is_announced";
    tx.exists(sql, &[tenant, id])
}

pub(crate) fn set_is_announced(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    is_announced: bool,
) -> Result<()> {
    let sql = "UPDATE finding_states SET is_announced = ? WHERE tenant = ? AND finding = ?";
    tx.execute(sql, &[&is_announced, tenant, id])
}

pub(crate) fn queue_opening(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    reason: NoticeReason,
    now: Time,
) -> Result<()> {
    let sql =
        "INSERT INTO finding_notices (tenant, finding, noticed_at, reason) VALUES (?, ?, ?, ?)";
    let noticed_at = next_notice_time(tx, tenant, id, now)?;
    tx.execute(sql, &[tenant, id, &noticed_at, &reason.as_str()])
}

pub(crate) fn queue_withdrawal(
    tx: &dyn Transaction,
    tenant: &Tenant,
    finding: &WithdrawnFinding,
    now: Time,
) -> Result<()> {
    let sql = "INSERT INTO finding_notices (tenant, finding, noticed_at, reason, withdrawn)
               VALUES (?, ?, ?, ?, ?)";
    let noticed_at = next_notice_time(tx, tenant, &finding.id, now)?;
    let reason = NoticeReason::Withdrawn.as_str();
    tx.execute(
        sql,
        &[
            tenant,
            &finding.id,
            &noticed_at,
            &reason,
            &to_json(finding)?,
        ],
    )
}

/// A finding's notices stay in order, even if the nodes' clocks differ.
fn next_notice_time(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
    now: Time,
) -> Result<Time> {
    let sql = "SELECT max(noticed_at) FROM finding_notices WHERE tenant = ? AND finding = ?";
    let latest: Option<Time> = tx.value(sql, &[tenant, id])?;
    Ok(latest.map_or(now, |latest| now.max(Time(latest.0 + 1))))
}

/// Returns true if any opening of the finding was waiting.
pub(crate) fn cancel_openings(
    tx: &dyn Transaction,
    tenant: &Tenant,
    id: &FindingId,
) -> Result<bool> {
    let sql = "DELETE FROM finding_notices WHERE tenant = ? AND finding = ? AND withdrawn IS NULL
               RETURNING finding";
    tx.exists(sql, &[tenant, id])
}
