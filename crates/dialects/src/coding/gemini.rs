//! Reads Gemini CLI's log records, spans and lines of session files.
//!
//! The log record of a tool call has no call id and no result. The id is in the reply that asked
//! for the call, and the result is in the next request.

use bumpalo::Bump;
use memchr::memmem;
use untaken_codec::proto::Span;
use untaken_model::{PolicySource, SpanId, Status};
use untaken_privacy::Raw;

use super::record::{Record, text_attribute};
use super::report::{
    Channel, ModelReport, Place, Reports, Stage, ToolReport, status_of, token_count,
};
use super::session_file;
use super::tools::is_shell_tool;
use crate::facts::{Permission, Usage};

pub(super) const PROMPT_EVENT: &str = "gemini_cli.user_prompt";
const MODEL_SPAN: &str = "llm_call";

const HOOK_OPENING: &str = "Tool execution blocked";

/// How the error of a call that was refused begins. The error of a tool that did run may have the
/// same words further on.
const DENIAL_OPENINGS: &[(PolicySource, &str)] = &[
    (
        PolicySource::User,
        "[Operation Cancelled] Reason: User denied",
    ),
    (
        PolicySource::User,
        "[Operation Cancelled] Reason: User did not allow",
    ),
    (PolicySource::Hook, HOOK_OPENING),
    (PolicySource::Rule, "Tool execution denied by policy"),
    (PolicySource::Rule, "Tool execution for \""),
    (PolicySource::Sandbox, "Path not in workspace"),
    (PolicySource::Sandbox, "File path must be within"),
];

