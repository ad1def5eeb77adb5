//! What stands in a run's bundle for records that were refused or lost. It becomes a gap when the run is assembled.
//!
//! A loss holds no time and no content, so refusing a record twice leaves one. It is void once its record has arrived.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use prost::Message;
use regex::bytes::Regex;
use untaken_model::{ClosedSet, Gap, GapKind, RunId, SpanId};

use crate::Rejection;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Loss {
    /// A [`GapKind`].
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    reason: String,
    #[prost(uint64, tag = "3")]
    count: u64,
    /// The span, or the span of the log record. Empty if it is not known.
    #[prost(bytes = "vec", tag = "4")]
    span_id: Vec<u8>,
    #[prost(bool, tag = "5")]
    is_log: bool,
    /// Tells one log record or batch from another. Empty if its bytes were not read whole.
    #[prost(bytes = "vec", tag = "6")]
    digest: Vec<u8>,
}

/// The ids of a record, as far as they can be read from bytes that do not decode.
pub struct Trace {
    pub run_id: RunId,
    pub span_id: Option<SpanId>,
}

fn digest(bytes: &[u8]) -> Vec<u8> {
    blake3::hash(bytes).as_bytes()[..8].to_vec()
}

impl Loss {
    pub fn refused(rejection: Rejection, span_id: Option<SpanId>, is_log: bool) -> Self {
        Self {
            kind: GapKind::Refused.as_str().into(),
            reason: rejection.to_string(),
            count: 1,
            span_id: span_id.map(|id| id.0.to_vec()).unwrap_or_default(),
            is_log,
            digest: Vec::new(),
        }
    }

    pub fn of_record(rejection: Rejection, record: &[u8], is_log: bool) -> Self {
        let span_id = traces(record).next().and_then(|trace| trace.span_id);
        let digest = if is_log || span_id.is_none() {
            digest(record)
        } else {
            Vec::new()
        };
        Self {
            digest,
            ..Self::refused(rejection, span_id, is_log)
        }
    }

    /// Of a run's records in a batch that cannot be read.
    pub fn of_batch(name: &str, records: u64) -> Self {
        let kind = GapKind::RecordsLost.as_str().into();
        Self {
            kind,
            count: records,
            digest: digest(name.as_bytes()),
            ..Self::default()
        }
    }

    /// The one that stands for all of its kind, past the number that a run lists.
    pub fn and_more(&self) -> Self {
        Self {
            kind: self.kind.clone(),
            reason: "and more, which are not counted".into(),
            count: 1,
            ..Self::default()
        }
    }

    pub fn is_made_good(&self, has_span: impl Fn(SpanId) -> bool, logs: &Logs) -> bool {
        let span_id = SpanId::from_bytes(&self.span_id);
        match (self.is_log, self.digest.is_empty()) {
            (false, _) => span_id.is_some_and(has_span),
            (true, false) => logs.digests.contains(&self.digest),
            (true, true) => span_id.is_some_and(|id| logs.spans.contains(&id)),
        }
    }

    pub fn gap(&self) -> Gap {
        Gap {
            kind: GapKind::parse(&self.kind).unwrap_or(GapKind::Refused),
            span_id: None,
            count: self.count.min(u32::MAX.into()) as i64,
            detail: (!self.reason.is_empty()).then(|| self.reason.as_str().into()),
        }
    }
}

/// The log records that a run has.
#[derive(Default)]
pub struct Logs {
    digests: foldhash::HashSet<Vec<u8>>,
    spans: foldhash::HashSet<SpanId>,
}

impl Logs {
    pub fn add(&mut self, encoded: &Bytes, span_id: &[u8]) {
        self.digests.insert(digest(encoded));
        self.spans.extend(SpanId::from_bytes(span_id));
    }
}

/// Decodes an id that JSON gives in hex or in base64.
pub fn id_bytes(text: &str) -> Option<Vec<u8>> {
    hex::decode(text)
        .ok()
        .or_else(|| BASE64_STANDARD.decode(text).ok())
}

/// The longest stretch that [`traces`] matches.
pub const LONGEST_IDS: usize = 256;

/// Finds a trace id and the span id after it, as protobuf and JSON write those of spans and log records.
pub fn traces(bytes: &[u8]) -> impl Iterator<Item = Trace> {
    const PROTOBUF: &str = r"[\x0a\x4a]\x10(.{16})[\x12\x52]\x08(.{8})";
    const JSON: &str = r#""trace_?[iI][dD]" ?: ?"([0-9A-Za-z+/=]{16,32})"(?:,\s{0,64}"span_?[iI][dD]" ?: ?"([0-9A-Za-z+/=]{12,16})")?"#;
    #[expect(
        clippy::expect_used,
        reason = "the pattern is a constant, and the tests compile it"
    )]
    static IDS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?s-u){PROTOBUF}|{JSON}")).expect("a pattern"));
    IDS.captures_iter(bytes).filter_map(|found| {
        let id = |binary: usize, text: usize| match found.get(binary) {
            Some(id) => Some(id.as_bytes().to_vec()),
            None => id_bytes(str::from_utf8(found.get(text)?.as_bytes()).ok()?),
        };
        let span_id = id(2, 4).and_then(|id| SpanId::from_bytes(&id));
        // Jaeger leaves out a leading half that is zero.
        let trace_id = id(1, 3).map(|id| {
            if id.len() == 8 {
                [vec![0; 8], id].concat()
            } else {
                id
            }
        })?;
        Some(Trace {
            run_id: RunId::from_bytes(&trace_id)?,
            span_id,
        })
    })
}
