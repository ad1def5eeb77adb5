//! The tables `version_counts` and `shifts`. A workflow's name is empty if it has none.

use untaken_findings::FindingId;
use untaken_findings::across_runs::shift::{Dimension, Shift, Version, VersionCounts};
use untaken_model::{ClosedSet, Tenant, Text, Time};

use super::sql::{Row, Transaction, to_json};
use crate::error::Result;

#[derive(Clone, PartialEq)]
pub(crate) struct StoredShift {
    pub(crate) finding: FindingId,
    pub(crate) workflow: Text,
    pub(crate) shift: Shift,
    pub(crate) evidence: String,
    /// The stored runs have been searched for those that show it.
    pub(crate) is_marked: bool,
    /// Set once the finding has all the runs that it may have. Later runs get no signal.
    pub(crate) marked_until: Option<Time>,
}

pub(crate) fn counts(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    version: &Version,
) -> Result<Option<VersionCounts>> {
    let sql = "SELECT counts FROM version_counts WHERE tenant = ? AND workflow = ? AND dimension = ? AND version = ?";
    let dimension = version.dimension.as_str();
    tx.optional_row(
        sql,
        &[tenant, &workflow, &dimension, &version.name],
        |row| row.json("counts"),
    )
}

/// Also marks the workflow as waiting to be judged, unless there is nothing to compare the version with.
pub(crate) fn save_counts(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    version: &Version,
    counts: &VersionCounts,
) -> Result<()> {
    let sql = "
        INSERT INTO version_counts VALUES (?1, ?2, ?3, ?4, ?5,
            NOT EXISTS (SELECT 1 FROM version_counts
                        WHERE tenant = ?1 AND workflow = ?2 AND dimension = ?3 AND version <> ?4), ?6)
        ON CONFLICT (tenant, workflow, dimension, version) DO UPDATE
        SET last_start = excluded.last_start, is_judged = excluded.is_judged, counts = excluded.counts";
    let last_start = counts.last_start().unwrap_or(Time(0));
    let dimension = version.dimension.as_str();
    tx.execute(
        sql,
        &[
            tenant,
            &workflow,
            &dimension,
            &version.name,
            &last_start,
            &to_json(counts)?,
        ],
    )
}

pub(crate) fn keep_latest_versions(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    dimension: Dimension,
    count: usize,
) -> Result<()> {
    let sql = "
        DELETE FROM version_counts WHERE tenant = ?1 AND workflow = ?2 AND dimension = ?3 AND version NOT IN
            (SELECT version FROM version_counts WHERE tenant = ?1 AND workflow = ?2 AND dimension = ?3
             ORDER BY last_start DESC, version LIMIT ?4)";
    tx.execute(sql, &[tenant, &workflow, &dimension.as_str(), &count])
}

pub(crate) fn workflows_to_judge(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<Text>> {
    let sql = "SELECT DISTINCT workflow FROM version_counts INDEXED BY version_counts_to_judge
               WHERE tenant = ? AND NOT is_judged";
    tx.values(sql, &[tenant])
}

/// Returns the counts of all the workflow's versions, and marks them as judged.
pub(crate) fn take_for_judging(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
) -> Result<Vec<(Version, VersionCounts)>> {
    let sql = "UPDATE version_counts SET is_judged = true WHERE tenant = ? AND workflow = ? AND NOT is_judged";
    tx.execute(sql, &[tenant, &workflow])?;

    let sql =
        "SELECT dimension, version, counts FROM version_counts WHERE tenant = ? AND workflow = ?";
    tx.rows(sql, &[tenant, &workflow], |row| {
        let version = Version {
            dimension: row.member("dimension")?,
            name: row.get("version")?,
        };
        Ok((version, row.json("counts")?))
    })
}

fn read_shift(row: &Row<'_>) -> Result<StoredShift> {
    Ok(StoredShift {
        finding: row.get("finding")?,
        workflow: row.get("workflow")?,
        shift: row.json("shift")?,
        evidence: row.get("evidence")?,
        is_marked: row.get("is_marked")?,
        marked_until: row.get("marked_until")?,
    })
}

pub(crate) fn of_workflow(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
) -> Result<Vec<StoredShift>> {
    tx.rows(
        "SELECT * FROM shifts WHERE tenant = ? AND workflow = ?",
        &[tenant, &workflow],
        read_shift,
    )
}

pub(crate) fn unmarked(tx: &dyn Transaction, tenant: &Tenant) -> Result<Vec<StoredShift>> {
    tx.rows(
        "SELECT * FROM shifts WHERE tenant = ? AND NOT is_marked",
        &[tenant],
        read_shift,
    )
}

pub(crate) fn save(tx: &dyn Transaction, tenant: &Tenant, stored: &StoredShift) -> Result<()> {
    let sql = "INSERT INTO shifts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, finding) DO UPDATE
               SET evidence = excluded.evidence, is_marked = excluded.is_marked, marked_until = excluded.marked_until";
    tx.execute(
        sql,
        &[
            tenant,
            &stored.finding,
            &stored.workflow,
            &to_json(&stored.shift)?,
            &stored.evidence,
            &stored.is_marked,
            &stored.marked_until,
        ],
    )
}

pub(crate) fn delete(tx: &dyn Transaction, tenant: &Tenant, finding: &FindingId) -> Result<()> {
    tx.execute(
        "DELETE FROM shifts WHERE tenant = ? AND finding = ?",
        &[tenant, finding],
    )
}
