//! Reads Codex's log records and spans.

mod lines;
mod output;

use bumpalo::Bump;
use untaken_codec::proto::Span;
use untaken_model::{PolicySource, Status};
use untaken_privacy::Raw;

use self::output::ToolOutput;
use super::record::{Record, attribute, event_name};
use super::report::{
    Channel, EndReport, ModelReport, Reports, Stage, ToolReport, status_of, token_count,
};
use super::tools::is_shell_tool;
use crate::facts::{Permission, Usage};

pub(super) const PROMPT_EVENT: &str = "codex.user_prompt";
pub(super) const PROMPT_SPAN: &str = "session_task.turn";
const MODEL_SPAN: &str = "codex.sampling";
const RESULT_EVENT: &str = "codex.tool_result";
const SANDBOX_EVENT: &str = "codex.sandbox_outcome";

/// Only the span of a tool call, which is named after the tool, has this attribute.
const TOOL_SPAN_KEY: &str = "codex.tool.phase";

/// Whether [`report`] makes any use of this span.
pub(super) fn tells_of_step(span: &Span) -> bool {
    let has_event_about_call = span.events.iter().any(|event| {
        let name = event_name(&event.attributes, &event.name);
        name == RESULT_EVENT.as_bytes() || name == SANDBOX_EVENT.as_bytes()
    });
    span.name == PROMPT_SPAN
        || span.name == MODEL_SPAN
        || attribute(&span.attributes, TOOL_SPAN_KEY).is_some()
        || has_event_about_call
}

pub(super) fn report<'a>(records: &[Record<'a>], arena: &'a Bump) -> Reports<'a> {
    let mut reader = Reader {
        arena,
        reports: Reports::default(),
        request_start: None,
        asks_for_call: false,
    };
    for record in records {
        match record.place.channel {
            Channel::Span => reader.read_span(record),
            Channel::Log => reader.read_event(record),
            Channel::File => {}
        }
    }
    lines::report(records, &mut reader.reports, arena);
    reader.reports
}

struct Reader<'a> {
    arena: &'a Bump,
    reports: Reports<'a>,
    /// When the request began whose reply is streaming in.
    request_start: Option<u64>,
    /// That reply has had the arguments of a call.
    asks_for_call: bool,
}

impl<'a> Reader<'a> {
    fn read_span(&mut self, span: &Record<'a>) {
        let place = span.step_place();
        if span.name == PROMPT_SPAN {
            self.reports.add_prompt(place, Raw::NULL);
            let count =
                |name: &str| token_count(span.get(&format!("codex.turn.token_usage.{name}")));
            self.reports.ends.push(EndReport {
                time: place.start,
                status: status_of(span.span_error(self.arena).is_none()),
                usage: Usage {
                    input: count("input_tokens"),
                    output: count("output_tokens"),
                    cached: count("cached_input_tokens"),
                    reasoning: count("reasoning_output_tokens"),
                    ..Usage::default()
                },
            });
        } else if span.name == MODEL_SPAN {
            self.reports.model_calls.push(ModelReport {
                place,
                ..ModelReport::default()
            });
        } else if span.get(TOOL_SPAN_KEY).is_some() {
            let call = ToolReport::new(
                place,
                Stage::Requested,
                span.get("call_id"),
                span.get("tool_name"),
            );
            self.reports.tool_calls.push(call);
        }

        for event in span.events(self.arena) {
            if matches!(event.name, RESULT_EVENT | SANDBOX_EVENT) {
                self.read_event(&event);
            }
        }
    }

    /// Reads a log record, or its copy on a span, which has no content.
    fn read_event(&mut self, event: &Record<'a>) {
        match event.name {
            PROMPT_EVENT => self.reports.add_prompt(event.place, event.get("prompt")),
            "codex.api_request" | "codex.websocket_request" => self.read_request(event),
            "codex.sse_event" | "codex.websocket_event" => self.read_stream_event(event),
            "codex.tool_decision" => self.reports.tool_calls.push(ToolReport {
                permission: permission(event.get("decision"), event.get("source")),
                ..tool_call(event, Stage::Judged)
            }),
            // The other outcomes are that the command timed out, or ran again outside the sandbox.
            SANDBOX_EVENT if event.get("outcome").is("denied") => {
                self.reports.tool_calls.push(ToolReport {
                    permission: Some(Permission::new(false, Some(PolicySource::Sandbox))),
                    ..tool_call(event, Stage::Judged)
                });
            }
            RESULT_EVENT => self.read_result(event),
            _ => {}
        }
    }

