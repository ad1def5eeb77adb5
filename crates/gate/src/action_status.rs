//! Reads from an action's status whether it ran and whether it succeeded.

use untaken_model::{Action, ApprovalStatus, Gap, GapKind, Run, Status};

/// True if the call was let through: it was not denied or refused, and is not still waiting.
pub(crate) fn has_run(action: &Action) -> bool {
    match action.status {
        Status::Skipped => false,
        Status::Unknown => matches!(action.approval_status, None | Some(ApprovalStatus::Granted)),
        _ => true,
    }
}

/// True if the status says that the call succeeded. See also [`success_of`], which is stricter.
pub(crate) fn has_success_status(action: &Action) -> bool {
    matches!(action.status, Status::Success | Status::Partial)
}

pub(crate) enum ActionSuccess {
    Succeeded,
    /// The call failed, or never ran.
    DidNotSucceed,
    /// The call ran, but the record lacks the result that would show how it ended.
    Unknown,
}

/// Whether the record proves that the call succeeded.
pub(crate) fn success_of(run: &Run, action: &Action) -> ActionSuccess {
    match action.status {
        Status::Unknown | Status::Other if has_run(action) => ActionSuccess::Unknown,
        // An inferred success only means that no error was seen, and a hidden output may hold one.
        Status::Success if action.is_inferred("status") && is_output_hidden(run, action) => {
            ActionSuccess::Unknown
        }
        _ if has_success_status(action) => ActionSuccess::Succeeded,
        _ => ActionSuccess::DidNotSucceed,
    }
}

fn is_output_hidden(run: &Run, action: &Action) -> bool {
    let hides_output = |gap: &Gap| {
        matches!(gap.kind, GapKind::Hidden | GapKind::ValueCut)
            && gap.span_id == Some(action.span_id)
            && gap.detail.as_deref() == Some("output")
    };
    run.gaps.iter().any(hides_output)
}
