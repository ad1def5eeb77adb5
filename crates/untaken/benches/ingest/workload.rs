//! The requests that both stores are sent: saved ones, or seeded copies of chat transcripts.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Request;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::transcript::{Content, to_spans};

/// The OpenTelemetry SDKs export this many spans at a time.
const SPANS_PER_REQUEST: usize = 512;

/// One OTLP request.
pub(crate) struct Export {
    pub(crate) body: Vec<u8>,
    pub(crate) spans: usize,
    pub(crate) first_run_id: String,
}

pub(crate) type Exports = Box<dyn Iterator<Item = Export> + Send>;

impl Export {
    fn new(request: &Request) -> Self {
        let scopes = request
            .resource_spans
            .iter()
            .flat_map(|resource| &resource.scope_spans);
        let spans: Vec<&Span> = scopes.flat_map(|scope| &scope.spans).collect();
        Self {
            body: request.encode_to_vec(),
            spans: spans.len(),
            first_run_id: hex::encode(&spans[0].trace_id),
        }
    }
}

/// Every `.pb` file under a folder.
pub(crate) fn saved_requests(folder: &Path) -> Exports {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "pb") {
            paths.push(path);
        }
    }
    Box::new(paths.into_iter().map(|path| {
        let bytes = std::fs::read(path).unwrap();
        Export::new(&Request::decode(bytes.as_slice()).unwrap())
    }))
}

/// Each line of the file is a `{"messages": […]}` in OpenAI's form. The lines are repeated until
/// there are enough spans.
pub(crate) fn transcript_copies(
    file: &Path,
    content: Content,
    span_count: usize,
    start: u64,
) -> Exports {
    let text = std::fs::read_to_string(file).unwrap();
    let lines: Vec<String> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(String::from)
        .collect();
    let mut random = StdRng::seed_from_u64(1);
    let spans = (0..).flat_map(move |number: usize| {
        let line = with_new_identifiers(&lines[number % lines.len()], &mut random);
        let transcript: Value = line.parse().unwrap();
        let messages = transcript["messages"].as_array().unwrap();
        to_spans(messages, content, start + number as u64 * 1000, &mut random)
    });
    into_requests(spans.take(span_count))
}

/// One run in which each call uses the result of the call before it.
pub(crate) fn one_long_run(span_count: usize, start: u64) -> Exports {
    let messages = chain_of_calls(span_count / 2);
    let mut random = StdRng::seed_from_u64(1);
    into_requests(to_spans(&messages, Content::Tools, start, &mut random).into_iter())
}

/// Runs whose root spans have not been sent.
pub(crate) fn unfinished_runs(run_count: usize, calls_per_run: usize, start: u64) -> Exports {
    let messages = chain_of_calls(calls_per_run);
    let mut random = StdRng::seed_from_u64(1);
    into_requests((0..run_count as u64).flat_map(move |number| {
        let mut spans = to_spans(
            &messages,
            Content::Tools,
            start + number * 1000,
            &mut random,
        );
        spans.pop();
        spans
    }))
}

fn chain_of_calls(call_count: usize) -> Vec<Value> {
    let order = |number: usize| json!({ "order_id": format!("ORD-{number:07}") }).to_string();
    let mut messages = Vec::new();
    for number in 0..call_count {
        let function = json!({ "name": "get_next_order", "arguments": order(number) });
        let call = json!({ "id": "call", "function": function });
        let result = order(number + 1);
        messages.push(json!({ "role": "assistant", "tool_calls": [call] }));
        messages.push(json!({ "role": "tool", "tool_call_id": "call", "content": result }));
    }
    messages
}

/// One run with one call, which has this result.
pub(crate) fn one_result(result: &str, start: u64) -> Exports {
    let call = json!({ "id": "call", "function": { "name": "get_note", "arguments": "{}" } });
    let messages = [
        json!({ "role": "assistant", "tool_calls": [call] }),
        json!({ "role": "tool", "tool_call_id": "call", "content": result }),
    ];
    // The transcripts' copies have another seed, and so other ids.
    let mut random = StdRng::seed_from_u64(2);
    into_requests(to_spans(&messages, Content::Tools, start, &mut random).into_iter())
}

fn into_requests(mut all_spans: impl Iterator<Item = Span> + Send + 'static) -> Exports {
    Box::new(std::iter::from_fn(move || {
        let spans: Vec<Span> = all_spans.by_ref().take(SPANS_PER_REQUEST).collect();
        if spans.is_empty() {
            return None;
        }
        let scope = ScopeSpans {
            spans,
            ..Default::default()
        };
        let resource = ResourceSpans {
            scope_spans: vec![scope],
            ..Default::default()
        };
        Some(Export::new(&Request {
            resource_spans: vec![resource],
        }))
    }))
}

/// Gives each identifier other digits, the same ones wherever it recurs. Otherwise a store could
/// compress the copies of a transcript against each other.
fn with_new_identifiers(text: &str, random: &mut StdRng) -> String {
    static IDENTIFIER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?:[A-Z]+|[a-z_]+_)\w*\d\w*").unwrap());
    let mut replacements = HashMap::new();
    let replace = |found: &Captures<'_>| {
        let identifier = &found[0];
        replacements
            .entry(identifier.to_owned())
            .or_insert_with(|| with_random_digits(identifier, random))
            .clone()
    };
    IDENTIFIER.replace_all(text, replace).into()
}

fn with_random_digits(identifier: &str, random: &mut StdRng) -> String {
    let mut replaced = String::new();
    for character in identifier.chars() {
        if character.is_ascii_digit() {
            replaced.push(random.random_range('0'..='9'));
        } else {
            replaced.push(character);
        }
    }
    replaced
}
