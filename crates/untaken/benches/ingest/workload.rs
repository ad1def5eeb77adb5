//! The requests that both stores are sent: saved ones, or seeded copies of chat transcripts.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Request;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use regex::{Captures, Regex};
use serde_json::{Value, json};

/// What the OpenTelemetry SDKs export at a time.
const BATCH: usize = 512;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Content {
    /// Each tool's arguments and result
    Tools,
    /// Those, and the whole history on each model call
    Full,
}

pub(crate) struct Export {
    pub(crate) body: Vec<u8>,
    pub(crate) spans: usize,
    pub(crate) a_run: String,
}

pub(crate) type Exports = Box<dyn Iterator<Item = Export> + Send>;

impl Export {
    fn of(request: &Request) -> Self {
        let spans = || {
            request
                .resource_spans
                .iter()
                .flat_map(|it| &it.scope_spans)
                .flat_map(|it| &it.spans)
        };
        let a_run = hex::encode(&spans().next().unwrap().trace_id);
        Self {
            body: request.encode_to_vec(),
            spans: spans().count(),
            a_run,
        }
    }
}

/// Every `.pb` file of a folder.
pub(crate) fn saved(folder: &Path) -> Exports {
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(|it| it.unwrap().into_path());
    let files = Vec::from_iter(files.filter(|it| it.extension().is_some_and(|it| it == "pb")));
    Box::new(
        files
            .into_iter()
            .map(|it| Export::of(&Request::decode(&*std::fs::read(it).unwrap()).unwrap())),
    )
}

/// `transcripts` has a `{"messages": […]}` in OpenAI's form on each line.
pub(crate) fn copies(transcripts: &Path, content: Content, spans: usize, start: u64) -> Exports {
    let lines = BufReader::new(std::fs::File::open(transcripts).unwrap())
        .lines()
        .map(Result::unwrap);
    let (lines, mut random) = (
        Vec::from_iter(lines.filter(|it| !it.trim().is_empty())),
        StdRng::seed_from_u64(1),
    );
    let runs = (0..).flat_map(move |number| {
        let transcript: Value = disguised(&lines[number % lines.len()], &mut random)
            .parse()
            .unwrap();
        run(
            transcript["messages"].as_array().unwrap(),
            content,
            start + number as u64 * 1000,
            &mut random,
        )
    });
    batched(runs.take(spans))
}

/// One run of `spans`, in which each call uses the result of the one before it.
pub(crate) fn chain(spans: usize, start: u64) -> Exports {
    let step = |number: usize| {
        let [asked, given] = [number, number + 1]
            .map(|it| json!({ "order_id": format!("ORD-{it:07}") }).to_string());
        let call =
            json!({ "id": "call", "function": { "name": "get_next_order", "arguments": asked } });
        [
            json!({ "role": "assistant", "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": "call", "content": given }),
        ]
    };
    let messages = Vec::from_iter((0..spans / 2).flat_map(step));
    batched(
        run(
            &messages,
            Content::Tools,
            start,
            &mut StdRng::seed_from_u64(1),
        )
        .into_iter(),
    )
}

fn batched(mut spans: impl Iterator<Item = Span> + Send + 'static) -> Exports {
    Box::new(std::iter::from_fn(move || {
        let spans = Some(Vec::from_iter(spans.by_ref().take(BATCH))).filter(|it| !it.is_empty())?;
        let scope_spans = vec![ScopeSpans {
            spans,
            ..Default::default()
        }];
        Some(Export::of(&Request {
            resource_spans: vec![ResourceSpans {
                scope_spans,
                ..Default::default()
            }],
        }))
    }))
}

