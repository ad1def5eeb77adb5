//! Says which of a run's writes took effect. All the rules about writes use these definitions.

use untaken_model::{Action, Effect, Run, Status};

/// The calls that are known to write, and that succeeded wholly or in part.
pub fn effective_writes(run: &Run) -> impl Iterator<Item = &Action> {
    run.actions.iter().filter(|action| {
        action.effect.is_write() && matches!(action.status, Status::Success | Status::Partial)
    })
}

/// The effective writes that a conversation should make only once, whatever happens in between.
/// Each has an `args_digest`. Two are the same write if their names and digests are equal.
pub fn once_only_writes(run: &Run) -> impl Iterator<Item = &Action> {
    effective_writes(run)
        .filter(|action| action.effect == Effect::Irreversible && action.args_digest.is_some())
}
