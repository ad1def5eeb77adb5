//! Turns a chat transcript into the spans that stock instrumentation would have sent for it.

use std::collections::HashMap;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{Span, Status, status};
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Content {
    /// Each tool's arguments and result
    Tools,
    /// Those, and the whole history on each model call
    Full,
}

/// `messages` are in OpenAI's form. The root span comes last, as it does from an exporter.
pub(crate) fn to_spans(
    messages: &[Value],
    content: Content,
    start: u64,
    random: &mut StdRng,
) -> Vec<Span> {
    let mut trace = Trace {
        trace_id: random.random(),
        root_id: random.random(),
        now: start,
        random,
        spans: Vec::new(),
    };
    let mut functions_by_call_id = HashMap::new();
    // Each earlier message, as JSON in the form of the GenAI conventions.
    let mut history: Vec<String> = Vec::new();
    for message in messages {
        let text = &message["content"];
        let mut parts = Vec::new();
        if text.is_string() {
            parts.push(json!({ "type": "text", "content": text }));
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let function = &call["function"];
            functions_by_call_id.insert(&call["id"], function);
            parts.push(json!({
                "type": "tool_call",
                "id": call["id"],
                "name": function["name"],
                "arguments": function["arguments"],
            }));
        }
        let call_id = &message["tool_call_id"];
        if let Some(function) = functions_by_call_id.get(call_id) {
            parts = vec![json!({ "type": "tool_call_response", "id": call_id, "response": text })];
            trace.add_tool_call(call_id, function, text);
        }

        let converted = json!({ "role": message["role"], "parts": parts }).to_string();
        if message["role"] == "assistant" {
            trace.add_model_call(&history, &converted, content);
        }
        history.push(converted);
    }
    trace.add_root(start);
    trace.spans
}

struct Trace<'a> {
    trace_id: [u8; 16],
    root_id: [u8; 8],
    /// When the last span ended.
    now: u64,
    random: &'a mut StdRng,
    spans: Vec<Span>,
}

impl Trace<'_> {
    fn add_tool_call(&mut self, call_id: &Value, function: &Value, result: &Value) {
        let name = function["name"].as_str().unwrap();
        let attributes = json!({
            "tool.name": name,
            "tool.call.id": call_id,
            "tool.call.arguments": function["arguments"],
            "tool.call.result": result,
        });
        let mut span = self.next_span("execute_tool", name, attributes);
        if result
            .as_str()
            .is_some_and(|text| text.starts_with("Error"))
        {
            span.status = Some(Status {
                code: status::StatusCode::Error.into(),
                message: String::new(),
            });
        }
        self.add_child(span);
    }

    fn add_model_call(&mut self, history: &[String], reply: &str, content: Content) {
        let mut attributes = json!({
            "request.model": "model",
            "usage.input_tokens": 90 * history.len(),
            "usage.output_tokens": reply.len() / 4,
        });
        if content == Content::Full {
            attributes["input.messages"] = format!("[{}]", history.join(",")).into();
            attributes["output.messages"] = format!("[{reply}]").into();
        }
        let span = self.next_span("chat", "model", attributes);
        self.add_child(span);
    }

    fn add_root(&mut self, start: u64) {
        let mut span = self.next_span("invoke_agent", "bench", json!({ "agent.name": "bench" }));
        span.span_id = self.root_id.into();
        span.start_time_unix_nano = start;
        self.spans.push(span);
    }

    fn add_child(&mut self, mut span: Span) {
        span.span_id = self.random.random::<[u8; 8]>().into();
        span.parent_span_id = self.root_id.into();
        self.spans.push(span);
    }

    /// A span that starts when the last one ended. Its attributes get the prefix `gen_ai.`.
    fn next_span(&mut self, operation: &str, subject: &str, mut attributes: Value) -> Span {
        attributes["operation.name"] = operation.into();
        let started = self.now;
        self.now += self.random.random_range(1_000_000..20_000_000);
        let attributes = attributes.as_object().unwrap().iter();
        Span {
            trace_id: self.trace_id.into(),
            name: format!("{operation} {subject}"),
            start_time_unix_nano: started,
            end_time_unix_nano: self.now,
            attributes: attributes
                .map(|(key, value)| attribute(key, value))
                .collect(),
            ..Default::default()
        }
    }
}

fn attribute(key: &str, json: &Value) -> KeyValue {
    let value = if let Some(integer) = json.as_i64() {
        any_value::Value::IntValue(integer)
    } else if let Some(text) = json.as_str() {
        any_value::Value::StringValue(text.into())
    } else {
        any_value::Value::StringValue(json.to_string())
    };
    KeyValue {
        key: format!("gen_ai.{key}"),
        value: Some(AnyValue { value: Some(value) }),
        ..Default::default()
    }
}
