//! Reads from an action's status whether it ran, whether it succeeded, and whether it was allowed to.
//! Gates and signals share these definitions.

use untaken_model::{Action, ActionKind, ApprovalStatus, Effect, Gap, GapKind, Index, Status};

/// True if the call was let through: it was not denied or refused, and is not still waiting.
pub fn has_run(action: &Action) -> bool {
    match action.status {
        Status::Skipped => false,
        Status::Unknown => matches!(action.approval_status, None | Some(ApprovalStatus::Granted)),
        _ => true,
    }
}

/// True if the status says that the call succeeded. `success_of` is stricter.
pub fn has_success_status(action: &Action) -> bool {
    matches!(action.status, Status::Success | Status::Partial)
}

/// A tool may write unless it is known to be a read. Any other action must be known to be a write.
pub fn may_write(action: &Action) -> bool {
    action.effect.is_write() || (action.kind == ActionKind::Tool && action.effect != Effect::Read)
}

/// True if the run has a plan, and the action is not in it.
pub fn is_unplanned(action: &Action) -> bool {
    action.plan_position.as_deref() == Some("unplanned")
}

/// A tool that asks for its own approval also runs after a refusal, to report it.
pub fn may_only_report_refusal(action: &Action) -> bool {
    action.approval_status == Some(ApprovalStatus::Refused) && action.is_inferred("approval_status")
}

pub(crate) enum ActionSuccess {
    Succeeded,
    /// The call failed, or never ran.
    DidNotSucceed,
    /// The call ran, but the record lacks the result that would show how it ended.
    Unknown,
}

/// Whether the record proves that the call succeeded.
pub(crate) fn success_of(index: &Index<'_>, action: &Action) -> ActionSuccess {
    match action.status {
        Status::Unknown | Status::Other if has_run(action) => ActionSuccess::Unknown,
        // An inferred success only means that no error was seen, and a hidden output may hold one.
        Status::Success if action.is_inferred("status") && is_output_hidden(index, action) => {
            ActionSuccess::Unknown
        }
        _ if has_success_status(action) => ActionSuccess::Succeeded,
        _ => ActionSuccess::DidNotSucceed,
    }
}

fn is_output_hidden(index: &Index<'_>, action: &Action) -> bool {
    let hides_output = |gap: &Gap| {
        matches!(gap.kind, GapKind::Hidden | GapKind::ValueCut)
            && gap.detail.as_deref() == Some("output")
    };
    index.gaps(action.span_id).iter().copied().any(hides_output)
}
