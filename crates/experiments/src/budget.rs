//! How many rollouts and model calls an experiment gets, unless the user sets a limit.

use untaken_replay::ResolvedInterventions;
use untaken_replay::compare::EXTRA_ROLLOUTS;
use untaken_replay::model_agent::ModelRecording;

/// The default limit on calls for each rollout of a search. Most of those make only one.
const CALLS_PER_SEARCH_ROLLOUT: u32 = 3;
/// The default limit on calls for each try of a single decision, which allows for retries.
const CALLS_PER_TRY: u32 = 2;

pub fn rollouts_to_compare(rollouts_per_arm: u32) -> u32 {
    2 * rollouts_per_arm + EXTRA_ROLLOUTS
}

/// `interventions` is `None` for a search, which chooses its own.
pub fn calls_for_rollouts(
    prepared: &ModelRecording,
    interventions: Option<&ResolvedInterventions>,
    rollouts: u32,
) -> u32 {
    let calls_per_rollout = match interventions {
        Some(interventions) => prepared.likely_calls_per_rollout(interventions),
        None => CALLS_PER_SEARCH_ROLLOUT,
    };
    calls_per_rollout.saturating_mul(rollouts)
}

pub fn calls_to_ask_again(times: u32) -> u32 {
    CALLS_PER_TRY.saturating_mul(times)
}
