//! Fuzzes the dialects with spans that are always valid, so that the fuzzer spends its time on their
//! attributes.
//!
//! Each paragraph of the input is a span. Its first line is the span's name, and each line of the
//! form `key=value` is an attribute. A paragraph that ends in `!` is a span that failed.
#![no_main]

use serde_json::{Value, json};
use untaken_fuzz::{decode, process_batch};
use untaken_ingest::otlp::{Encoding, Signal};

/// About four seconds, in nanoseconds.
const TIME_STEP: usize = 1 << 32;

const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut spans = Vec::new();
    for (number, paragraph) in (1..).zip(text.split("\n\n")) {
        spans.push(span(number, paragraph));
    }
    let request = json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans }] }] }).to_string();
    process_batch(decode(Signal::Traces, Encoding::Json, request.as_bytes()));
});

/// Builds a span whose id is `number`, counted from 1. The paragraph's length chooses the span's
/// parent and its duration, which lets the fuzzer vary both.
fn span(number: usize, paragraph: &str) -> Value {
    let parent = parent_number(number, paragraph.len());
    let duration_steps = paragraph.len() % 5;
    let status_code = if paragraph.ends_with('!') {
        STATUS_ERROR
    } else {
        STATUS_UNSET
    };
    json!({
        "traceId": "1".repeat(32),
        "spanId": format!("{number:016x}"),
        "parentSpanId": format!("{parent:016x}"),
        "name": paragraph.lines().next(),
        "startTimeUnixNano": number * TIME_STEP,
        "endTimeUnixNano": (number + duration_steps) * TIME_STEP,
        "status": { "code": status_code },
        "attributes": attributes(paragraph),
    })
}

/// The first span is the root, and its parent is 0, which means none. Any other span's parent is
/// the root, the span halfway between the root and it, or the previous span.
fn parent_number(number: usize, choice: usize) -> usize {
    if number == 1 {
        return 0;
    }
    match choice % 3 {
        0 => 1,
        1 => number / 2,
        _ => number - 1,
    }
}

fn attributes(paragraph: &str) -> Vec<Value> {
    let mut attributes = Vec::new();
    for line in paragraph.lines() {
        if let Some((key, value)) = line.split_once('=') {
            // An `intValue` that is not an integer is kept as text, so this yields both types.
            attributes.push(json!({ "key": key, "value": { "intValue": value } }));
        }
    }
    attributes
}
