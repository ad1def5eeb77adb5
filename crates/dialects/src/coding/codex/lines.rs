//! Reads the lines of Codex's session files, which it calls rollouts.
//!
//! Each item of a reply has a line of its own, and a later line with tokens closes the reply.

use std::mem;

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_model::{PolicySource, Status};
use untaken_privacy::Raw;

use super::output::{ToolOutput, is_guarded_tool};
use crate::coding::record::Record;
use crate::coding::report::{ModelReport, Place, Reports, Stage, ToolReport, token_count};
use crate::coding::session_file::{MODEL_KEY, PROMPT_EVENT, SANDBOXED_KEY};
use crate::facts::{Permission, Usage};
use crate::raw_values::new_map;

pub(super) fn report<'a>(records: &[Record<'a>], reports: &mut Reports<'a>, arena: &'a Bump) {
    let mut reader = LineReader {
        arena,
        reports,
        reply: ModelReport::default(),
        reply_start: None,
        last_input: None,
        names_by_call_id: HashMap::default(),
    };
    for record in records.iter().filter(|record| record.is_line()) {
        reader.read(record);
    }
}

struct LineReader<'r, 'a> {
    arena: &'a Bump,
    reports: &'r mut Reports<'a>,
    /// The items of the reply that has not been closed yet.
    reply: ModelReport<'a>,
    reply_start: Option<u64>,
    /// When the model was last given a prompt or a result.
    last_input: Option<u64>,
    names_by_call_id: HashMap<Raw<'a>, Raw<'a>>,
}

impl<'a> LineReader<'_, 'a> {
    fn read(&mut self, record: &Record<'a>) {
        let place = record.place;
        let line_type = record.line.get("type");
        let payload = record.line.get("payload");
        if record.name == PROMPT_EVENT {
            let text = payload.get("item").get("content").first().get("text");
            self.reports
                .add_prompt(place, text.or(payload.get("message")));
            self.last_input = Some(place.end);
        } else if line_type.is("token_usage_record") {
            self.close_reply(record, payload.get("usage"));
        } else if line_type.is("response_item") {
            self.read_item(record, payload);
        } else if line_type.is("event_msg") {
            self.read_event(record, payload);
        }
    }

    fn read_event(&mut self, record: &Record<'a>, event: Raw<'a>) {
        let event_type = event.get("type");
        let time = record.place.end;
        if event_type.is("token_count") {
            self.close_reply(record, event.get("info").get("last_token_usage"));
        } else if event_type
            .among(&["task_complete", "turn_complete"])
            .is_some()
        {
            let status = if event.get("error").is_some() {
                Status::Failed
            } else {
                Status::Success
            };
            self.reports.add_end(time, status);
        } else if event_type.is("turn_aborted") {
            self.reports.add_end(time, Status::Partial);
        } else if event_type.is("item_completed") {
            self.read_completed_work(record.place, event.get("item"));
        }
    }

    fn read_item(&mut self, record: &Record<'a>, item: Raw<'a>) {
        let item_type = item.get("type");
        if item_type.ends_with("_output") {
            self.read_output(record, item);
            return;
        }
        self.reply_start = self.reply_start.or(self.last_input);
        if item_type.ends_with("_call") {
            self.read_call(record.place, item);
        } else {
            let blocks = item.get("content").items().iter();
            self.reply
                .texts
                .extend(blocks.filter_map(|block| block.get("text").some()));
        }
    }

    fn read_call(&mut self, place: Place<'a>, item: Raw<'a>) {
        let name = item.get("name").or(item.get("type").strip_suffix("_call"));
        let mut call = ToolReport::new(place, Stage::Requested, item.any(&["call_id", "id"]), name);
        call.is_mcp |= item.get("namespace").starts_with("mcp__");
        call.arguments = item.any(&["arguments", "input", "action"]).json(self.arena);
        if item.has("call_id") {
            self.reply.call_ids.extend(call.call_id.some());
        } else {
            // The provider ran this tool itself, and no output will follow.
            call.stage = Stage::Ended;
            call.status = status_of_item(item);
        }
        self.names_by_call_id.insert(call.call_id, call.name);
        self.reports.tool_calls.push(call);
    }

    fn read_output(&mut self, record: &Record<'a>, item: Raw<'a>) {
        self.last_input = Some(record.place.end);
        let call_id = item.get("call_id");
        let name = self
            .names_by_call_id
            .get(&call_id)
            .copied()
            .unwrap_or_default();
        let output = ToolOutput::read(item.any(&["output", "tools"]), self.arena);
        let mut call = ToolReport::new(record.place, Stage::Ended, call_id, Raw::NULL);
        call.result = output.value;
        call.status = output.status;

        let is_guarded = is_guarded_tool(name);
        let is_sandboxed = record.get(SANDBOXED_KEY).boolean() == Some(true);
        if is_guarded && is_sandboxed && output.shows_sandbox_error() {
            call.permission = Some(Permission::inferred_denial(PolicySource::Sandbox));
        } else {
            call.permission = output.denial(name);
        }
        if is_guarded
            && call.status.is_none()
            && output.value.before_first(":").ends_with(" failed")
        {
            call.status = Some(Status::Failed);
        }
        self.reports.tool_calls.push(call);
    }

    /// Reads how a command, a patch or an MCP call ended. This is the only record of the calls that
    /// a script of the model's made.
    fn read_completed_work(&mut self, place: Place<'a>, item: Raw<'a>) {
        let mut call = ToolReport::new(place, Stage::Judged, item.get("id"), Raw::NULL);
        call.status = status_of_item(item);
        if item.get("status").is("declined") {
            call.permission = Some(Permission::new(false, None));
        }
        if !self.names_by_call_id.contains_key(&call.call_id) {
            let item_type = item.get("type");
            if item_type.is("CommandExecution") {
                call.name = "exec_command".into();
                call.arguments = new_map([("command", item.get("command"))], self.arena);
                call.result = item.get("aggregated_output");
            } else if item_type.is("FileChange") {
                call.name = "apply_patch".into();
                call.arguments = item.get("changes");
            } else {
                call.name = item.get("tool");
                call.is_mcp = true;
                call.arguments = item.get("arguments");
                call.result = item.get("result");
            }
        }
        self.reports.tool_calls.push(call);
    }

    fn close_reply(&mut self, record: &Record<'a>, counts: Raw<'a>) {
        let start = self.reply_start.take().or(self.last_input);
        self.reports.model_calls.push(ModelReport {
            place: record
                .place
                .starting_at(start.unwrap_or(record.place.start)),
            name: record.get(MODEL_KEY),
            usage: Usage {
                input: token_count(counts.get("input_tokens")),
                output: token_count(counts.get("output_tokens")),
                cached: token_count(counts.get("cached_input_tokens")),
                reasoning: token_count(counts.get("reasoning_output_tokens")),
                ..Usage::default()
            },
            ..mem::take(&mut self.reply)
        });
    }
}

fn status_of_item(item: Raw<'_>) -> Option<Status> {
    let has_bad_exit_code = item
        .get("exit_code")
        .integer()
        .is_some_and(|code| code != 0);
    if has_bad_exit_code || item.get("status").is("failed") {
        return Some(Status::Failed);
    }
    item.get("status")
        .is("completed")
        .then_some(Status::Success)
}
