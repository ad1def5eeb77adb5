mod repeats;
mod stamps;

use std::collections::BTreeSet;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;
use untaken_model::SpanId;
use untaken_privacy::Plaintext;

use self::repeats::Repeat;
use self::stamps::Stamps;
use crate::proto::{LogRecord, Span};
use crate::{Loss, Rejection};

/// Spans and log records of one run, each still the OTLP protobuf that it was sent as.
#[derive(Clone, Default)]
pub struct Bundle {
    pub groups: Vec<Group>,
    /// What it was read from, until it changes. Most runs arrive whole, and are archived as their batch held them.
    stored: Option<Plaintext>,
}

/// Records that share a resource and a scope.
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
}

/// How many losses a run lists one by one.
const MAX_LOSSES: usize = 1000;

impl Group {
    pub fn records(&self) -> usize {
        self.spans.len() + self.logs.len()
    }
}

#[derive(Message)]
#[prost(skip_debug)]
struct Stored {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(message, repeated, tag = "2")]
    repeats: Vec<Repeat>,
}

/// What follows a [`Stored`]. Each reads past the other's fields.
#[derive(Message)]
struct Trailer {
    #[prost(message, optional, tag = "3")]
    stamps: Option<Stamps>,
}

impl Stored {
    fn of(mut groups: Vec<Group>, see_new: impl FnMut(&[u8])) -> Self {
        Self {
            repeats: repeats::take_out(records_mut(&mut groups), see_new),
            groups,
        }
    }

    fn plaintext(&self) -> Plaintext {
        let records: usize = self.groups.iter().map(Group::records).sum();
        let mut bytes = Vec::with_capacity(self.encoded_len() + 64 + 32 * records);
        // A `Vec` never runs out of room.
        _ = self.encode(&mut bytes);
        _ = Trailer {
            stamps: Some(Stamps::take_out(&mut bytes)),
        }
        .encode(&mut bytes);
        Plaintext::new(bytes)
    }
}

fn records_mut(groups: &mut [Group]) -> impl Iterator<Item = &mut Bytes> {
    groups
        .iter_mut()
        .flat_map(|group| group.spans.iter_mut().chain(&mut group.logs))
}

impl Bundle {
    pub fn into_plaintext(self) -> Plaintext {
        self.stored
            .unwrap_or_else(|| Stored::of(self.groups, |_| {}).plaintext())
    }

