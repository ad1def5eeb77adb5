//! Converts a chat transcript to spans that follow the GenAI conventions.
//!
//! The transcript becomes a root span, with one child for each reply of the model and one for each
//! tool call. The ids are hashes of the content, so importing a transcript again changes nothing.
//!
//! A transcript has no times. Its spans have sequence numbers from 1 in their place, which give the
//! order and are later recognised as "not recorded".

mod commands;
mod evaluations;

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use untaken_codec::Rejection;
use untaken_codec::proto::{
    KeyValue, RecordKind, SPAN_ID_BYTES, Scope, Span, Status, TRACE_ID_BYTES, Value, encode,
    text_bytes,
};
use untaken_dialects::genai_names;
use untaken_dialects::transcript::{
    CallRequest, CallResult, Entry, LAST_MESSAGES, NumberedMessage, SCOPE, call_requests, has_role,
    normalise, read_entries,
};
use untaken_model::RunId;
use untaken_privacy::big_int;

use self::commands::{Command, has_fenced_commands, read_command, return_code};
use crate::batch::{Batch, Origin};
use crate::otlp::json_fields::{parse_json, plain_value};

const ROOT_INDEX: usize = 0;

/// Why an object that has `messages` is not a valid transcript. Messages are numbered from 1.
#[derive(Debug, thiserror::Error)]
pub enum TranscriptError {
    #[error("{0}")]
    Unparsable(Rejection),
    #[error("`messages` is not a list of messages")]
    NoMessages,
    #[error("message {message_number} has no `role`")]
    MissingRole { message_number: usize },
    #[error("a tool call in message {message_number} has no `name`")]
    UnnamedToolCall { message_number: usize },
}

pub(super) fn add(json: &RawValue, batch: &mut Batch) -> Result<(), TranscriptError> {
    // Marking keeps every digit of the integers that do not fit in 64 bits.
    let mut transcript =
        parse_json(&big_int::mark_in_json(json.get())).map_err(TranscriptError::Unparsable)?;
    // The order of the keys must not affect the ids.
    transcript.sort_all_objects();
    let messages = take_normalised_messages(&mut transcript)?;

    let trace_id = trace_id(&transcript, &messages);
    let mut builder = SpanBuilder::new(trace_id.clone());
    builder.add_root(&transcript);
    let has_commands = has_fenced_commands(&transcript, &messages);
    for (index, message) in messages.iter().enumerate() {
        for entry in read_entries(message) {
            match entry {
                Entry::Input(message) => builder.pending_inputs.push(message),
                Entry::Reply { message, calls } => {
                    let may_have_command = has_commands && calls.is_empty();
                    builder.add_reply(message, calls, &transcript["model"]);
                    if may_have_command
                        && let Some(command) = read_command(message, messages.get(index + 1))
                    {
                        builder.add_command(command);
                    }
                }
                Entry::Result(mut result) => {
                    result.is_error |=
                        has_commands && return_code(message).is_some_and(|code| code != 0);
                    builder.add_result(result);
                }
            }
        }
    }

    let scope = Scope {
        name: text_bytes(SCOPE),
        ..Scope::default()
    };
    let origin = Origin {
        resource: Bytes::new(),
        scope: encode(&scope),
    };
    for span in builder.finish() {
        batch.add_record(RecordKind::Span, &origin, encode(&span));
    }
    if let Some(run_id) = RunId::from_bytes(&trace_id) {
        for evaluation in evaluations::read(&transcript) {
            evaluation.add_to(run_id, batch);
        }
    }
    Ok(())
}

/// Removes the messages from the transcript, and normalises and validates them.
fn take_normalised_messages(transcript: &mut Json) -> Result<Vec<Json>, TranscriptError> {
    let original_messages = match transcript.get_mut("messages") {
        Some(Json::Array(messages)) if !messages.is_empty() => mem::take(messages),
        _ => return Err(TranscriptError::NoMessages),
    };
    let mut messages = Vec::new();
    for NumberedMessage { number, message } in normalise(original_messages) {
        validate_message(&message, number)?;
        messages.push(message);
    }
    Ok(messages)
}

