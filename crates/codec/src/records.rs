//! Decodes a bundle into one copy of each record, in an order that does not depend on the order in
//! which the records arrived.

use std::cmp::Reverse;

use bytes::Bytes;
use foldhash::HashSet;
use prost::Message;
use untaken_model::{Gap, GapKind, SpanId};

use crate::bundle::Bundle;
use crate::loss::ArrivedRecords;
use crate::part::TracePart;
use crate::proto::{LogRecord, Resource, Scope, Span};

/// A span's flags have both of these bits set if its parent is known to be in another process.
const REMOTE_PARENT_FLAGS: u32 = 0x300;

/// The decoded spans and log records of one run.
#[derive(Default)]
pub struct Records {
    /// One origin for each group of the bundle, in the same order.
    pub origins: Vec<DecodedOrigin>,
    /// Sorted by start time and then longest first, so that a parent comes before its children.
    pub spans: Vec<DecodedSpan>,
    /// Sorted by span id and then by time.
    pub logs: Vec<DecodedLog>,
    /// The gaps left by records that were rejected or lost and have not arrived since.
    pub loss_gaps: Vec<Gap>,
    /// Set if the run is one of several in its trace.
    pub part: Option<TracePart>,
}

/// The resource and the instrumentation scope that a record was sent under.
pub struct DecodedOrigin {
    pub resource: Resource,
    pub scope: Scope,
}

pub struct DecodedSpan {
    pub id: SpanId,
    pub span: Span,
    /// An index into [`Records::origins`].
    pub origin_index: usize,
    /// How many other spans had the same id but different content, and were discarded.
    pub differing_copies: u32,
    /// The parent span is in another process, which may export its spans to another backend.
    pub has_remote_parent: bool,
}

pub struct DecodedLog {
    pub log: LogRecord,
    /// An index into [`Records::origins`].
    pub origin_index: usize,
}

impl Records {
    /// Decodes a bundle.
    ///
    /// This reports no errors, because every record was validated when it arrived and the bundle
    /// was authenticated when it was decrypted.
    pub fn new(bundle: &Bundle) -> Self {
        let mut records = Self {
            origins: decode_origins(bundle),
            spans: decode_spans(bundle),
            part: bundle.part().cloned(),
            ..Self::default()
        };
        if has_repeated_id(&records.spans) {
            records.keep_best_copy_of_each_span(bundle);
        }
        records
            .spans
            .sort_by_cached_key(|record| (record.span.start, Reverse(record.span.end), record.id));

        let logs = decode_distinct_logs(bundle);
        records.add_gaps_for_losses(bundle, &logs);
        records.logs = logs.into_iter().map(|log| log.decoded).collect();
        records
    }

    /// Leaves one span for each id, and counts the differing copies that were discarded.
    fn keep_best_copy_of_each_span(&mut self, bundle: &Bundle) {
        // Not every exporter sends flags, so a parent is remote if any copy says so.
        let ids_with_remote_parent: HashSet<SpanId> = self
            .spans
            .iter()
            .filter(|record| record.has_remote_parent)
            .map(|record| record.id)
            .collect();

        let mut copies = Vec::with_capacity(self.spans.len());
        for mut record in self.spans.drain(..) {
            record.has_remote_parent = ids_with_remote_parent.contains(&record.id);
            clear_optional_fields(&mut record.span);
            let canonical_bytes = record.span.encode_to_vec();
            copies.push(SpanCopy {
                record,
                canonical_bytes,
            });
        }
        // The order is descending, so the best copy of each span comes first.
        copies.sort_by(|left, right| right.rank(bundle).cmp(&left.rank(bundle)));
        copies.dedup_by(|left, right| left.canonical_bytes == right.canonical_bytes);

        for SpanCopy { record, .. } in copies {
            match self.spans.last_mut() {
                Some(best) if best.id == record.id => {
                    best.differing_copies += 1;
                    // A span with another name is not a copy. It is a different span that reused
                    // the id, so discarding it leaves a gap.
                    if best.span.name != record.span.name {
                        self.loss_gaps.push(Gap {
                            span_id: Some(record.id),
                            ..Gap::of(GapKind::SpanMissing, 1)
                        });
                    }
                }
                _ => self.spans.push(record),
            }
        }
    }

