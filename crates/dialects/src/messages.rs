//! Splits chat messages, in any provider's form, into [`MessagePart`]s.
//!
//! The forms use different keys for the same things. A single walk that knows all the keys can
//! therefore read the GenAI conventions, OpenAI's two APIs, Anthropic, Gemini, Bedrock, Vercel,
//! Genkit and OpenInference.
//!
//! This walk is for ingest, so it takes only what assembly needs. `content` reads everything.

use std::ops::Range;

use bumpalo::Bump;
use foldhash::HashSet;
use untaken_privacy::Raw;

use crate::conventions;
use crate::facts::{MessagePart, ModelCall};
use crate::provider_tools;

/// The values of `type` that mark a tool call.
pub(crate) const CALL_TYPES: &[&str] = &[
    "tool_call",
    "tool-call",
    "tool_use",
    "function_call",
    "custom_tool_call",
];

/// The keys that hold a tool call in the forms that have no `type`.
pub(crate) const CALL_KEYS: &[&str] = &["toolUse", "function_call", "functionCall", "toolRequest"];

/// The values of `type` that mark a tool's result.
const RESULT_TYPES: &[&str] = &[
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
];

/// The keys that hold a tool's result in the forms that have no `type`.
pub(crate) const RESULT_KEYS: &[&str] = &[
    "toolResult",
    "function_response",
    "functionResponse",
    "toolResponse",
];

/// The keys that hold the returned value inside a tool's result.
pub(crate) const RESULT_VALUE_KEYS: &[&str] = &[
    "response", "result", "output", "content", "contents", "parts",
];

const CALL_ID_KEYS: &[&str] = &[
    "call_id",
    "tool_call_id",
    "toolCallId",
    "toolUseId",
    "tool_use_id",
    "id",
    "ref",
];

const TOOL_NAME_KEYS: &[&str] = &["name", "toolName"];

/// The keys that hold the content of a message or of a block.
pub(crate) const CONTENT_KEYS: &[&str] = &[
    "parts",
    "contents",
    "content",
    "text",
    "message",
    "message_content",
];

/// A dialect that parses a message's content keeps the text that was sent under this key.
pub(crate) const SENT_CONTENT_KEY: &str = "content_as_sent";

/// The values of `type` that mark private reasoning or media. Neither is read.
const SKIPPED_TYPES: &[&str] = &["reasoning", "thinking", "blob", "image", "file", "uri"];

/// Who wrote a message.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Speaker {
    User,
    Model,
    Tool,
    /// Any other role, such as that of the instructions. Its text is not read.
    Other,
}

/// Returns the parts of `messages`, which may be a list, one message, one block or plain text.
/// Text that has no role of its own is attributed to `default_speaker`.
///
/// Arguments and results are not parsed, because most of them repeat an earlier call's input and
/// will never be looked at.
pub(crate) fn read_parts<'a>(
    messages: Raw<'a>,
    default_speaker: Speaker,
    arena: &'a Bump,
) -> Vec<MessagePart<'a>> {
    let mut parts = Vec::new();
    collect_parts(messages, default_speaker, arena, &mut parts);
    parts
}

impl<'a> ModelCall<'a> {
    /// Returns the system prompt, whether it was sent among the messages or apart from them. This
    /// parses the whole input, so it is expensive.
    pub fn instruction_texts(&self, arena: &'a Bump) -> Vec<Raw<'a>> {
        // The text of `Speaker::Other` is skipped, so instructions are read as the user's text.
        let mut parts = Vec::new();
        for &item in self.input.json(arena).items() {
            let message = item.get("message").or(item);
            let role = message.get("role");
            if role.among(&["system", "developer"]).is_some() {
                let content = message.any(&["parts", "contents", "content"]);
                collect_parts(content, Speaker::User, arena, &mut parts);
            }
        }
        let instructions = self.instructions.json(arena);
        collect_parts(instructions, Speaker::User, arena, &mut parts);

        let mut texts = Vec::new();
        for part in parts {
            if let MessagePart::UserText(text) = part {
                texts.push(text);
            }
        }
        texts
    }
}

fn collect_parts<'a>(
    node: Raw<'a>,
    speaker: Speaker,
    arena: &'a Bump,
    parts: &mut Vec<MessagePart<'a>>,
) {
    if node.is_map() {
        collect_parts_of_map(node, speaker, arena, parts);
    } else if node.is_text() && node.size() > 0 {
        match speaker {
            Speaker::User => parts.push(MessagePart::UserText(node)),
            Speaker::Model => parts.push(MessagePart::ModelText(node)),
            Speaker::Tool | Speaker::Other => {}
        }
    } else {
        for &item in node.items() {
            collect_parts(item, speaker, arena, parts);
        }
    }
}

