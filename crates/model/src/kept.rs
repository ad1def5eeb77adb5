//! Why a run is kept, and what is kept of all runs.

use untaken_vocabulary::closed_set;

use crate::table::table;
use crate::*;

closed_set! {
    /// A sampling verdict. Where several apply, it is the first.
    Sampled {
        Failure = "failure",
        Recovery = "recovery",
        Write = "write",
        Governed = "governed",
        UndeclaredEffect = "undeclared_effect",
        Incomplete = "incomplete",
        Measured = "measured",
        Noted = "noted",
        Pinned = "pinned",
        Exempt = "exempt",
        FirstAction = "first_action",
        NovelRoute = "novel_route",
        Share = "share",
        Routine = "sampled_out",
        NoAgent = "no_agent",
    }
}

impl Sampled {
    pub fn is_kept(self) -> bool {
        !matches!(self, Self::Routine | Self::NoAgent)
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Failure => "something failed",
            Self::Recovery => "a step made good an earlier one",
            Self::Write => "it wrote, or tried to",
            Self::Governed => "it had a denial, an approval or a transform",
            Self::UndeclaredEffect => "an action is not a declared read",
            Self::Incomplete => "a part of its record is missing",
            Self::Measured => "it has been replayed",
            Self::Noted => "a person left a note on it, or it was marked as wrong",
            Self::Pinned => "it was pinned",
            Self::Exempt => "its workflow is exempt",
            Self::FirstAction => "it was the first sight of an action in its workflow",
            Self::NovelRoute => "its route was novel",
            Self::Share => "it is one of the share that stands for the routine runs",
            Self::Routine => "it only read, on a known route, and nothing failed",
            Self::NoAgent => "it had no agent span",
        }
    }
}

table! {
    /// Counts of all that was received, before sampling, kept for ever. A row has `calls`, `rejections`, `verdicts` or `runs`. This table has no `run_id`.
    "aggregates" => Aggregate {
        /// The hour in which the actions or the runs began, or else arrived.
        hour: Time,
        /// The workflow, or `(overflow)` past the limit on names.
        workflow: Option<Text>,
        /// The action or the rejected candidate, likewise. Null in a row about whole runs.
        action: Option<Text>,
        /// How the calls or the runs ended. A run that a framework's interrupt ended is `partial`, resumed or not.
        status: Option<Status>,
        /// The class of the calls' errors.
        error_class: Option<ErrorClass>,
        /// Why the candidates were rejected.
        reason: Option<RejectionReason>,
        /// What a policy said of the calls.
        policy_outcome: Option<PolicyOutcome>,
        /// How many actions. It sums to all that were ever received.
        calls: i64,
        /// How many rejected candidates.
        rejections: i64,
        /// How many calls an enforced policy denied, held for approval or transformed.
        verdicts: i64,
        /// How many agent runs.
        runs: i64,
        /// Their model calls.
        model_calls: i64,
        /// Their input tokens.
        input_tokens: i64,
        /// Their output tokens.
        output_tokens: i64,
        /// How many of the runs have a known cost.
        costed_runs: i64,
        /// The cost of those. Null if there are none.
        cost: Option<f64>,
        /// The median time spent choosing a call. Each percentile is within 5%.
        decision_p50_ms: Option<f64>,
        /// Its 95th percentile.
        decision_p95_ms: Option<f64>,
        /// Its 99th.
        decision_p99_ms: Option<f64>,
        /// The median time spent waiting for the tool.
        upstream_p50_ms: Option<f64>,
        /// Its 95th percentile.
        upstream_p95_ms: Option<f64>,
        /// Its 99th.
        upstream_p99_ms: Option<f64>,
        /// For a percentile over many rows, as `percentile_ms(decision_histogram, 0.95)`.
        decision_histogram: Vec<i64>,
        /// The same, for the time upstream.
        upstream_histogram: Vec<i64>,
        /// The same, for the runs' durations.
        duration_histogram: Vec<i64>,
    }
}

table! {
    /// One row for each entry of the governance ledger. `run_id` is null where it is about no one run.
    "ledger" => LedgerRow {
        /// Its line in the ledger's file, from 1.
        line: i64,
        /// When it was noted.
        noted_at: Option<Time>,
        /// What it notes, such as `policy`, `approval`, `opa`, `pin` or `erasure`.
        kind: Option<Text>,
        /// The step that it is about.
        span_id: Option<SpanId>,
        /// A policy's outcome, or an approval's status.
        outcome: Option<Text>,
        /// The policy's version.
        policy_version: Option<Text>,
        /// The token that asked for it, or `folder`.
        asked_by: Option<Text>,
        /// The whole entry, as JSON.
        entry: Text,
    }
}
