//! Builds spans as OTLP JSON. Ids are small numbers, and times are milliseconds into one morning.

use serde_json::{Map, Value, json};

/// The run that every span belongs to, unless [`Span::in_run`] moves it.
pub const RUN: &str = "0123456789abcdef0000000000000001";

/// The id of the span with this number.
pub fn id(span: u64) -> String {
    format!("{span:016x}")
}

/// The id that [`Span::in_run`] gives.
pub fn run_id(run: u64) -> String {
    format!("0123456789abcdef{run:016x}")
}

fn nanoseconds(milliseconds: u64) -> String {
    (1_790_000_000_000_000_000 + milliseconds * 1_000_000).to_string()
}

/// Turns a plain JSON object into a list of OTLP attributes. Nested objects become JSON text, as
/// most instrumentations send them.
pub fn attributes(plain: &Value) -> Value {
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| json!({ "key": key, "value": any_value(value) }))
        .collect()
}

fn any_value(plain: &Value) -> Value {
    match plain {
        Value::String(text) => json!({ "stringValue": text }),
        Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
        Value::Array(texts) if texts.iter().all(Value::is_string) => {
            let values: Value = texts.iter().map(any_value).collect();
            json!({ "arrayValue": { "values": values } })
        }
        other => json!({ "stringValue": other.to_string() }),
    }
}

/// A span that starts at `10 * number` ms and lasts for 5 ms. A `parent` of 0 means none.
pub fn span(number: u64, parent: u64, name: &str, plain: Value) -> Value {
    let parent_id = if parent == 0 {
        String::new()
    } else {
        id(parent)
    };
    let span = json!({
        "traceId": RUN,
        "spanId": id(number),
        "parentSpanId": parent_id,
        "name": name,
        "attributes": attributes(&plain),
    });
    span.during(10 * number, 10 * number + 5)
}

/// The root span, which has the number 1.
pub fn agent() -> Value {
    let plain = json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk" });
    span(1, 0, "invoke_agent", plain).during(10, 10_000_000)
}

/// A tool call under the root span.
pub fn tool(number: u64, name: &str, arguments: Value, result: Value) -> Value {
    let plain = json!({
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    });
    span(number, 1, &format!("execute_tool {name}"), plain)
}

/// A model call under the root span.
pub fn chat(number: u64, plain: Value) -> Value {
    let operation = json!({ "gen_ai.operation.name": "chat" });
    span(number, 1, "chat", operation).with(plain)
}

/// A model call that uses 100 tokens and asks for a tool, and then that tool call. They have the
/// numbers `number` and `number + 1`.
pub fn chat_and_tool(number: u64, name: &str, arguments: Value, result: Value) -> [Value; 2] {
    let call_id = format!("call-{number}");
    let call = json!({ "type": "tool_call", "id": call_id, "name": name, "arguments": arguments });
    let reply = json!({
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }],
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.usage.output_tokens": 10,
    });
    let execution = tool(number + 1, name, arguments, result);
    [
        chat(number, reply),
        execution.with(json!({ "gen_ai.tool.call.id": call_id })),
    ]
}

/// A span in Untaken's own vocabulary. Each key gets the prefix `untaken.`, unless it starts with
/// `gen_ai.`.
pub fn own(number: u64, parent: u64, kind: &str, plain: Value) -> Value {
    let mut prefixed = Map::new();
    for (key, value) in plain.as_object().unwrap() {
        if key.starts_with("gen_ai.") {
            prefixed.insert(key.clone(), value.clone());
        } else {
            prefixed.insert(format!("untaken.{key}"), value.clone());
        }
    }
    let header = json!({ "untaken.schema": 1, "untaken.kind": kind });
    span(number, parent, kind, header).with(Value::Object(prefixed))
}

/// The root span of a run in Untaken's own vocabulary. It has the number 1, and lasts until 1,000 ms.
pub fn own_run(plain: Value) -> Value {
    own(1, 0, "run", plain).during(10, 1000)
}

/// A list of one event, to set as a span's `events`.
pub fn event(name: &str, plain: Value) -> Value {
    json!([{ "name": name, "attributes": attributes(&plain) }])
}

/// Changes a span that one of the functions here has built.
pub trait Span: Sized {
    /// Sets a field of the OTLP span, such as `parentSpanId`.
    fn set(self, field: &str, value: impl Into<Value>) -> Value;

    /// Adds attributes, given as a plain JSON object.
    fn with(self, plain: Value) -> Value;

    /// Sets the start and the end, in milliseconds.
    fn during(self, start: u64, end: u64) -> Value {
        self.set("startTimeUnixNano", nanoseconds(start))
            .set("endTimeUnixNano", nanoseconds(end))
    }

    /// Gives the span the status `ERROR`.
    fn failing(self, message: &str) -> Value {
        self.set("status", json!({ "code": 2, "message": message }))
    }

    /// Moves the span to the run with this number.
    fn in_run(self, run: u64) -> Value {
        self.set("traceId", run_id(run))
    }
}

impl Span for Value {
    fn set(mut self, field: &str, value: impl Into<Value>) -> Value {
        self[field] = value.into();
        self
    }

    fn with(mut self, plain: Value) -> Value {
        let added = attributes(&plain);
        let existing = self["attributes"].as_array_mut().unwrap();
        existing.extend_from_slice(added.as_array().unwrap());
        self
    }
}

/// The body of a request that exports these spans.
pub fn request(spans: &[Value]) -> String {
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] }).to_string()
}

/// The body of a request that exports these log records.
pub fn logs(records: &[Value]) -> String {
    json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] }).to_string()
}

/// A whole run that calls these tools with no arguments. A tool whose name ends in `!` fails.
pub fn calls(run: u64, names: &[&str]) -> Vec<Value> {
    let mut spans = Vec::new();
    for (name, number) in names.iter().zip(2..) {
        let call = match name.strip_suffix('!') {
            Some(name) => tool(number, name, json!({}), json!("no")).failing("timed out"),
            None => tool(number, name, json!({}), json!("ok")),
        };
        spans.push(call.in_run(run));
    }
    spans.push(agent().in_run(run));
    spans
}
