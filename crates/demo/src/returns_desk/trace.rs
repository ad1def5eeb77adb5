//! Writes the spans that stock instrumentation would send, as OTLP's JSON.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::WORKFLOW;

const TIME_BETWEEN_RUNS: Duration = Duration::from_secs(600);
const MODEL_TIME: Duration = Duration::from_millis(640);
const TOOL_TIME: Duration = Duration::from_millis(45);
const ROOT_SPAN: usize = 1;
const STATUS_ERROR: u8 = 2;

pub(super) struct Trace {
    id: String,
    started_at: Duration,
    /// When the next span starts.
    clock: Duration,
    spans: Vec<Value>,
}

impl Trace {
    pub(super) fn start(now: SystemTime, runs_ago: usize) -> Self {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let started_at = now.saturating_sub(TIME_BETWEEN_RUNS * runs_ago as u32);
        Self {
            id: format!("{:032x}", rand::random::<u128>()),
            started_at,
            clock: started_at,
            spans: Vec::new(),
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    /// `messages` and `response` are in the form of Chat Completions.
    pub(super) fn add_model_call(&mut self, messages: &[Value], tools: &[Value], response: &Value) {
        let choice = &response["choices"][0];
        let mut reply = to_convention(&choice["message"]);
        reply["finish_reason"] = choice["finish_reason"].clone();
        let input = Value::from_iter(messages.iter().map(to_convention));
        let model = response["model"].as_str().unwrap_or_default();
        let fields = json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": model,
            "gen_ai.input.messages": input.to_string(),
            "gen_ai.output.messages": json!([reply]).to_string(),
            "gen_ai.tool.definitions": json!(tools).to_string(),
            "gen_ai.usage.input_tokens": response["usage"]["prompt_tokens"],
            "gen_ai.usage.output_tokens": response["usage"]["completion_tokens"],
        });
        self.add_span(&format!("chat {model}"), ROOT_SPAN, MODEL_TIME, &fields);
        self.clock += MODEL_TIME;
    }

    pub(super) fn add_tool_call(&mut self, call: &Value, result: &Value) {
        self.add_tool_span(call, result);
        self.clock += TOOL_TIME;
    }

    /// Returns the result that tells the model of the error.
    pub(super) fn add_failed_tool_call(&mut self, call: &Value, error: &str) -> Value {
        let result = json!({ "error": error });
        self.add_tool_call(call, &result);
        if let Some(span) = self.spans.last_mut() {
            span["status"] = json!({ "code": STATUS_ERROR, "message": error });
        }
        result
    }

    /// A tool call with a retrieval inside it.
    pub(super) fn add_search(&mut self, call: &Value, query: &str, pages: &Value) {
        let tool_span = self.add_tool_span(call, pages);
        let fields = json!({
            "gen_ai.operation.name": "retrieval",
            "gen_ai.data_source.id": "help_centre",
            "gen_ai.retrieval.query.text": query,
            "gen_ai.retrieval.documents": pages.to_string(),
        });
        self.add_span("retrieval help_centre", tool_span, TOOL_TIME / 2, &fields);
        self.clock += TOOL_TIME;
    }

    fn add_tool_span(&mut self, call: &Value, result: &Value) -> usize {
        let name = call["function"]["name"].as_str().unwrap_or_default();
        let fields = json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": call["function"]["arguments"],
            "gen_ai.tool.call.result": result.to_string(),
        });
        self.add_span(
            &format!("execute_tool {name}"),
            ROOT_SPAN,
            TOOL_TIME,
            &fields,
        )
    }

    /// Returns the span's number.
    fn add_span(&mut self, name: &str, parent: usize, duration: Duration, fields: &Value) -> usize {
        let number = ROOT_SPAN + 1 + self.spans.len();
        let mut span = self.span(number, name, self.clock, self.clock + duration, fields);
        span["parentSpanId"] = span_id(parent).into();
        self.spans.push(span);
        number
    }

    fn span(
        &self,
        number: usize,
        name: &str,
        start: Duration,
        end: Duration,
        fields: &Value,
    ) -> Value {
        json!({
            "traceId": self.id,
            "spanId": span_id(number),
            "name": name,
            "startTimeUnixNano": start.as_nanos().to_string(),
            "endTimeUnixNano": end.as_nanos().to_string(),
            "attributes": attributes(fields),
        })
    }

    pub(super) fn finish(mut self) -> Vec<Value> {
        let fields =
            json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": WORKFLOW });
        let name = format!("invoke_agent {WORKFLOW}");
        let root = self.span(ROOT_SPAN, &name, self.started_at, self.clock, &fields);
        self.spans.push(root);
        self.spans
    }
}

fn span_id(number: usize) -> String {
    format!("{number:016x}")
}

pub(super) fn attributes(fields: &Value) -> Vec<Value> {
    let mut attributes = Vec::new();
    for (key, value) in fields.as_object().into_iter().flatten() {
        let value = match value {
            Value::Number(number) => json!({ "intValue": number.to_string() }),
            text => json!({ "stringValue": text }),
        };
        attributes.push(json!({ "key": key, "value": value }));
    }
    attributes
}

fn to_convention(message: &Value) -> Value {
    let content = &message["content"];
    let mut parts = Vec::new();
    if message["role"] == "tool" {
        let id = &message["tool_call_id"];
        parts.push(json!({ "type": "tool_call_response", "id": id, "response": content }));
    } else if content.is_string() {
        parts.push(json!({ "type": "text", "content": content }));
    }
    for call in message["tool_calls"].as_array().into_iter().flatten() {
        let function = &call["function"];
        let arguments = function["arguments"].as_str().unwrap_or_default();
        parts.push(json!({
            "type": "tool_call",
            "id": call["id"],
            "name": function["name"],
            "arguments": arguments.parse::<Value>().unwrap_or_default(),
        }));
    }
    json!({ "role": message["role"], "parts": parts })
}
