//! Reads environment variables, including the one that puts a process under replay.

use std::sync::LazyLock;

/// Returns a variable's value without surrounding whitespace. A blank value counts as unset.
pub(crate) fn env_var(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() {
        return None;
    }
    Some(value.to_owned())
}

/// Returns the replay engine's address. `untaken replay` sets it, and child processes inherit it.
pub(crate) fn replay_address() -> Option<&'static str> {
    static ADDRESS: LazyLock<Option<String>> = LazyLock::new(|| env_var("UNTAKEN_REPLAY"));
    ADDRESS.as_deref()
}

/// Returns true if `untaken replay` or `untaken blame` started this process or an ancestor of it.
pub fn is_replaying() -> bool {
    replay_address().is_some()
}