/// Gives each identifier other digits, the same wherever it recurs, so that no store gains by two copies being equal.
fn disguised(text: &str, random: &mut StdRng) -> String {
    static ID: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?:[A-Z]+|[a-z_]+_)\w*\d\w*").unwrap());
    let mut given = HashMap::new();
    let another = |found: &Captures<'_>| {
        let redraw = |it: char| {
            if it.is_ascii_digit() {
                random.random_range('0'..='9')
            } else {
                it
            }
        };
        given
            .entry(found[0].to_owned())
            .or_insert_with(|| String::from_iter(found[0].chars().map(redraw)))
            .clone()
    };
    ID.replace_all(text, another).into()
}

fn attribute((key, value): (&String, &Value)) -> KeyValue {
    let text = || {
        any_value::Value::StringValue(
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from),
        )
    };
    let value = Some(AnyValue {
        value: Some(value.as_i64().map_or_else(text, any_value::Value::IntValue)),
    });
    KeyValue {
        key: format!("gen_ai.{key}"),
        value,
        ..Default::default()
    }
}

fn run(messages: &[Value], content: Content, start: u64, random: &mut StdRng) -> Vec<Span> {
    let (trace_id, root, mut now) = (
        random.random::<[u8; 16]>(),
        random.random::<[u8; 8]>(),
        start,
    );
    let mut span = |operation: &str, subject: &str, mut attributes: Value| {
        attributes["operation.name"] = operation.into();
        let (began, is_root) = (now, operation == "invoke_agent");
        now += random.random_range(1_000_000..20_000_000);
        Span {
            trace_id: trace_id.into(),
            span_id: if is_root { root } else { random.random() }.into(),
            parent_span_id: if is_root { Vec::new() } else { root.into() },
            name: format!("{operation} {subject}"),
            start_time_unix_nano: if is_root { start } else { began },
            end_time_unix_nano: now,
            attributes: attributes
                .as_object()
                .unwrap()
                .iter()
                .map(attribute)
                .collect(),
            ..Default::default()
        }
    };
    let (mut spans, mut history, mut asked) = (Vec::new(), Vec::new(), HashMap::new());
    for message in messages {
        let (text, calls) = (
            &message["content"],
            message["tool_calls"].as_array().into_iter().flatten(),
        );
        let mut parts = Vec::from_iter(
            text.is_string()
                .then(|| json!({ "type": "text", "content": text })),
        );
        for Call {
            id,
            name,
            arguments,
        } in calls.map(Call::of)
        {
            parts.push(
                json!({ "type": "tool_call", "id": id, "name": name, "arguments": arguments }),
            );
            asked.insert(
                id,
                Call {
                    id,
                    name,
                    arguments,
                },
            );
        }
        if let Some(Call {
            id,
            name,
            arguments,
        }) = asked.get(&message["tool_call_id"])
        {
            parts = vec![json!({ "type": "tool_call_response", "id": id, "response": text })];
            let call = json!({ "tool.name": name, "tool.call.id": id, "tool.call.arguments": arguments, "tool.call.result": text });
            let status = text
                .as_str()
                .filter(|it| it.starts_with("Error"))
                .map(|_| Status {
                    code: 2,
                    message: String::new(),
                });
            spans.push(Span {
                status,
                ..span("execute_tool", name, call)
            });
        }
        let said = json!({ "role": message["role"], "parts": parts }).to_string();
        if message["role"] == "assistant" {
            let mut call = json!({ "request.model": "model", "usage.input_tokens": 90 * history.len(), "usage.output_tokens": said.len() / 4 });
            if content == Content::Full {
                call["input.messages"] = format!("[{}]", history.join(",")).into();
                call["output.messages"] = format!("[{said}]").into();
            }
            spans.push(span("chat", "model", call));
        }
        history.push(said);
    }
    spans.push(span(
        "invoke_agent",
        "bench",
        json!({ "agent.name": "bench" }),
    ));
    spans
}

struct Call<'m> {
    id: &'m Value,
    name: &'m str,
    arguments: &'m Value,
}

impl<'m> Call<'m> {
    fn of(call: &'m Value) -> Self {
        Self {
            id: &call["id"],
            name: call["function"]["name"].as_str().unwrap(),
            arguments: &call["function"]["arguments"],
        }
    }
}
