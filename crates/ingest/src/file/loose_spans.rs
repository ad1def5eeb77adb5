//! Works out which runs are incomplete, in a file that lists its spans one by one.
//!
//! Such a run is spread over many items, so any item that cannot be read may have been part of it.

use std::collections::BTreeSet;

use untaken_model::RunId;

use super::ids::find_run_ids;

#[derive(Default)]
pub(super) struct LooseSpans {
    /// The runs that have got a span from an item of its own.
    runs: BTreeSet<RunId>,
    /// The runs that unread items name.
    damaged_runs: BTreeSet<RunId>,
    /// Something was not read, and nothing shows which run it belonged to.
    may_any_run_be_damaged: bool,
}

impl LooseSpans {
    pub(super) fn add(&mut self, run_id: RunId) {
        self.runs.insert(run_id);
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
        self.damaged_runs
    }
}
