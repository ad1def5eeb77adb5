//! Reads messages in any provider's form, with their roles, their boundaries and their media.
//!
//! Whatever the form, results are moved to messages of their own, and the calls that a form lists as
//! separate items join the reply that they belong to.

use bumpalo::Bump;
use foldhash::HashSet;
use serde_json::Value;
use untaken_conversation::{Block, Message, Speaker};
use untaken_privacy::{Raw, Revealer};

use super::media::read_media;
use crate::facts::MessagePart;
use crate::messages::{
    CALL_KEYS, CALL_TYPES, CONTENT_KEYS, RESULT_KEYS, RESULT_VALUE_KEYS, SENT_CONTENT_KEY,
    add_call, has_tool_blocks, is_result, is_result_from_user, marks_place_of_call, read_result,
};
use crate::model_bodies::langchain;
use crate::provider_tools;

const TEXT_TYPES: &[&str] = &["text", "input_text", "output_text", "refusal"];

/// The values of `type` that mark private reasoning, or a provider's own bookkeeping.
const UNREAD_TYPES: &[&str] = &[
    "reasoning",
    "thinking",
    "redacted_thinking",
    "redacted-reasoning",
    "reasoning_content",
    "reasoning_text",
    "reasoning-file",
    "step-start",
    "mcp_list_tools",
];

/// The keys that mark the same in the forms that have no `type`.
const UNREAD_KEYS: &[&str] = &[
    "reasoningContent",
    "reasoning",
    "cachePoint",
    "thoughtSignature",
    "thought_signature",
];

/// Returns the messages in `sent`, which may be a list, one message, one block or plain text, or any
/// of those as JSON text. What has no role of its own is attributed to `default_speaker`.
///
/// JSON that the sender cut short gives no messages.
pub fn read_messages<'a>(
    sent: Raw<'a>,
    default_speaker: Speaker,
    revealer: &Revealer,
    arena: &'a Bump,
) -> Vec<Message> {
    let parsed = sent.json(arena);
    if parsed.is_redacted() || parsed.starts_with("[{") || parsed.starts_with("{\"role\"") {
        return Vec::new();
    }
    // A prompt or a reply may itself be JSON.
    let are_instructions = default_speaker == Speaker::System && parsed.first().is_text();
    let is_own_json =
        sent.is_text() && !parsed.is_text() && !has_messages(parsed) && !are_instructions;
    let content = if is_own_json { sent } else { parsed };

    let mut reader = Reader::new(revealer, arena);
    reader.read(langchain::with_roles(content, arena), default_speaker);
    reader.messages.retain(|message| !message.blocks.is_empty());
    reader.messages
}

/// Returns the block for a part. The media in a result follow it as blocks of their own.
pub fn read_blocks<'a>(part: MessagePart<'a>, revealer: &Revealer, arena: &'a Bump) -> Vec<Block> {
    Reader::new(revealer, arena).blocks_of_part(part)
}

fn has_messages(value: Raw<'_>) -> bool {
    let is_message = |item: Raw<'_>| {
        ["role", "message", "parts", "tool_calls", "kwargs"]
            .iter()
            .any(|key| item.has(key))
            || (item.has("type") && item.any(CONTENT_KEYS).is_some())
            || item.get("content").is_map()
            || is_block(item)
    };
    if value.is_list() {
        value.size() == 0 || value.items().iter().any(|&item| has_messages(item))
    } else {
        is_message(value)
    }
}

/// Whether a value is surely a block of content, and not an application's own JSON.
fn is_block(value: Raw<'_>) -> bool {
    let block = value.get("message_content").or(value);
    let block_type = block.get("type");
    text_of_block(block).is_some()
        || block_type.among(CALL_TYPES).is_some()
        || block_type.ends_with(provider_tools::CALL_SUFFIX)
        || block_type.ends_with("_tool_use")
        || block.any(CALL_KEYS).is_some()
        || is_result(block)
        || is_unread(block)
        || read_media(block, &Revealer::default()).is_some()
}

