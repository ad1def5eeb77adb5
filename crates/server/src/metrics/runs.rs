//! The series that say how the agents are doing, by workflow.

use std::collections::{BTreeSet, HashMap};

use prometheus::{IntCounterVec, IntGaugeVec, Result};
use untaken_model::{ClosedSet, PolicyOutcome, Status, Tenant, Text};
use untaken_retention::aggregates::Category;
use untaken_store::Total;

use super::registry::Registry;

pub(super) fn register(
    registry: &Registry,
    tenant: &Tenant,
    totals: &[Total],
    counts: &mut MonotonicCounts,
) -> Result<()> {
    let series = RunSeries::register(registry)?;

    let workflows: BTreeSet<&str> = totals.iter().map(workflow_label).collect();
    for workflow in workflows {
        series.start_at_zero(workflow);
    }
    for total in totals {
        series.add(total, counts.update(tenant, total));
    }
    Ok(())
}

fn workflow_label(total: &Total) -> &str {
    total.workflow.as_deref().unwrap_or_default()
}

/// Turns the store's totals into counters that never fall. A total falls when a late span moves a
/// run to another series, and Prometheus would read that as a restart.
#[derive(Default)]
pub(super) struct MonotonicCounts(HashMap<SeriesKey, MonotonicCount>);

#[derive(PartialEq, Eq, Hash)]
struct SeriesKey {
    tenant: Tenant,
    workflow: Option<Text>,
    category: Category,
}

#[derive(Default)]
struct MonotonicCount {
    last_total: i64,
    sum_of_rises: u64,
}

impl MonotonicCounts {
    /// Returns the value that the total's counter has now.
    fn update(&mut self, tenant: &Tenant, total: &Total) -> u64 {
        let key = SeriesKey {
            tenant: tenant.clone(),
            workflow: total.workflow.clone(),
            category: total.category,
        };
        let count = self.0.entry(key).or_default();
        count.sum_of_rises += u64::try_from(total.count - count.last_total).unwrap_or(0);
        count.last_total = total.count;
        count.sum_of_rises
    }
}

struct RunSeries {
    ended_runs: IntCounterVec,
    unfinished_runs: IntGaugeVec,
    calls: IntCounterVec,
    verdicts: IntCounterVec,
    rejections: IntCounterVec,
}

impl RunSeries {
    fn register(registry: &Registry) -> Result<Self> {
        Ok(Self {
            ended_runs: registry.counters(
                "runs_total",
                &["workflow", "status"],
                "Agent runs that have ended and settled.",
            )?,
            unfinished_runs: registry.gauges(
                "runs_unfinished",
                &["workflow", "status"],
                "Agent runs that are open or await approval.",
            )?,
            calls: registry.counters(
                "calls_total",
                &["workflow", "status", "error_class"],
                "Actions.",
            )?,
            verdicts: registry.counters(
                "policy_verdicts_total",
                &["workflow", "outcome"],
                "Calls that a policy denied, held for approval or transformed.",
            )?,
            rejections: registry.counters(
                "rejections_total",
                &["workflow", "reason"],
                "Candidates that were not selected.",
            )?,
        })
    }

    /// Creates a workflow's main series before their first event, which PromQL's `increase` would
    /// miss if the series began at 1.
    fn start_at_zero(&self, workflow: &str) {
        for status in [Status::Success, Status::Failed] {
            let labels = [workflow, status.as_str()];
            self.ended_runs.with_label_values(&labels);
        }
        let labels = [workflow, PolicyOutcome::Deny.as_str()];
        self.verdicts.with_label_values(&labels);
    }

    /// A gauge shows the total itself, and a counter shows `monotonic_count`.
    fn add(&self, total: &Total, monotonic_count: u64) {
        let workflow = workflow_label(total);
        let count = |counters: &IntCounterVec, labels: &[&str]| {
            counters.with_label_values(labels).inc_by(monotonic_count);
        };
        match total.category {
            Category::Runs(status @ (Status::Open | Status::AwaitingApproval)) => self
                .unfinished_runs
                .with_label_values(&[workflow, status.as_str()])
                .set(total.count),
            Category::Runs(status) => count(&self.ended_runs, &[workflow, status.as_str()]),
            Category::Calls(status, error_class) => {
                let error_class = error_class.map_or("", ClosedSet::as_str);
                count(&self.calls, &[workflow, status.as_str(), error_class]);
            }
            Category::Verdicts(outcome) => count(&self.verdicts, &[workflow, outcome.as_str()]),
            Category::Rejections(reason) => count(&self.rejections, &[workflow, reason.as_str()]),
        }
    }
}
