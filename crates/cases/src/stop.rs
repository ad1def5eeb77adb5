//! Says how a rollout ended, or why it stopped before its end.

use untaken_replay::RolloutEnd;
use untaken_replay::fresh::PlayedRollout;

/// Why a rollout that ran to its end still has nothing to check.
pub(crate) const RECORDED_NO_RUN: &str = "it recorded no run";

pub fn describe_end(end: &RolloutEnd) -> String {
    match end {
        RolloutEnd::Finished(status) => format!("it ended as {status}"),
        RolloutEnd::Decided => "it was stopped once its outcome was known".into(),
        RolloutEnd::Unsupported(reason) => format!("unsupported: {reason}"),
        RolloutEnd::Crashed(reason) => format!("crashed: {reason}"),
    }
}

/// Says why a rollout stopped early, and where it had departed from the recording before that.
/// Returns `None` if it ran to its end.
pub(crate) fn describe_stop(rollout: &PlayedRollout, has_code: bool) -> Option<String> {
    let reason = match &rollout.end {
        RolloutEnd::Finished(_) => return None,
        RolloutEnd::Unsupported(reason) if has_code => reason.text_for_gate(),
        RolloutEnd::Unsupported(reason) => reason.to_string(),
        end @ (RolloutEnd::Decided | RolloutEnd::Crashed(_)) => describe_end(end),
    };
    // An error that the code raised is both the departure and the reason, and is said only once.
    if let Some(departure) = &rollout.departure
        && !reason.ends_with(&departure.how.to_string())
    {
        return Some(format!("{departure}; {reason}"));
    }
    Some(reason)
}
