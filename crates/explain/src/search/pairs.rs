//! Finds two factors that matter together, even if neither does alone.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;
use untaken_reports::explanation::FactorTiming;

use super::{ERROR_RATE_OF_PAIRS, Lead, Search, needed_evidence};
use crate::bits::Bits;
use crate::columns::{Cells, Column, MIN_COUNT};
use crate::contrast::Contrast;

/// How many columns are paired with each other.
const MAX_PARTS: usize = 400;
/// How many pairs get the full test.
const MAX_TESTED: usize = 40;
/// In the screen, each part must add this many standard deviations to the other.
const MIN_GAIN: f64 = 2.0;

pub(super) fn count(parts: usize) -> usize {
    parts * parts.saturating_sub(1) / 2
}

/// A column, with what the screen needs.
pub(super) struct Part<'a> {
    column: &'a Column<'a>,
    /// The column among the selected rows only, which is far shorter.
    in_selected: Bits,
    rows: usize,
    selected_rows: usize,
}

struct ScreenedPair<'p, 'a> {
    parts: [&'p Part<'a>; 2],
    /// The less that one part adds to the other.
    gain: f64,
}

impl<'a> Search<'a> {
    /// Chosen without regard to which rows are selected.
    pub(super) fn parts_of_pairs(&self) -> Vec<Part<'a>> {
        let all = self.columns.columns.iter();
        let mut columns: Vec<_> = all.filter(|column| column.is_common).collect();
        columns.sort_by_cached_key(|column| {
            let claim = column.claim;
            (
                claim.scope,
                claim.is_missed,
                Reverse(column.cells.has.count()),
            )
        });
        columns.truncate(MAX_PARTS);
        columns.sort_by_key(|column| column.claim);

        let selected: Vec<usize> = self.table.selected.iter().collect();
        let to_part = |column: &'a Column<'a>| {
            let has = &column.cells.has;
            let in_selected = Bits::from_fn(selected.len(), |index| has.contains(selected[index]));
            Part {
                column,
                rows: has.count(),
                selected_rows: in_selected.count(),
                in_selected,
            }
        };
        columns.into_iter().map(to_part).collect()
    }

    /// `found_factors` is the number of single factors that are beyond noise.
    pub(super) fn find_pairs(&self, parts: &[Part<'a>], found_factors: usize) -> Vec<Lead<'a>> {
        let pairs_from = |index: usize| {
            let later = parts[index + 1..].iter();
            later.filter_map(move |second| screen([&parts[index], second]))
        };
        let indexes = (0..parts.len()).into_par_iter();
        let mut screened: Vec<_> = indexes.flat_map_iter(pairs_from).collect();
        screened.sort_by(|left, right| right.gain.total_cmp(&left.gain));
        screened.truncate(MAX_TESTED);

        // Every pair that has a true factor in it stands out, so those are the pairs among which one
        // may seem to add something by chance.
        let all_pairs = count(parts.len());
        let outstanding_pairs = all_pairs.min((found_factors + 1) * parts.len());
        let needed = needed_evidence(all_pairs, ERROR_RATE_OF_PAIRS);
        let needed_to_add = needed_evidence(outstanding_pairs, ERROR_RATE_OF_PAIRS);
        let test = |pair: &ScreenedPair<'_, 'a>| {
            let [first, second] = pair.parts.map(|part| part.column);
            let lead = self.join(first, second);
            let is_found = self.is_beyond_noise(&lead, needed)
                && self.adds_to(first, second, needed_to_add)
                && self.adds_to(second, first, needed_to_add);
            is_found.then_some(lead)
        };
        screened.par_iter().filter_map(test).collect()
    }

    fn join(&self, first: &Column<'a>, second: &Column<'a>) -> Lead<'a> {
        let cells = Cells {
            has: first.cells.has.and(&second.cells.has),
            known: Arc::new(first.cells.known.and(&second.cells.known)),
        };
        Lead {
            claims: vec![first.claim, second.claim],
            evidence: self.contrast(&cells).evidence(),
            cells,
        }
    }

    /// True if `part` matters among the rows that have `other`. It adds nothing by being the
    /// commitment, by following or replacing it, or by being on the only way there.
    fn adds_to(&self, part: &Column<'a>, other: &Column<'a>, needed: f64) -> bool {
        let timing = self.timing(&part.claim, &part.cells);
        if matches!(timing, FactorTiming::At | FactorTiming::After)
            || self.is_done_instead(&part.claim, timing)
        {
            return false;
        }
        let strata = self.design.same_point.as_ref();
        let strata = strata.unwrap_or(&self.design.strata);
        let cells = part.cells.within(&other.cells.has);
        Contrast::new(self.table, strata, &cells).evidence() >= needed
    }
}

/// Compares bare counts, with no weights or strata.
fn screen<'p, 'a>(parts: [&'p Part<'a>; 2]) -> Option<ScreenedPair<'p, 'a>> {
    let [first, second] = parts;
    let selected_rows = first.in_selected.count_shared(&second.in_selected);
    if selected_rows < MIN_COUNT || first.column.claim.fact == second.column.claim.fact {
        return None;
    }
    let rows = first
        .column
        .cells
        .has
        .count_shared(&second.column.cells.has) as f64;
    let gain_over = |part: &Part<'_>| {
        let risk = part.selected_rows as f64 / part.rows as f64;
        let variance = rows * risk * (1.0 - risk) * (1.0 - rows / part.rows as f64);
        // The added half keeps a handful of rows from looking like a great many deviations.
        (selected_rows as f64 - rows * risk) / (variance + 0.5).sqrt()
    };
    let gain = gain_over(first).min(gain_over(second));
    (gain >= MIN_GAIN).then_some(ScreenedPair { parts, gain })
}