    fn read_request(&mut self, event: &Record<'a>) {
        let endpoint = event.get("endpoint");
        if endpoint.is_some()
            && !endpoint.contains("responses")
            && !endpoint.contains("completions")
        {
            return;
        }
        self.request_start = Some(event.place.lasting(event.get("duration_ms")).start);
        self.asks_for_call = false;
        let status_code = event.get("http.response.status_code").integer();
        if status_code.is_some_and(|code| code >= 400) || event.get("error.message").is_some() {
            self.add_failed_model_call(event);
        }
    }

    /// The end of a reply is logged twice, and only one of the records has its tokens.
    fn read_stream_event(&mut self, event: &Record<'a>) {
        let kind = event.get("event.kind");
        self.asks_for_call |= kind.contains("_call");
        if event.get("input_token_count").is_some() {
            let mut call = self.take_model_call(event);
            call.usage = Usage {
                input: token_count(event.get("input_token_count")),
                output: token_count(event.get("output_token_count")),
                cached: token_count(event.get("cached_token_count")),
                reasoning: token_count(event.get("reasoning_token_count")),
                ..Usage::default()
            };
            self.reports.model_calls.push(call);
        } else if event.get("error.message").is_some() && self.request_start.is_some() {
            self.add_failed_model_call(event);
        }
    }

    fn add_failed_model_call(&mut self, event: &Record<'a>) {
        let mut call = self.take_model_call(event);
        call.error = Some(event.get("error.message"));
        self.reports.model_calls.push(call);
    }

    fn take_model_call(&mut self, event: &Record<'a>) -> ModelReport<'a> {
        let start = self.request_start.take().unwrap_or(event.place.start);
        ModelReport {
            place: event.place.starting_at(start),
            name: event.get("model"),
            expects_more: std::mem::take(&mut self.asks_for_call),
            ..ModelReport::default()
        }
    }

    /// `success` says only that the tool gave the model an answer. A command's exit code is in the
    /// text of that answer.
    fn read_result(&mut self, event: &Record<'a>) {
        let mut call = tool_call(event, Stage::Ended);
        call.place = event.place.lasting(event.get("duration_ms"));
        call.is_mcp |= event.get("mcp_server").is_some();
        call.arguments = event.get("arguments").json(self.arena);

        let output = ToolOutput::read(event.attributes.get("output"), self.arena);
        let has_answered = event.get("success").boolean();
        call.result = output.value;
        call.status = output.status;
        if has_answered == Some(false) {
            call.status = Some(Status::Failed);
            call.permission = output.denial(call.name);
        } else if call.status.is_none() && !is_shell_tool(call.name) {
            call.status = has_answered.map(status_of);
        }
        self.reports.tool_calls.push(call);
    }
}

fn tool_call<'a>(event: &Record<'a>, stage: Stage) -> ToolReport<'a> {
    ToolReport::new(
        event.place,
        stage,
        event.get("call_id"),
        event.get("tool_name"),
    )
}

fn permission(decision: Raw<'_>, source: Raw<'_>) -> Option<Permission> {
    let is_allowed = decision.starts_with("approved");
    if !is_allowed && !decision.opens_with_word(&["denied", "abort", "timed"]) {
        return None;
    }
    let source = if source.letters_equal("user") {
        Some(PolicySource::User)
    } else if source.letters_equal("config") {
        Some(PolicySource::Rule)
    } else if source.letters_equal("automatedreviewer") {
        Some(PolicySource::Reviewer)
    } else {
        None
    };
    Some(Permission::new(is_allowed, source))
}
