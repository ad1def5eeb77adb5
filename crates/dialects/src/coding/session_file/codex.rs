//! Picks the lines of a Codex session file that tell of a step, and leaves out those that repeat one.

use serde_json::Value as Json;
use untaken_codec::proto::{KeyValue, Value};

use super::{MODEL_KEY, MissingField, RecordWriter, SANDBOXED_KEY, owned_text, text_attribute};

const WORK_ITEMS: &[&str] = &["CommandExecution", "FileChange", "McpToolCall"];

#[derive(Default)]
pub(super) struct Reader {
    model: Option<String>,
    is_sandboxed: bool,
    /// The lines are a fork's copy of the session that it came from.
    is_inherited: bool,
    /// The last model call's tokens were on a line of their own, which `token_count` will repeat.
    has_usage_record: bool,
    /// The session's tokens so far. A `token_count` that does not change them is no model call.
    total_usage: Json,
    /// The last line that was kept is a prompt, which some releases write in two forms.
    prompt_form: Option<String>,
}

impl Reader {
    pub(super) fn read(
        &mut self,
        line: &Json,
        writer: &mut RecordWriter,
    ) -> Result<(), MissingField> {
        let payload = &line["payload"];
        let payload_type = payload["type"].as_str().unwrap_or_default();
        let item_type = payload["item"]["type"].as_str().unwrap_or_default();
        let tells_of_step = match (line["type"].as_str().unwrap_or_default(), payload_type) {
            ("session_meta", _) => return self.read_header(payload, writer),
            ("turn_context", _) => {
                self.read_settings(payload, writer);
                false
            }
            ("event_msg", "task_started") => {
                self.note_turn(payload, writer);
                false
            }
            ("event_msg", "user_message") => return self.read_prompt(line, payload_type, writer),
            ("event_msg", "item_completed") if item_type == "UserMessage" => {
                return self.read_prompt(line, payload_type, writer);
            }
            ("event_msg", "item_completed") => WORK_ITEMS.contains(&item_type),
            ("event_msg", "task_complete" | "turn_complete" | "turn_aborted") => true,
            ("event_msg", "token_count") => {
                self.is_new_count(&payload["info"]["total_token_usage"])
            }
            ("token_usage_record", _) => {
                self.has_usage_record = true;
                true
            }
            ("response_item", "message") => payload["role"] == "assistant",
            ("response_item", _) => {
                payload_type.ends_with("_call") || payload_type.ends_with("_output")
            }
            _ => false,
        };
        if !tells_of_step || self.is_inherited {
            return Ok(());
        }

        self.prompt_form = None;
        let mut attributes = vec![KeyValue::new(
            SANDBOXED_KEY,
            Some(Value::Boolean(self.is_sandboxed)),
        )];
        attributes.extend(
            self.model
                .as_deref()
                .map(|model| text_attribute(MODEL_KEY, model)),
        );
        writer.keep(line, attributes)
    }

    fn read_header(
        &mut self,
        header: &Json,
        writer: &mut RecordWriter,
    ) -> Result<(), MissingField> {
        let id = owned_text(&header["id"]).ok_or(MissingField("id"))?;
        // An id begins with its time. A later header of an older session begins a fork's copy.
        if writer.session.as_ref().is_some_and(|own_id| id < *own_id) {
            self.is_inherited = true;
            return Ok(());
        }
        writer.session = Some(id);
        writer.service = owned_text(&header["originator"]);
        writer.version = owned_text(&header["cli_version"]);
        Ok(())
    }

    fn read_settings(&mut self, settings: &Json, writer: &RecordWriter) {
        let sandbox = &settings["sandbox_policy"];
        let mode = sandbox["type"].as_str().or(sandbox["mode"].as_str());
        self.is_sandboxed = matches!(mode, Some("read-only" | "workspace-write"));
        self.model = owned_text(&settings["model"]);
        self.note_turn(settings, writer);
    }

    /// A turn is the fork's own if it is younger than the fork. One with no id has to be taken so.
    fn note_turn(&mut self, turn: &Json, writer: &RecordWriter) {
        let turn_id = turn["turn_id"].as_str();
        if turn_id.is_none() || turn_id > writer.session.as_deref() {
            self.is_inherited = false;
        }
    }

    fn read_prompt(
        &mut self,
        line: &Json,
        form: &str,
        writer: &mut RecordWriter,
    ) -> Result<(), MissingField> {
        let is_other_form = self.prompt_form.take().is_some_and(|last| last != form);
        if self.is_inherited || is_other_form {
            return Ok(());
        }
        self.prompt_form = Some(form.to_owned());
        writer.keep_prompt(line, Vec::new())
    }

    fn is_new_count(&mut self, total_usage: &Json) -> bool {
        if total_usage.is_null() || *total_usage == self.total_usage {
            return false;
        }
        self.total_usage = total_usage.clone();
        !std::mem::take(&mut self.has_usage_record)
    }
}