fn validate_message(message: &Json, message_number: usize) -> Result<(), TranscriptError> {
    if !has_role(message) {
        return Err(TranscriptError::MissingRole { message_number });
    }
    // A call without a name would be stored under no tool, so a gate would overlook it.
    for call in call_requests(message) {
        let tool_name = call.tool_name.as_str().unwrap_or_default();
        if tool_name.trim().is_empty() {
            return Err(TranscriptError::UnnamedToolCall { message_number });
        }
    }
    Ok(())
}

fn trace_id(transcript: &Json, messages: &[Json]) -> Bytes {
    let content = json!([transcript["id"], messages, transcript["tools"]]).to_string();
    let hash = blake3::hash(content.as_bytes());
    Bytes::copy_from_slice(&hash.as_bytes()[..TRACE_ID_BYTES])
}

/// A tool call whose result has not been read yet.
struct PendingCall<'a> {
    span_index: usize,
    request: CallRequest<'a>,
}

struct SpanBuilder<'a> {
    trace_id: Bytes,
    spans: Vec<Span>,
    /// The spans of the commands in code fences. They are not numbered with the others, whose ids
    /// and sequence numbers must not depend on whether commands are recognised.
    command_spans: Vec<Span>,
    /// The unanswered calls of the latest reply that made any calls.
    pending_calls: VecDeque<PendingCall<'a>>,
    /// The messages since the latest reply. They become the input of the next model call.
    pending_inputs: Vec<Json>,
}

impl<'a> SpanBuilder<'a> {
    fn new(trace_id: Bytes) -> Self {
        Self {
            trace_id,
            spans: Vec::new(),
            command_spans: Vec::new(),
            pending_calls: VecDeque::new(),
            pending_inputs: Vec::new(),
        }
    }

    fn add_root(&mut self, transcript: &Json) {
        let default_workflow = json!("transcript");
        let workflow = transcript.get("workflow").unwrap_or(&default_workflow);
        self.add_span(
            genai_names::INVOKE_AGENT,
            &[
                (genai_names::WORKFLOW_NAME, workflow),
                (genai_names::CONVERSATION_ID, &transcript["id"]),
                (genai_names::TOOL_DEFINITIONS, &transcript["tools"]),
                (genai_names::SYSTEM_INSTRUCTIONS, &transcript["system"]),
            ],
        );
    }

    /// Adds a span for the model call, and one for each tool call that the reply asks for.
    fn add_reply(&mut self, message: &Json, calls: Vec<CallRequest<'a>>, model: &Json) {
        let input_messages = Json::Array(mem::take(&mut self.pending_inputs));
        let output_messages = json!([message]);
        // mini-SWE-agent keeps the provider's whole response beside the reply.
        let response = &message["extra"]["response"];
        let model = if model.is_null() {
            &response["model"]
        } else {
            model
        };
        self.add_span(
            genai_names::CHAT,
            &[
                (genai_names::REQUEST_MODEL, model),
                (
                    genai_names::INPUT_TOKENS,
                    &response["usage"]["prompt_tokens"],
                ),
                (
                    genai_names::OUTPUT_TOKENS,
                    &response["usage"]["completion_tokens"],
                ),
                (genai_names::INPUT_MESSAGES, &input_messages),
                (genai_names::OUTPUT_MESSAGES, &output_messages),
            ],
        );

        if !calls.is_empty() {
            self.pending_calls.clear();
        }
        for request in calls {
            let span_index = self.spans.len();
            self.add_span(
                genai_names::EXECUTE_TOOL,
                &[
                    (genai_names::TOOL_NAME, request.tool_name),
                    (genai_names::TOOL_CALL_ID, request.id),
                    (genai_names::TOOL_CALL_ARGUMENTS, request.arguments),
                ],
            );
            self.pending_calls.push_back(PendingCall {
                span_index,
                request,
            });
        }
    }

    /// Adds a tool call for the command in the latest reply.
    fn add_command(&mut self, command: Command) {
        let reply_index = self.spans.len() - 1;
        let mut span = self.new_span(
            reply_index,
            genai_names::EXECUTE_TOOL,
            &[
                (genai_names::TOOL_NAME, &json!("bash")),
                (
                    genai_names::TOOL_CALL_ARGUMENTS,
                    &json!({ "command": command.text }),
                ),
                (genai_names::TOOL_CALL_RESULT, &json!(command.output)),
            ],
        );
        // Spans that have the same times are ordered by their ids, and this one must follow its reply.
        let (_, second_half) = span.span_id.split_at(SPAN_ID_BYTES / 2);
        span.span_id = [&[0xff; SPAN_ID_BYTES / 2], second_half].concat().into();
        if command.has_failed {
            span.status = Some(Status {
                code: Status::ERROR,
                ..Status::default()
            });
        }
        self.command_spans.push(span);
    }

