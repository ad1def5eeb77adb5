//! The aggregates: hourly counts and latencies of every run, kept after the runs themselves have gone.
//!
//! Every figure is an integer sum, so it can be subtracted exactly. When a late span changes a run,
//! the store subtracts the old version and adds the new one.

mod histogram;

use std::num::NonZeroI64;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use untaken_model::{
    Aggregate, ErrorClass, Evidence, Overview, PolicyMode, PolicyOutcome, RejectionReason, Run,
    Status, Text, Time,
};

pub use self::histogram::Histogram;

/// Cost is summed in billionths.
const COST_UNIT: f64 = 1e9;
/// A run's figures are clamped to this, so that one absurd run cannot overflow a sum.
const MAX_PER_RUN: i64 = 1 << 48;

/// Identifies one row of the aggregates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AggregateKey {
    pub hour: Time,
    pub workflow: Option<Text>,
    pub action: Option<Text>,
    pub category: Category,
}

/// What a row of the aggregates counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Runs(Status),
    Calls(Status, Option<ErrorClass>),
    /// Candidates that a constraint ruled out.
    Rejections(RejectionReason),
    /// Calls that an enforced policy did not simply allow.
    Verdicts(PolicyOutcome),
}

/// The figures of one row of the aggregates. Those that do not apply to its [`Category`] are zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredTotals", into = "StoredTotals")]
pub struct Totals {
    pub count: i64,
    model_calls: i64,
    input_tokens: i64,
    output_tokens: i64,
    /// How many of the runs have a cost.
    costed_runs: i64,
    /// In [`COST_UNIT`]s.
    cost: i64,
    /// How many of the costs are estimates.
    estimated_cost_runs: i64,
    decision_ms: Histogram,
    upstream_ms: Histogram,
    duration_ms: Histogram,
}

/// [`Totals`] as the catalog stores it: the same fields, in the same order, as two JSON arrays.
/// `estimated_cost_runs` follows them, unless it is zero.
#[derive(Serialize, Deserialize)]
struct StoredTotals(
    [i64; 6],
    [Histogram; 3],
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<NonZeroI64>,
);

impl From<Totals> for StoredTotals {
    fn from(totals: Totals) -> Self {
        let sums = [
            totals.count,
            totals.model_calls,
            totals.input_tokens,
            totals.output_tokens,
            totals.costed_runs,
            totals.cost,
        ];
        Self(
            sums,
            [totals.decision_ms, totals.upstream_ms, totals.duration_ms],
            NonZeroI64::new(totals.estimated_cost_runs),
        )
    }
}

impl From<StoredTotals> for Totals {
    fn from(StoredTotals(sums, histograms, estimated_cost_runs): StoredTotals) -> Self {
        let [
            count,
            model_calls,
            input_tokens,
            output_tokens,
            costed_runs,
            cost,
        ] = sums;
        let [decision_ms, upstream_ms, duration_ms] = histograms;
        Self {
            count,
            model_calls,
            input_tokens,
            output_tokens,
            costed_runs,
            cost,
            estimated_cost_runs: estimated_cost_runs.map_or(0, NonZeroI64::get),
            decision_ms,
            upstream_ms,
            duration_ms,
        }
    }
}

impl Totals {
    fn of_run(overview: &Overview) -> Self {
        let clamp = |value: Option<i64>| value.unwrap_or(0).clamp(-MAX_PER_RUN, MAX_PER_RUN);
        let cost = overview.cost.map(|cost| (cost * COST_UNIT).round() as i64);
        let mut duration_ms = Histogram::default();
        duration_ms.record(overview.duration_ms, 1);
        Self {
            count: 1,
            model_calls: clamp(Some(overview.model_calls)),
            input_tokens: clamp(overview.input_tokens),
            output_tokens: clamp(overview.output_tokens),
            costed_runs: i64::from(cost.is_some()),
            cost: clamp(cost),
            estimated_cost_runs: i64::from(overview.has_estimated_cost()),
            duration_ms,
            ..Self::default()
        }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    /// With `times` of -1, this subtracts.
    fn add_times(&mut self, other: &Self, times: i64) {
        // Wrapping keeps subtraction the exact inverse of addition.
        let add = |sum: &mut i64, value: i64| *sum = sum.wrapping_add(value.wrapping_mul(times));
        add(&mut self.count, other.count);
        add(&mut self.model_calls, other.model_calls);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.costed_runs, other.costed_runs);
        add(&mut self.cost, other.cost);
        add(&mut self.estimated_cost_runs, other.estimated_cost_runs);
        self.decision_ms.add_times(&other.decision_ms, times);
        self.upstream_ms.add_times(&other.upstream_ms, times);
        self.duration_ms.add_times(&other.duration_ms, times);
    }

