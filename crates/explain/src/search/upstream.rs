//! Decides whether an earlier lead is listed before a stronger one.
//!
//! A cause only raises the risk, whereas what follows from it may mark the selected runs almost
//! exactly. So strength alone would put symptoms first.

use untaken_reports::explanation::FactorKind;

use super::ranking::{SHARE_LEFT_AT_SAME_POINT, correlation, split_by};
use super::{Lead, Search};
use crate::contrast::Contrast;

/// With this share of another's evidence, a lead is about as strong.
const ABOUT_AS_STRONG: f64 = 0.8;
/// Two leads go together if their correlation is this many standard errors above none.
const MIN_DEVIATIONS_TOGETHER: f64 = 2.5;
/// A lead is as good as the selection itself if rows that agree in it have less than this share of
/// the comparison's effective size.
const MIN_SHARE_LEFT_TO_COMPARE: f64 = 0.25;
/// A lead is on the only way to another if it is in this share of the other's rows.
const SHARE_ON_ONLY_WAY: f64 = 0.95;

impl Search<'_> {
    pub(super) fn is_upstream_of(&self, lead: &Lead<'_>, stronger: &Lead<'_>) -> bool {
        if lead.shares_a_fact_with(stronger) || !self.precedes(lead, stronger) {
            return false;
        }
        let rows = lead.cells.known.count_shared(&stronger.cells.known) as f64;
        let deviations = correlation(&lead.cells, &stronger.cells) * rows.sqrt();
        let go_together = deviations >= MIN_DEVIATIONS_TOGETHER;
        if go_together && lead.is_input() && stronger.is_of_kind(FactorKind::Step) {
            return true;
        }
        let is_as_strong = lead.evidence >= ABOUT_AS_STRONG * stronger.evidence
            && (lead.is_input() || !stronger.is_input());
        if !go_together {
            return is_as_strong;
        }

        let whole = self.contrast(&lead.cells);
        let strata = split_by(&self.design.strata, &stronger.cells);
        let left = Contrast::new(self.table, &strata, &lead.cells);
        let is_document = stronger.is_of_kind(FactorKind::Document);
        if left.size < MIN_SHARE_LEFT_TO_COMPARE * whole.size {
            let with_both = lead.cells.has.count_shared(&stronger.cells.has) as f64;
            let is_on_only_way = with_both >= SHARE_ON_ONLY_WAY * stronger.cells.has.count() as f64;
            return !is_on_only_way || (lead.is_input() && !is_document);
        }

        // Among rows that agree in a symptom, the cause still stands out. Among rows that agree in
        // the cause, its proxy does not.
        let stands_out = left.difference() >= SHARE_LEFT_AT_SAME_POINT * whole.difference();
        stands_out && (is_as_strong || !is_document)
    }
}
