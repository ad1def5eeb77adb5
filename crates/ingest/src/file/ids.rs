//! Reads the ids of traces and spans, in every way that other tools write them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;
use serde_json::Value as Json;
use untaken_model::{RunId, SpanId};
use untaken_privacy::big_int;

use super::draft::{hashed_run_id, hashed_span_id};

/// What Python, MLflow and the OpenAI Agents SDK put before an id in hex.
const PREFIXES: [&str; 3] = ["0x", "tr-", "trace_"];

/// How the keys that hold a trace's id end, in JSON text.
const TRACE_ID_KEY_ENDS: [&str; 2] = ["trace_id\"", "traceId\""];

/// An id that is not 16 bytes in some encoding is hashed. An empty id, or one of zeros, is `None`.
pub(super) fn read_run_id(json: &Json) -> Option<RunId> {
    match decode::<16>(json) {
        Some(bytes) => RunId::from_bytes(&bytes),
        None => Some(hashed_run_id(&[non_empty_text(json)?])),
    }
}

/// The id that a trace gets when it is imported, from the one that its own tool shows.
pub fn run_id_of_exported_trace(id: &str) -> Option<RunId> {
    read_run_id(&id.into())
}

/// An id that is not 8 bytes in some encoding is hashed. An empty id, or one of zeros, is `None`.
pub(super) fn read_span_id(json: &Json) -> Option<SpanId> {
    match decode::<8>(json) {
        Some(bytes) => SpanId::from_bytes(&bytes),
        None => Some(hashed_span_id(&[non_empty_text(json)?])),
    }
}

/// Returns the runs that a piece of JSON names, even if the JSON is damaged.
pub(super) fn find_run_ids(text: &[u8]) -> Vec<RunId> {
    let mut run_ids = Vec::new();
    for key_end in TRACE_ID_KEY_ENDS {
        for index in memmem::find_iter(text, key_end) {
            let after_key = text[index + key_end.len()..].trim_ascii_start();
            run_ids.extend(after_key.strip_prefix(b":").and_then(read_quoted_run_id));
        }
    }
    run_ids
}

fn read_quoted_run_id(text: &[u8]) -> Option<RunId> {
    let after_quote = text.trim_ascii_start().strip_prefix(b"\"")?;
    let length = memchr::memchr(b'"', after_quote)?;
    read_run_id(&str::from_utf8(&after_quote[..length]).ok()?.into())
}

fn non_empty_text(json: &Json) -> Option<&str> {
    json.as_str().filter(|text| !text.is_empty())
}

fn decode<const BYTES: usize>(json: &Json) -> Option<[u8; BYTES]> {
    if let Some(digits) = big_int::digits(json) {
        return last_bytes(digits.parse().ok()?);
    }
    let Some(text) = json.as_str() else {
        return last_bytes(json.as_u64()?.into());
    };
    if text.ends_with('=') {
        return BASE64_STANDARD.decode(text).ok()?.try_into().ok();
    }

    let without_prefix = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix));
    // A UUID has hyphens.
    let hex = without_prefix.unwrap_or(text).replace('-', "");
    // Zipkin's trace ids may have 8 bytes. Anything shorter is more likely a name than hex.
    if hex.len() != 2 * BYTES && hex.len() != 16 {
        return None;
    }
    last_bytes(u128::from_str_radix(&hex, 16).ok()?)
}

fn last_bytes<const BYTES: usize>(number: u128) -> Option<[u8; BYTES]> {
    number.to_be_bytes().last_chunk().copied()
}
