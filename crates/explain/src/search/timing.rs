//! Says where a factor usually stands to the commitment.

use std::collections::BTreeMap;

use untaken_reports::explanation::FactorTiming;

use super::Search;
use crate::columns::{Cells, Claim};

/// How many rows are asked. Rows are in the order of a hash, so the first are a fair sample.
const MAX_VOTES: usize = 200;

impl Search<'_> {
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
