//! The tables `signals` and `signal_counts`. Only `SignalWriter` changes them, which
//! keeps the two in step.

use std::ops::ControlFlow;

use untaken_findings::{Day, FindingId, FindingRun, FindingState, Signal};
use untaken_model::{ClosedSet, Effect, RunId, Tenant};

use super::bulk_insert::BulkInsert;
use super::sql::{Row, Transaction};
use crate::error::Result;

#[derive(Clone)]
pub(crate) struct StoredSignal {
    pub(crate) finding: FindingId,
    pub(crate) run: FindingRun,
    pub(crate) effect: Effect,
    /// How often the rule fired in the run.
    pub(crate) times: i64,
    /// False if it took other runs to see the signal.
    pub(crate) is_own: bool,
}

/// Identifies one row of `signal_counts`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CountKey {
    pub(crate) finding: FindingId,
    pub(crate) day: Day,
    pub(crate) effect: Effect,
}

#[derive(Default)]
pub(crate) struct CountChange {
    pub(crate) runs: i64,
    pub(crate) times: i64,
}

pub(crate) struct EffectCount {
    pub(crate) finding: FindingId,
    pub(crate) effect: Effect,
    pub(crate) runs: u64,
}

pub(crate) struct DayCount {
    pub(crate) finding: FindingId,
    pub(crate) day: Day,
    pub(crate) runs: u64,
}

const COLUMNS: &str = "finding, run_id, began_at, span_id, effect, times, is_own";

fn read_signal(row: &Row<'_>) -> Result<StoredSignal> {
    Ok(StoredSignal {
        finding: row.get("finding")?,
        run: FindingRun {
            run_id: row.get("run_id")?,
            began_at: row.get("began_at")?,
            span_id: row.get("span_id")?,
        },
        effect: row.member("effect")?,
        times: row.get("times")?,
        is_own: row.get("is_own")?,
    })
}

pub(crate) fn insert(
    tx: &dyn Transaction,
    tenant: &Tenant,
    signals: &[StoredSignal],
) -> Result<()> {
    let mut insert = BulkInsert::new(tx, "INSERT INTO signals VALUES (ROWS)");
    for signal in signals {
        let run = &signal.run;
        insert.add(&[
            tenant,
            &run.run_id,
            &signal.finding,
            &run.began_at,
            &run.span_id,
            &signal.effect.as_str(),
            &signal.times,
            &signal.is_own,
        ])?;
    }
    insert.finish()
}

/// Deletes the signals of these runs, and returns them.
pub(crate) fn take_of_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<StoredSignal>> {
    let sql =
        format!("DELETE FROM signals WHERE tenant = ? AND run_id IN (LIST) RETURNING {COLUMNS}");
    tx.rows_for_list(&sql, tenant, run_ids, read_signal)
}

/// A signal of a watched rule, under the name of its finding.
pub(crate) struct StoredViolation {
    pub(crate) run_id: RunId,
    pub(crate) signal: Signal,
}

pub(crate) fn violations_of_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<StoredViolation>> {
    let sql = "
        SELECT run_id, subject, span_id, effect FROM signals JOIN findings USING (tenant, finding)
        WHERE tenant = ? AND run_id IN (LIST) AND kind = 'rule_violation'";
    tx.rows_for_list(sql, tenant, run_ids, |row| {
        Ok(StoredViolation {
            run_id: row.get("run_id")?,
            signal: Signal::violation(
                row.get("subject")?,
                row.get("span_id")?,
                row.member("effect")?,
            ),
        })
    })
}

/// Like [`take_of_runs`], for the signals of watched rules alone.
pub(crate) fn take_violations(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<StoredSignal>> {
    let sql = format!(
        "DELETE FROM signals WHERE tenant = ? AND run_id IN (LIST) AND EXISTS (
             SELECT 1 FROM findings WHERE findings.tenant = signals.tenant
             AND findings.finding = signals.finding AND kind = 'rule_violation')
         RETURNING {COLUMNS}"
    );
    tx.rows_for_list(&sql, tenant, run_ids, read_signal)
}

pub(crate) fn of_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<StoredSignal>> {
    let sql = format!("SELECT {COLUMNS} FROM signals WHERE tenant = ? AND run_id IN (LIST)");
    tx.rows_for_list(&sql, tenant, run_ids, read_signal)
}

/// Deletes the signal and returns it, unless the run shows it by itself.
pub(crate) fn take_derived(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
    finding: &FindingId,
) -> Result<Option<StoredSignal>> {
    let sql = format!(
        "DELETE FROM signals WHERE tenant = ? AND run_id = ? AND finding = ? AND NOT is_own RETURNING {COLUMNS}"
    );
    tx.optional_row(&sql, &[tenant, &run_id, finding], read_signal)
}

