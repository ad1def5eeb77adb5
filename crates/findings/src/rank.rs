//! Ranks findings by their consequence and by how many runs they touch.

use std::cmp::{Ordering, Reverse};

use untaken_model::Effect;

use crate::finding::{Finding, Rank};
use crate::signal::SignalKind;

/// A finding is widespread if it touches this many runs, and one in this many of its workflow's.
const WIDESPREAD_RUNS: u64 = 5;
const WIDESPREAD_ONE_IN: u64 = 20;

/// In a workflow with this many runs, what most of them do is a habit and not a slip.
const MIN_RUNS_OF_HABIT: u64 = 20;

/// A tool keeps failing once it has failed this often in one way, in one run or in several.
const MIN_FAILURES: u64 = 3;

/// Whether a subject's signals are enough to be shown. `times` is the sum of their `times`.
pub fn is_finding(kind: SignalKind, times: u64) -> bool {
    kind != SignalKind::FailingTool || times >= MIN_FAILURES
}

/// `effect` is the most serious of its signals' effects. `runs` is the number of runs with the
/// signal, out of `workflow_runs`.
pub fn rank(kind: SignalKind, effect: Effect, runs: u64, workflow_runs: u64) -> Rank {
    let is_irreversible = effect == Effect::Irreversible;
    let is_widespread =
        runs >= WIDESPREAD_RUNS && runs.saturating_mul(WIDESPREAD_ONE_IN) >= workflow_runs;
    let is_habit = runs >= MIN_RUNS_OF_HABIT && runs.saturating_mul(2) > workflow_runs;
    match kind {
        // The ids most likely come from a place that the telemetry does not show.
        SignalKind::UnsourcedId if is_habit => Rank::Low,
        SignalKind::LabelledWrong | SignalKind::RuleViolation | SignalKind::UnapprovedWrite => {
            Rank::High
        }
        SignalKind::RepeatedWrite
        | SignalKind::RetryAfterUnknown
        | SignalKind::UnsourcedId
        | SignalKind::WriteAfterFailedRead
        | SignalKind::DenialBypassed
        | SignalKind::UnplannedWrite
            if is_irreversible =>
        {
            Rank::High
        }
        SignalKind::UnsourcedId
        | SignalKind::WriteAfterFailedRead
        | SignalKind::DenialBypassed
        | SignalKind::UnplannedWrite
        | SignalKind::Shift => Rank::Medium,
        SignalKind::FirstWrite if is_irreversible => Rank::Medium,
        SignalKind::RepeatedWrite
        | SignalKind::RetryAfterUnknown
        | SignalKind::Loop
        | SignalKind::FailingTool
        | SignalKind::NoCandidate
            if is_widespread =>
        {
            Rank::Medium
        }
        SignalKind::RepeatedWrite
        | SignalKind::RetryAfterUnknown
        | SignalKind::Loop
        | SignalKind::FailingTool
        | SignalKind::NoCandidate
        | SignalKind::FirstWrite
        | SignalKind::Outlier => Rank::Low,
    }
}

/// Of two signals' effects, the one by which their finding is ranked.
pub fn more_serious_effect(left: Effect, right: Effect) -> Effect {
    std::cmp::max_by_key(left, right, |effect| match effect {
        Effect::Read => 0,
        Effect::Unknown => 1,
        Effect::Other => 2,
        Effect::Reversible => 3,
        Effect::Irreversible => 4,
    })
}

/// The order of a list: open findings first, then by rank, by number of runs, and by last sight.
pub fn list_order(left: &Finding, right: &Finding) -> Ordering {
    let key = |finding: &Finding| {
        (
            finding.state,
            finding.rank,
            Reverse(finding.runs),
            Reverse(finding.last_seen),
        )
    };
    key(left)
        .cmp(&key(right))
        .then_with(|| left.id.cmp(&right.id))
}
