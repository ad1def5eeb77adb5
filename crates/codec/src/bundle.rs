//! The encoded records of one run, and the operations that the store performs on them.

mod difference;
mod divide;
mod repeats;
mod stamps;
mod stored;

use bytes::Bytes;
use foldhash::HashSet;
use prost::Message;
use untaken_model::SpanId;
use untaken_privacy::Plaintext;

pub use self::divide::RecordHead;
use self::stored::StoredBundle;
use crate::loss::Loss;
use crate::part::TracePart;
use crate::proto::{LogRecord, RecordKind, Span};
use crate::rejection::Rejection;

/// Spans and log records of one run. Each record is still the OTLP protobuf that it was sent as.
#[derive(Clone, Default)]
pub struct Bundle {
    pub groups: Vec<Group>,
    /// The bytes that the bundle was read from, as long as the bundle is unchanged. Most runs
    /// arrive in a single batch, so they can be archived without being encoded again.
    cached_plaintext: Option<Plaintext>,
}

/// Records that were sent under the same resource and instrumentation scope.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Group {
    #[prost(bytes = "bytes", tag = "1")]
    pub resource: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub scope: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub spans: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub logs: Vec<Bytes>,
    #[prost(message, repeated, tag = "5")]
    pub losses: Vec<Loss>,
    #[prost(message, repeated, tag = "6")]
    parts: Vec<TracePart>,
}

impl Group {
    /// Creates an empty group for an encoded resource and scope.
    pub fn new(resource: Bytes, scope: Bytes) -> Self {
        Self {
            resource,
            scope,
            ..Self::default()
        }
    }

    fn records_of_kind(&self, kind: RecordKind) -> &[Bytes] {
        match kind {
            RecordKind::Span => &self.spans,
            RecordKind::Log => &self.logs,
        }
    }

    fn records_of_kind_mut(&mut self, kind: RecordKind) -> &mut Vec<Bytes> {
        match kind {
            RecordKind::Span => &mut self.spans,
            RecordKind::Log => &mut self.logs,
        }
    }

    fn record_count(&self) -> usize {
        self.spans.len() + self.logs.len()
    }

    fn is_empty(&self) -> bool {
        self.record_count() == 0 && self.losses.is_empty()
    }
}

impl Bundle {
    fn from_groups(groups: Vec<Group>) -> Self {
        Self {
            groups,
            cached_plaintext: None,
        }
    }

    /// Creates a bundle that holds one loss and no records.
    pub fn from_loss(loss: Loss) -> Self {
        Self::from_losses(vec![loss])
    }

    pub fn from_losses(losses: Vec<Loss>) -> Self {
        let group = Group {
            losses,
            ..Group::default()
        };
        Self::from_groups(vec![group])
    }

    /// Creates a bundle that holds this marker and no records.
    pub fn from_part(part: TracePart) -> Self {
        let group = Group {
            parts: vec![part],
            ..Group::default()
        };
        Self::from_groups(vec![group])
    }

    /// The latest marker, if the run is one of several in its trace.
    pub fn part(&self) -> Option<&TracePart> {
        let parts = self.groups.iter().flat_map(|group| &group.parts);
        parts.max_by_key(|part| part.revision)
    }