pub(crate) fn run_has_undismissed(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<bool> {
    let sql = "SELECT 1 FROM signals LEFT JOIN finding_states USING (tenant, finding)
               WHERE tenant = ? AND run_id = ? AND coalesce(state, '') <> ?";
    tx.exists(sql, &[tenant, &run_id, &FindingState::Dismissed.as_str()])
}

/// The finding's signals, the latest first.
pub(crate) fn latest(
    tx: &dyn Transaction,
    tenant: &Tenant,
    finding: &FindingId,
    offset: usize,
    limit: usize,
) -> Result<Vec<StoredSignal>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM signals INDEXED BY signals_by_finding WHERE tenant = ? AND finding = ?
         ORDER BY began_at DESC, run_id DESC LIMIT ? OFFSET ?"
    );
    tx.rows(&sql, &[tenant, finding, &limit, &offset], read_signal)
}

pub(crate) fn findings_of_run(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_id: RunId,
) -> Result<Vec<FindingId>> {
    let sql = "SELECT finding FROM signals WHERE tenant = ? AND run_id = ? ORDER BY finding";
    tx.values(sql, &[tenant, &run_id])
}

pub(crate) fn run_ids(
    tx: &dyn Transaction,
    tenant: &Tenant,
    finding: &FindingId,
) -> Result<Vec<RunId>> {
    let sql =
        "SELECT run_id FROM signals INDEXED BY signals_by_finding WHERE tenant = ? AND finding = ?";
    tx.values(sql, &[tenant, finding])
}

pub(crate) fn visit_all(
    tx: &dyn Transaction,
    tenant: &Tenant,
    mut visit: impl FnMut(StoredSignal) -> ControlFlow<()>,
) -> Result<()> {
    let sql = format!("SELECT {COLUMNS} FROM signals WHERE tenant = ?");
    tx.visit_rows(&sql, &[tenant], &mut |row| Ok(visit(read_signal(row)?)))
}

pub(crate) fn add_to_count(
    tx: &dyn Transaction,
    tenant: &Tenant,
    key: &CountKey,
    change: &CountChange,
) -> Result<()> {
    if change.runs == 0 && change.times == 0 {
        return Ok(());
    }
    let effect = key.effect.as_str();
    let sql = "INSERT INTO signal_counts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, finding, day, effect) DO UPDATE
               SET runs = signal_counts.runs + excluded.runs, times = signal_counts.times + excluded.times";
    tx.execute(
        sql,
        &[
            tenant,
            &key.finding,
            &key.day.0,
            &effect,
            &change.runs,
            &change.times,
        ],
    )?;
    if change.runs >= 0 {
        return Ok(());
    }
    let sql = "DELETE FROM signal_counts WHERE tenant = ? AND finding = ? AND day = ? AND effect = ? AND runs <= 0";
    tx.execute(sql, &[tenant, &key.finding, &key.day.0, &effect])
}

/// Zero if the finding has no runs.
pub(crate) fn total_times(
    tx: &dyn Transaction,
    tenant: &Tenant,
    finding: &FindingId,
) -> Result<u64> {
    let sql = "SELECT CAST(coalesce(sum(times), 0) AS BIGINT) FROM signal_counts WHERE tenant = ? AND finding = ?";
    tx.value(sql, &[tenant, finding])
}

/// For the findings whose ids are in the range.
pub(crate) fn counts_by_effect(
    tx: &dyn Transaction,
    tenant: &Tenant,
    first: &FindingId,
    last: &FindingId,
) -> Result<Vec<EffectCount>> {
    let sql = "SELECT finding, effect, CAST(sum(runs) AS BIGINT) AS runs FROM signal_counts
               WHERE tenant = ? AND finding BETWEEN ? AND ? GROUP BY finding, effect";
    tx.rows(sql, &[tenant, first, last], |row| {
        Ok(EffectCount {
            finding: row.get("finding")?,
            effect: row.member("effect")?,
            runs: row.get("runs")?,
        })
    })
}

/// For the findings whose ids are in the range. A day has one count for each effect.
pub(crate) fn counts_since(
    tx: &dyn Transaction,
    tenant: &Tenant,
    first: &FindingId,
    last: &FindingId,
    since: Day,
) -> Result<Vec<DayCount>> {
    let sql = "SELECT finding, day, runs FROM signal_counts
               WHERE tenant = ? AND finding BETWEEN ? AND ? AND day >= ?";
    tx.rows(sql, &[tenant, first, last, &since.0], |row| {
        Ok(DayCount {
            finding: row.get("finding")?,
            day: Day(row.get("day")?),
            runs: row.get("runs")?,
        })
    })
}
