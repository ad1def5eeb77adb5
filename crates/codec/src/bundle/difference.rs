//! Finds the records and losses of a bundle that are new, so that a resent batch changes nothing.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::{Bundle, Group};
use crate::loss::Loss;
use crate::part::TracePart;
use crate::proto::RecordKind;

/// How many losses a run lists individually. Any more are replaced by one overflow marker per kind.
const MAX_LISTED_LOSSES: usize = 1000;

impl Bundle {
    /// Returns the records, losses and markers that are not in `known`, without duplicates. Groups
    /// that have the same resource and scope are merged.
    pub fn without_known(&self, known: &Self) -> Self {
        let mut builder = DifferenceBuilder::default();
        for group in &known.groups {
            builder.add_group(group, GroupSource::Known);
        }
        for group in &self.groups {
            builder.add_group(group, GroupSource::Incoming);
        }
        builder
            .groups
            .retain(|group| !group.is_empty() || !group.parts.is_empty());

        let mut difference = Self::from_groups(builder.groups);
        let is_unchanged = builder.seen_losses.is_empty()
            && builder.seen_parts.is_empty()
            && difference.groups.len() == self.groups.len()
            && difference.record_count() == self.record_count();
        if is_unchanged {
            difference.cached_plaintext = self.cached_plaintext.clone();
        }
        difference
    }
}

#[derive(Clone, Copy, PartialEq)]
enum GroupSource {
    /// The group's contents are only marked as seen.
    Known,
    /// The group's contents go into the result, unless they have been seen.
    Incoming,
}

/// What makes two records the same. The fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RecordKey<'a> {
    length: usize,
    group_index: usize,
    kind: RecordKind,
    bytes: &'a Bytes,
}

#[derive(Default)]
struct DifferenceBuilder<'a> {
    /// The result, with one group for each distinct resource and scope.
    groups: Vec<Group>,
    /// Maps a resource and a scope to an index into `groups`.
    group_indexes: HashMap<(&'a Bytes, &'a Bytes), usize>,
    /// An ordered set is faster here than a hash set. Most records differ in their length or their
    /// first bytes, whereas hashing would read every record to its end.
    seen_records: BTreeSet<RecordKey<'a>>,
    seen_losses: HashSet<Loss>,
    seen_parts: HashSet<&'a TracePart>,
}

impl<'a> DifferenceBuilder<'a> {
    fn add_group(&mut self, group: &'a Group, source: GroupSource) {
        let group_index = self.result_group_index(group);

        for loss in &group.losses {
            let loss = self.loss_to_list(loss);
            let is_unseen = self.seen_losses.insert(loss.clone());
            if is_unseen && source == GroupSource::Incoming {
                self.groups[group_index].losses.push(loss);
            }
        }
        for part in &group.parts {
            let is_unseen = self.seen_parts.insert(part);
            if is_unseen && source == GroupSource::Incoming {
                self.groups[group_index].parts.push(part.clone());
            }
        }
        for kind in [RecordKind::Span, RecordKind::Log] {
            for bytes in group.records_of_kind(kind) {
                let key = RecordKey {
                    length: bytes.len(),
                    group_index,
                    kind,
                    bytes,
                };
                let is_unseen = self.seen_records.insert(key);
                if is_unseen && source == GroupSource::Incoming {
                    self.groups[group_index]
                        .records_of_kind_mut(kind)
                        .push(bytes.clone());
                }
            }
        }
    }

    /// Finds or creates the group of the result that has the same resource and scope as `group`.
    fn result_group_index(&mut self, group: &'a Group) -> usize {
        match self.group_indexes.entry((&group.resource, &group.scope)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let index = self.groups.len();
                self.groups
                    .push(Group::new(group.resource.clone(), group.scope.clone()));
                entry.insert(index);
                index
            }
        }
    }

    /// Returns the loss itself, or its overflow marker if the run already lists too many losses.
    fn loss_to_list(&self, loss: &Loss) -> Loss {
        if self.seen_losses.len() < MAX_LISTED_LOSSES || self.seen_losses.contains(loss) {
            loss.clone()
        } else {
            loss.to_overflow_marker()
        }
    }
}