/// Whether a span is the first model call for a prompt. Only a span with its messages can tell.
pub(super) fn answers_a_prompt(span: &Span) -> bool {
    let is_root = SpanId::from_bytes(&span.parent_span_id).is_none();
    let tools = text_attribute(&span.attributes, "gen_ai.tool.definitions").unwrap_or_default();
    let messages = text_attribute(&span.attributes, "gen_ai.input.messages").unwrap_or_default();
    if span.name != MODEL_SPAN || !is_root || tools.len() <= "[]".len() || !messages.ends_with(b"]")
    {
        return false;
    }
    // Within a text, these quotes would be escaped.
    memmem::rfind(messages, br#""role":"user""#)
        .is_some_and(|last| memmem::find(&messages[last..], br#""functionResponse""#).is_none())
}

pub(super) fn report<'a>(records: &[Record<'a>], arena: &'a Bump) -> Reports<'a> {
    let mut reader = Reader {
        arena,
        reports: Reports::default(),
        has_only_spans: records.iter().all(|record| record.span.is_some()),
        last_message: None,
        last_request: Raw::NULL,
        open_request_count: 0,
    };
    for record in records {
        match record.place.channel {
            Channel::Span => reader.read_span(record),
            Channel::Log => reader.read_log(record),
            Channel::File if record.is_line() => reader.read_line(record),
            Channel::File => {}
        }
    }
    reader.reports.lacks_steps = reader.has_only_spans && has_call_without_span(records);
    reader.reports
}

/// A call that was denied has no span of its own. Without content, it leaves a scheduler's span
/// with nothing in it.
fn has_call_without_span(spans: &[Record<'_>]) -> bool {
    let is_empty_batch = |(index, span): (usize, &Record<'_>)| {
        span.name == "schedule_tool_calls"
            && span.get("gen_ai.output.messages").is_null()
            && spans
                .get(index + 1)
                .is_none_or(|next| next.name != "tool_call")
    };
    spans.iter().enumerate().any(is_empty_batch)
}

struct Reader<'a> {
    arena: &'a Bump,
    reports: Reports<'a>,
    has_only_spans: bool,
    /// The time of the session file's previous message, which is when the next model call began.
    last_message: Option<u64>,
    /// The messages of the last request, as JSON text.
    last_request: Raw<'a>,
    /// How many requests have been made since the last response.
    open_request_count: usize,
}

impl<'a> Reader<'a> {
    fn read_log(&mut self, log: &Record<'a>) {
        let timed = log.place.lasting(log.get("duration_ms"));
        match log.name {
            PROMPT_EVENT => self.reports.add_prompt(log.place, log.get("prompt")),
            "gemini_cli.api_request" => self.read_request(log),
            "gemini_cli.api_response" => self.read_response(log, timed),
            "gemini_cli.api_error" => self.reports.model_calls.push(ModelReport {
                place: timed,
                name: log.attributes.any(&["model", "model_name"]),
                error: Some(log.attributes.any(&["error.message", "error"])),
                ..ModelReport::default()
            }),
            "gemini_cli.tool_call" => self.read_logged_call(log, timed),
            _ => {}
        }
    }

    /// A request repeats the whole conversation, and its last message has the new results.
    fn read_request(&mut self, log: &Record<'a>) {
        let request = log.get("request_text");
        let new_messages = request
            .items_after(self.last_request, self.arena)
            .unwrap_or_else(|| request.json(self.arena).items());
        self.last_request = request;
        self.open_request_count += 1;
        let last_message = new_messages.last().copied().unwrap_or_default();
        for part in last_message.get("parts").items() {
            if let Some(response) = part.get("functionResponse").some()
                && response.has("id")
            {
                // The stage of its end is left for the call's own record, which has no id.
                let mut call = tool_call(log.place, Stage::Requested, response.get("id"), response);
                add_response(&mut call, response.get("response"));
                self.reports.tool_calls.push(call);
            }
        }
    }

    fn read_response(&mut self, log: &Record<'a>, place: Place<'a>) {
        let mut reply = ModelReport {
            place,
            name: log.get("model"),
            usage: usage(
                log.attributes,
                [
                    "input_token_count",
                    "tool_token_count",
                    "cached_content_token_count",
                    "output_token_count",
                    "thoughts_token_count",
                ],
            ),
            // A reply to the CLI's own question, such as which model to use, ends nothing.
            expects_more: log.get("role").is("utility_router"),
            ..ModelReport::default()
        };
        // Of several requests, nothing says which one this answers.
        if std::mem::take(&mut self.open_request_count) == 1 {
            reply.input = self.last_request;
        }
        let chunks = log.get("response_text").json(self.arena);
        let single = [chunks];
        for chunk in if chunks.is_list() {
            chunks.items()
        } else {
            &single
        } {
            self.read_reply(&mut reply, chunk.get("candidates").first().get("content"));
        }
        self.reports.model_calls.push(reply);
    }

    fn read_reply(&mut self, reply: &mut ModelReport<'a>, message: Raw<'a>) {
        for part in message.get("parts").items() {
            let request = part.get("functionCall");
            if request.is_null() && part.get("thought").boolean() != Some(true) {
                reply.texts.extend(part.get("text").non_empty().some());
            }
            reply.expects_more |= request.is_some();
            if request.has("id") {
                let place = Place {
                    span_id: None,
                    ..reply.place.starting_at(reply.place.end)
                };
                let call = tool_call(place, Stage::Requested, request.get("id"), request);
                reply.call_ids.push(call.call_id);
                self.reports.tool_calls.push(call);
            }
        }
    }

    /// `success` says only that the tool ran. A command's exit code is in the metadata.
    fn read_logged_call(&mut self, log: &Record<'a>, place: Place<'a>) {
        let metadata = log.get("metadata").json(self.arena);
        let has_failed = log.get("success").boolean() == Some(false)
            || metadata.get("isError").boolean() == Some(true)
            || metadata
                .get("exitCode")
                .integer()
                .is_some_and(|code| code != 0);
        let error_type = log.get("error_type");
        let mut call = ToolReport {
            arguments: log.get("function_args").json(self.arena),
            status: Some(status_of(!has_failed)),
            error_type,
            error_text: log.get("error"),
            ..ToolReport::new(place, Stage::Ended, Raw::NULL, log.get("function_name"))
        };
        call.is_mcp |= log.get("tool_type").is("mcp");
        call.permission = denial(error_type, call.error_text).or_else(|| decision(log));
        self.reports.tool_calls.push(call);
    }

    fn read_span(&mut self, span: &Record<'a>) {
        let output = span.get("gen_ai.output.messages").json(self.arena);
        match span.name {
            MODEL_SPAN => self.read_model_span(span, output),
            "tool_call" => {
                let call_id = span.get("gen_ai.tool.call_id");
                let name = span.get("gen_ai.tool.name");
                let mut call = ToolReport::new(
                    span.step_place(),
                    Stage::Requested,
                    own_id(call_id, name),
                    name,
                );
                call.status = span.span_error(self.arena).map(|_| Status::Failed);
                self.reports.tool_calls.push(call);
            }
            "schedule_tool_calls" => {
                for &ended in output.items() {
                    self.reports
                        .tool_calls
                        .push(scheduled_call(span.place, ended));
                }
            }
            _ => {}
        }
    }

    fn read_model_span(&mut self, span: &Record<'a>, output: Raw<'a>) {
        if self.has_only_spans && span.span.is_some_and(|sent| answers_a_prompt(&sent.span)) {
            let messages = span.get("gen_ai.input.messages").json(self.arena);
            let parts = messages.items().last().map(|message| message.get("parts"));
            let place = Place {
                end: span.place.start,
                ..span.place
            };
            self.reports
                .add_prompt(place, last_text(parts.unwrap_or_default()));
        }
        let mut reply = ModelReport {
            place: span.step_place(),
            name: span.get("gen_ai.request.model"),
            usage: Usage {
                input: token_count(span.get("gen_ai.usage.input_tokens")),
                output: token_count(span.get("gen_ai.usage.output_tokens")),
                ..Usage::default()
            },
            tool_definitions: span.get("gen_ai.tool.definitions"),
            instructions: span.get("gen_ai.system_instructions"),
            input: span.get("gen_ai.input.messages"),
            error: span.span_error(self.arena),
            ..ModelReport::default()
        };
        for &message in output.items() {
            self.read_reply(&mut reply, message);
        }
        self.reports.model_calls.push(reply);
    }

    /// A message is written again, under the same id, each time that it changes.
    fn read_line(&mut self, record: &Record<'a>) {
        let message = record.line;
        let place = record.place;
        if record.name == session_file::PROMPT_EVENT {
            self.reports
                .add_prompt(place, last_text(message.get("content")));
        }
        let start = self.last_message.replace(place.end).unwrap_or(place.start);
        if !message.get("type").is("gemini") {
            return;
        }

        let mut reply = ModelReport {
            place: place.starting_at(start),
            id: message.get("id"),
            name: message.get("model"),
            usage: usage(
                message.get("tokens"),
                ["input", "tool", "cached", "output", "thoughts"],
            ),
            ..ModelReport::default()
        };
        reply.texts.extend(last_text(message.get("content")).some());
        // A reply is first written before its calls are, and is then empty.
        reply.expects_more = reply.texts.is_empty();
        for &written in message.get("toolCalls").items() {
            let call = written_call(place, written);
            reply.call_ids.extend(call.call_id.some());
            self.reports.tool_calls.push(call);
        }
        self.reports.model_calls.push(reply);
    }
}

/// The keys are those of the tokens in, in from tools, cached, out, and of thoughts. Gemini counts
/// the tools' and the thoughts' tokens apart from the others.
fn usage(counts: Raw<'_>, keys: [&str; 5]) -> Usage {
    let [input, from_tools, cached, output, reasoning] =
        keys.map(|key| token_count(counts.get(key)));
    Usage {
        input: input.map(|input| input + from_tools.unwrap_or(0)),
        output: output.map(|output| output + reasoning.unwrap_or(0)),
        cached,
        reasoning,
        ..Usage::default()
    }
}

fn last_text(content: Raw<'_>) -> Raw<'_> {
    if content.is_text() {
        return content.non_empty();
    }
    let spoken = content.items().iter().filter(|part| !part.has("thought"));
    spoken
        .filter_map(|part| part.get("text").some())
        .next_back()
        .unwrap_or_default()
}

/// Some records put the tool's name before the id that the model gave the call.
fn own_id<'a>(call_id: Raw<'a>, name: Raw<'a>) -> Raw<'a> {
    call_id.strip_text_of(name).strip_prefix("__").or(call_id)
}

/// `call` has the tool's `name`, and may have its `args`.
fn tool_call<'a>(
    place: Place<'a>,
    stage: Stage,
    call_id: Raw<'a>,
    call: Raw<'a>,
) -> ToolReport<'a> {
    let name = call.get("name");
    ToolReport {
        arguments: call.get("args"),
        ..ToolReport::new(place, stage, own_id(call_id, name), name)
    }
}

/// Reads one of the calls in the output of the scheduler's span.
fn scheduled_call<'a>(place: Place<'a>, ended: Raw<'a>) -> ToolReport<'a> {
    let request = ended.get("request");
    let response = ended.get("response");
    let mut call = tool_call(place, Stage::Ended, request.get("callId"), request);
    call.error_type = response.get("errorType");
    add_outcome(
        &mut call,
        ended.get("status"),
        response.get("responseParts"),
    );
    call
}

/// Reads one of the calls of a message in a session file.
fn written_call<'a>(place: Place<'a>, written: Raw<'a>) -> ToolReport<'a> {
    let result = written.get("result");
    let stage = if result.is_some() {
        Stage::Ended
    } else {
        Stage::Requested
    };
    let mut call = tool_call(place, stage, written.get("id"), written);
    add_outcome(&mut call, written.get("status"), result);
    call
}

fn add_outcome<'a>(call: &mut ToolReport<'a>, status: Raw<'a>, parts: Raw<'a>) {
    call.status = status
        .among(&["success", "error"])
        .map(|status| status_of(status == "success"));
    add_response(call, parts.first().get("functionResponse").get("response"));
    // A call that was cancelled may have been running.
    if status.is("cancelled") {
        call.status = Some(Status::Unknown);
    }
}

