//! Reads Claude Code's log records and spans.

mod lines;

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_model::{PolicySource, SpanId};
use untaken_privacy::Raw;

use super::record::Record;
use super::report::{
    Channel, ModelReport, Place, Reports, Stage, ToolReport, status_of, token_count,
};
use super::tools::is_shell_tool;
use crate::facts::{Permission, Usage};
use crate::raw_values::new_map;

pub(super) const PROMPT_SPAN: &str = "claude_code.interaction";

/// What stands for the name of an MCP tool, unless `OTEL_LOG_TOOL_DETAILS` is set.
const WITHHELD_TOOL_NAMES: &[&str] = &["mcp_tool", "mcp_other"];

pub(super) fn is_prompt_event(name: &[u8]) -> bool {
    name == b"user_prompt" || name == b"claude_code.user_prompt"
}

pub(super) fn report<'a>(records: &[Record<'a>], arena: &'a Bump) -> Reports<'a> {
    let is_from_terminal = |record: &Record<'_>| {
        let source = record
            .attributes
            .any(&["query_source", "query_source_safe"]);
        source.starts_with("repl_main_thread")
    };
    let mut reader = Reader {
        arena,
        reports: Reports::default(),
        is_interactive: records.iter().any(is_from_terminal),
        call_index_by_span: HashMap::default(),
    };
    for record in records {
        match record.place.channel {
            Channel::Span => reader.read_span(record),
            Channel::Log => reader.read_log(record),
            Channel::File => {}
        }
    }
    for record in records {
        reader.read_child_of_tool_span(record);
    }

    let mut reports = reader.reports;
    reports.lacks_steps = skips_a_number(records);
    if records.iter().all(|record| record.points_to.is_none()) {
        lines::report(records, &mut reports);
    }
    reports
}

/// Claude Code numbers its log records, so a batch that was lost leaves a hole. When it also sends
/// traces, a run has only the records of its own trace, and holes mean nothing.
fn skips_a_number(records: &[Record<'_>]) -> bool {
    if records.iter().any(|record| record.has_trace_id) {
        return false;
    }
    let numbers: Vec<i64> = records
        .iter()
        .filter(|record| record.place.channel == Channel::Log)
        .skip_while(|record| !is_prompt_event(record.name.as_bytes()))
        .filter_map(|record| record.get("event.sequence").integer())
        .collect();
    numbers
        .windows(2)
        .any(|pair| pair[1] > pair[0].saturating_add(1))
}

struct Reader<'a> {
    arena: &'a Bump,
    reports: Reports<'a>,
    is_interactive: bool,
    call_index_by_span: HashMap<Option<SpanId>, usize>,
}

impl<'a> Reader<'a> {
    fn read_log(&mut self, log: &Record<'a>) {
        let timed = log.place.lasting(log.get("duration_ms"));
        match log.name.strip_prefix("claude_code.").unwrap_or(log.name) {
            "user_prompt" => {
                self.reports.add_prompt(log.place, log.get("prompt"));
            }
            "api_request" => self.reports.model_calls.push(model_call(log, timed)),
            "api_error" => self.reports.model_calls.push(ModelReport {
                error: Some(log.get("error")),
                ..model_call(log, timed)
            }),
            "assistant_response" => self.add_reply_text(log.get("response")),
            "tool_decision" => {
                let call = ToolReport {
                    permission: self.permission(log.get("decision"), log.get("source")),
                    ..self.tool_call(log, log.place, Stage::Judged)
                };
                self.reports.tool_calls.push(call);
            }
            "tool_result" => {
                let decision = log.attributes.any(&["decision_type", "decision"]);
                let source = log.attributes.any(&["decision_source", "source"]);
                let call = ToolReport {
                    permission: self.permission(decision, source),
                    ..self.ended_call(log, timed)
                };
                self.reports.tool_calls.push(call);
            }
            _ => {}
        }
    }

    /// The text of a reply is logged just after the request that it answers.
    fn add_reply_text(&mut self, text: Raw<'a>) {
        let calls = &mut self.reports.model_calls;
        if let Some(call) = calls
            .iter_mut()
            .rfind(|call| call.place.channel == Channel::Log)
            && text.is_some()
            && !text.is_redacted()
        {
            call.texts.push(text);
        }
    }

    fn read_span(&mut self, span: &Record<'a>) {
        let place = Place {
            parent: parent_of(span),
            ..span.step_place()
        };
        match span.name {
            PROMPT_SPAN => {
                self.reports.add_prompt(place, span.get("user_prompt"));
                let status = status_of(span.span_error(self.arena).is_none());
                self.reports.add_end(place.start, status);
            }
            "claude_code.llm_request" => {
                let mut call = model_call(span, place);
                if span.get("success").boolean() == Some(false) {
                    call.error = Some(span.get("error"));
                    call.usage = Usage::default();
                }
                self.reports.model_calls.push(call);
            }
            "claude_code.tool" => {
                let mut call = self.tool_call(span, place, Stage::Requested);
                let output = span
                    .events(self.arena)
                    .find(|event| event.name == "tool.output");
                if let Some(output) = output {
                    // The event of a write repeats what was written, which is no result.
                    let is_write = call.name.among(&["Write", "Edit"]).is_some();
                    let result = output.attributes.any(&["output", "content"]);
                    call.result = if is_write { "".into() } else { result };
                }
                self.call_index_by_span
                    .insert(place.span_id, self.reports.tool_calls.len());
                self.reports.tool_calls.push(call);
            }
            _ => {}
        }
    }

