//! Works out which runs are incomplete, in a file that lists its spans one by one.
//!
//! Such a run is spread over many items, so any item that cannot be read may have been part of it.

use std::collections::BTreeSet;
use std::mem;

use foldhash::HashSet;
use untaken_model::{RunId, SpanId};

use super::cut_span::CutSpan;
use super::ids::find_run_ids;

#[derive(Default)]
pub(super) struct LooseSpans {
    /// The runs that have got a span from an item of its own.
    runs: BTreeSet<RunId>,
    /// The runs that unread items name.
    damaged_runs: BTreeSet<RunId>,
    /// Something was not read, and nothing shows which run it belonged to.
    may_any_run_be_damaged: bool,
    /// The runs that have a loss already which no later record can make up for.
    runs_with_lasting_gap: BTreeSet<RunId>,
    cut_spans: Vec<CutSpan>,
    stored_spans: HashSet<SpanId>,
}

impl LooseSpans {
    pub(super) fn add(&mut self, run_id: RunId) {
        self.runs.insert(run_id);
    }

    pub(super) fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(super) fn add_stored_span(&mut self, span_id: SpanId) {
        if self.has_runs() {
            self.stored_spans.insert(span_id);
        }
    }

    pub(super) fn add_cut_span(&mut self, cut: CutSpan) {
        self.cut_spans.push(cut);
    }

    pub(super) fn note_lasting_gap(&mut self, run_id: RunId) {
        self.runs_with_lasting_gap.insert(run_id);
    }

    /// Returns the cut spans that the file does not have in full. A cut line with the id of a span
    /// that it does have may be a log record or an update, so its run counts as damaged instead.
    pub(super) fn take_missing_spans(&mut self) -> Vec<CutSpan> {
        let mut missing = Vec::new();
        for cut in mem::take(&mut self.cut_spans) {
            if self.stored_spans.contains(&cut.span_id) {
                self.damaged_runs.insert(cut.run_id);
            } else {
                missing.push(cut);
            }
        }
        missing
    }

    pub(super) fn add_unread_item(&mut self, text: &[u8]) {
        let run_ids = find_run_ids(text);
        self.may_any_run_be_damaged |= run_ids.is_empty();
        self.damaged_runs.extend(run_ids);
    }

    pub(super) fn into_incomplete_runs(mut self) -> BTreeSet<RunId> {
        if self.runs.is_empty() {
            return BTreeSet::new();
        }
        // An id in a damaged item may be damaged itself, or may be one that the item only mentions.
        if self.may_any_run_be_damaged || !self.damaged_runs.is_subset(&self.runs) {
            self.damaged_runs.append(&mut self.runs);
        }
        &self.damaged_runs - &self.runs_with_lasting_gap
    }
}