/// Adds what the model was told, which is either an `output` or an `error`.
fn add_response<'a>(call: &mut ToolReport<'a>, response: Raw<'a>) {
    let error = response.get("error");
    call.result = response.get("output").or(error).or(response);
    if error.is_some() {
        call.status = Some(Status::Failed);
        call.permission = denial(call.error_type, error);
    } else if is_shell_tool(call.name) && exit_code(call.result).is_some_and(|code| code != 0) {
        call.status = Some(Status::Failed);
    }
}

/// The exit code follows what the command printed.
fn exit_code(output: Raw<'_>) -> Option<i64> {
    const LABEL: &str = "\nExit Code: ";
    let mut rest = output.after_first(LABEL);
    while let Some(later) = rest.after_first(LABEL).some() {
        rest = later;
    }
    rest.before_first("\n").integer()
}

fn denial(error_type: Raw<'_>, message: Raw<'_>) -> Option<Permission> {
    if error_type.is("policy_violation") && !message.starts_with(HOOK_OPENING) {
        return Some(Permission::new(false, Some(PolicySource::Rule)));
    }
    if error_type.is("path_not_in_workspace") {
        return Some(Permission::new(false, Some(PolicySource::Sandbox)));
    }
    DENIAL_OPENINGS
        .iter()
        .find(|(_, opening)| message.starts_with(opening))
        .map(|&(source, _)| Permission::inferred_denial(source))
}

/// A call that a rule allows is logged as accepted, just like one that the user allows. The two can
/// be told apart only when there is no user to ask.
fn decision(log: &Record<'_>) -> Option<Permission> {
    let by_user = Some(PolicySource::User);
    match log
        .get("decision")
        .among(&["accept", "auto_accept", "modify", "reject"])?
    {
        "reject" => Some(Permission::new(false, by_user)),
        "modify" => Some(Permission::new(true, by_user)),
        _ if log.get("interactive").boolean() == Some(false) => {
            Some(Permission::new(true, Some(PolicySource::Rule)).inferred())
        }
        _ => Some(Permission::new(true, None)),
    }
}
