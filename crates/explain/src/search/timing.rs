//! Says where a factor usually stands to the commitment, and to another factor.

use std::collections::BTreeMap;

use untaken_reports::explanation::FactorTiming;

use super::{Lead, Search};
use crate::columns::{Cells, Claim};
use crate::table::Row;

/// How many rows are asked. Rows are in the order of a hash, so the first are a fair sample.
const MAX_VOTES: usize = 200;

/// One lead precedes another if it does so in this share of the selected rows that have both.
const MIN_SHARE_EARLIER: f64 = 0.75;

/// A point in a session.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    record: usize,
    tick: u16,
}

impl Search<'_> {
    /// False if either is a missed step, which has no place.
    pub(super) fn precedes(&self, lead: &Lead<'_>, other: &Lead<'_>) -> bool {
        let with_both = lead.cells.has.and(&other.cells.has);
        let mut votes = 0;
        let mut earlier = 0;
        for row in with_both.and(&self.table.selected).iter().take(MAX_VOTES) {
            let row = &self.table.rows[row];
            if let (Some(own), Some(others)) = (self.place_of(lead, row), self.place_of(other, row))
            {
                votes += 1;
                earlier += u32::from(own < others);
            }
        }
        votes > 0 && f64::from(earlier) >= MIN_SHARE_EARLIER * f64::from(votes)
    }

    /// A pair is placed by its later part.
    fn place_of(&self, lead: &Lead<'_>, row: &Row) -> Option<Place> {
        let mut latest = None;
        for claim in &lead.claims {
            let sighting = self.table.find(row, claim.fact)?;
            latest = latest.max(Some(Place {
                record: sighting.record,
                tick: sighting.tick,
            }));
        }
        latest
    }

    /// True for a missed step that other runs take in place of the commitment, and not before it.
    pub(super) fn is_done_instead(&self, claim: &Claim<'_>, timing: FactorTiming) -> bool {
        claim.is_missed && self.design.selection_commits && timing != FactorTiming::Before
    }

    /// A step that was missed is placed by the other rows, which took it.
    pub(super) fn timing(&self, claim: &Claim<'_>, cells: &Cells) -> FactorTiming {
        let table = self.table;
        let voters = if claim.is_missed {
            cells.known.without(&cells.has).without(&table.selected)
        } else {
            cells.has.and(&table.selected)
        };
        let mut votes: BTreeMap<FactorTiming, usize> = BTreeMap::new();
        for row in voters.iter().take(MAX_VOTES) {
            if let Some(sighting) = table.find(&table.rows[row], claim.fact) {
                *votes.entry(sighting.timing).or_default() += 1;
            }
        }

        let selection_commits = self.design.selection_commits;
        if claim.is_missed && selection_commits {
            votes.remove(&FactorTiming::Unplaced);
        }
        match votes.into_iter().max_by_key(|&(_, count)| count) {
            Some((FactorTiming::Before, _)) if claim.is_missed && !selection_commits => {
                FactorTiming::Unplaced
            }
            Some((timing, _)) => timing,
            None => FactorTiming::Unplaced,
        }
    }
}
