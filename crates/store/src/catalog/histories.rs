//! The tables `workflow_histories` and `extreme_runs`. A workflow's name is empty if it has none.

use untaken_findings::across_runs::WorkflowHistory;
use untaken_findings::{FindingRun, SignalKind};
use untaken_model::{ClosedSet, Effect, RunId, Tenant, Text};

use super::sql::{Row, Transaction, to_json};
use crate::error::Result;

const MAX_WORKFLOWS: usize = 500;

/// A run that a longer history could make an outlier or a first write.
#[derive(Clone)]
pub(crate) struct ExtremeRun {
    pub(crate) kind: SignalKind,
    /// The measure or the tool.
    pub(crate) name: Text,
    /// The run's size, or the time of its call.
    pub(crate) value: i64,
    pub(crate) run: FindingRun,
    pub(crate) effect: Effect,
    pub(crate) has_signal: bool,
}

pub(crate) fn get(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
) -> Result<Option<WorkflowHistory>> {
    let sql = "SELECT history FROM workflow_histories WHERE tenant = ? AND workflow = ?";
    tx.optional_row(sql, &[tenant, &workflow], |row| row.json("history"))
}

/// `None` if the workflow is new, and the tenant has no room for another.
pub(crate) fn get_or_begin(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
) -> Result<Option<WorkflowHistory>> {
    if let Some(history) = get(tx, tenant, workflow)? {
        return Ok(Some(history));
    }
    let count: usize = tx.value(
        "SELECT count(*) FROM workflow_histories WHERE tenant = ?",
        &[tenant],
    )?;
    Ok((count < MAX_WORKFLOWS).then(WorkflowHistory::default))
}

pub(crate) fn save(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    history: &WorkflowHistory,
) -> Result<()> {
    let sql = "INSERT INTO workflow_histories VALUES (?, ?, ?)
               ON CONFLICT (tenant, workflow) DO UPDATE SET history = excluded.history";
    tx.execute(sql, &[tenant, &workflow, &to_json(history)?])
}

fn read_extreme_run(row: &Row<'_>) -> Result<ExtremeRun> {
    Ok(ExtremeRun {
        kind: row.member("kind")?,
        name: row.get("name")?,
        value: row.get("value")?,
        run: FindingRun {
            run_id: row.get("run_id")?,
            began_at: row.get("began_at")?,
            span_id: row.get("span_id")?,
        },
        effect: row.member("effect")?,
        has_signal: row.get("has_signal")?,
    })
}

pub(crate) fn first_writes(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
) -> Result<Vec<ExtremeRun>> {
    let sql = "SELECT * FROM extreme_runs INDEXED BY extreme_runs_by_value WHERE tenant = ? AND workflow = ? AND kind = ?";
    tx.rows(
        sql,
        &[tenant, &workflow, &SignalKind::FirstWrite.as_str()],
        read_extreme_run,
    )
}

pub(crate) fn large_runs_up_to(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    measure: &str,
    size: i64,
) -> Result<Vec<ExtremeRun>> {
    let sql = "SELECT * FROM extreme_runs INDEXED BY extreme_runs_by_value
               WHERE tenant = ? AND workflow = ? AND kind = ? AND name = ? AND value <= ?";
    let kind = SignalKind::Outlier.as_str();
    tx.rows(
        sql,
        &[tenant, &workflow, &kind, &measure, &size],
        read_extreme_run,
    )
}

pub(crate) fn save_extreme_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    workflow: &str,
    extreme: &ExtremeRun,
) -> Result<()> {
    let sql = "INSERT INTO extreme_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT (tenant, run_id, kind, name) DO UPDATE SET has_signal = excluded.has_signal";
    let run = &extreme.run;
    tx.execute(
        sql,
        &[
            tenant,
            &run.run_id,
            &extreme.kind.as_str(),
            &extreme.name,
            &workflow,
            &extreme.value,
            &run.began_at,
            &run.span_id,
            &extreme.effect.as_str(),
            &extreme.has_signal,
        ],
    )
}

pub(crate) fn delete_extreme_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    extreme: &ExtremeRun,
) -> Result<()> {
    let sql = "DELETE FROM extreme_runs WHERE tenant = ? AND run_id = ? AND kind = ? AND name = ?";
    tx.execute(
        sql,
        &[
            tenant,
            &extreme.run.run_id,
            &extreme.kind.as_str(),
            &extreme.name,
        ],
    )
}

pub(crate) fn forget_runs(tx: &dyn Transaction, tenant: &Tenant, run_ids: &[RunId]) -> Result<()> {
    let sql = "DELETE FROM extreme_runs WHERE tenant = ? AND run_id IN (LIST)";
    tx.rows_for_list(sql, tenant, run_ids, |_row| Ok(()))?;
    Ok(())
}
