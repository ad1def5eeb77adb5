//! Builds the log records for the labels and scores that a file has beside its runs.
//!
//! They are records of their own, so a file that is imported again with more of them adds them to the
//! runs that are already stored.

use bytes::Bytes;
use serde_json::Value as Json;
use untaken_codec::proto::{KeyValue, LogRecord, RecordKind, Value, encode, text_bytes};
use untaken_model::{RunId, SpanId};
use untaken_vocabulary::payload;

use crate::batch::{Batch, Origin};

/// Stands in `noted_by` for a person who left the note in another tool.
const IMPORTED_AUTHOR: &str = "import";

/// A text that is empty counts as absent.
#[derive(Default)]
pub(super) struct DraftEvaluation {
    pub(super) span_id: Option<SpanId>,
    /// In nanoseconds since 1970, or 0 if it is unknown.
    pub(super) time: u64,
    pub(super) name: String,
    pub(super) label: String,
    pub(super) score: Option<f64>,
    pub(super) text: String,
    pub(super) is_by_person: bool,
}

impl DraftEvaluation {
    /// Adds nothing if it has no label, score or text.
    pub(super) fn add_to(&self, run_id: RunId, batch: &mut Batch) {
        if self.label.is_empty() && self.score.is_none() && self.text.is_empty() {
            return;
        }
        let author = if self.is_by_person {
            IMPORTED_AUTHOR
        } else {
            ""
        };
        let mut attributes = Vec::new();
        for (key, text) in [
            (payload::EVALUATION_NAME, self.name.as_str()),
            (payload::EVALUATION_LABEL, &self.label),
            (payload::EVALUATION_EXPLANATION, &self.text),
            (payload::NOTED_BY, author),
        ] {
            if !text.is_empty() {
                attributes.push(KeyValue::new(key, Some(Value::Text(text_bytes(text)))));
            }
        }
        if let Some(score) = self.score {
            let value = Some(Value::Float(score));
            attributes.push(KeyValue::new(payload::EVALUATION_SCORE, value));
        }

        let span_id = self.span_id.map(|id| Bytes::copy_from_slice(&id.0));
        let log = LogRecord {
            time: self.time,
            trace_id: Bytes::copy_from_slice(&run_id.0),
            span_id: span_id.unwrap_or_default(),
            event_name: text_bytes(payload::EVALUATION_EVENT),
            attributes,
            ..LogRecord::default()
        };
        batch.add_record(RecordKind::Log, &Origin::default(), encode(&log));
    }
}

/// A number, the text of one, or true and false as 1 and 0.
pub(super) fn read_score(json: &Json) -> Option<f64> {
    let score = match json {
        Json::Bool(is_true) => f64::from(*is_true),
        Json::String(text) => text.trim().parse().ok()?,
        _ => json.as_f64()?,
    };
    score.is_finite().then_some(score)
}
