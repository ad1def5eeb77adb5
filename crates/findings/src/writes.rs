//! Says which of a run's writes took effect. All the rules about writes use these definitions.

use untaken_gate::action_status::has_success_status;
use untaken_model::{Action, Effect, Run, Text};

use crate::calls::HiddenContent;
use crate::tool_name::ToolName;

/// The calls that are known to write, and that succeeded wholly or in part.
pub fn effective_writes(run: &Run) -> impl Iterator<Item = &Action> {
    run.actions
        .iter()
        .filter(|action| is_effective_write(action))
}

/// The writes that a conversation should make only once, whatever happens in between.
/// Each has an `args_digest`. One with an idempotency key is among them, since only an equal key
/// makes its repeat harmless.
pub fn once_only_writes(run: &Run) -> impl Iterator<Item = &Action> {
    let hidden = HiddenContent::of(run);
    run.actions.iter().filter(move |write| {
        write.effect.is_write()
            && write.args_digest.is_some()
            && is_once_only(write)
            && !hidden.includes(write.span_id)
    })
}

pub(crate) fn is_effective_write(action: &Action) -> bool {
    action.effect.is_write() && has_success_status(action)
}

/// False for a write that may be needed again after other writes: one that sets a value, one that
/// speaks in a chat, and one with no arguments, which acts on whatever the state is by then.
pub(crate) fn is_once_only(write: &Action) -> bool {
    let name = ToolName::read(&write.name);
    let adds_up = write.effect == Effect::Irreversible || name.creates;
    adds_up && !name.chats && has_arguments(write)
}

pub(crate) fn has_arguments(action: &Action) -> bool {
    !matches!(action.args.as_deref(), None | Some("{}" | "[]"))
}

/// The system that is written to carries out equal calls with one key only once.
pub(crate) fn share_idempotency_key(earlier: &Action, later: &Action) -> bool {
    idempotency_key(later).is_some_and(|key| idempotency_key(earlier) == Some(key))
}

/// A digest that is equal for equal calls with one key.
pub(crate) fn idempotency_key(write: &Action) -> Option<&Text> {
    if write.idempotency_digest.is_none() && has_idempotency_key(write) {
        return write.args_digest.as_ref();
    }
    write.idempotency_digest.as_ref()
}

/// This also sees an option such as `"deduplicate": true`, and the key in a run that was stored
/// without an `idempotency_digest`.
fn has_idempotency_key(write: &Action) -> bool {
    // Each lacks its first letter, which may be in either case.
    const KEY_PARTS: &[&str] = &["dempoten", "edup"];
    let Some(arguments) = write.args.as_deref() else {
        return false;
    };
    KEY_PARTS.iter().any(|part| {
        let value = arguments
            .split_once(part)
            .and_then(|(_, rest)| rest.split_once("\":"));
        value.is_some_and(|(_, value)| !value.starts_with("null") && !value.starts_with("false"))
    })
}
