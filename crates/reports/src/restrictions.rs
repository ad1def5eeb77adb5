//! Tells whether a candidate or a call was restricted, in the same way for every report.

use untaken_model::{Action, Candidate, PolicyOutcome, RejectionReason};

/// Returns why the candidate was closed, or `None` if it was eligible, even if it then lost.
pub(crate) fn closing_reason(candidate: &Candidate) -> Option<RejectionReason> {
    match candidate.reason? {
        RejectionReason::Outranked | RejectionReason::NotChosen => None,
        reason => Some(reason),
    }
}

/// Returns the policy's outcome for the call, unless the policy simply allowed it.
pub(crate) fn restricting_outcome(action: &Action) -> Option<PolicyOutcome> {
    match action.policy_outcome? {
        PolicyOutcome::Allow => None,
        outcome => Some(outcome),
    }
}