    /// The row that the SQL table `aggregates` shows.
    pub fn to_row(&self, key: AggregateKey) -> Aggregate {
        let mut row = Aggregate {
            hour: key.hour,
            workflow: key.workflow,
            action: key.action,
            model_calls: self.model_calls,
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            costed_runs: self.costed_runs,
            estimated_cost_runs: self.estimated_cost_runs,
            decision_p50_ms: self.decision_ms.percentile(0.5),
            decision_p95_ms: self.decision_ms.percentile(0.95),
            decision_p99_ms: self.decision_ms.percentile(0.99),
            upstream_p50_ms: self.upstream_ms.percentile(0.5),
            upstream_p95_ms: self.upstream_ms.percentile(0.95),
            upstream_p99_ms: self.upstream_ms.percentile(0.99),
            decision_histogram: self.decision_ms.to_column(),
            upstream_histogram: self.upstream_ms.to_column(),
            duration_histogram: self.duration_ms.to_column(),
            cost: None,
            status: None,
            error_class: None,
            reason: None,
            policy_outcome: None,
            runs: 0,
            calls: 0,
            rejections: 0,
            verdicts: 0,
        };
        if self.costed_runs > 0 {
            row.cost = Some(self.cost as f64 / COST_UNIT);
        }
        match key.category {
            Category::Runs(status) => {
                row.status = Some(status);
                row.runs = self.count;
            }
            Category::Calls(status, error_class) => {
                row.status = Some(status);
                row.error_class = error_class;
                row.calls = self.count;
            }
            Category::Rejections(reason) => {
                row.reason = Some(reason);
                row.rejections = self.count;
            }
            Category::Verdicts(outcome) => {
                row.policy_outcome = Some(outcome);
                row.verdicts = self.count;
            }
        }
        row
    }
}

/// One row of the aggregates, or the change to one.
pub type AggregateRow = (AggregateKey, Totals);

/// A change to the aggregates.
#[derive(Default)]
pub struct AggregateDelta(HashMap<AggregateKey, Totals>);

impl AggregateDelta {
    /// A run that has no start time of its own is counted in the hour of `arrived_at`.
    pub fn add_run(&mut self, run: &Run, arrived_at: Time) {
        self.count_run(run, arrived_at, 1);
    }

    pub fn subtract_run(&mut self, run: &Run, arrived_at: Time) {
        self.count_run(run, arrived_at, -1);
    }

    pub fn add_row(&mut self, key: AggregateKey, totals: &Totals) {
        self.totals(key).add_times(totals, 1);
    }

    pub fn subtract_row(&mut self, key: AggregateKey, totals: &Totals) {
        self.totals(key).add_times(totals, -1);
    }

    /// The rows that change, in order of their keys.
    pub fn into_rows(self) -> Vec<AggregateRow> {
        let mut rows: Vec<AggregateRow> = self.0.into_iter().collect();
        rows.retain(|(_, totals)| !totals.is_zero());
        rows.sort_by(|(left, _), (right, _)| left.cmp(right));
        rows
    }

    fn totals(&mut self, key: AggregateKey) -> &mut Totals {
        self.0.entry(key).or_default()
    }

    fn count_run(&mut self, run: &Run, arrived_at: Time, times: i64) {
        let overview = &run.overview;
        let started_at = overview.started_at.unwrap_or(arrived_at);
        let key = |time: Time, action: Option<&Text>, category: Category| AggregateKey {
            hour: time.start_of_hour(),
            workflow: overview.workflow.clone(),
            action: action.cloned(),
            category,
        };

        if overview.is_agent {
            let key = key(started_at, None, Category::Runs(counted_status(overview)));
            self.totals(key).add_times(&Totals::of_run(overview), times);
        }
        for action in &run.actions {
            let time = action.started_at.unwrap_or(started_at);
            let category = Category::Calls(action.status, action.error_class);
            let totals = self.totals(key(time, Some(&action.name), category));
            totals.count += times;
            totals.decision_ms.record(action.decision_ms, times);
            totals.upstream_ms.record(action.upstream_ms, times);
            if let Some(category) = verdict_category(action.policy_outcome, action.policy_mode) {
                self.totals(key(started_at, Some(&action.name), category))
                    .count += times;
            }
        }
        // There is no limit to the names of documents, so they are all counted under one name.
        let documents = Text::const_new(Aggregate::DOCUMENTS);
        for candidate in &run.candidates {
            if let Some(reason) = candidate.reason
                && !candidate.selected
            {
                let category = Category::Rejections(reason);
                let name = if candidate.is_document() {
                    &documents
                } else {
                    &candidate.name
                };
                self.totals(key(started_at, Some(name), category)).count += times;
            }
        }
        // If a decision led to an action, its verdict was counted with that action.
        for decision in run
            .decisions
            .iter()
            .filter(|decision| decision.actions == 0)
        {
            if let Some(category) = verdict_category(decision.policy_outcome, decision.policy_mode)
            {
                self.totals(key(started_at, Some(&decision.name), category))
                    .count += times;
            }
        }
    }
}

/// Under stock instrumentation, a run that paused for an approval resumes as a new trace. The first
/// trace would be counted as waiting for ever, so it is counted as partial.
fn counted_status(overview: &Overview) -> Status {
    let resumes_as_new_trace =
        overview.interrupted && overview.status_evidence == Evidence::Inferred;
    if overview.status == Status::AwaitingApproval && resumes_as_new_trace {
        return Status::Partial;
    }
    overview.status
}

fn verdict_category(outcome: Option<PolicyOutcome>, mode: Option<PolicyMode>) -> Option<Category> {
    let outcome = outcome?;
    if outcome == PolicyOutcome::Allow || mode == Some(PolicyMode::Observe) {
        return None;
    }
    Some(Category::Verdicts(outcome))
}
