//! Reads the documents that a search found, in the forms that stores give them, and records them.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::Value;
use untaken_vocabulary::{RejectionReason, attribute};

use crate::serialize::{MAX_JSON_BYTES, to_json_text};
use crate::span::SpanRecorder;

const MAX_DOCUMENTS: usize = 10_000;

// Every SDK tries the same keys in the same order. `sdk/README.md` lists them.
const WRAPPER_KEYS: &[&str] = &["node", "document", "payload", "_source"];
const ID_KEYS: &[&str] = &["id", "id_", "_id"];
const SOURCE_KEYS: &[&str] = &[
    "source",
    "file_name",
    "filename",
    "file_path",
    "path",
    "url",
];
const TEXT_KEYS: &[&str] = &[
    "text",
    "page_content",
    "pageContent",
    "content",
    "document",
    "body",
];
const SCORE_KEYS: &[&str] = &[
    "score",
    "_score",
    "similarity",
    "relevance_score",
    "relevanceScore",
];

/// A document as it is in the payload.
#[derive(Serialize)]
pub(super) struct DocumentRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(flatten)]
    safe: SafeFields,
}

/// The part of a document's record that any backend may see.
#[derive(Serialize)]
struct SafeFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
    kept: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<RejectionReason>,
}

impl DocumentRecord {
    /// Reads a text, an object, or a pair of one of those and its score.
    pub(super) fn read(document: &Value) -> Self {
        let mut content = document;
        let mut paired_score = None;
        // A score that is not finite has become null.
        if let Value::Array(items) = document
            && let [first, score @ (Value::Number(_) | Value::Null)] = items.as_slice()
        {
            content = first;
            paired_score = score.as_f64();
        }

        let holders = holders_of(content);
        let text = content
            .as_str()
            .or_else(|| first_under(&holders, TEXT_KEYS, Value::as_str));
        Self {
            id: first_under(&holders, ID_KEYS, to_name),
            source: first_under(&holders, SOURCE_KEYS, to_name),
            text: text.map(String::from),
            safe: SafeFields {
                score: paired_score.or_else(|| first_under(&holders, SCORE_KEYS, Value::as_f64)),
                kept: true,
                reason: None,
            },
        }
    }

    pub(super) fn score(&self) -> Option<f64> {
        self.safe.score
    }

    pub(super) fn reject(&mut self, reason: RejectionReason) {
        self.safe.kept = false;
        self.safe.reason = Some(reason);
    }

    fn text_bytes(&self) -> usize {
        self.text.as_ref().map_or(0, String::len)
    }
}

/// The objects that may hold a document's fields: itself, what it wraps, and then their metadata.
fn holders_of(document: &Value) -> Vec<&Value> {
    let mut holders = vec![document];
    holders.extend(WRAPPER_KEYS.iter().filter_map(|key| document.get(key)));
    for index in 0..holders.len() {
        holders.extend(holders[index].get("metadata"));
    }
    holders
}

/// The first value under one of these keys that `convert` accepts.
fn first_under<'a, T>(
    holders: &[&'a Value],
    keys: &[&str],
    convert: impl Fn(&'a Value) -> Option<T>,
) -> Option<T> {
    holders
        .iter()
        .flat_map(|holder| keys.iter().filter_map(|key| holder.get(key)))
        .find_map(convert)
}

fn to_name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// Puts the scores and verdicts on the span, and the same with each id, source and text in the
/// payload.
pub(super) fn record_documents(span: &mut SpanRecorder, mut records: Vec<DocumentRecord>) {
    let has_too_many = records.len() > MAX_DOCUMENTS;
    records.truncate(MAX_DOCUMENTS);
    let was_too_large = drop_texts_to_fit(&mut records);
    if has_too_many || was_too_large {
        span.mark_cut(attribute::RETRIEVAL_DOCUMENTS);
    }

    let masked: Vec<&SafeFields> = records.iter().map(|record| &record.safe).collect();
    span.set(attribute::RETRIEVAL_DOCUMENTS, to_json_text(&masked).text);

    // If even the names are too large, the span's complete list says more than a cut one would.
    let complete = to_json_text(&records);
    if !complete.is_cut {
        span.set_payload_json_text(attribute::RETRIEVAL_DOCUMENTS, complete);
    }
}

/// Removes texts, longest first, until the list is small enough to send. Returns true if it was too
/// large.
fn drop_texts_to_fit(records: &mut [DocumentRecord]) -> bool {
    let mut json_bytes = serde_json::to_vec(records).map_or(0, |json| json.len());
    if json_bytes <= MAX_JSON_BYTES {
        return false;
    }

    let mut longest_first: Vec<&mut DocumentRecord> = records.iter_mut().collect();
    longest_first.sort_by_key(|record| Reverse(record.text_bytes()));
    for record in longest_first {
        if json_bytes <= MAX_JSON_BYTES {
            break;
        }
        json_bytes -= record.text_bytes();
        record.text = None;
    }
    true
}
