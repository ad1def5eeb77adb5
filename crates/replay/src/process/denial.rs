//! Tells a failure that the sandbox caused from one that is the agent's own behaviour.

use untaken_sandbox::{Attempt, Attempts, Kind};

/// How many denials are named.
const LISTED: usize = 5;
/// How errors word a denial. SQLite opens a file for reading if it may not write, and fails much later.
const SYMPTOMS: [&str; 5] = [
    "permission",
    "eacces",
    "not permitted",
    "readonly",
    "read-only",
];

/// Whether the sandbox is the likely cause of a turn that ended in this error.
pub(super) fn is_cause(attempts: &Attempts, error: &str) -> bool {
    let error = error.to_lowercase();
    attempts.take_new_denial() || SYMPTOMS.iter().any(|symptom| error.contains(symptom))
}

pub(super) const NO_RENAME: &str = "The sandbox's throw-away view cannot make that rename. Move it into a tool, skip it under \
                                    replay, or let it really happen with --allow-write";

pub(super) fn is_failed_rename(error: &str) -> bool {
    error.to_lowercase().contains("cross-device")
}

/// What was denied and how to allow it, if anything was.
pub(super) fn explain(attempts: &Attempts, has_view: bool) -> Option<String> {
    let denied: Vec<_> = attempts
        .all()
        .into_iter()
        .filter(|attempt| attempt.denied)
        .take(LISTED)
        .collect();
    if denied.is_empty() {
        return None;
    }
    let named: Vec<_> = denied.iter().map(describe).collect();
    let mut flags: Vec<_> = denied.iter().map(flag).collect();
    flags.dedup();
    let mut text = format!(
        "the sandbox denied {}. Move that into a tool, skip it under replay, or let it really happen with `{}`",
        named.join(", "),
        flags.join(" ")
    );
    if !has_view && denied.iter().any(|attempt| attempt.kind == Kind::File) {
        text += ". Where user namespaces are allowed, such a write goes to a throw-away view; on Ubuntu, run \
                 `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`";
    }
    Some(text)
}

fn describe(attempt: &Attempt) -> String {
    match attempt.kind {
        Kind::File => format!("a write to {attempt}"),
        Kind::Connection => attempt.to_string(),
    }
}

fn flag(attempt: &Attempt) -> String {
    let (flag, target) = match attempt.kind {
        Kind::Connection => ("--allow-host", attempt.target.as_str()),
        // The file may be new, or have a journal beside it.
        Kind::File => (
            "--allow-write",
            attempt
                .target
                .rsplit_once('/')
                .map_or(".", |(folder, _)| folder),
        ),
    };
    format!(
        "{flag} {}",
        shlex::try_quote(if target.is_empty() { "/" } else { target }).unwrap_or_default()
    )
}
