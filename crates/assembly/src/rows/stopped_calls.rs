//! Corrects the status of calls that a policy or a person stopped.
//!
//! Such a call can still have a span that ends without an error, which looks like a success.

use untaken_model::{Action, ApprovalStatus, PolicyMode, PolicyOutcome, Status};

use super::RunBuilder;
use crate::refusal::is_refusal;

/// Whether an enforced policy denied the action, or it needed an approval that was not granted.
pub(super) fn was_stopped(action: &Action) -> bool {
    let is_denied = action.policy_outcome == Some(PolicyOutcome::Deny)
        && action.policy_mode != Some(PolicyMode::Observe);
    let lacks_approval = action
        .approval_status
        .is_some_and(|status| status != ApprovalStatus::Granted);
    is_denied || lacks_approval
}

impl RunBuilder<'_, '_> {
    pub(super) fn correct_status_of_stopped_calls(&mut self) {
        for (call, action) in self.shape.calls.iter().zip(&mut self.run.actions) {
            let is_assumed_success =
                action.status == Status::Success && action.is_inferred("status");
            if !is_assumed_success || !was_stopped(action) {
                continue;
            }
            // A real result shows that the call ran anyway.
            if call.tool.result.is_some() && !is_refusal(call.tool.result) {
                continue;
            }
            action.status = if action.approval_status == Some(ApprovalStatus::Requested) {
                Status::Unknown
            } else {
                Status::Skipped
            };
        }
    }
}
