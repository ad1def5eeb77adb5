//! Gives LangChain's messages a role. They have only a class or a type, and their fields may be
//! nested, depending on how they were serialised.

use bumpalo::Bump;
use untaken_privacy::Raw;

use crate::raw_values::{new_list, new_map};

/// For each role, the types and the classes of its messages.
const ROLES: &[(&str, &[&str])] = &[
    ("user", &["human", "HumanMessage", "HumanMessageChunk"]),
    ("assistant", &["ai", "AIMessage", "AIMessageChunk"]),
    ("tool", &["tool", "ToolMessage", "ToolMessageChunk"]),
    ("system", &["system", "SystemMessage"]),
];

const KEPT_FIELDS: [&str; 5] = ["content", "tool_calls", "tool_call_id", "name", "status"];

/// Converts a LangChain message, or each one in a list. Any other value is returned as it is.
pub(crate) fn with_roles<'a>(messages: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let items = messages.items();
    if items.iter().all(|&item| role_of(item).is_none()) {
        // This is a single message, or a value with nothing to convert.
        return with_role(messages, arena);
    }
    new_list(items.iter().map(|&item| with_role(item, arena)), arena)
}

/// The fields of a message, such as its `content` and its `usage_metadata`.
pub(super) fn fields_of(message: Raw<'_>) -> Raw<'_> {
    message.any(&["kwargs", "data"]).or(message)
}

fn with_role<'a>(message: Raw<'a>, arena: &'a Bump) -> Raw<'a> {
    let Some(role) = role_of(message) else {
        return message;
    };
    let fields = fields_of(message);
    let kept = KEPT_FIELDS
        .into_iter()
        .map(|key| (key, fields.get(key)))
        .filter(|(_, value)| value.is_some());
    new_map([("role", role.into())].into_iter().chain(kept), arena)
}

fn role_of(message: Raw<'_>) -> Option<&'static str> {
    if message.has("role") {
        return None;
    }
    let class = message.get("id").items().last().copied();
    let name = class.unwrap_or(message.get("type"));
    let (role, _) = ROLES
        .iter()
        .find(|(_, names)| name.among(names).is_some())?;
    Some(role)
}