/// Returns null unless the value is a block of text.
fn text_of_block(block: Raw<'_>) -> Raw<'_> {
    let block_type = block.get("type");
    let has_only_text = block.entries().all(|(key, value)| {
        key.is("text") || value.is_null() || key.among(UNREAD_KEYS).is_some() || key.is("metadata")
    });
    if block_type.among(TEXT_TYPES).is_none() && !has_only_text {
        return Raw::NULL;
    }
    let text = block.any(&["text", "content", "refusal"]);
    if text.is_text() { text } else { Raw::NULL }
}

fn is_unread(block: Raw<'_>) -> bool {
    let has_only_unread_keys = block.any(UNREAD_KEYS).is_some()
        && block.entries().all(|(key, value)| {
            value.is_null() || key.among(UNREAD_KEYS).is_some() || key.is("metadata")
        });
    block.get("type").among(UNREAD_TYPES).is_some()
        || block.get("thought").boolean() == Some(true)
        || has_only_unread_keys
}

/// Open models write their private reasoning at the start of their text. Returns null if nothing
/// else is there.
fn spoken_text(text: Raw<'_>, speaker: Speaker) -> Raw<'_> {
    let mut spoken = text;
    if speaker == Speaker::Assistant
        && (text.starts_with("<think>") || text.starts_with("\n<think>"))
    {
        spoken = text.after_first("</think>");
        while let Some(rest) = spoken.strip_prefix("\n").some() {
            spoken = rest;
        }
    }
    spoken.non_empty()
}

/// A result whose value is null was not recorded. So a tool that returned nothing gets empty text.
fn read_whole_result(node: Raw<'_>) -> MessagePart<'_> {
    let mut result = read_result(node);
    if let MessagePart::Result { value, .. } = &mut result
        && RESULT_VALUE_KEYS.iter().any(|key| node.has(key))
    {
        value.fill("".into());
    }
    result
}

/// Returns `None` if there is no role. An unknown role is taken for another party's.
fn speaker_of_role(role: Raw<'_>) -> Option<Speaker> {
    const ROLES: &[(Speaker, &[&str])] = &[
        (Speaker::System, &["system"]),
        (Speaker::Developer, &["developer"]),
        (
            Speaker::Assistant,
            &["assistant", "model", "ai", "tool-call"],
        ),
        (Speaker::Tool, &["tool", "function", "tool-response"]),
    ];
    // Python writes a member of an enum as `MessageRole.SYSTEM`.
    let name = role.after_last('.').non_empty().some()?;
    let known = ROLES.iter().find(|(_, names)| name.among(names).is_some());
    Some(known.map_or(Speaker::User, |&(speaker, _)| speaker))
}

struct Reader<'r, 'a> {
    revealer: &'r Revealer,
    arena: &'a Bump,
    messages: Vec<Message>,
    /// The next block begins a message, even if its speaker is that of the last.
    starts_message: bool,
}

impl<'r, 'a> Reader<'r, 'a> {
    fn new(revealer: &'r Revealer, arena: &'a Bump) -> Self {
        Self {
            revealer,
            arena,
            messages: Vec::new(),
            starts_message: true,
        }
    }

    fn read(&mut self, node: Raw<'a>, speaker: Speaker) {
        if node.is_map() {
            self.read_map(node, speaker);
        } else if node.is_list() {
            for &item in node.items() {
                self.read(item, speaker);
            }
        } else if let Some(text) = self.revealer.text(spoken_text(node, speaker)) {
            self.push(speaker, Block::Text { text });
        }
    }

    /// Reads a map, which is either a message or a block of a message's content.
    fn read_map(&mut self, node: Raw<'a>, speaker: Speaker) {
        if let Some(text) = text_of_block(node).some()
            && !node.has("role")
            && !is_unread(node)
        {
            self.read(text, speaker);
            return;
        }
        if is_unread(node) || marks_place_of_call(node) || node.get("role").is("reasoning") {
            return;
        }

        let mut parts = Vec::new();
        if node.get("type").among(CALL_TYPES).is_some() {
            add_call(node, &mut parts);
        } else if is_result(node) {
            parts.push(read_whole_result(node.any(RESULT_KEYS).or(node)));
        } else if node.get("message").get("role").is("function") && node.has("function") {
            // OpenInference puts AutoGen's results beside their message, each as JSON text.
            let results = node.get("function").items().iter();
            parts.extend(results.map(|result| read_whole_result(result.json(self.arena))));
        } else if !provider_tools::collect_parts(node, self.arena, &mut parts) {
            self.read_message_or_media(node, speaker);
        }
        self.push_parts(&parts, speaker);
    }

    fn read_message_or_media(&mut self, node: Raw<'a>, outer_speaker: Speaker) {
        let own_speaker = speaker_of_role(node.get("role"));
        if own_speaker.is_none() {
            if let Some(media) = read_media(node, self.revealer) {
                self.push(outer_speaker, Block::Media(media));
                return;
            }
            if !self.holds_content(node) {
                self.push_other(node, outer_speaker);
                return;
            }
        }

        let speaker = own_speaker.unwrap_or(outer_speaker);
        self.starts_message |= own_speaker.is_some();
        if is_result_from_user(node) {
            self.read_result_message(node.without(&["contents"], self.arena));
            self.read(node.get("contents"), speaker);
            return;
        }
        let content = self.content_of(node);
        // A tool's message is itself the result, unless its content has call or result blocks.
        if own_speaker == Some(Speaker::Tool) && !has_tool_blocks(content) {
            self.read_result_message(node);
            return;
        }

        let first_message = self.messages.len();
        self.read(content, speaker);
        self.read(node.get("refusal").non_empty(), speaker);
        self.read_listed_calls(node, first_message);
    }

    fn read_result_message(&mut self, message: Raw<'a>) {
        let mut result = read_whole_result(message);
        if let MessagePart::Result { value, .. } = &mut result {
            *value = self.content_of(message).or(*value);
        }
        self.push_parts(&[result], Speaker::Tool);
    }

    /// Whether a map without a role is a wrapper around a message or its blocks.
    fn holds_content(&self, node: Raw<'a>) -> bool {
        let node_type = node.get("type");
        let has_content = CONTENT_KEYS.iter().any(|key| node.has(key))
            || node.has("tool_calls")
            || node.any(CALL_KEYS).is_some();
        has_content && (node_type.is_null() || node_type.is("message"))
    }

    /// Some senders write a message's blocks as JSON text. Any other JSON stays text.
    fn content_of(&self, node: Raw<'a>) -> Raw<'a> {
        let mut content = node.get(SENT_CONTENT_KEY);
        for key in CONTENT_KEYS {
            content.fill(node.get(key).non_empty());
        }
        if !content.starts_with("[{") && !node.has(SENT_CONTENT_KEY) {
            return content;
        }
        let parsed = content.json(self.arena);
        let is_message = parsed.has("role") && parsed.has("parts");
        let are_blocks = parsed.size() > 0
            && parsed.is_list()
            && parsed.items().iter().all(|&item| is_block(item));
        if is_message || are_blocks {
            parsed
        } else {
            content
        }
    }

    /// LangChain keeps a provider's call among a message's blocks, and also lists it. The listed call
    /// is kept, because its arguments are complete.
    fn read_listed_calls(&mut self, node: Raw<'a>, first_message: usize) {
        let mut parts = Vec::new();
        if let Some(call) = node.any(CALL_KEYS).some() {
            add_call(call, &mut parts);
        }
        for &item in node.get("tool_calls").json(self.arena).items() {
            add_call(item.get("tool_call").or(item), &mut parts);
        }
        if parts.is_empty() {
            return;
        }

        let mut listed_ids = HashSet::default();
        for part in &parts {
            if let MessagePart::Call { id, .. } = *part {
                listed_ids.extend(self.revealer.text(id));
            }
        }
        for message in &mut self.messages[first_message..] {
            message.blocks.retain(|block| {
                !matches!(block, Block::ToolCall { id: Some(id), .. } if listed_ids.contains(id))
            });
        }
        self.push_parts(&parts, Speaker::Assistant);
    }

    fn push_parts(&mut self, parts: &[MessagePart<'a>], speaker: Speaker) {
        let mut follows_call = false;
        for &part in parts {
            let is_call = matches!(part, MessagePart::Call { .. });
            // This only marks a call as one that the provider ran.
            if follows_call && matches!(part, MessagePart::Result { value, .. } if value.is_null())
            {
                continue;
            }
            follows_call = is_call;
            let speaker = if is_call || speaker == Speaker::Assistant {
                Speaker::Assistant
            } else {
                Speaker::Tool
            };
            for block in self.blocks_of_part(part) {
                self.push(speaker, block);
            }
        }
    }

    fn blocks_of_part(&self, part: MessagePart<'a>) -> Vec<Block> {
        let revealer = self.revealer;
        match part {
            MessagePart::ModelText(text) => {
                let text = revealer.text(spoken_text(text, Speaker::Assistant));
                Vec::from_iter(text.map(|text| Block::Text { text }))
            }
            MessagePart::UserText(text) => {
                Vec::from_iter(revealer.text(text).map(|text| Block::Text { text }))
            }
            MessagePart::Call {
                id,
                name,
                arguments,
            } => vec![Block::ToolCall {
                id: revealer.text(id),
                name: revealer.text(name).unwrap_or_default(),
                // Some senders encode the model's JSON text once more.
                arguments: revealer.value(arguments.json(self.arena).json(self.arena)),
            }],
            MessagePart::Result {
                id,
                name,
                value,
                is_error,
            } => {
                let wrapper_type = vercel_wrapper_type(value);
                let value = if wrapper_type.is_some() {
                    value.get("value")
                } else {
                    value
                };
                let mut blocks = Vec::new();
                let content = self.result_content(value, &mut blocks);
                let result = Block::ToolResult {
                    id: revealer.text(id),
                    name: revealer.text(name.non_empty()),
                    content,
                    is_error: is_error || wrapper_type.starts_with("error"),
                };
                blocks.insert(0, result);
                blocks
            }
        }
    }

    /// A result that is a list of blocks becomes their text, and its media are added to `media`.
    fn result_content(&self, value: Raw<'a>, media: &mut Vec<Block>) -> Value {
        if let &[only_block] = value.items()
            && only_block.size() == 1
            && let Some(json) = only_block.get("json").some()
        {
            return self.revealer.value(json);
        }
        let mut texts = Vec::new();
        for &item in value.items() {
            let block = item.get("message_content").or(item);
            if let Some(text) = self.revealer.text(text_of_block(block)) {
                texts.push(text);
            } else if let Some(found) = read_media(block, self.revealer) {
                media.push(Block::Media(found));
            } else {
                media.clear();
                return self.revealer.value(value);
            }
        }
        if texts.is_empty() && media.is_empty() {
            return self.revealer.value(value);
        }
        texts.join("\n").into()
    }

    fn push_other(&mut self, node: Raw<'a>, speaker: Speaker) {
        if node
            .entries()
            .all(|(key, value)| key.is("type") || value.non_empty().is_null())
        {
            return;
        }
        // The headers of a hosted MCP server may have any names.
        let value = self.revealer.value(node.without(&["headers"], self.arena));
        self.push(speaker, Block::Other { value });
    }

    fn push(&mut self, role: Speaker, block: Block) {
        let is_next_result = role == Speaker::Tool && matches!(block, Block::ToolResult { .. });
        let starts_message = std::mem::take(&mut self.starts_message) || is_next_result;
        match self.messages.last_mut() {
            Some(last) if last.role == role && !starts_message => last.blocks.push(block),
            _ => self.messages.push(Message {
                role,
                blocks: vec![block],
            }),
        }
    }
}

/// The Vercel AI SDK writes a result as `{"type": …, "value": …}`. Returns null for anything else.
fn vercel_wrapper_type(result: Raw<'_>) -> Raw<'_> {
    let wrapper_type = result.get("type");
    let is_known = wrapper_type
        .among(crate::tool_values::VERCEL_RESULT_TYPES)
        .is_some();
    if is_known && result.has("value") && result.size() == 2 {
        wrapper_type
    } else {
        Raw::NULL
    }
}
