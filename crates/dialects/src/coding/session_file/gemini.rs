//! Picks the messages of a Gemini CLI session file that tell of a step.
//!
//! The file has a header and then a line for each message. Older releases write one document, which
//! is the header with a list of the messages.

use serde_json::Value as Json;

use super::{MissingField, RecordWriter, owned_text, texts};

/// The keys of the lines that change earlier lines. None of them undoes what was done.
pub(super) const AMENDMENTS: &[&str] = &["$set", "$patch", "$rewindTo"];

/// Gemini CLI writes these itself, as if the user had.
const NOT_PROMPTS: &[&str] = &[
    "<session_context>",
    "<state_snapshot>",
    "System: ",
    "Please continue.",
];

pub(super) fn read(line: &Json, writer: &mut RecordWriter) -> Result<(), MissingField> {
    if !line["type"].is_null() {
        return read_message(line, writer);
    }
    if let Some(session) = owned_text(&line["sessionId"]) {
        writer.session = Some(session);
    }
    let messages = line["messages"]
        .as_array()
        .or(line["$set"]["messages"].as_array());
    for message in messages.into_iter().flatten() {
        read_message(message, writer)?;
    }
    Ok(())
}

fn read_message(message: &Json, writer: &mut RecordWriter) -> Result<(), MissingField> {
    match message["type"].as_str() {
        Some("user") if is_typed_by_user(&message["content"]) => {
            writer.keep_prompt(message, Vec::new())
        }
        Some("user") => writer.keep(message, Vec::new()),
        // When a session is resumed, its history may be written again without what is known of it.
        Some("gemini")
            if message["tokens"].is_null()
                && message["model"].is_null()
                && message["toolCalls"].is_null() =>
        {
            Ok(())
        }
        Some("gemini") => writer.keep(message, Vec::new()),
        _ => {
            writer.has_unread_line |= !message["toolCalls"].is_null();
            Ok(())
        }
    }
}

fn is_typed_by_user(content: &Json) -> bool {
    let mut parts = content.as_array().into_iter().flatten();
    let is_typed = |text: &str| !NOT_PROMPTS.iter().any(|start| text.starts_with(start));
    texts(content).any(is_typed) && parts.all(|part| part["functionResponse"].is_null())
}
