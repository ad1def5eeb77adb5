//! Finds the messages in what an agent was started with or returned.

use bumpalo::Bump;
use untaken_privacy::Raw;

/// The keys under which a framework's state, or a decorator's record of a call, has the messages.
const WRAPPER_KEYS: &[&str] = &[
    "messages", "inputs", "input", "outputs", "output", "kwargs", "args",
];

const MAX_WRAPPERS: usize = 4;

/// Returns a message or a list of messages, or null if the value is anything else.
pub fn find_messages<'a>(recorded: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let mut value = recorded.json(arena);
    for _ in 0..MAX_WRAPPERS {
        if is_message(value) || is_message(value.first()) {
            return value;
        }
        let inner = WRAPPER_KEYS
            .iter()
            .find_map(|key| value.get(key).non_empty().some());
        value = inner.unwrap_or(value.first()).json(arena);
    }
    Raw::NULL
}

fn is_message(value: Raw<'_>) -> bool {
    let is_from_langchain = value.has("lc") || value.get("type").among(&["human", "ai"]).is_some();
    is_from_langchain || value.get("role").is_text()
}
