//! Finds the calls that may be the selected runs' commitment, though nobody has declared them so.

use untaken_model::Text;
use untaken_reports::explanation::FactorKind;

use super::ranking::{SHARE_LEFT_AT_SAME_POINT, split_by};
use super::{ERROR_RATE, Lead, Search, needed_evidence};
use crate::columns::{Column, MIN_COUNT};
use crate::contrast::Contrast;
use crate::factor::Factor;

impl<'a> Search<'a> {
    /// Those of `possible_writes` whose calls set the selected rows apart, and are more than a
    /// lookup on the way. The choice orders what is beyond noise, so it uses up no error rate.
    pub(crate) fn telling_writes(&self, possible_writes: &[&Text]) -> Vec<Text> {
        let is_possible_write = |column: &&Column<'a>| {
            let claim = &column.claim;
            !claim.is_missed
                && matches!(claim.factor, Factor::Call { tool } if possible_writes.contains(&tool))
        };
        let columns = self.columns.columns.iter();
        let columns: Vec<_> = columns.filter(is_possible_write).collect();
        let needed = needed_evidence(columns.len(), ERROR_RATE);
        let mut calls: Vec<_> = columns.iter().map(|column| self.lead_of(column)).collect();
        calls.retain(|call| self.is_beyond_noise(call, needed));
        if calls.is_empty() {
            return Vec::new();
        }

        let leads = self.find_factors();
        let mut tools: Vec<Text> = Vec::new();
        for call in &calls {
            if !self.is_lookup(call, &calls, &leads) {
                tools.extend(
                    call.claims
                        .iter()
                        .map(|claim| claim.factor.subject().into()),
                );
            }
        }
        tools
    }

    fn lead_of(&self, column: &Column<'a>) -> Lead<'a> {
        Lead {
            claims: vec![column.claim],
            cells: column.cells.clone(),
            evidence: self.contrast(&column.cells).evidence(),
        }
    }

    /// True if nothing before the call tells its selected callers from its others, and an input on
    /// the way to a later write does. To take it for the commitment would hide that input.
    fn is_lookup(&self, call: &Lead<'_>, writes: &[Lead<'_>], leads: &[Lead<'_>]) -> bool {
        let writes = writes.iter();
        let later_writes: Vec<_> = writes.filter(|write| self.precedes(call, write)).collect();
        if later_writes.is_empty() {
            return false;
        }

        let by_call = split_by(&self.design.strata, &call.cells);
        let divides_callers = |lead: &Lead<'_>| {
            let callers = lead.cells.within(&call.cells.has);
            let left = Contrast::new(self.table, &by_call, &callers);
            let whole = self.contrast(&lead.cells).difference();
            if left.size == 0.0 {
                return lead.is_input();
            }
            left.difference() >= SHARE_LEFT_AT_SAME_POINT * whole
        };
        let mut earlier = leads.iter().filter(|lead| self.precedes(lead, call));
        if earlier.any(divides_callers) {
            return false;
        }

        let may_decide = |input: &Lead<'_>, write: &Lead<'_>| {
            // A result between two calls that only selected rows make is as likely a consequence.
            let is_made_by_others =
                write.cells.has.without(&self.table.selected).count() >= MIN_COUNT;
            let is_own_result = input.claims[0].factor.subject() == call.claims[0].factor.subject();
            let is_plausible =
                is_made_by_others || is_own_result || input.is_of_kind(FactorKind::Document);
            is_plausible && self.precedes(input, write)
        };
        let is_input_between = |lead: &&Lead<'_>| {
            lead.is_input()
                && self.precedes(call, lead)
                && later_writes.iter().any(|write| may_decide(lead, write))
        };
        // What all the callers have says no more than the call does.
        let is_had_by_some_callers =
            |lead: &&Lead<'_>| call.cells.has.without(&lead.cells.has).count() >= MIN_COUNT;
        let between = leads.iter().filter(is_input_between);
        between.filter(is_had_by_some_callers).any(divides_callers)
    }
}