/// Reads a map, which is either a message or a block of a message's content.
fn collect_parts_of_map<'a>(
    node: Raw<'a>,
    outer_speaker: Speaker,
    arena: &'a Bump,
    parts: &mut Vec<MessagePart<'a>>,
) {
    let node_type = node.get("type");
    if marks_place_of_call(node) {
        return;
    }
    if node_type.among(CALL_TYPES).is_some() {
        add_call(node, parts);
        return;
    }
    if is_result(node) {
        parts.push(read_result(node.any(RESULT_KEYS).or(node)));
        return;
    }
    if provider_tools::collect_parts(node, arena, parts) {
        return;
    }
    // Gemini marks its reasoning with `thought` instead of a type.
    if node_type.among(SKIPPED_TYPES).is_some() || node.get("thought").boolean() == Some(true) {
        return;
    }

    let speaker = speaker_of_role(node.get("role")).unwrap_or(outer_speaker);
    let content = node.any(CONTENT_KEYS);
    if is_retold_history(content) {
        return;
    }
    // A tool's message is itself the result, unless its content has call or result blocks.
    if speaker == Speaker::Tool && node.has("role") && !has_tool_blocks(content) {
        parts.push(read_result(node));
        return;
    }

    if speaker == Speaker::User && is_result_from_user(node) {
        parts.push(read_result(node));
        collect_parts(node.get("contents"), speaker, arena, parts);
        return;
    }

    let first_part = parts.len();
    collect_parts(content, speaker, arena, parts);
    let first_listed_call = parts.len();
    if let Some(call) = node.any(CALL_KEYS).some() {
        add_call(call, parts);
    }
    for &item in node.get("tool_calls").json(arena).items() {
        let call = item.get("tool_call").or(item);
        add_call(call, parts);
    }
    remove_repeated_calls(parts, first_part..first_listed_call);
}

/// LangChain keeps a provider's call among a message's blocks, and also lists it in `tool_calls`.
/// The listed calls come after `blocks`, and are kept because their arguments are complete.
fn remove_repeated_calls(parts: &mut Vec<MessagePart<'_>>, blocks: Range<usize>) {
    fn call_id<'a>(part: &MessagePart<'a>) -> Option<Raw<'a>> {
        match part {
            MessagePart::Call { id, .. } => id.some(),
            _ => None,
        }
    }
    if blocks.end == parts.len()
        || !parts[blocks.clone()]
            .iter()
            .any(|part| call_id(part).is_some())
    {
        return;
    }
    let listed_ids: HashSet<Raw<'_>> = parts[blocks.end..].iter().filter_map(call_id).collect();
    parts
        .extract_if(blocks, |part| {
            call_id(part).is_some_and(|id| listed_ids.contains(&id))
        })
        .count();
}

/// Returns `None` if there is no role.
fn speaker_of_role(role: Raw<'_>) -> Option<Speaker> {
    if role.is_null() {
        None
    } else if role.among(&["user", "human"]).is_some() {
        Some(Speaker::User)
    } else if role.among(&["assistant", "model", "ai"]).is_some() {
        Some(Speaker::Model)
    } else if role.among(&["tool", "function"]).is_some() {
        Some(Speaker::Tool)
    } else {
        Some(Speaker::Other)
    }
}

/// OpenInference leaves a block with only a type where a call stood, and lists the call elsewhere.
pub(crate) fn marks_place_of_call(block: Raw<'_>) -> bool {
    block.size() == 1 && block.get("type").ends_with("tool_use")
}

/// OpenInference writes Anthropic's result onto the user's message that held it. Only the last of
/// several results survives, and the message's other blocks are in `contents`.
pub(crate) fn is_result_from_user(message: Raw<'_>) -> bool {
    message.get("tool_call_id").non_empty().is_some() && message.get("role").is("user")
}

fn is_retold_history(content: Raw<'_>) -> bool {
    let first_text = content.first().any(&["content", "text"]);
    conventions::retells_other_agents(first_text)
}

pub(crate) fn has_tool_blocks(content: Raw<'_>) -> bool {
    content.items().iter().any(|&block| {
        let block_type = block.get("type");
        is_result(block)
            || block_type.among(CALL_TYPES).is_some()
            || block_type.ends_with("_tool_use")
            || block_type.starts_with("server_tool_call")
    })
}

pub(crate) fn is_result(node: Raw<'_>) -> bool {
    let node_type = node.get("type");
    node_type.among(RESULT_TYPES).is_some()
        || node_type.ends_with("_tool_result")
        || node.any(RESULT_KEYS).is_some()
}

pub(crate) fn add_call<'a>(call: Raw<'a>, parts: &mut Vec<MessagePart<'a>>) {
    let function = call.any(&["function", "custom"]).or(call);
    let id = call.any(CALL_ID_KEYS).non_empty();
    let name = function.any(TOOL_NAME_KEYS);
    let arguments = function.any(&["arguments", "input", "args"]);
    // The Vercel AI SDK has a flag for this.
    let is_flagged = call.get("providerExecuted").boolean() == Some(true);
    if is_flagged || provider_tools::was_run_by_provider(id, name) {
        provider_tools::add_call(id, name, arguments, parts);
    } else {
        parts.push(MessagePart::Call {
            id,
            name,
            arguments,
        });
    }
}

pub(crate) fn read_result(result: Raw<'_>) -> MessagePart<'_> {
    let has_error_flag = result.any(&["is_error", "isError"]).boolean() == Some(true);
    MessagePart::Result {
        id: result.any(CALL_ID_KEYS).non_empty(),
        name: result.any(TOOL_NAME_KEYS),
        value: result.any(RESULT_VALUE_KEYS),
        is_error: has_error_flag || result.get("status").is("error"),
    }
}
