//! Reads the messages of a chat transcript, whichever provider or framework wrote them.
//!
//! [`normalise`] first rewrites the messages so that only two forms remain: that of OpenAI's Chat
//! Completions API and that of Anthropic's Messages API. [`read_entries`] then says what happened
//! in each message, in terms that name no provider.

mod forms;
mod normalise;

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use self::forms::{content_blocks, has_type_suffix, is_result_block, tool_calls};
pub use self::normalise::{NumberedMessage, normalise};

/// The instrumentation scope of the spans that are made from a transcript.
pub const SCOPE: &str = "untaken.transcript";

/// The attribute of a transcript's root span that holds the messages after the last reply.
pub const LAST_MESSAGES: &str = "transcript.last_messages";

/// One thing that happened in a conversation. A message holds one or more of these.
pub enum Entry<'a> {
    /// A message that is given to the model and is not a tool's result.
    Input(Json),
    /// The model's reply, and the tool calls that the reply asks for.
    Reply {
        message: &'a Json,
        calls: Vec<CallRequest<'a>>,
    },
    Result(CallResult<'a>),
}

/// A model's request to call a tool. A field is JSON null if the transcript does not give it.
pub struct CallRequest<'a> {
    pub id: &'a Json,
    pub tool_name: &'a Json,
    pub arguments: &'a Json,
}

/// What a tool returned. A field is JSON null if the transcript does not give it.
pub struct CallResult<'a> {
    pub call_id: &'a Json,
    pub tool_name: &'a Json,
    pub content: &'a Json,
    pub is_error: bool,
    /// The result in the form of a message, for use as model input if it matches no call.
    pub as_message: Cow<'a, Json>,
}

/// Whether a normalised message says who wrote it.
pub fn has_role(message: &Json) -> bool {
    message["role"].is_string()
}

/// Returns the tool calls that a normalised message asks for.
pub fn call_requests(message: &Json) -> impl Iterator<Item = CallRequest<'_>> {
    tool_calls(message).map(read_call_request)
}

/// Returns what happened in a normalised message, in order.
pub fn read_entries(message: &Json) -> Vec<Entry<'_>> {
    match message["role"].as_str() {
        Some("assistant") => read_reply(message),
        Some("tool" | "function") => {
            let result = read_result(message, &message["tool_call_id"], Cow::Borrowed(message));
            vec![Entry::Result(result)]
        }
        _ => read_input(message),
    }
}

fn read_reply(message: &Json) -> Vec<Entry<'_>> {
    let calls = call_requests(message).collect();
    let mut entries = vec![Entry::Reply { message, calls }];
    // When Anthropic runs a tool on its own servers, the result is a block of the same reply.
    for block in content_blocks(message) {
        if is_result_block(block) {
            let result = read_result(block, &block["tool_use_id"], Cow::Borrowed(block));
            entries.push(Entry::Result(result));
        }
    }
    entries
}

/// Reads a message from the user or the system. Anthropic sends tool results as blocks of a user's
/// message, so these are split from the message's other blocks.
fn read_input(message: &Json) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let mut other_blocks = Vec::new();
    for block in content_blocks(message) {
        if is_result_block(block) {
            let as_message = json!({ "role": "user", "content": [block] });
            let result = read_result(block, &block["tool_use_id"], Cow::Owned(as_message));
            entries.push(Entry::Result(result));
        } else {
            other_blocks.push(block);
        }
    }

    let has_results = !entries.is_empty();
    if !has_results {
        entries.push(Entry::Input(message.clone()));
    } else if !other_blocks.is_empty() {
        let remainder = json!({ "role": message["role"], "content": other_blocks });
        entries.push(Entry::Input(remainder));
    }
    entries
}

fn read_call_request(call: &Json) -> CallRequest<'_> {
    // OpenAI nests the name and the arguments in an object, and Anthropic does not.
    let function = if call["function"].is_object() {
        &call["function"]
    } else if call["custom"].is_object() {
        &call["custom"]
    } else {
        call
    };
    let arguments = ["arguments", "input", "args"]
        .iter()
        .find_map(|key| function.get(key));
    CallRequest {
        id: &call["id"],
        tool_name: &function["name"],
        arguments: arguments.unwrap_or(&Json::Null),
    }
}

/// `result` is either a tool's message or a result block.
fn read_result<'a>(
    result: &'a Json,
    call_id: &'a Json,
    as_message: Cow<'a, Json>,
) -> CallResult<'a> {
    let content = &result["content"];
    let is_error = result["is_error"] == true
        || result["status"] == "error"
        || has_type_suffix(content, "tool_result_error");
    CallResult {
        call_id,
        tool_name: &result["name"],
        content,
        is_error,
        as_message,
    }
}
