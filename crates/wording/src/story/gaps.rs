//! Describes what is missing from the record of a run.

use std::collections::BTreeMap;

use untaken_model::GapKind;

use super::Story;
use crate::format::{format_number, pluralize};

/// The gaps of one kind, added up.
#[derive(Default)]
struct GapTotal<'r> {
    /// The number of things that are missing.
    missing: i64,
    /// The number of rows in the `gaps` table.
    rows: usize,
    first_detail: Option<&'r str>,
}

impl GapTotal<'_> {
    fn describe(&self, kind: GapKind) -> String {
        let mut text = format!(
            "{} {}",
            format_number(self.missing),
            kind.meaning(self.missing)
        );
        if kind == GapKind::CutBySender {
            text += &format!(" (on {})", pluralize(self.rows, "span"));
        }
        if let Some(detail) = self.first_detail {
            text += &format!(": {detail}");
            if self.rows > 1 {
                text += ", …";
            }
        }
        text
    }
}

impl Story<'_> {
    /// Returns a line for each kind of gap that the run has.
    pub fn describe_gaps(&self) -> Vec<String> {
        let mut totals: BTreeMap<GapKind, GapTotal<'_>> = BTreeMap::new();
        for gap in &self.run.gaps {
            let total = totals.entry(gap.kind).or_default();
            total.missing += gap.count;
            total.rows += 1;
            total.first_detail = total.first_detail.or(gap.detail.as_deref());
        }
        totals
            .into_iter()
            .map(|(kind, total)| total.describe(kind))
            .collect()
    }

    /// If none of the run's steps is stored any more, says why they were removed.
    pub fn describe_removal(&self) -> Option<String> {
        let run = self.run;
        let has_no_steps = run.spans.is_empty()
            && run.actions.is_empty()
            && run.approvals.is_empty()
            && run.decisions.is_empty();
        if !has_no_steps {
            return None;
        }
        let last_gap = run.gaps.last()?;

        let actions = pluralize(run.overview.actions, "action");
        let verb = if run.overview.actions == 1 {
            "is"
        } else {
            "are"
        };
        let still_counted = format!("Its {actions} {verb} still counted in `aggregates`.");
        if let Some(verdict) = run.overview.sampling {
            let reason = verdict.meaning();
            return Some(format!(
                "This run was sampled out: {reason}. {still_counted}"
            ));
        }
        match last_gap.kind {
            GapKind::Erased => {
                Some("This run was erased on request, and the cold tier has nothing of it.".into())
            }
            GapKind::Expired => Some(format!("This run has expired. {still_counted}")),
            _ => None,
        }
    }
}
