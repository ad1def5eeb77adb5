//! Finds the shell commands in a transcript of mini-SWE-agent, whose model writes each one in a code
//! fence and gets its output back as a message from the user.

use serde_json::Value as Json;

const RETURN_CODE_TAG: &str = "<returncode>";

/// What opens and what closes a command, in the agent's stock configurations.
const FENCES: [(&str, &str); 3] = [
    ("```mswea_bash_command", "\n```"),
    ("<mswea_bash_command>", "</mswea_bash_command>"),
    ("```bash", "\n```"),
];

/// A command that prints one of these ends the run, and its output comes with no return code.
const SUBMIT_MARKERS: [&str; 2] = [
    "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    "MINI_SWE_AGENT_FINAL_OUTPUT",
];

pub(super) struct Command {
    pub(super) text: String,
    /// `None` if the command was refused or timed out, or if the transcript ends before its output.
    pub(super) output: Option<String>,
    pub(super) has_failed: bool,
}

/// In any other transcript, a code fence is only text for a person to read.
pub(super) fn has_fenced_commands(transcript: &Json, messages: &[Json]) -> bool {
    let format = transcript["trajectory_format"].as_str().unwrap_or_default();
    let shows_protocol = |message: &Json| match message["role"].as_str() {
        Some("user") => text_of(message).starts_with(RETURN_CODE_TAG),
        Some("assistant") => text_of(message).contains("mswea_bash_command"),
        _ => false,
    };
    format.starts_with("mini-swe-agent") || messages.iter().any(shows_protocol)
}

/// Returns the command of a reply, given the message that follows it.
pub(super) fn read_command(reply: &Json, next: Option<&Json>) -> Option<Command> {
    let answer = next.filter(|message| message["role"] != "assistant");
    let return_code = answer.and_then(return_code);
    let content = text_of(reply);
    let text = match reply["extra"]["actions"][0]["command"]
        .as_str()
        .or(only_fenced_text(content))
    {
        Some(text) => text,
        // Something ran, so the reply has a command in a form of the user's own.
        None if return_code.is_some() => content,
        None => return None,
    };

    let is_submission = SUBMIT_MARKERS.iter().any(|marker| text.contains(marker));
    let has_run = return_code.is_some() || is_submission;
    Some(Command {
        text: text.trim().to_owned(),
        output: if has_run {
            answer.map(|message| text_of(message).to_owned())
        } else {
            None
        },
        has_failed: return_code.is_some_and(|code| code != 0),
    })
}

/// The return code of the command whose output a message has.
pub(super) fn return_code(message: &Json) -> Option<i64> {
    if let Some(code) = message["extra"]["returncode"].as_i64() {
        return Some(code);
    }
    let (_, after_tag) = text_of(message).split_once(RETURN_CODE_TAG)?;
    after_tag.split('<').next()?.trim().parse().ok()
}

/// The agent runs nothing unless a reply has exactly one command.
fn only_fenced_text(content: &str) -> Option<&str> {
    let (opening, closing) = FENCES
        .into_iter()
        .find(|(opening, _)| content.contains(opening))?;
    let (_, after_opening) = content.split_once(opening)?;
    let (command, rest) = after_opening.split_once(closing)?;
    (!rest.contains(opening)).then_some(command)
}

/// With prompt caching, a message's text is in a block.
fn text_of(message: &Json) -> &str {
    let content = &message["content"];
    content
        .as_str()
        .or(content[0]["text"].as_str())
        .unwrap_or_default()
}
