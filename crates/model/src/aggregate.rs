//! Aggregates: hourly counts and latencies of every run, including those that are not kept.

use untaken_vocabulary::{ErrorClass, PolicyOutcome, RejectionReason, Status};

use crate::Text;
use crate::table::table;
use crate::time::Time;

table! {
    /// Counts of everything that was received, taken before sampling and kept for ever. Each row
    /// counts `calls`, `rejections`, `verdicts` or `runs`. This table has no `run_id`.
    "aggregates" => Aggregate {
        /// The hour in which the actions or the runs began, or else arrived.
        hour: Time,
        /// The workflow, or `(overflow)` past the limit on names.
        workflow: Option<Text>,
        /// The action or the rejected candidate, or `(overflow)` past the limit on names. Null in a
        /// row about whole runs. Every document that a retrieval dropped is under `(documents)`.
        action: Option<Text>,
        /// How the calls or the runs ended. A run that a framework's interrupt ended is `partial`,
        /// resumed or not.
        status: Option<Status>,
        /// The class of the calls' errors.
        error_class: Option<ErrorClass>,
        /// Why the candidates were rejected.
        reason: Option<RejectionReason>,
        /// A policy's outcome for the calls.
        policy_outcome: Option<PolicyOutcome>,
        /// How many actions. Its sum is the number of actions ever received.
        calls: i64,
        /// How many rejected candidates.
        rejections: i64,
        /// How many calls an enforced policy denied, held for approval or transformed.
        verdicts: i64,
        /// How many agent runs.
        runs: i64,
        /// The model calls of those runs.
        model_calls: i64,
        /// The input tokens of those runs.
        input_tokens: i64,
        /// The output tokens of those runs.
        output_tokens: i64,
        /// How many of the runs have a known cost.
        costed_runs: i64,
        /// How many of those costs are estimates.
        estimated_cost_runs: i64,
        /// The total cost of the runs that have one. Null if there are none.
        cost: Option<f64>,
        /// The median time spent choosing a call. Each percentile is within 5%.
        decision_p50_ms: Option<f64>,
        /// The 95th percentile of the time spent choosing.
        decision_p95_ms: Option<f64>,
        /// The 99th percentile of the time spent choosing.
        decision_p99_ms: Option<f64>,
        /// The median time spent waiting for the tool.
        upstream_p50_ms: Option<f64>,
        /// The 95th percentile of the time spent waiting.
        upstream_p95_ms: Option<f64>,
        /// The 99th percentile of the time spent waiting.
        upstream_p99_ms: Option<f64>,
        /// A histogram of the time spent choosing. It gives a percentile over many rows, as in
        /// `percentile_ms(decision_histogram, 0.95)`.
        decision_histogram: Vec<i64>,
        /// A histogram of the time spent waiting for the tool.
        upstream_histogram: Vec<i64>,
        /// A histogram of the runs' durations.
        duration_histogram: Vec<i64>,
    }
}

impl Aggregate {
    /// The `action` under which every document that a retrieval dropped is counted.
    pub const DOCUMENTS: &str = "(documents)";
}
