//! Describes what the sandbox denied to the user's code, and how the user can allow it.

use std::fmt;

use untaken_sandbox::{Attempt, AttemptKind, AttemptLog};

const MAX_LISTED_ATTEMPTS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct SandboxDenial {
    /// Each denied attempt in words.
    descriptions: Vec<String>,
    /// The command-line flags that would allow the attempts.
    flags: Vec<String>,
    /// True if a write was denied because this machine cannot give the code a throw-away view of
    /// its files.
    lacks_file_view: bool,
}

impl SandboxDenial {
    /// Returns `None` if nothing was denied. `has_file_view` says whether the sandbox redirects
    /// writes to a throw-away view.
    pub(crate) fn from_attempts(attempts: &AttemptLog, has_file_view: bool) -> Option<Self> {
        let mut denied = attempts.all();
        denied.retain(|attempt| attempt.denied);
        denied.truncate(MAX_LISTED_ATTEMPTS);
        if denied.is_empty() {
            return None;
        }
        let mut flags: Vec<String> = denied.iter().map(flag_that_allows).collect();
        flags.dedup();
        let has_denied_write = denied
            .iter()
            .any(|attempt| attempt.kind == AttemptKind::File);
        Some(Self {
            descriptions: denied.iter().map(describe).collect(),
            flags,
            lacks_file_view: has_denied_write && !has_file_view,
        })
    }
}

impl fmt::Display for SandboxDenial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the sandbox denied {}. Move that into a tool, skip it under replay, or let it really \
             happen with `{}`",
            self.descriptions.join(", "),
            self.flags.join(" ")
        )?;
        if self.lacks_file_view {
            f.write_str(
                ". Where user namespaces are allowed, such a write goes to a throw-away view; on \
                 Ubuntu, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for SandboxDenial {}

fn describe(attempt: &Attempt) -> String {
    match attempt.kind {
        AttemptKind::File => format!("a write to {attempt}"),
        AttemptKind::Connection => attempt.to_string(),
    }
}

fn flag_that_allows(attempt: &Attempt) -> String {
    match attempt.kind {
        AttemptKind::Connection => format_flag("--allow-host", &attempt.target),
        // Allow the whole folder, because the file may be new or have a journal beside it.
        AttemptKind::File => match attempt.target.rsplit_once('/') {
            Some((folder, _)) => format_flag("--allow-write", folder),
            None => format_flag("--allow-write", "."),
        },
    }
}

fn format_flag(flag: &str, target: &str) -> String {
    // The folder of `/file` is the empty text before its slash.
    let target = if target.is_empty() { "/" } else { target };
    let quoted_target = shlex::try_quote(target).unwrap_or_default();
    format!("{flag} {quoted_target}")
}
