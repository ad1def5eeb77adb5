//! Decides which rows are compared with which.

use crate::bits::Bits;
use crate::sample::Numbering;
use crate::table::{Row, Table};

/// Counts below this have a stratum each. Higher ones share strata that are about a tenth wide.
const EXACT_COUNTS: u32 = 24;
/// Turns are matched by their place only if that leaves this share of the evidence.
const MIN_SHARE_BY_TURN: f64 = 0.5;
/// The same for matching by a commitment, or by the tool that a finding is about.
const MIN_SHARE_BY_STEP: f64 = 0.2;
/// A match by such a step must also be worth this many rows.
const MIN_SIZE_BY_STEP: f64 = 3.0;

/// Divides the rows into groups. A selected row is compared only with the others of its group.
#[derive(Clone)]
pub(crate) struct Strata {
    pub(crate) of_row: Vec<u32>,
    pub(crate) count: usize,
}

impl Strata {
    /// Divides each stratum by a key of its rows.
    pub(crate) fn split(&self, key_of: impl Fn(usize) -> u32) -> Self {
        let mut keys = Numbering::new();
        let mut of_row = Vec::with_capacity(self.of_row.len());
        for (row, &stratum) in self.of_row.iter().enumerate() {
            of_row.push(keys.number(&(stratum, key_of(row))));
        }
        Self {
            of_row,
            count: keys.values.len(),
        }
    }

    pub(crate) fn split_by_count(&self, table: &Table, count_of: fn(&Row) -> u32) -> Self {
        self.split(|row| match count_of(&table.rows[row]) {
            count if count < EXACT_COUNTS => count,
            count => {
                let doublings = (f64::from(count) / f64::from(EXACT_COUNTS)).log2();
                EXACT_COUNTS + (8.0 * doublings) as u32
            }
        })
    }

    /// For each stratum, the number of its other rows and that of its selected rows.
    fn sizes(&self, table: &Table) -> Vec<[f64; 2]> {
        let mut sizes = vec![[0.0; 2]; self.count];
        for (row, &stratum) in table.rows.iter().zip(&self.of_row) {
            sizes[stratum as usize][usize::from(row.is_selected)] += 1.0;
        }
        sizes
    }

    /// How much evidence the strata can give. It is the number of selected rows if each has very
    /// many to be compared with, and is zero if none has any.
    fn effective_size(&self, table: &Table) -> f64 {
        let sizes = self.sizes(table).into_iter();
        sizes
            .map(|[others, selected]| others * selected / (others + selected))
            .sum()
    }

    fn leaves_enough_of(&self, coarser: &Self, table: &Table) -> bool {
        let needed = MIN_SHARE_BY_STEP * coarser.effective_size(table);
        self.effective_size(table) >= needed.max(MIN_SIZE_BY_STEP)
    }
}

/// The choices here depend only on which rows are selected, and on no factor that is tested. So they
/// use up none of the error rate.
pub(crate) struct Design {
    pub(crate) strata: Strata,
    /// The rows whose stratum has both sides.
    pub(crate) compared: Bits,
    /// True if a turn is compared with the turns that have its place in other sessions. Only then is
    /// it fair to count what came earlier in a session.
    pub(crate) matches_turns: bool,
    pub(crate) matches_tool: bool,
    /// True if most of the selected rows have a commitment.
    pub(crate) selection_commits: bool,
    /// The strata, divided by the commitment that was made. `None` if too few other rows made the
    /// same ones.
    pub(crate) same_point: Option<Strata>,
}

impl Design {
    /// For a finding about a tool, `callers` has the rows that called the tool.
    pub(crate) fn new(table: &Table, callers: Option<&Bits>) -> Self {
        let rows = &table.rows;
        let everything = Strata {
            of_row: vec![0; rows.len()],
            count: 1,
        };
        let mut strata = everything.split(|row| rows[row].workflow);

        let mut matches_tool = false;
        if let Some(callers) = callers {
            let by_tool = strata.split(|row| u32::from(callers.contains(row)));
            matches_tool = by_tool.leaves_enough_of(&strata, table);
            if matches_tool {
                strata = by_tool;
            }
        }

        let by_turn = strata.split_by_count(table, |row| row.turn);
        let matches_turns = by_turn.count > strata.count
            && by_turn.effective_size(table) >= MIN_SHARE_BY_TURN * strata.effective_size(table);
        if matches_turns {
            strata = by_turn;
        }

        let committed = table
            .selected
            .iter()
            .filter(|&row| rows[row].point.is_some());
        let selection_commits = 2 * committed.count() >= table.selected.count();
        let by_point = strata.split(|row| rows[row].point.unwrap_or(u32::MAX));
        let is_usable = selection_commits && by_point.leaves_enough_of(&strata, table);

        let sizes = strata.sizes(table);
        let has_both_sides = |row: usize| !sizes[strata.of_row[row] as usize].contains(&0.0);
        Self {
            compared: Bits::from_fn(rows.len(), has_both_sides),
            strata,
            matches_turns,
            matches_tool,
            selection_commits,
            same_point: is_usable.then_some(by_point),
        }
    }
}
