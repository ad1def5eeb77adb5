//! Spans as OTLP JSON. Ids are small numbers, and times are milliseconds into one morning.

use serde_json::{Value, json};

pub(crate) const RUN: &str = "0123456789abcdef0000000000000001";

pub(crate) fn id(span: u64) -> String {
    format!("{span:016x}")
}

fn nanoseconds(milliseconds: u64) -> String {
    (1_790_000_000_000_000_000 + milliseconds * 1_000_000).to_string()
}

/// Objects become JSON text, as most instrumentations send them.
pub(crate) fn attributes(plain: &Value) -> Value {
    fn value(plain: &Value) -> Value {
        match plain {
            Value::String(text) => json!({ "stringValue": text }),
            Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
            Value::Array(texts) if texts.iter().all(Value::is_string) => {
                json!({ "arrayValue": { "values": texts.iter().map(value).collect::<Value>() } })
            }
            other => json!({ "stringValue": other.to_string() }),
        }
    }
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, plain)| json!({ "key": key, "value": value(plain) }))
        .collect()
}

/// Lasts from `10 * span` for 5 ms. A parent of 0 is none.
pub(crate) fn span(span: u64, parent: u64, name: &str, plain: Value) -> Value {
    let parent = if parent == 0 {
        String::new()
    } else {
        id(parent)
    };
    json!({ "traceId": RUN, "spanId": id(span), "parentSpanId": parent, "name": name, "attributes": attributes(&plain) })
        .during(10 * span, 10 * span + 5)
}

/// The root, span 1.
pub(crate) fn agent() -> Value {
    span(
        1,
        0,
        "invoke_agent",
        json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk" }),
    )
    .during(10, 10_000_000)
}

pub(crate) fn tool(number: u64, name: &str, arguments: Value, result: Value) -> Value {
    let plain = json!({
        "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result,
    });
    span(number, 1, &format!("execute_tool {name}"), plain)
}

pub(crate) fn chat(number: u64, plain: Value) -> Value {
    span(
        number,
        1,
        "chat",
        json!({ "gen_ai.operation.name": "chat" }),
    )
    .with(plain)
}

/// A span in Untaken's own vocabulary. Keys with no dot of their own in front get `untaken.`.
pub(crate) fn own(number: u64, parent: u64, kind: &str, plain: Value) -> Value {
    let prefixed = |(key, value): (&String, &Value)| match key.starts_with("gen_ai.") {
        true => (key.clone(), value.clone()),
        false => (format!("untaken.{key}"), value.clone()),
    };
    let plain: Value = plain.as_object().unwrap().iter().map(prefixed).collect();
    span(
        number,
        parent,
        kind,
        json!({ "untaken.schema": 1, "untaken.kind": kind }),
    )
    .with(plain)
}

pub(crate) fn event(name: &str, plain: Value) -> Value {
    json!([{ "name": name, "attributes": attributes(&plain) }])
}

pub(crate) trait Span: Sized {
    fn set(self, field: &str, value: impl Into<Value>) -> Value;

    fn with(self, plain: Value) -> Value;

    fn during(self, start: u64, end: u64) -> Value {
        self.set("startTimeUnixNano", nanoseconds(start))
            .set("endTimeUnixNano", nanoseconds(end))
    }

    fn failing(self, message: &str) -> Value {
        self.set("status", json!({ "code": 2, "message": message }))
    }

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
        self["attributes"]
            .as_array_mut()
            .unwrap()
            .extend(attributes(&plain).as_array().unwrap().iter().cloned());
        self
    }
}

pub(crate) fn request(spans: &[Value]) -> String {
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] }).to_string()
}

pub(crate) fn logs(records: &[Value]) -> String {
    json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] }).to_string()
}

/// The id that [`Span::in_run`] gives.
pub(crate) fn run_id(run: u64) -> String {
    format!("0123456789abcdef{run:016x}")
}

/// A whole run that calls these tools with no arguments. One whose name ends in `!` fails.
pub(crate) fn calls(run: u64, names: &[&str]) -> Vec<Value> {
    let call = |(name, number): (&&str, u64)| match name.strip_suffix('!') {
        Some(name) => tool(number, name, json!({}), json!("no")).failing("timed out"),
        None => tool(number, name, json!({}), json!("ok")),
    };
    names
        .iter()
        .zip(2..)
        .map(call)
        .chain([agent()])
        .map(|span| span.in_run(run))
        .collect()
}