    /// Adds a gap for each distinct loss whose record has not arrived since.
    fn add_gaps_for_losses(&mut self, bundle: &Bundle, logs: &[LogWithBytes<'_>]) {
        if bundle.groups.iter().all(|group| group.losses.is_empty()) {
            return;
        }
        let mut arrived = ArrivedRecords::default();
        for record in &self.spans {
            arrived.add_span(record.id);
        }
        for log in logs {
            arrived.add_log(log.bytes, SpanId::from_bytes(&log.decoded.log.span_id));
        }
        for loss in bundle.groups.iter().flat_map(|group| &group.losses) {
            if let Some(page) = loss.page() {
                arrived.add_page(page);
            }
        }

        let mut seen = HashSet::default();
        for loss in bundle.groups.iter().flat_map(|group| &group.losses) {
            let is_first_occurrence = seen.insert(loss);
            if is_first_occurrence && !loss.is_recovered(&arrived) {
                self.loss_gaps.push(loss.to_gap());
            }
        }
    }
}

fn decode_origins(bundle: &Bundle) -> Vec<DecodedOrigin> {
    let mut origins = Vec::with_capacity(bundle.groups.len());
    for group in &bundle.groups {
        origins.push(DecodedOrigin {
            resource: Resource::decode(group.resource.clone()).unwrap_or_default(),
            scope: Scope::decode(group.scope.clone()).unwrap_or_default(),
        });
    }
    origins
}

fn decode_spans(bundle: &Bundle) -> Vec<DecodedSpan> {
    let mut spans = Vec::with_capacity(bundle.record_count());
    for (origin_index, group) in bundle.groups.iter().enumerate() {
        for bytes in &group.spans {
            let Ok(span) = Span::decode(bytes.clone()) else {
                continue;
            };
            let Some(id) = SpanId::from_bytes(&span.span_id) else {
                continue;
            };
            let has_remote_parent = span.flags & REMOTE_PARENT_FLAGS == REMOTE_PARENT_FLAGS;
            spans.push(DecodedSpan {
                id,
                span,
                origin_index,
                differing_copies: 0,
                has_remote_parent,
            });
        }
    }
    spans
}

fn has_repeated_id(spans: &[DecodedSpan]) -> bool {
    let mut ids: Vec<SpanId> = spans.iter().map(|record| record.id).collect();
    ids.sort_unstable();
    ids.windows(2).any(|pair| pair[0] == pair[1])
}

/// One of possibly several spans that have the same id.
struct SpanCopy {
    record: DecodedSpan,
    /// The span encoded again. This removes the differences between senders' encoders, such as the
    /// order of fields.
    canonical_bytes: Vec<u8>,
}

impl SpanCopy {
    /// Orders the copies of a span from worst to best. The best copy is the one that ends last, and
    /// then the largest. The remaining parts of the key only make the choice deterministic.
    fn rank(&self, bundle: &Bundle) -> impl Ord {
        let group = &bundle.groups[self.record.origin_index];
        (
            self.record.id,
            self.record.span.end,
            self.canonical_bytes.len(),
            &self.canonical_bytes,
            &group.resource,
            &group.scope,
        )
    }
}

/// Clears the fields that some exporters send and others leave out, so that copies which differ
/// only in these fields compare equal.
fn clear_optional_fields(span: &mut Span) {
    span.flags = 0;
    span.dropped_links = 0;
    for link in &mut span.links {
        link.flags = 0;
        link.dropped_attributes = 0;
        link.trace_state = Bytes::new();
    }
}

/// A log record has no id, so its encoded bytes are what identifies it.
struct LogWithBytes<'a> {
    decoded: DecodedLog,
    bytes: &'a Bytes,
}

impl LogWithBytes<'_> {
    fn sort_key(&self) -> impl Ord {
        let log = &self.decoded.log;
        (
            SpanId::from_bytes(&log.span_id),
            log.time,
            log.observed_time,
            self.bytes,
        )
    }
}

/// Decodes the bundle's log records, sorts them and removes exact duplicates.
fn decode_distinct_logs(bundle: &Bundle) -> Vec<LogWithBytes<'_>> {
    let mut logs = Vec::new();
    for (origin_index, group) in bundle.groups.iter().enumerate() {
        for bytes in &group.logs {
            if let Ok(log) = LogRecord::decode(bytes.clone()) {
                let decoded = DecodedLog { log, origin_index };
                logs.push(LogWithBytes { decoded, bytes });
            }
        }
    }
    logs.sort_by(|left, right| left.sort_key().cmp(&right.sort_key()));
    logs.dedup_by(|left, right| left.bytes == right.bytes);
    logs
}
