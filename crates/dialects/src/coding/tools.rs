//! Turns the merged reports of a tool call into facts, using what is known of the agents' own tools.

use untaken_model::{Effect, PolicyOutcome, PolicySource, Role, Status};
use untaken_privacy::Raw;

use super::report::ToolReport;
use crate::facts::{ApprovalAnswer, ContentSide, SpanFacts, ToolCall};

const SHELL_TOOLS: &[&str] = &[
    "Bash",
    "exec_command",
    "shell",
    "shell_command",
    "local_shell",
    "container.exec",
    "run_shell_command",
];

/// The tools that only read, although their names have no verb that says so.
const READING_TOOLS: &[&str] = &["Glob", "LS", "BashOutput", "TaskOutput"];

const SUB_AGENT_TOOLS: &[&str] = &["Agent", "Task", "invoke_agent", "spawn_agent"];

/// The name of a call whose tool the agent was not allowed to name.
const UNNAMED_TOOL: &str = "unnamed_tool";

pub(super) fn is_shell_tool(name: Raw<'_>) -> bool {
    name.among(SHELL_TOOLS).is_some()
}

/// Returns the facts about the call itself. The caller adds its place in the run.
pub(super) fn tool_facts<'a>(call: &ToolReport<'a>) -> SpanFacts<'a> {
    let status = final_status(call);
    let name = call.name.or(UNNAMED_TOOL.into());
    let is_cut = has_cut_value(call.arguments);
    let mut facts = SpanFacts {
        name,
        role: Role::Tool,
        tool: ToolCall {
            name,
            call_id: call.call_id,
            arguments: call.arguments,
            result: call.result,
            is_mcp: call.is_mcp,
            is_unidentified: call.name.is_null(),
            is_sub_agent: !call.is_mcp && name.among(SUB_AGENT_TOOLS).is_some(),
            lacks_arguments: call.has_partial_arguments || call.arguments.is_null(),
            status,
            hides_failure: true,
            guessed_effect: effect_of(call, is_cut),
            permission: call.permission,
            ..ToolCall::default()
        },
        ..SpanFacts::default()
    };
    if is_cut {
        facts.truncated_sides.push(ContentSide::Input);
    }
    if status == Some(Status::Failed) {
        facts.failure.has_failed = true;
        facts.failure.has_error_status = true;
        facts.failure.kind = call.error_type;
        facts.failure.text = call.error_text;
    }
    if let Some(permission) = call.permission
        && permission.source == Some(PolicySource::User)
    {
        facts.approval_answers.push(ApprovalAnswer {
            call_id: call.call_id,
            name,
            is_granted: permission.outcome != PolicyOutcome::Deny,
        });
    }
    facts
}

/// Returns `None` if only the wording of the result can tell.
fn final_status(call: &ToolReport<'_>) -> Option<Status> {
    if let Some(permission) = call.permission
        && permission.is_denial()
    {
        // A sandbox stops a command midway, when it may have done part of its work.
        let has_started =
            permission.source == Some(PolicySource::Sandbox) && is_shell_tool(call.name);
        return Some(if has_started {
            Status::Failed
        } else {
            Status::Skipped
        });
    }

    // The success of a call that starts something in the background says nothing of how that ends.
    let in_background = call.arguments.any(&["run_in_background", "is_background"]);
    match call.status {
        Some(Status::Success) if in_background.boolean() == Some(true) => Some(Status::Unknown),
        None if call.result.is_null() || is_shell_tool(call.name) => Some(Status::Unknown),
        status => status,
    }
}

/// Returns `None` if the tool's name is the best guide.
fn effect_of(call: &ToolReport<'_>, has_cut_arguments: bool) -> Option<Effect> {
    if call.is_mcp {
        return None;
    }
    if is_shell_tool(call.name) {
        let command = call.arguments.any(&["command", "cmd"]);
        let only_reads = !has_cut_arguments && command.is_reading_command();
        return Some(if only_reads {
            Effect::Read
        } else {
            Effect::Unknown
        });
    }
    // What is typed into a running program can do anything.
    if call.name.is("write_stdin") {
        return Some(Effect::Unknown);
    }
    call.name.among(READING_TOOLS).map(|_| Effect::Read)
}

/// Claude Code and Gemini CLI shorten a long value in their telemetry, and leave a note at its end.
fn has_cut_value(arguments: Raw<'_>) -> bool {
    let mut is_cut = arguments.is_cut_json();
    arguments.leaves(&mut |_, value| {
        is_cut |= (value.ends_with(" chars]") && value.contains("…["))
            || (value.ends_with("]") && value.contains("[TRUNCATED"))
            || value.ends_with("[truncated]");
    });
    is_cut
}
