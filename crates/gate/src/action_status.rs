//! Reads from an action's status whether it ran and whether it succeeded.

use untaken_model::{Action, ApprovalStatus, Gap, GapKind, Index, Status};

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
