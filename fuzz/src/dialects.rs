//! Spans that are always valid, so that the search is spent on their attributes. A paragraph is a span, whose first line
//! is its name and whose others are `key=value`.
#![no_main]

use serde_json::{Value, json};
use untaken_ingest::otlp::{Encoding, Signal};

fn span((text, number): (&str, usize)) -> Value {
    let attribute = |(key, value)| json!({ "key": key, "value": { "intValue": value } });
    let parent = if number == 1 {
        0
    } else {
        1 + text.len() % 3 * (number - 2) / 2
    };
    json!({
        "traceId": "1".repeat(32), "spanId": format!("{number:016x}"), "parentSpanId": format!("{parent:016x}"),
        "name": text.lines().next(), "startTimeUnixNano": number << 32, "endTimeUnixNano": (number + text.len() % 5) << 32,
        "status": { "code": if text.ends_with('!') { 2 } else { 0 } },
        "attributes": text.lines().filter_map(|line| line.split_once('=')).map(attribute).collect::<Value>(),
    })
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let spans: Value = text.split("\n\n").zip(1..).map(span).collect();
    let request = json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] }).to_string();
    untaken_fuzz::settle(untaken_fuzz::decode(
        Signal::Traces,
        Encoding::Json,
        request.as_bytes(),
    ));
});
