//! Reads the text with which Codex tells a model how a call ended.
//!
//! ```text
//! Wall time: 0.2 seconds
//! Process exited with code 1
//! Output:
//! what the command printed
//! ```

use bumpalo::Bump;
use untaken_model::{PolicySource, Status};
use untaken_privacy::Raw;

use crate::coding::report::status_of;
use crate::coding::tools::is_shell_tool;
use crate::facts::Permission;

const END_OF_HEADER: &str = "\nOutput:\n";

const HEADER_STARTS: &[&str] = &["Chunk ID: ", "Wall time: ", "Exit code: "];

/// The first row with a phrase that occurs in a message says what refused the call.
const REFUSAL_PHRASES: &[(PolicySource, &[&str])] = &[
    (PolicySource::Rule, &["rejected by user approval settings"]),
    (PolicySource::User, &["rejected by user", "user rejected"]),
    (PolicySource::Hook, &["blocked by pretooluse hook"]),
    (
        PolicySource::Reviewer,
        &["rejected due to unacceptable risk"],
    ),
    (
        PolicySource::Rule,
        &["rejected(", "` rejected: ", "patch rejected"],
    ),
];

/// What Linux and macOS say to a command that reaches outside the sandbox.
const SANDBOX_ERRORS: &[&str] = &["Read-only file system", "Operation not permitted"];

/// Whether Codex runs the tool itself, under its rules and in its sandbox.
pub(super) fn is_guarded_tool(name: Raw<'_>) -> bool {
    is_shell_tool(name) || name.is("apply_patch")
}

pub(super) struct ToolOutput<'a> {
    /// What the tool returned, without the header.
    pub(super) value: Raw<'a>,
    /// `None` if there is no header, which means that no process was started.
    pub(super) status: Option<Status>,
}

impl<'a> ToolOutput<'a> {
    pub(super) fn read(output: Raw<'a>, arena: &'a Bump) -> Self {
        // Older releases write JSON instead of a header.
        let parsed = output.json(arena);
        if let Some(code) = parsed.get("metadata").get("exit_code").integer() {
            return Self {
                value: parsed.get("output"),
                status: Some(status_of(code == 0)),
            };
        }
        if !HEADER_STARTS.iter().any(|start| output.starts_with(start)) {
            return Self {
                value: output,
                status: None,
            };
        }

        let header = output.before_first(END_OF_HEADER);
        let exit_line = header
            .after_first("Process exited with code ")
            .or(header.after_first("Exit code: "));
        let status = match exit_line.before_first("\n").integer() {
            Some(code) => Some(status_of(code == 0)),
            None if header.contains("Process running") => Some(Status::Unknown),
            None => None,
        };
        Self {
            value: output.after_first(END_OF_HEADER).or("".into()),
            status,
        }
    }

    /// The refusal that the output reports, if the call did not start.
    pub(super) fn denial(&self, tool_name: Raw<'_>) -> Option<Permission> {
        // Any other tool may pass on a document or an error that has the words of a refusal.
        let is_own_message = is_guarded_tool(tool_name)
            || self.value.starts_with("user rejected")
            || self.value.starts_with("Tool call blocked by");
        if self.status.is_some() || !is_own_message {
            return None;
        }
        REFUSAL_PHRASES
            .iter()
            .find(|(_, phrases)| self.value.contains_any_near_start(phrases))
            .map(|&(source, _)| Permission::inferred_denial(source))
    }

    /// Whether a command failed in the way that a sandbox makes it fail.
    pub(super) fn shows_sandbox_error(&self) -> bool {
        self.status == Some(Status::Failed)
            && SANDBOX_ERRORS
                .iter()
                .any(|error| self.value.contains(error))
    }
}
