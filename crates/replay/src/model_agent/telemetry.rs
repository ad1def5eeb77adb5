//! Writes one turn of a rollout as spans in the GenAI conventions, so that a gate can check it as it
//! checks any other run.

use serde_json::{Value, json};
use untaken_conversation::{Message, Prompt};
use untaken_dialects::genai_names as names;
use untaken_vocabulary::{Status, attribute};

use super::endpoint::Reply;
use super::replies::to_genai;
use crate::protocol::{StepResult, ToolCall, TurnStart};
use crate::site::bare_name;

/// The spans' times only give their order.
const FIRST_NANOSECOND: u64 = 1_700_000_000_000_000_000;
const NANOSECONDS_PER_TICK: u64 = 1_000_000;
const STATUS_CODE_ERROR: u8 = 2;

pub(super) struct TurnTelemetry {
    trace_id: String,
    spans: Vec<Value>,
    /// The indexes of the spans that have not ended, from the root inwards.
    open_spans: Vec<usize>,
    ticks: u64,
}

impl TurnTelemetry {
    pub(super) fn new(start: &TurnStart<'_>) -> Self {
        let mut telemetry = Self {
            trace_id: format!("{:032x}", rand::random::<u128>()),
            spans: Vec::new(),
            open_spans: Vec::new(),
            ticks: 0,
        };
        let root = telemetry.begin(names::INVOKE_AGENT);
        telemetry.set(root, names::WORKFLOW_NAME, json!(start.workflow));
        telemetry.set(root, names::CONVERSATION_ID, json!(start.session));
        telemetry
    }

    pub(super) fn add_model_call(&mut self, prompt: &Prompt, reply: &Reply) {
        let messages = prompt.messages.iter().map(to_genai).collect();
        let tools = prompt.tools.iter().flatten();
        let tools = tools.map(|tool| json!({ "type": "function", "name": tool.name }));

        let span = self.begin(names::CHAT);
        self.set(span, names::REQUEST_MODEL, json!(prompt.model));
        self.set(span, names::INPUT_MESSAGES, messages);
        self.set(span, names::TOOL_DEFINITIONS, tools.collect());
        self.set(
            span,
            names::OUTPUT_MESSAGES,
            json!([to_genai(&reply.message)]),
        );
        // A count of zero was not given.
        if reply.usage.input > 0 {
            self.set(span, names::INPUT_TOKENS, json!(reply.usage.input));
            self.set(span, names::OUTPUT_TOKENS, json!(reply.usage.output));
        }
        self.end();
    }

    /// The latest span must be a model call's.
    pub(super) fn replace_last_reply(&mut self, reply: &Message) {
        let span = self.spans.len() - 1;
        if let Value::Array(attributes) = &mut self.spans[span]["attributes"] {
            attributes.retain(|attribute| attribute["key"] != names::OUTPUT_MESSAGES);
        }
        self.set(span, names::OUTPUT_MESSAGES, json!([to_genai(reply)]));
    }

    /// Returns the index of the call's span.
    pub(super) fn begin_tool_call(
        &mut self,
        path: &str,
        id: Option<String>,
        call: &ToolCall,
    ) -> usize {
        let span = self.begin(names::EXECUTE_TOOL);
        self.set(span, names::TOOL_NAME, json!(bare_name(path)));
        self.set(span, names::TOOL_CALL_ID, json!(id));
        self.set(span, names::TOOL_CALL_ARGUMENTS, call.arguments.clone());
        self.set(span, attribute::EFFECT, json!(call.effect));
        if call.denied {
            self.set(span, attribute::RESULT_STATUS, json!(Status::Skipped));
        }
        span
    }

    pub(super) fn end_tool_call(&mut self, span: usize, result: &StepResult) {
        match &result.error {
            Some(error) => {
                self.spans[span]["status"] =
                    json!({ "code": STATUS_CODE_ERROR, "message": error.message });
                self.set(span, attribute::ERROR_CLASS, json!(error.class));
            }
            // Empty text shows that the tool did return, although it returned nothing.
            None if result.value.is_null() => self.set(span, names::TOOL_CALL_RESULT, json!("")),
            None => self.set(span, names::TOOL_CALL_RESULT, result.value.clone()),
        }
        self.end();
    }

    /// An OTLP request in JSON. A call at which the rollout stopped has no result in it.
    pub(super) fn into_request(mut self) -> Vec<u8> {
        while !self.open_spans.is_empty() {
            self.end();
        }
        let request = json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": self.spans }] }] });
        request.to_string().into_bytes()
    }

    fn begin(&mut self, operation: &str) -> usize {
        let index = self.spans.len();
        let parent = self.open_spans.last().map(|&parent| span_id(parent));
        let start = self.tick();
        self.spans.push(json!({
            "traceId": self.trace_id,
            "spanId": span_id(index),
            "parentSpanId": parent.unwrap_or_default(),
            "name": operation,
            "startTimeUnixNano": start,
            "attributes": [],
        }));
        self.open_spans.push(index);
        self.set(index, names::OPERATION_NAME, json!(operation));
        index
    }

    fn end(&mut self) {
        if let Some(span) = self.open_spans.pop() {
            self.spans[span]["endTimeUnixNano"] = self.tick().into();
        }
    }

    /// A null value is left out.
    fn set(&mut self, span: usize, key: &str, value: Value) {
        let value = match value {
            Value::Null => return,
            Value::String(text) => json!({ "stringValue": text }),
            Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
            other => json!({ "stringValue": other.to_string() }),
        };
        if let Value::Array(attributes) = &mut self.spans[span]["attributes"] {
            attributes.push(json!({ "key": key, "value": value }));
        }
    }

    fn tick(&mut self) -> String {
        self.ticks += 1;
        (FIRST_NANOSECOND + self.ticks * NANOSECONDS_PER_TICK).to_string()
    }
}

fn span_id(index: usize) -> String {
    format!("{:016x}", index + 1)
}
