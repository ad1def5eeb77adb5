//! A tool failed. Failures are grouped by their wording, and [`crate::is_finding`] says when there
//! are enough of one to be shown.

use untaken_model::{Action, ApprovalStatus, Run, Status};

use crate::calls::{HiddenContent, is_denied};
use crate::signal::{Signal, SignalKind};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    if !run.actions.iter().any(has_failed_by_itself) {
        return;
    }
    let hidden = HiddenContent::of(run);
    for action in run
        .actions
        .iter()
        .filter(|action| has_failed_by_itself(action))
    {
        if action.error_message.is_none() && hidden.includes(action.span_id) {
            continue;
        }
        let wording = action
            .error_message
            .as_deref()
            .or(action.error_type.as_deref());
        signals.push(Signal::on_action(SignalKind::FailingTool, action, wording));
    }
}

/// A call that a policy or a person stopped says nothing about its tool.
fn has_failed_by_itself(action: &Action) -> bool {
    let lacks_approval = action
        .approval_status
        .is_some_and(|status| status != ApprovalStatus::Granted);
    action.status == Status::Failed && !is_denied(action) && !lacks_approval
}
