//! Picks the lines of a Claude Code session file that tell of a step.

use serde_json::Value as Json;

use super::{INTERRUPTION_PREFIX, MissingField, RecordWriter, owned_text, text_attribute, texts};

/// Claude Code writes these itself, as if the user had.
const NOT_PROMPTS: &[&str] = &[
    INTERRUPTION_PREFIX,
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
];

#[derive(Default)]
pub(super) struct Reader {
    /// The id of the latest prompt. Every line of the user's repeats it.
    prompt_id: Option<String>,
}

impl Reader {
    pub(super) fn read(
        &mut self,
        line: &Json,
        writer: &mut RecordWriter,
    ) -> Result<(), MissingField> {
        if line["type"] != "user" && line["type"] != "assistant" {
            // Dozens of types are bookkeeping, but a new type with content may be a step.
            writer.has_unread_line |=
                !line["message"]["content"].is_null() && !line["uuid"].is_null();
            return Ok(());
        }
        if line["message"]["content"].is_null() {
            return Err(MissingField("message"));
        }

        // A fork begins with a copy of the session that it came from.
        writer.session =
            owned_text(&line["forkedFrom"]["sessionId"]).or(owned_text(&line["sessionId"]));
        writer.version = owned_text(&line["version"]);
        let prompt_id = owned_text(&line["promptId"]);
        if !is_typed_by_user(line) || (prompt_id.is_some() && prompt_id == self.prompt_id) {
            return writer.keep(line, Vec::new());
        }
        let attributes = prompt_id
            .iter()
            .map(|id| text_attribute("prompt.id", id))
            .collect();
        self.prompt_id = prompt_id;
        writer.keep_prompt(line, attributes)
    }
}

fn is_typed_by_user(line: &Json) -> bool {
    let content = &line["message"]["content"];
    let mut blocks = content.as_array().into_iter().flatten();
    let is_written_for_user = ["isSidechain", "isMeta", "isCompactSummary"]
        .iter()
        .any(|flag| line[flag] == true);
    line["type"] == "user"
        && !is_written_for_user
        && !blocks.any(|block| block["type"] == "tool_result")
        && !texts(content).any(|text| NOT_PROMPTS.iter().any(|start| text.starts_with(start)))
}