    /// Decodes the stored form. Returns `None` if the bytes are not a valid bundle.
    #[expect(
        clippy::disallowed_methods,
        reason = "the bytes must be exposed to be decoded"
    )]
    pub fn from_plaintext(plaintext: &Plaintext) -> Option<Self> {
        Some(Self {
            groups: stored::decode_groups(plaintext.expose())?,
            cached_plaintext: Some(plaintext.clone()),
        })
    }

    /// Returns the stored form, ready to be compressed and encrypted.
    pub fn into_plaintext(self) -> Plaintext {
        match self.cached_plaintext {
            Some(plaintext) => plaintext,
            None => self.into_plaintext_inspecting(|_| {}),
        }
    }

    /// Encodes the stored form, and passes the records' bytes to `inspect` along the way.
    ///
    /// `inspect` is not shown long ranges that repeat an earlier record, so a caller can search
    /// all the records for a short string without reading the same history many times.
    pub fn into_plaintext_inspecting(self, inspect: impl FnMut(&[u8])) -> Plaintext {
        StoredBundle::new(self.groups, inspect).to_plaintext()
    }

    /// Shows `visit` the records' bytes, with a repeated history only once. Each stretch of a record
    /// that has no separator in it, however long, is shown unbroken at least once.
    pub fn visit_unrepeated(&self, is_separator: impl Fn(u8) -> bool, visit: impl FnMut(&[u8])) {
        let mut records = Vec::with_capacity(self.record_count());
        for group in &self.groups {
            records.extend(group.spans.iter().chain(&group.logs).cloned());
        }
        repeats::visit_unrepeated(&records, is_separator, visit);
    }

    /// The number of spans and log records.
    pub fn record_count(&self) -> usize {
        self.groups.iter().map(Group::record_count).sum()
    }

    pub fn has_spans(&self) -> bool {
        self.groups.iter().any(|group| !group.spans.is_empty())
    }

    /// Whether the bundle has neither records nor losses.
    pub fn is_empty(&self) -> bool {
        self.groups.iter().all(Group::is_empty)
    }

    /// The size of the records as they were sent.
    pub fn sent_bytes(&self) -> usize {
        self.groups.iter().map(Group::encoded_len).sum()
    }

    /// The size of the records as they are stored, where a repeated history counts only once.
    pub fn stored_bytes(&self) -> usize {
        StoredBundle::new(self.groups.clone(), |_| {}).encoded_len()
    }

    pub fn append(&mut self, other: Self) {
        if self.groups.is_empty() {
            *self = other;
        } else if !other.groups.is_empty() {
            self.groups.extend(other.groups);
            self.cached_plaintext = None;
        }
    }

    /// Keeps the smallest records that fit within both limits, and replaces each other record with
    /// a loss. Returns the number of records that were replaced.
    pub fn reject_excess(&mut self, max_records: u64, max_bytes: u64, rejection: Rejection) -> u64 {
        let indexes_to_keep = self.smallest_records_within(max_records, max_bytes);
        let mut rejected_count = 0;
        let mut index = 0;
        for group in &mut self.groups {
            for kind in [RecordKind::Span, RecordKind::Log] {
                for record in std::mem::take(group.records_of_kind_mut(kind)) {
                    if indexes_to_keep.contains(&index) {
                        group.records_of_kind_mut(kind).push(record);
                    } else {
                        group
                            .losses
                            .push(Loss::rejected_record(rejection, &record, kind));
                        rejected_count += 1;
                    }
                    index += 1;
                }
            }
        }
        self.cached_plaintext = None;
        rejected_count
    }

    /// Returns the indexes of the smallest records that fit within both limits. Records are counted
    /// group by group, with each group's spans before its log records.
    fn smallest_records_within(&self, max_records: u64, max_bytes: u64) -> HashSet<usize> {
        let mut sizes = Vec::new();
        for group in &self.groups {
            for record in group.spans.iter().chain(&group.logs) {
                sizes.push(record.len() as u64);
            }
        }
        let mut smallest_first: Vec<usize> = (0..sizes.len()).collect();
        smallest_first.sort_unstable_by_key(|&index| (sizes[index], index));

        let mut indexes = HashSet::default();
        let mut total_bytes = 0;
        for index in smallest_first.into_iter().take(max_records as usize) {
            total_bytes += sizes[index];
            if total_bytes > max_bytes {
                break;
            }
            indexes.insert(index);
        }
        indexes
    }

    /// Removes the spans that have these ids. Their log records are removed too, except those for
    /// which `always_keep` returns true.
    pub fn drop_spans(
        &mut self,
        span_ids: &HashSet<SpanId>,
        always_keep: impl Fn(&LogRecord) -> bool,
    ) {
        let is_dropped =
            |id: &[u8]| SpanId::from_bytes(id).is_some_and(|id| span_ids.contains(&id));
        for group in &mut self.groups {
            group
                .spans
                .retain(|bytes| match Span::decode(bytes.clone()) {
                    Ok(span) => !is_dropped(&span.span_id),
                    Err(_) => true,
                });
            group
                .logs
                .retain(|bytes| match LogRecord::decode(bytes.clone()) {
                    Ok(log) => always_keep(&log) || !is_dropped(&log.span_id),
                    Err(_) => true,
                });
        }
        self.cached_plaintext = None;
    }
}
