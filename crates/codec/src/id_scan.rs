//! Finds trace and span ids in bytes that cannot be decoded.
//!
//! When a record or a whole request is rejected, its run must still learn that something is
//! missing. The ids are found by the patterns that they have in protobuf and in JSON.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::{Captures, Regex};
use untaken_model::{RunId, SpanId};

use crate::proto::TRACE_ID_BYTES;

/// No match of [`find_ids`] is longer than this. A caller that scans a stream in pieces must make
/// the pieces overlap by this much.
pub const MAX_MATCH_BYTES: usize = 256;

/// A trace id field followed by a span id field, each with its tag and length. The tags are those
/// of fields 1 and 2 in a span, or of fields 9 and 10 in a log record.
const PROTOBUF_PATTERN: &str = r"[\x0a\x4a]\x10(.{16})[\x12\x52]\x08(.{8})";
const PROTOBUF_TRACE_ID_GROUP: usize = 1;
const PROTOBUF_SPAN_ID_GROUP: usize = 2;

/// A `traceId` member, optionally followed by a `spanId` member, in any of their usual spellings.
const JSON_PATTERN: &str = concat!(
    r#""trace_?[iI][dD]" ?: ?"([0-9A-Za-z+/=]{16,32})""#,
    r#"(?:,\s{0,64}"span_?[iI][dD]" ?: ?"([0-9A-Za-z+/=]{12,16})")?"#,
);
const JSON_TRACE_ID_GROUP: usize = 3;
const JSON_SPAN_ID_GROUP: usize = 4;

#[expect(
    clippy::expect_used,
    reason = "the pattern is a constant, and the tests compile it"
)]
static IDS: LazyLock<Regex> = LazyLock::new(|| {
    // The flags make `.` match any byte.
    Regex::new(&format!("(?s-u){PROTOBUF_PATTERN}|{JSON_PATTERN}")).expect("a pattern")
});

/// The ids of one span or log record.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordIds {
    pub run_id: RunId,
    pub span_id: Option<SpanId>,
}

/// Finds each trace id in `bytes`, with the span id that follows it.
pub fn find_ids(bytes: &[u8]) -> impl Iterator<Item = RecordIds> {
    IDS.captures_iter(bytes)
        .filter_map(|captures| record_ids(&captures))
}

/// Decodes an id that JSON gives in hex or in base64.
///
/// The base64 of 8 or 16 bytes ends in `=`, so it is never mistaken for hex.
pub fn decode_text_id(text: &str) -> Option<Vec<u8>> {
    match hex::decode(text) {
        Ok(id) => Some(id),
        Err(_) => BASE64_STANDARD.decode(text).ok(),
    }
}

fn record_ids(captures: &Captures<'_>) -> Option<RecordIds> {
    let mut trace_id = captured_id(captures, PROTOBUF_TRACE_ID_GROUP, JSON_TRACE_ID_GROUP)?;
    // Jaeger leaves out the first half of a trace id if that half is zero.
    if trace_id.len() == TRACE_ID_BYTES / 2 {
        trace_id.splice(..0, [0; TRACE_ID_BYTES / 2]);
    }
    let span_id = captured_id(captures, PROTOBUF_SPAN_ID_GROUP, JSON_SPAN_ID_GROUP);
    Some(RecordIds {
        run_id: RunId::from_bytes(&trace_id)?,
        span_id: span_id.and_then(|id| SpanId::from_bytes(&id)),
    })
}

/// Returns the id from whichever of the two capture groups matched.
fn captured_id(
    captures: &Captures<'_>,
    protobuf_group: usize,
    json_group: usize,
) -> Option<Vec<u8>> {
    if let Some(id) = captures.get(protobuf_group) {
        return Some(id.as_bytes().to_vec());
    }
    let id = captures.get(json_group)?;
    let text = str::from_utf8(id.as_bytes()).ok()?;
    decode_text_id(text)
}