    /// Puts a result on the span of its call. A result that matches no call is input to the model.
    fn add_result(&mut self, result: CallResult<'_>) {
        let Some(call) = self.take_matching_call(&result) else {
            self.pending_inputs.push(result.as_message.into_owned());
            return;
        };
        let span = &mut self.spans[call.span_index];
        // Empty text shows that the tool did return, although it returned nothing.
        let content = plain_value(result.content).unwrap_or(Value::Text(Bytes::new()));
        span.attributes
            .push(KeyValue::new(genai_names::TOOL_CALL_RESULT, Some(content)));
        if result.is_error {
            span.status = Some(Status {
                code: Status::ERROR,
                ..Status::default()
            });
        }
    }

    /// Removes and returns the pending call that a result belongs to.
    ///
    /// Ids may be repeated or absent. The result goes to the first call that has its id. Failing
    /// that, it goes to the first call of the same tool, or else to the first call of any tool, but
    /// only where the call or the result has no id.
    fn take_matching_call(&mut self, result: &CallResult<'_>) -> Option<PendingCall<'a>> {
        let lacks_an_id = |call: &CallRequest<'_>| call.id.is_null() || result.call_id.is_null();
        let has_same_id = |call: &CallRequest<'_>| !lacks_an_id(call) && call.id == result.call_id;
        let has_same_tool =
            |call: &CallRequest<'_>| lacks_an_id(call) && call.tool_name == result.tool_name;

        let index = self
            .find_pending_call(has_same_id)
            .or_else(|| self.find_pending_call(has_same_tool))
            .or_else(|| self.find_pending_call(lacks_an_id))?;
        self.pending_calls.remove(index)
    }

    fn find_pending_call(&self, matches: impl Fn(&CallRequest<'_>) -> bool) -> Option<usize> {
        self.pending_calls
            .iter()
            .position(|call| matches(&call.request))
    }

    fn add_span(&mut self, operation: &str, json_attributes: &[(&str, &Json)]) {
        let span = self.new_span(self.spans.len(), operation, json_attributes);
        self.spans.push(span);
    }

    /// Attributes whose value is null are left out.
    fn new_span(&self, index: usize, operation: &str, json_attributes: &[(&str, &Json)]) -> Span {
        let operation_value = Value::Text(text_bytes(operation));
        let mut attributes = vec![KeyValue::new(
            genai_names::OPERATION_NAME,
            Some(operation_value),
        )];
        for &(key, json) in json_attributes {
            if !json.is_null() {
                attributes.push(KeyValue::new(key, plain_value(json)));
            }
        }

        let parent_span_id = if index == ROOT_INDEX {
            Bytes::new()
        } else {
            self.span_id(ROOT_INDEX)
        };
        let sequence_number = index as u64 + 1;
        Span {
            trace_id: self.trace_id.clone(),
            span_id: self.span_id(index),
            parent_span_id,
            name: text_bytes(operation),
            start: sequence_number,
            end: sequence_number,
            attributes,
            ..Span::default()
        }
    }

    fn span_id(&self, index: usize) -> Bytes {
        let seed = [&self.trace_id[..], &(index as u64).to_le_bytes()].concat();
        let hash = blake3::hash(&seed);
        Bytes::copy_from_slice(&hash.as_bytes()[..SPAN_ID_BYTES])
    }

    fn finish(mut self) -> Vec<Span> {
        let last_sequence_number = self.spans.len() as u64;
        let root = &mut self.spans[ROOT_INDEX];
        root.end = last_sequence_number;
        // No model was given the messages after the last reply, so they explain none of its
        // choices. They are kept on the root so that the archive is complete.
        if !self.pending_inputs.is_empty() {
            let messages = plain_value(&Json::Array(self.pending_inputs));
            root.attributes.push(KeyValue::new(LAST_MESSAGES, messages));
        }
        self.spans.append(&mut self.command_spans);
        self.spans
    }
}
