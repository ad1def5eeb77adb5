//! A union-find structure for grouping the spans that report the same call.

/// Each group is represented by one of its spans, called the leader.
pub(super) struct SpanGroups {
    /// For each span, a span of the same group that is closer to the leader. A leader links to
    /// itself.
    links: Vec<usize>,
}

impl SpanGroups {
    /// Puts each span in a group of its own.
    pub(super) fn new(span_count: usize) -> Self {
        Self {
            links: (0..span_count).collect(),
        }
    }

    pub(super) fn leader(&mut self, mut span: usize) -> usize {
        while self.links[span] != span {
            // Shorten the path, so that the next look-up is faster.
            self.links[span] = self.links[self.links[span]];
            span = self.links[span];
        }
        span
    }

    /// Merges the group of `span` into the group of `target`, which keeps its leader.
    pub(super) fn merge_into(&mut self, span: usize, target: usize) {
        let old_leader = self.leader(span);
        let new_leader = self.leader(target);
        self.links[old_leader] = new_leader;
    }

    /// Separates the leaders among `spans` from the rest. Both lists keep their order.
    pub(super) fn partition(&mut self, spans: Vec<usize>) -> PartitionedSpans {
        let mut leaders = Vec::new();
        let mut duplicates = Vec::new();
        for span in spans {
            if self.leader(span) == span {
                leaders.push(span);
            } else {
                duplicates.push(span);
            }
        }
        PartitionedSpans {
            leaders,
            duplicates,
        }
    }
}

pub(super) struct PartitionedSpans {
    pub(super) leaders: Vec<usize>,
    pub(super) duplicates: Vec<usize>,
}
