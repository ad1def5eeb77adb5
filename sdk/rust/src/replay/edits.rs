//! Applies a replay's edits to a request for a model. `sdk/REPLAY.md` specifies them.

use serde_json::Value;
use untaken_vocabulary::PromptEdit;

/// The parts of a request that an edit can change. The messages are in the form of the GenAI
/// conventions.
pub(crate) struct EditableRequest<'a> {
    pub(crate) instructions: Option<&'a mut String>,
    pub(crate) messages: &'a mut [Value],
    pub(crate) tools: &'a mut [Value],
}

impl EditableRequest<'_> {
    /// Applies the edits in order, and returns how many of them found their target.
    pub(crate) fn apply(&mut self, edits: &[PromptEdit]) -> usize {
        let mut applied = 0;
        for edit in edits {
            let has_applied = match edit {
                PromptEdit::Text { old, new, nth } => self.replace_text(old, new, *nth),
                PromptEdit::Result { call_id, content } => self.replace_result(call_id, content),
                PromptEdit::Description { tool, text } => self.replace_description(tool, text),
            };
            applied += usize::from(has_applied);
        }
        applied
    }

    fn texts(&mut self) -> Vec<&mut String> {
        let mut texts = Vec::from_iter(self.instructions.as_deref_mut());
        for part in parts_of(self.messages) {
            let key = match part["type"].as_str() {
                Some("text") => "content",
                Some("tool_call_response") => "response",
                _ => continue,
            };
            if let Some(Value::String(text)) = part.get_mut(key) {
                texts.push(text);
            }
        }
        texts
    }

    fn replace_text(&mut self, old: &str, new: &str, nth: Option<usize>) -> bool {
        let mut targets = self.texts();
        if let Some(nth) = nth {
            let mut equal_texts = targets.into_iter().filter(|text| *text == old);
            targets = Vec::from_iter(equal_texts.nth(nth));
        }
        targets.retain(|text| !old.is_empty() && text.contains(old));

        let has_applied = !targets.is_empty();
        for text in targets {
            *text = text.replace(old, new);
        }
        has_applied
    }

    fn replace_result(&mut self, call_id: &str, content: &str) -> bool {
        let mut has_applied = false;
        for part in parts_of(self.messages) {
            if part["type"] == "tool_call_response" && part["id"] == call_id {
                part["response"] = content.into();
                has_applied = true;
            }
        }
        has_applied
    }

    fn replace_description(&mut self, name: &str, text: &str) -> bool {
        let Some(tool) = self.tools.iter_mut().find(|tool| tool["name"] == name) else {
            return false;
        };
        tool["description"] = text.into();
        true
    }
}

fn parts_of(messages: &mut [Value]) -> impl Iterator<Item = &mut Value> {
    messages
        .iter_mut()
        .filter_map(|message| message.get_mut("parts")?.as_array_mut())
        .flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_edit_changes_only_its_target() {
        let said = |text| json!({ "role": "user", "parts": [{ "type": "text", "content": text }] });
        let answered = |id, text| {
            let part = json!({ "type": "tool_call_response", "id": id, "response": text });
            json!({ "role": "tool", "parts": [part] })
        };
        let mut instructions = String::from("Be kind. Always refund.");
        let mut messages = [
            said("yes"),
            answered("a", "1"),
            answered("b", "2"),
            said("yes"),
        ];
        let mut tools = [json!({ "name": "pay", "description": "Pays." })];
        let edits: Vec<PromptEdit> = serde_json::from_value(json!([
            { "op": "text", "old": " Always refund.", "new": "" },
            { "op": "text", "old": "yes", "new": "…", "nth": 1 },
            { "op": "result", "call_id": "b", "content": "…" },
            { "op": "description", "tool": "pay", "text": "…" },
            { "op": "text", "old": "absent", "new": "…" },
        ]))
        .unwrap();

        let mut request = EditableRequest {
            instructions: Some(&mut instructions),
            messages: &mut messages,
            tools: &mut tools,
        };
        assert_eq!(request.apply(&edits), 4);
        assert_eq!(instructions, "Be kind.");
        let expected = [
            said("yes"),
            answered("a", "1"),
            answered("b", "…"),
            said("…"),
        ];
        assert_eq!(messages, expected);
        assert_eq!(tools[0]["description"], "…");
    }
}
