//! A run's bundle, decoded: one copy of each span, in an order that does not depend on how they arrived.

use std::cmp::Reverse;

use bytes::Bytes;
use prost::Message;
use untaken_model::{Gap, GapKind, SpanId};

use crate::Bundle;
use crate::loss::Logs;
use crate::proto::{LogRecord, Resource, Scope, Span};

#[derive(Default)]
pub struct Records {
    pub origins: Vec<(Resource, Scope)>,
    /// By start, then longest first, so that a parent comes before its children.
    pub spans: Vec<SpanRecord>,
    /// By span, then time.
    pub logs: Vec<LogRecord>,
    /// For each of `logs`, its place in `origins`.
    pub log_origins: Vec<usize>,
    /// The gaps left by records that were refused or lost, and have not arrived since.
    pub losses: Vec<Gap>,
}

pub struct SpanRecord {
    pub id: SpanId,
    pub span: Span,
    pub origin: usize,
    pub differing_copies: u32,
    /// Its parent is in another process, which may export elsewhere.
    pub has_remote_parent: bool,
}

/// The bits of a span's flags that say its parent is known to be remote.
const REMOTE_PARENT: u32 = 0x300;

/// One exporter sends these and another leaves them out, so copies that differ in them alone are equal.
fn drop_optional(span: &mut Span) {
    (span.flags, span.dropped_links) = (0, 0);
    for link in &mut span.links {
        (link.flags, link.dropped_attributes, link.trace_state) = Default::default();
    }
}

impl Records {
    /// Every record was checked when it arrived, and the bundle was authenticated when it was opened.
    pub fn new(bundle: &Bundle) -> Self {
        let mut records = Self {
            spans: Vec::with_capacity(bundle.records()),
            ..Self::default()
        };
        let mut logs: Vec<(LogRecord, &Bytes, usize)> = Vec::new();
        for (origin, group) in bundle.groups.iter().enumerate() {
            let resource = Resource::decode(group.resource.clone()).unwrap_or_default();
            records.origins.push((
                resource,
                Scope::decode(group.scope.clone()).unwrap_or_default(),
            ));
            let spans = group
                .spans
                .iter()
                .filter_map(|encoded| Span::decode(encoded.clone()).ok());
            records.spans.extend(spans.filter_map(|span| {
                let has_remote_parent = span.flags & REMOTE_PARENT == REMOTE_PARENT;
                Some(SpanRecord {
                    id: SpanId::from_bytes(&span.span_id)?,
                    span,
                    origin,
                    differing_copies: 0,
                    has_remote_parent,
                })
            }));
            logs.extend(
                group
                    .logs
                    .iter()
                    .filter_map(|it| Some((LogRecord::decode(it.clone()).ok()?, it, origin))),
            );
        }
        records.resolve_copies(bundle);
        records
            .spans
            .sort_by_cached_key(|it| (it.span.start, Reverse(it.span.end), it.id));
        let order = |log: &LogRecord| {
            (
                SpanId::from_bytes(&log.span_id),
                log.time,
                log.observed_time,
            )
        };
        logs.sort_by(|(a, a_bytes, _), (b, b_bytes, _)| {
            (order(a), a_bytes).cmp(&(order(b), b_bytes))
        });
        logs.dedup_by(|(_, a, _), (_, b, _)| a == b);
        let mut losses: Vec<_> = bundle
            .groups
            .iter()
            .flat_map(|group| &group.losses)
            .collect();
        if !losses.is_empty() {
            let spans: foldhash::HashSet<_> =
                records.spans.iter().map(|record| record.id).collect();
            let mut arrived = Logs::default();
            logs.iter()
                .for_each(|(log, encoded, _)| arrived.add(encoded, &log.span_id));
            let mut seen = foldhash::HashSet::default();
            losses.retain(|&loss| {
                seen.insert(loss) && !loss.is_made_good(|id| spans.contains(&id), &arrived)
            });
            records
                .losses
                .extend(losses.into_iter().map(|loss| loss.gap()));
        }
        (records.logs, records.log_origins) = logs
            .into_iter()
            .map(|(log, _, origin)| (log, origin))
            .unzip();
        records
    }

    /// Of differing copies of a span, the one that ends last wins, then the fuller, then the greater in its bytes.
    fn resolve_copies(&mut self, bundle: &Bundle) {
        let mut ids: Vec<_> = self.spans.iter().map(|record| record.id).collect();
        ids.sort_unstable();
        if ids.windows(2).all(|pair| pair[0] != pair[1]) {
            return;
        }
        let remote: foldhash::HashSet<_> = self
            .spans
            .iter()
            .filter(|record| record.has_remote_parent)
            .map(|record| record.id)
            .collect();
        self.spans
            .iter_mut()
            .for_each(|record| record.has_remote_parent = remote.contains(&record.id));
        // Encoding again evens out what differs between senders, such as the order of fields.
        self.spans
            .iter_mut()
            .for_each(|record| drop_optional(&mut record.span));
        let mut copies: Vec<_> = self
            .spans
            .drain(..)
            .map(|record| (record.span.encode_to_vec(), record))
            .collect();
        copies.sort_by(|a, b| {
            let rank =
                |(bytes, record): &(Vec<u8>, SpanRecord)| (record.id, record.span.end, bytes.len());
            let origin = |record: &SpanRecord| {
                (
                    &bundle.groups[record.origin].resource,
                    &bundle.groups[record.origin].scope,
                )
            };
            (rank(b), &b.0, origin(&b.1)).cmp(&(rank(a), &a.0, origin(&a.1)))
        });
        copies.dedup_by(|(a, _), (b, _)| a == b);
        for (_, record) in copies {
            match self.spans.last_mut() {
                Some(winner) if winner.id == record.id => {
                    winner.differing_copies += 1;
                    // Under another name it is no copy, but another step that is lost.
                    if winner.span.name != record.span.name {
                        self.losses.push(Gap {
                            span_id: Some(record.id),
                            ..Gap::of(GapKind::SpanMissing, 1)
                        });
                    }
                }
                _ => self.spans.push(record),
            }
        }
    }
}
