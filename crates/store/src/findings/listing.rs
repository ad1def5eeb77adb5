//! Gives stored findings their counts, examples, titles, ranks and trends.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use untaken_findings::across_runs::WorkflowHistory;
use untaken_findings::{
    Day, Finding, FindingId, SignalKind, more_serious_effect, rank, title, trend,
};
use untaken_model::{Effect, Tenant, Text, Time};

use crate::catalog::findings::StoredFinding;
use crate::catalog::{Transaction, histories, signal_backlog, signals, watch};
use crate::error::Result;

const EXAMPLES: usize = 5;

struct Counts {
    runs: u64,
    effect: Effect,
    daily_runs: Vec<u64>,
}

/// `stored` is in the order of the ids.
pub(super) fn describe(
    tx: &dyn Transaction,
    tenant: &Tenant,
    stored: Vec<StoredFinding>,
    now: Time,
) -> Result<Vec<Finding>> {
    let mut counts_by_id = load_counts(tx, tenant, &stored, Day::of(now))?;
    let histories = load_histories(tx, tenant, &stored)?;
    let no_history = WorkflowHistory::default();
    let has_unread_runs = !signal_backlog::is_empty(tx, tenant)?;
    let is_rechecking_rules = watch::recheck_position(tx, tenant)?.is_some();
    let mut described = Vec::new();
    for finding in stored {
        let examples = signals::latest(tx, tenant, &finding.id, 0, EXAMPLES)?;
        let (Some(counts), Some(first_seen), Some(latest)) = (
            counts_by_id.remove(&finding.id),
            finding.first_seen,
            examples.first(),
        ) else {
            continue;
        };
        let workflow = finding.workflow.as_deref().unwrap_or_default();
        let history = histories.get(workflow).unwrap_or(&no_history);
        let workflow_runs = history.runs_since(Day::of(first_seen)).max(counts.runs);
        let mut title = title(finding.workflow.as_deref(), &finding.subject);
        if let Some(evidence) = &finding.evidence {
            title = format!("{title} {evidence}");
        }
        described.push(Finding {
            id: finding.id,
            title,
            state: finding.state.state,
            runs: counts.runs,
            is_partial: has_unread_runs
                || (is_rechecking_rules && finding.subject.kind == SignalKind::RuleViolation),
            examples: examples.iter().map(|signal| signal.run.run_id).collect(),
            workflow: finding.workflow,
            rank: rank(
                finding.subject.kind,
                counts.effect,
                counts.runs,
                workflow_runs,
            ),
            trend: trend(first_seen, &counts.daily_runs, history, now),
            daily_runs: counts.daily_runs,
            first_seen,
            last_seen: latest.run.began_at,
            reopened_at: finding.state.reopened_at,
            subject: finding.subject,
        });
    }
    Ok(described)
}

fn load_histories(
    tx: &dyn Transaction,
    tenant: &Tenant,
    stored: &[StoredFinding],
) -> Result<HashMap<Text, WorkflowHistory>> {
    let mut by_workflow = HashMap::default();
    for finding in stored {
        if let Entry::Vacant(entry) =
            by_workflow.entry(finding.workflow.clone().unwrap_or_default())
        {
            let history = histories::get(tx, tenant, entry.key())?;
            entry.insert(history.unwrap_or_default());
        }
    }
    Ok(by_workflow)
}

fn load_counts(
    tx: &dyn Transaction,
    tenant: &Tenant,
    stored: &[StoredFinding],
    today: Day,
) -> Result<HashMap<FindingId, Counts>> {
    let mut counts_by_id = HashMap::default();
    let (Some(first), Some(last)) = (stored.first(), stored.last()) else {
        return Ok(counts_by_id);
    };
    for row in signals::counts_by_effect(tx, tenant, &first.id, &last.id)? {
        let counts = counts_by_id.entry(row.finding).or_insert_with(|| Counts {
            runs: 0,
            effect: row.effect,
            daily_runs: vec![0; Day::SHOWN],
        });
        counts.runs += row.runs;
        counts.effect = more_serious_effect(counts.effect, row.effect);
    }

    let first_day = today.first_shown();
    for row in signals::counts_since(tx, tenant, &first.id, &last.id, first_day)? {
        if let Some(counts) = counts_by_id.get_mut(&row.finding) {
            // A sender whose clock is a little ahead is counted today.
            let index = (row.day.min(today).0 - first_day.0) as usize;
            counts.daily_runs[index] += row.runs;
        }
    }
    Ok(counts_by_id)
}
