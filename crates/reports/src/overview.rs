//! The metrics of a workflow over a period of time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Comparison, PolicyOutcome, RejectionReason, Text, Time};

use crate::list::RunFilter;

/// The upper bounds of the bands in [`ConstraintStats::bands`], as fractions of the limit. One more
/// band holds the values that are even further past the limit.
pub const OVERSHOOT_BANDS: [f64; 4] = [0.1, 0.25, 0.5, 1.0];

/// Selects the runs to count. Aggregates are hourly, so both times are rounded down to the hour.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Window")]
pub struct OverviewWindow {
    /// By default, all workflows are counted together.
    pub workflow: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl OverviewWindow {
    /// Returns the same window, with both times rounded down to the hour.
    pub fn rounded_to_hours(&self) -> Self {
        Self {
            workflow: self.workflow.clone(),
            since: self.since.map(Time::start_of_hour),
            until: self.until.map(Time::start_of_hour),
        }
    }

    /// Returns the filter that lists the runs which this window counts.
    pub fn to_run_filter(&self) -> RunFilter {
        let window = self.rounded_to_hours();
        RunFilter {
            workflow: window.workflow,
            since: window.since,
            until: window.until,
            ..RunFilter::default()
        }
    }
}

/// Counts, cost and latencies of a group of runs.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Figures")]
pub struct RunMetrics {
    pub runs: i64,
    /// The runs with the status `success`, which include those that are only known to have finished.
    pub succeeded: i64,
    pub failed: i64,
    pub partial: i64,
    pub awaiting_approval: i64,
    pub calls: i64,
    pub failed_calls: i64,
    /// The number of calls that an enforced policy denied.
    pub denials: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// The total cost of the runs whose cost is known.
    pub cost: Option<f64>,
    /// The number of runs whose cost is known.
    pub costed_runs: i64,
    /// How many of those costs are estimated from list prices.
    pub estimated_cost_runs: i64,
    pub decision_p50_ms: Option<f64>,
    pub decision_p95_ms: Option<f64>,
    pub upstream_p50_ms: Option<f64>,
    pub upstream_p95_ms: Option<f64>,
}

/// The metrics of one workflow or one action.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Named")]
pub struct NamedMetrics {
    pub name: Option<Text>,
    #[serde(flatten)]
    pub metrics: RunMetrics,
}

/// The metrics of one period of time.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Period")]
pub struct PeriodMetrics {
    pub start: Time,
    #[serde(flatten)]
    pub metrics: RunMetrics,
}

/// How often one route was taken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Route")]
pub struct RouteStats {
    pub route: Text,
    /// The number of stored runs that took the route.
    pub runs: i64,
    /// An estimate from the sampling weights that includes the runs which were sampled out.
    pub estimated_runs: f64,
    pub failed: i64,
    pub first_seen: Time,
}

/// How often one constraint, with one limit, closed one candidate.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Closed")]
pub struct ConstraintStats {
    pub constraint: Text,
    pub reason: Option<RejectionReason>,
    pub field: Option<Text>,
    pub op: Option<Comparison>,
    /// The constraint's limit, as JSON.
    pub limit: Option<Text>,
    pub candidate: Text,
    pub times: i64,
    /// The rejected number that was nearest to the limit.
    pub nearest: Option<f64>,
    /// How many rejected numbers were past the limit by up to 10%, 25%, 50% and 100%, and by more.
    pub bands: Vec<i64>,
}

/// How often a policy gave one outcome to the calls of one action.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Verdicts")]
pub struct VerdictCount {
    pub action: Text,
    pub policy_outcome: PolicyOutcome,
    pub times: i64,
}

/// How many runs have a current note with one label.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LabelCount {
    pub label: Text,
    pub runs: i64,
}

/// The current scores of one name. A run that has several counts once, with their mean. A figure is
/// null if it overflows.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScoreStats {
    pub name: Text,
    pub runs: i64,
    pub mean: Option<f64>,
    pub lowest: Option<f64>,
    pub highest: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WorkflowOverview {
    pub window: OverviewWindow,
    pub total: RunMetrics,
    /// How many runs in the hot tier reported their own success. The rest of `total.succeeded` may
    /// only have finished.
    pub recorded_successes: i64,
    /// The 20 most common labels in the hot tier, with `wrong` first.
    pub labels: Vec<LabelCount>,
    /// The 20 most common scores in the hot tier.
    pub scores: Vec<ScoreStats>,
    /// The length of each of the `periods`.
    pub period_hours: i64,
    /// The periods of the last four years in which anything happened, earliest first.
    pub periods: Vec<PeriodMetrics>,
    /// The 50 actions that were called most often.
    pub actions: Vec<NamedMetrics>,
    pub common_routes: Vec<RouteStats>,
    /// The newest of the less common routes, by the time when each was first taken.
    pub novel_routes: Vec<RouteStats>,
    /// The number of distinct routes, including those that are not listed.
    pub all_routes: i64,
    pub closed: Vec<ConstraintStats>,
    pub verdicts: Vec<VerdictCount>,
}

impl WorkflowOverview {
    /// True if every run that is counted as a success reported that itself.
    pub fn knows_every_success(&self) -> bool {
        self.recorded_successes >= self.total.succeeded
    }
}
