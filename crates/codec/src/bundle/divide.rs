//! Deals out the records of a bundle to several runs.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use untaken_model::{RunId, SpanId};

use super::{Bundle, Group};
use crate::loss::Loss;
use crate::proto::LogRecord;

/// As much of a record as is needed to choose its run.
#[derive(Clone, Copy)]
pub enum RecordHead<'a> {
    Span { id: Option<SpanId>, start: u64 },
    Log(&'a LogRecord),
}

/// The fields of a span that [`RecordHead`] has. Decoding it skips all the others.
#[derive(Message)]
struct SpanHead {
    #[prost(bytes = "bytes", tag = "2")]
    span_id: Bytes,
    #[prost(fixed64, tag = "7")]
    start: u64,
}

impl Bundle {
    /// Adds each span and log record to the bundle of the run that `run_of` names. Losses and
    /// markers are left out.
    pub fn divide(
        &self,
        runs: &mut BTreeMap<RunId, Self>,
        mut run_of: impl FnMut(RecordHead<'_>) -> RunId,
    ) {
        for group in &self.groups {
            for bytes in &group.spans {
                let head = SpanHead::decode(bytes.clone()).unwrap_or_default();
                let run_id = run_of(RecordHead::Span {
                    id: SpanId::from_bytes(&head.span_id),
                    start: head.start,
                });
                let run = runs.entry(run_id).or_default();
                run.last_group_like(group).spans.push(bytes.clone());
            }
            for bytes in &group.logs {
                let log = LogRecord::decode(bytes.clone()).unwrap_or_default();
                let run = runs.entry(run_of(RecordHead::Log(&log))).or_default();
                run.last_group_like(group).logs.push(bytes.clone());
            }
        }
    }

    pub fn losses(&self) -> impl Iterator<Item = &Loss> {
        self.groups.iter().flat_map(|group| &group.losses)
    }

    /// Ensures that the last group has the resource and the scope of `origin`, and returns it.
    fn last_group_like(&mut self, origin: &Group) -> &mut Group {
        self.cached_plaintext = None;
        let continues_last_group = self
            .groups
            .last()
            .is_some_and(|last| last.resource == origin.resource && last.scope == origin.scope);
        if !continues_last_group {
            self.groups
                .push(Group::new(origin.resource.clone(), origin.scope.clone()));
        }
        let last_index = self.groups.len() - 1;
        &mut self.groups[last_index]
    }
}
