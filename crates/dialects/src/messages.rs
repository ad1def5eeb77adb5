//! Messages, in every provider's form. The forms differ in their keys and hardly at all in their meaning, so one walk
//! reads the GenAI conventions, OpenAI's two APIs, Anthropic, Gemini, Bedrock, Vercel and OpenInference.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::Part;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speaker {
    User,
    Model,
    Tool,
    /// Instructions, and prose that only retells the history.
    Other,
}

const CALLS: &[&str] = &[
    "tool_call",
    "tool-call",
    "tool_use",
    "function_call",
    "custom_tool_call",
    "mcp_tool_use",
    "server_tool_use",
];
const CALL_KEYS: &[&str] = &["toolUse", "function_call", "functionCall"];
const RESULTS: &[&str] = &[
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
];
const RESULT_KEYS: &[&str] = &["toolResult", "function_response", "functionResponse"];
const IDS: &[&str] = &[
    "call_id",
    "tool_call_id",
    "toolCallId",
    "toolUseId",
    "tool_use_id",
    "id",
];

/// Arguments and results are left as they came, since most are repeats that nothing will look into.
pub(super) fn parts<'a>(messages: Raw<'a>, speaker: Speaker, arena: &'a Bump) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    read(messages, speaker, arena, &mut parts);
    parts
}

pub(crate) fn instruction_texts<'a>(
    instructions: Raw<'a>,
    input: Raw<'a>,
    arena: &'a Bump,
) -> Vec<Raw<'a>> {
    let messages = input
        .json(arena)
        .items()
        .iter()
        .map(|&message| message.get("message").or(message));
    let system = messages.filter(|message| {
        message
            .get("role")
            .among(&["system", "developer"])
            .is_some()
    });
    let contents = system.map(|message| message.any(&["parts", "contents", "content"]));
    let parts = contents
        .chain([instructions.json(arena)])
        .flat_map(|content| parts(content, Speaker::User, arena));
    parts
        .filter_map(|part| {
            if let Part::User(text) = part {
                Some(text)
            } else {
                None
            }
        })
        .collect()
}

fn read<'a>(node: Raw<'a>, speaker: Speaker, arena: &'a Bump, parts: &mut Vec<Part<'a>>) {
    if node.is_text() {
        match speaker {
            _ if node.size() == 0 => {}
            Speaker::User => parts.push(Part::User(node)),
            Speaker::Model => parts.push(Part::Reply(node)),
            Speaker::Tool | Speaker::Other => {}
        }
    }
    if !node.is_map() {
        return node
            .items()
            .iter()
            .for_each(|&item| read(item, speaker, arena, parts));
    }
    let kind = node.get("type");
    if kind.among(CALLS).is_some() {
        return parts.push(call(node));
    }
    if is_result(node) {
        return parts.push(result(node.any(RESULT_KEYS).or(node)));
    }
    if kind
        .among(&["reasoning", "thinking", "blob", "image", "file", "uri"])
        .is_some()
        || node.get("thought").boolean() == Some(true)
    {
        return;
    }
    let speaker = speaker_of(node.get("role")).unwrap_or(speaker);
    let content = node.any(&[
        "parts",
        "contents",
        "content",
        "text",
        "message",
        "message_content",
    ]);
    // After a hand-off, ADK retells the other agent's turns in the user's role.
    if content
        .first()
        .any(&["content", "text"])
        .starts_with("For context:")
    {
        return;
    }
    let is_typed = |&part: &Raw<'_>| is_result(part) || part.get("type").among(CALLS).is_some();
    if speaker == Speaker::Tool && node.has("role") && !content.items().iter().any(is_typed) {
        return parts.push(result(node));
    }
    read(content, speaker, arena, parts);
    parts.extend(node.any(CALL_KEYS).some().map(call));
    parts.extend(
        node.get("tool_calls")
            .json(arena)
            .items()
            .iter()
            .map(|it| call(it.get("tool_call").or(*it))),
    );
}

fn speaker_of(role: Raw<'_>) -> Option<Speaker> {
    Some(
        match role.some()?.among(&[
            "user",
            "human",
            "assistant",
            "model",
            "ai",
            "tool",
            "function",
        ]) {
            Some("user" | "human") => Speaker::User,
            Some("tool" | "function") => Speaker::Tool,
            Some(_) => Speaker::Model,
            None => Speaker::Other,
        },
    )
}

fn is_result(node: Raw<'_>) -> bool {
    node.get("type").among(RESULTS).is_some()
        || node.get("type").ends_with("_tool_result")
        || node.any(RESULT_KEYS).is_some()
}

fn call(node: Raw<'_>) -> Part<'_> {
    let function = node.any(&["function", "custom"]).or(node);
    Part::Call {
        id: node.any(IDS).non_empty(),
        name: function.any(&["name", "toolName"]),
        arguments: function.any(&["arguments", "input", "args"]),
    }
}

fn result(node: Raw<'_>) -> Part<'_> {
    Part::Result {
        id: node.any(IDS).non_empty(),
        name: node.any(&["name", "toolName"]),
        value: node.any(&[
            "response", "result", "output", "content", "contents", "parts",
        ]),
        is_error: node.any(&["is_error", "isError"]).boolean() == Some(true)
            || node.get("status").is("error"),
    }
}
