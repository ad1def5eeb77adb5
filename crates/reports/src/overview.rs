//! The figures of a workflow over a period.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Comparison, PolicyOutcome, RejectionReason, Text, Time};

use crate::Filter;

/// In nanoseconds.
pub const HOUR: i64 = 3_600_000_000_000;

/// How far past its limit a rejected value is at most, as a share of the limit, in each band but the last.
pub const BANDS: [f64; 4] = [0.1, 0.25, 0.5, 1.0];

/// Which runs are counted. The aggregates are by the hour, so both times are rounded down to one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    /// By default, all of them together.
    pub workflow: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Window {
    /// The same window, with both times rounded down to the hour.
    pub fn rounded(&self) -> Self {
        let round = |Time(time)| Time(time.saturating_sub(time.rem_euclid(HOUR)));
        Self {
            workflow: self.workflow.clone(),
            since: self.since.map(round),
            until: self.until.map(round),
        }
    }

    /// The filter that lists the same runs.
    pub fn filter(&self) -> Filter {
        let Self {
            workflow,
            since,
            until,
        } = self.rounded();
        Filter {
            workflow,
            since,
            until,
            ..Filter::default()
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Figures {
    pub runs: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub partial: i64,
    pub awaiting_approval: i64,
    pub calls: i64,
    pub failed_calls: i64,
    /// The calls that an enforced policy denied.
    pub denials: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// Of the runs that have one.
    pub cost: Option<f64>,
    pub costed_runs: i64,
    pub decision_p50_ms: Option<f64>,
    pub decision_p95_ms: Option<f64>,
    pub upstream_p50_ms: Option<f64>,
    pub upstream_p95_ms: Option<f64>,
}

/// A workflow or an action.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    pub name: Option<Text>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    pub start: Time,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub route: Text,
    /// Among the runs that are kept.
    pub runs: i64,
    /// Among all, by the weights that sampling gave.
    pub estimated_runs: f64,
    pub failed: i64,
    pub first_seen: Time,
}

/// What one constraint closed, under one limit.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Closed {
    pub constraint: Text,
    pub reason: Option<RejectionReason>,
    pub field: Option<Text>,
    pub op: Option<Comparison>,
    /// As JSON.
    pub limit: Option<Text>,
    pub candidate: Text,
    pub times: i64,
    /// Of the rejected numbers, the nearest to the limit.
    pub nearest: Option<f64>,
    /// How many were past the limit by up to 10%, 25%, 50% and 100% of it, and by more.
    pub bands: Vec<i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verdicts {
    pub action: Text,
    pub policy_outcome: PolicyOutcome,
    pub times: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "WorkflowOverview")]
pub struct Overview {
    pub window: Window,
    pub total: Figures,
    pub period_hours: i64,
    /// Those of the last four years in which anything happened, the earliest first.
    pub periods: Vec<Period>,
    /// The 50 that were called most.
    pub actions: Vec<Named>,
    pub common_routes: Vec<Route>,
    /// Of the rarer ones, those that were first taken most lately.
    pub novel_routes: Vec<Route>,
    /// How many were taken, listed or not.
    pub all_routes: i64,
    pub closed: Vec<Closed>,
    pub verdicts: Vec<Verdicts>,
}
