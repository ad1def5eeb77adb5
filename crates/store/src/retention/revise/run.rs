//! Revises one run. Nothing here does I/O.

use untaken_assembly::{Rules, revision};
use untaken_codec::Bundle;
use untaken_model::{Effect, Run};
use untaken_privacy::Keys;
use untaken_retention::RevisionReport;

use crate::engine::assemble;

pub(super) struct RunReviser {
    pub(super) rules: Rules,
    /// Whether stored values are to be masked under `rules.privacy`.
    pub(super) masks: bool,
    pub(super) has_new_dialects: bool,
}

impl RunReviser {
    /// With payloads, the run is assembled again if that could change it. Without them, its rows are
    /// edited as far as they allow.
    pub(super) fn revise(&self, stored: &Run, payloads: Option<&Bundle>, keys: &Keys) -> Run {
        let mut edited = stored.clone();
        self.rules.actions.apply_to_run(&mut edited);
        revision::fill_in_cost(&mut edited, &self.rules.prices);

        let may_gain_cost = revision::may_gain_cost(stored, &self.rules.prices);
        if let Some(records) = payloads
            && (self.masks || self.has_new_dialects || may_gain_cost || edited != *stored)
            && let Some(mut reassembled) = assemble(stored.run_id, records, &self.rules, keys)
        {
            revision::keep_earlier_masks(&mut reassembled, stored);
            let overview = &mut reassembled.overview;
            revision::keep_stored_cost(overview, stored, &self.rules.prices);
            overview.sampling = stored.overview.sampling;
            overview.weight = stored.overview.weight;
            return reassembled;
        }
        if self.masks {
            revision::mask_stored_run(&mut edited, &self.rules.privacy, keys);
        }
        edited
    }

    pub(super) fn count_changes(&self, before: &Run, after: &Run, report: &mut RevisionReport) {
        if self.has_new_dialects && (before.spans != after.spans || before.gaps != after.gaps) {
            report.reread += 1;
        } else if effects(before) != effects(after) {
            report.declared += 1;
        }
        if before.overview.cost != after.overview.cost {
            report.priced += 1;
        }
        if self.masks && count_masks(after) > count_masks(before) {
            report.masked += 1;
        }
    }
}

/// Each action's effect, and whether that was inferred.
fn effects(run: &Run) -> Vec<(Effect, bool)> {
    run.actions
        .iter()
        .map(|action| (action.effect, action.is_inferred("effect")))
        .collect()
}

/// Each mask begins with `<`, like `<email:0a3f>`.
fn count_masks(run: &Run) -> usize {
    let mut count = 0;
    run.clone()
        .edit_texts(|_column, text| count += text.matches('<').count());
    count
}