    /// Encodes the bundle, and shows `inspect` each stretch of a record that no earlier record has.
    pub fn into_plaintext_inspecting(self, inspect: impl FnMut(&[u8])) -> Plaintext {
        Stored::of(self.groups, inspect).plaintext()
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "decoding is what the bytes are exposed for"
    )]
    pub fn from_plaintext(plaintext: &Plaintext) -> Option<Self> {
        let mut bytes = plaintext.expose().to_vec();
        Trailer::decode(&bytes[..])
            .ok()?
            .stamps
            .map_or(Some(()), |stamps| stamps.put_back(&mut bytes))?;
        let Stored {
            mut groups,
            repeats,
        } = Stored::decode(Bytes::from(bytes)).ok()?;
        if !repeats.is_empty() {
            repeats::put_back(&repeats, &mut Vec::from_iter(records_mut(&mut groups)))?;
        }
        Some(Self {
            groups,
            stored: Some(plaintext.clone()),
        })
    }

    /// How many spans and log records it holds.
    pub fn records(&self) -> usize {
        self.groups.iter().map(Group::records).sum()
    }

    pub fn has_spans(&self) -> bool {
        self.groups.iter().any(|group| !group.spans.is_empty())
    }

    /// Whether it has no record and no loss.
    pub fn is_empty(&self) -> bool {
        self.groups
            .iter()
            .all(|group| group.records() == 0 && group.losses.is_empty())
    }

    pub fn of_loss(loss: Loss) -> Self {
        Self {
            groups: vec![Group {
                losses: vec![loss],
                ..Group::default()
            }],
            stored: None,
        }
    }

    /// The size of its records with each repeated history counted once, as they are stored.
    pub fn stored_bytes(&self) -> usize {
        Stored::of(self.groups.clone(), |_| {}).encoded_len()
    }

    /// Keeps the smallest records that fit in this many records and bytes, and puts a loss in the place of each of the
    /// others. Returns how many those are.
    pub fn refuse_beyond(&mut self, records: u64, bytes: u64, rejection: Rejection) -> u64 {
        let mut sizes: Vec<_> = records_mut(&mut self.groups)
            .map(|record| record.len() as u64)
            .zip(0..)
            .collect();
        sizes.sort_unstable();
        let mut fitting = HashSet::default();
        let mut total = 0;
        for (size, number) in sizes.iter().take(records as usize) {
            total += size;
            if total <= bytes {
                fitting.insert(*number);
            }
        }
        let mut number = 0_usize;
        for Group {
            spans,
            logs,
            losses,
            ..
        } in &mut self.groups
        {
            for (kept, is_log) in [(spans, false), (logs, true)] {
                for record in std::mem::take(kept) {
                    if fitting.contains(&number) {
                        kept.push(record);
                    } else {
                        losses.push(Loss::of_record(rejection, &record, is_log));
                    }
                    number += 1;
                }
            }
        }
        self.stored = None;
        (sizes.len() - fitting.len()) as u64
    }

    /// The size of its records.
    pub fn bytes(&self) -> usize {
        self.groups.iter().map(Group::encoded_len).sum()
    }

    pub fn append(&mut self, other: Self) {
        if self.groups.is_empty() {
            *self = other;
        } else if !other.groups.is_empty() {
            self.groups.extend(other.groups);
            self.stored = None;
        }
    }

    /// Drops these spans, and their log records other than those that `always_keep` accepts.
    pub fn drop_spans(
        &mut self,
        known: &HashSet<SpanId>,
        always_keep: impl Fn(&LogRecord) -> bool,
    ) {
        let is_new = |id: Option<Bytes>| {
            id.and_then(|id| SpanId::from_bytes(&id))
                .is_none_or(|id| !known.contains(&id))
        };
        self.stored = None;
        for Group { spans, logs, .. } in &mut self.groups {
            spans.retain(|span| is_new(Span::decode(span.clone()).ok().map(|it| it.span_id)));
            logs.retain(|log| {
                let log = LogRecord::decode(log.clone())
                    .ok()
                    .filter(|it| !always_keep(it));
                is_new(log.map(|it| it.span_id))
            });
        }
    }

    /// The records and losses that are not in `known`, once each, with each resource and scope stated once.
    pub fn minus(&self, known: &Self) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        let mut origins = HashMap::default();
        // Records mostly differ in their length or their first bytes, and a hash would read each to its end.
        let mut seen = BTreeSet::new();
        let mut seen_losses = HashSet::default();
        for (is_new, group) in known
            .groups
            .iter()
            .map(|it| (false, it))
            .chain(self.groups.iter().map(|it| (true, it)))
        {
            let origin = *origins
                .entry((&group.resource, &group.scope))
                .or_insert_with(|| {
                    groups.push(Group {
                        resource: group.resource.clone(),
                        scope: group.scope.clone(),
                        ..Group::default()
                    });
                    groups.len() - 1
                });
            let Group {
                spans,
                logs,
                losses,
                ..
            } = &mut groups[origin];
            for loss in &group.losses {
                let has_room = seen_losses.len() < MAX_LOSSES || seen_losses.contains(loss);
                let loss = if has_room {
                    loss.clone()
                } else {
                    loss.and_more()
                };
                if seen_losses.insert(loss.clone()) && is_new {
                    losses.push(loss);
                }
            }
            for (is_log, kept, records) in [(false, spans, &group.spans), (true, logs, &group.logs)]
            {
                let unseen = records
                    .iter()
                    .filter(|&record| seen.insert((record.len(), origin, is_log, record)));
                kept.extend(unseen.filter(|_| is_new).cloned());
            }
        }
        groups.retain(|group| group.records() > 0 || !group.losses.is_empty());
        let new = Self {
            groups,
            stored: None,
        };
        let is_same = seen_losses.is_empty()
            && (new.groups.len(), new.records()) == (self.groups.len(), self.records());
        if is_same {
            Self {
                stored: self.stored.clone(),
                ..new
            }
        } else {
            new
        }
    }
}