    /// A tool's span has one child for the permission and one for the work. Older releases give
    /// them no call id, so they go by their parent.
    fn read_child_of_tool_span(&mut self, span: &Record<'a>) {
        let part = match span.name {
            "claude_code.tool.blocked_on_user" => ToolReport {
                permission: self.permission(span.get("decision"), span.get("source")),
                ..self.tool_call(span, span.place, Stage::Judged)
            },
            "claude_code.tool.execution" => self.ended_call(span, span.place),
            _ => return,
        };
        match self.call_index_by_span.get(&parent_of(span)) {
            Some(&index) => self.reports.tool_calls[index].absorb(part),
            None => self.reports.tool_calls.push(part),
        }
    }

    fn ended_call(&self, record: &Record<'a>, place: Place<'a>) -> ToolReport<'a> {
        ToolReport {
            status: record.get("success").boolean().map(status_of),
            error_type: record.attributes.any(&["error_type", "error_class"]),
            error_text: record.get("error"),
            ..self.tool_call(record, place, Stage::Ended)
        }
    }

    fn tool_call(&self, record: &Record<'a>, place: Place<'a>, stage: Stage) -> ToolReport<'a> {
        let mut call = ToolReport::new(
            place,
            stage,
            record.get("tool_use_id"),
            record.get("tool_name"),
        );
        let details = record.get("tool_parameters").json(self.arena);
        if call.name.among(WITHHELD_TOOL_NAMES).is_some() {
            call.name = details.get("mcp_tool_name");
            call.is_mcp = true;
        }

        call.arguments = record.get("tool_input").json(self.arena);
        if call.arguments.is_null() {
            let fields = [
                (
                    "command",
                    details.get("full_command").or(record.get("full_command")),
                ),
                ("description", details.get("description")),
                ("file_path", record.get("file_path")),
            ];
            let known = fields.into_iter().filter(|(_, value)| value.is_some());
            call.arguments = new_map(known, self.arena).non_empty();
            // The command is all that matters of a shell's arguments, and the path of a read's.
            call.has_partial_arguments = !is_shell_tool(call.name) && !call.name.is("Read");
        }
        call
    }

    /// Outside a terminal, a rule that the user once saved is reported as the user's own answer. A
    /// lasting yes is then nearly always such a rule, and any other answer may be.
    fn permission(&self, decision: Raw<'_>, source: Raw<'_>) -> Option<Permission> {
        let permission = permission(decision, source)?;
        if self.is_interactive || permission.source != Some(PolicySource::User) {
            return Some(permission);
        }
        if source.is("user_permanent") {
            return Some(Permission::new(true, Some(PolicySource::Rule)).inferred());
        }
        Some(permission.inferred())
    }
}

fn parent_of(span: &Record<'_>) -> Option<SpanId> {
    SpanId::from_bytes(&span.span?.span.parent_span_id)
}

fn permission(decision: Raw<'_>, source: Raw<'_>) -> Option<Permission> {
    let is_allowed = decision.among(&["accept", "reject"])? == "accept";
    let source = if source.starts_with("user") {
        Some(PolicySource::User)
    } else if source.is("config") {
        Some(PolicySource::Rule)
    } else if source.is("hook") {
        Some(PolicySource::Hook)
    } else if source.is("classifier") {
        Some(PolicySource::Reviewer)
    } else {
        None
    };
    Some(Permission::new(is_allowed, source))
}

fn model_call<'a>(record: &Record<'a>, place: Place<'a>) -> ModelReport<'a> {
    let cached = record.get("cache_read_tokens");
    let written_to_cache = record.get("cache_creation_tokens");
    ModelReport {
        place,
        name: record.get("model"),
        usage: Usage {
            cost: record.get("cost_usd").float(),
            ..usage(record.attributes, cached, written_to_cache)
        },
        tool_definitions: record.get("gen_ai.tool.definitions"),
        expects_more: record.get("stop_reason").is("tool_use"),
        ..ModelReport::default()
    }
}

/// Anthropic's count of input tokens leaves out those that were read from or written to the cache.
fn usage(counts: Raw<'_>, cached: Raw<'_>, written_to_cache: Raw<'_>) -> Usage {
    let cached = token_count(cached);
    let through_cache = cached.unwrap_or(0) + token_count(written_to_cache).unwrap_or(0);
    Usage {
        input: token_count(counts.get("input_tokens")).map(|input| input + through_cache),
        output: token_count(counts.get("output_tokens")),
        cached,
        ..Usage::default()
    }
}
