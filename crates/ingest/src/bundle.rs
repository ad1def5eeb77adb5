mod repeats;

use std::sync::LazyLock;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;
use prost::Message;
use untaken_model::SpanId;
use untaken_privacy::Plaintext;

use self::repeats::Repeat;
use crate::otlp::messages::{LogRecord, Span};

/// Spans and log records of one run, each still the OTLP protobuf that it was sent as.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Bundle {
    #[prost(message, repeated, tag = "1")]
    pub(crate) groups: Vec<Group>,
}

/// Records that share a resource and a scope.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Group {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) resource: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) scope: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub(crate) spans: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub(crate) logs: Vec<Bytes>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Stored {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(message, repeated, tag = "2")]
    repeats: Vec<Repeat>,
}

fn records_mut(groups: &mut [Group]) -> impl Iterator<Item = &mut Bytes> {
    groups.iter_mut().flat_map(|group| group.spans.iter_mut().chain(&mut group.logs))
}

impl Bundle {
    pub fn into_plaintext(mut self) -> Plaintext {
        let repeats = repeats::take_out(records_mut(&mut self.groups));
        Plaintext::new(Stored { groups: self.groups, repeats }.encode_to_vec())
    }

    #[expect(clippy::disallowed_methods, reason = "decoding is what the bytes are exposed for")]
    pub fn from_plaintext(plaintext: &Plaintext) -> Option<Self> {
        let Stored { mut groups, repeats } = Stored::decode(plaintext.expose().clone()).ok()?;
        if !repeats.is_empty() {
            repeats::put_back(&repeats, &mut Vec::from_iter(records_mut(&mut groups)))?;
        }
        Some(Self { groups })
    }

    /// How many spans and log records it holds.
    pub fn records(&self) -> usize {
        self.groups.iter().map(|group| group.spans.len() + group.logs.len()).sum()
    }

    /// Their size.
    pub fn bytes(&self) -> usize {
        self.encoded_len()
    }

    /// Whether a record may be a framework's interrupt. Never wrongly false.
    pub fn may_be_interrupted(&self) -> bool {
        static MARKS: LazyLock<[Finder<'static>; 3]> =
            LazyLock::new(|| crate::dialect::INTERRUPT_MARKS.map(Finder::new));
        let mut records = self.groups.iter().flat_map(|group| group.spans.iter().chain(&group.logs));
        records.any(|record| MARKS.iter().any(|mark| mark.find(record).is_some()))
    }

    pub fn append(&mut self, other: Self) {
        self.groups.extend(other.groups);
    }

    /// Drops these spans, and their log records other than notes.
    pub fn drop_spans(&mut self, known: &HashSet<SpanId>) {
        let is_new =
            |id: Option<Bytes>| id.and_then(|id| SpanId::from_bytes(&id)).is_none_or(|id| !known.contains(&id));
        for Group { spans, logs, .. } in &mut self.groups {
            spans.retain(|span| is_new(Span::decode(span.clone()).ok().map(|it| it.span_id)));
            logs.retain(|log| {
                let log = LogRecord::decode(log.clone()).ok().filter(|it| !crate::dialect::is_evaluation(it));
                is_new(log.map(|it| it.span_id))
            });
        }
    }

    /// The records that are not in `known`, once each, with each resource and scope stated once.
    pub fn minus(&self, known: &Self) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        let mut origins = HashMap::default();
        let mut seen = HashSet::with_capacity_and_hasher(self.records() + known.records(), Default::default());
        for (is_new, group) in known.groups.iter().map(|it| (false, it)).chain(self.groups.iter().map(|it| (true, it)))
        {
            let origin = *origins.entry((&group.resource, &group.scope)).or_insert_with(|| {
                groups.push(Group { resource: group.resource.clone(), scope: group.scope.clone(), ..Group::default() });
                groups.len() - 1
            });
            let Group { spans, logs, .. } = &mut groups[origin];
            for (is_log, kept, records) in [(false, spans, &group.spans), (true, logs, &group.logs)] {
                kept.extend(records.iter().filter(|&record| seen.insert((origin, is_log, record)) && is_new).cloned());
            }
        }
        groups.retain(|group| !group.spans.is_empty() || !group.logs.is_empty());
        Self { groups }
    }
}
