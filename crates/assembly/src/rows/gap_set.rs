//! Collects the gaps that are found while a run's rows are being built.

use std::collections::BTreeMap;

use untaken_model::{Gap, GapKind, SpanId, Text};

/// The gaps are kept sorted, so that the order of the rows does not depend on the order in which
/// the gaps were found.
#[derive(Default)]
pub(super) struct GapSet {
    counts: BTreeMap<GapKey, i64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GapKey {
    kind: GapKind,
    span_id: Option<SpanId>,
    detail: Option<Text>,
}

impl GapSet {
    /// Adds a gap, or adds its count to a matching gap. A count below 1 adds nothing.
    pub(super) fn add(&mut self, gap: Gap) {
        if gap.count <= 0 {
            return;
        }
        let key = GapKey {
            kind: gap.kind,
            span_id: gap.span_id,
            detail: gap.detail,
        };
        *self.counts.entry(key).or_default() += gap.count;
    }

    /// Adds to the count of a gap in the run as a whole. A count of 0 adds nothing.
    pub(super) fn add_to_run(&mut self, kind: GapKind, count: usize) {
        self.add(Gap::of(kind, count));
    }

    /// Records a gap in one span. It is counted once, however often it is found.
    pub(super) fn mark_span(&mut self, kind: GapKind, span_id: SpanId, detail: Option<Text>) {
        let key = GapKey {
            kind,
            span_id: Some(span_id),
            detail,
        };
        self.counts.insert(key, 1);
    }

    pub(super) fn into_rows(self) -> Vec<Gap> {
        let to_row = |(key, count): (GapKey, i64)| Gap {
            kind: key.kind,
            span_id: key.span_id,
            count,
            detail: key.detail,
        };
        self.counts.into_iter().map(to_row).collect()
    }
}
