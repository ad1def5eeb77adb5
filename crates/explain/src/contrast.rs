//! Tests whether a column is more common among the selected rows than among the others.
//!
//! The statistic is Cochran's: the strata's differences in share, each weighted by its stratum's
//! effective size. Its tail is [bounded](tail), and not approximated by a normal curve, so the test
//! holds for rare factors, small selections and long sessions.

mod tail;

use crate::columns::Cells;
use crate::design::Strata;
use crate::table::{Row, Table};

/// A lead of fewer standard deviations is no evidence at any level that the search uses.
const MIN_DEVIATIONS: f64 = 1.5;

pub(crate) struct Contrast<'a> {
    table: &'a Table,
    strata: &'a Strata,
    cells: &'a Cells,
    by_stratum: Vec<Stratum>,
    /// The statistic.
    lead: f64,
    /// Its variance if the factor is irrelevant and all rows are independent.
    pub(crate) variance: f64,
    /// The total of the strata's effective sizes.
    pub(crate) size: f64,
}

#[derive(Clone, Copy, Default)]
struct Stratum {
    /// The others, and then the selected rows.
    sides: [Side; 2],
    /// The column's share over both sides.
    share: f64,
    size: f64,
}

#[derive(Clone, Copy, Default)]
struct Side {
    rows: u32,
    rows_with: u32,
    say: f64,
    say_with: f64,
    squared_say: f64,
    /// The same, as if every row had been sampled as thinly as any was. Whatever goes with a high
    /// weight is known no better than that, and a thin sample may not show that it does.
    padded_squared_say: f64,
}

impl Side {
    fn add(&mut self, row: &Row, has: bool) {
        self.rows += 1;
        self.say += row.say;
        self.squared_say += row.say * row.say;
        self.padded_squared_say += row.say * row.say * row.top_weight / row.weight;
        if has {
            self.rows_with += 1;
            self.say_with += row.say;
        }
    }

    fn share(&self) -> f64 {
        self.say_with / self.say
    }

    fn effective_rows(&self) -> f64 {
        (self.say * self.say / self.padded_squared_say).max(1.0)
    }
}

impl Stratum {
    fn varies(&self) -> bool {
        let [others, selected] = self.sides;
        let rows_with = others.rows_with + selected.rows_with;
        self.size > 0.0 && rows_with > 0 && rows_with < others.rows + selected.rows
    }

    /// What the row adds to the statistic if it has the factor, or takes from it if it is no
    /// selected row.
    fn stake_of(&self, row: &Row) -> f64 {
        self.size * row.say / self.sides[usize::from(row.is_selected)].say
    }
}

impl<'a> Contrast<'a> {
    pub(crate) fn new(table: &'a Table, strata: &'a Strata, cells: &'a Cells) -> Self {
        let mut by_stratum = vec![Stratum::default(); strata.count];
        for index in cells.known.iter() {
            let row = &table.rows[index];
            let sides = &mut by_stratum[strata.of_row[index] as usize].sides;
            sides[usize::from(row.is_selected)].add(row, cells.has.contains(index));
        }

        let mut lead = 0.0;
        let mut variance = 0.0;
        let mut size = 0.0;
        for stratum in &mut by_stratum {
            let [others, selected] = stratum.sides;
            if others.rows == 0 || selected.rows == 0 {
                continue;
            }
            let other_rows = others.effective_rows();
            let selected_rows = selected.effective_rows();
            let rows = other_rows + selected_rows;
            stratum.size = other_rows * selected_rows / rows;
            stratum.share = (other_rows * others.share() + selected_rows * selected.share()) / rows;

            size += stratum.size;
            if stratum.varies() {
                lead += stratum.size * (selected.share() - others.share());
                let spread = stratum.share * (1.0 - stratum.share);
                variance += stratum.size * spread * rows / (rows - 1.0);
            }
        }
        Self {
            table,
            strata,
            cells,
            by_stratum,
            lead,
            variance,
            size,
        }
    }

    /// The selected rows' share minus the others'.
    pub(crate) fn difference(&self) -> f64 {
        if self.size > 0.0 {
            self.lead / self.size
        } else {
            0.0
        }
    }

    /// The lead in standard deviations. It is quick, and overstates the evidence.
    pub(crate) fn deviations(&self) -> f64 {
        if self.variance > 0.0 {
            self.lead / self.variance.sqrt()
        } else {
            0.0
        }
    }

    /// Minus the logarithm of the chance that an irrelevant factor leads by this much.
    pub(crate) fn evidence(&self) -> f64 {
        if self.deviations() < MIN_DEVIATIONS {
            return 0.0;
        }
        let mut sum = tail::UnitSum::default();
        for index in self.cells.known.iter() {
            let row = &self.table.rows[index];
            let stratum = &self.by_stratum[self.strata.of_row[index] as usize];
            if stratum.varies() {
                let stake = stratum.stake_of(row);
                let signed_stake = if row.is_selected { stake } else { -stake };
                sum.add(row.unit, signed_stake, stratum.share);
            }
        }
        let bound = sum.evidence_for(self.lead);
        (bound / self.dispersion() - self.separation_penalty()).max(0.0)
    }

    /// The bound takes each stratum's share as known, and each row's weight as unrelated to the
    /// factor. This is how many times too small that makes the variance.
    fn dispersion(&self) -> f64 {
        let mut assumed_variance = 0.0;
        for stratum in self.by_stratum.iter().filter(|stratum| stratum.varies()) {
            let spread = stratum.share * (1.0 - stratum.share);
            for side in stratum.sides {
                assumed_variance += spread * side.squared_say * (stratum.size / side.say).powi(2);
            }
        }
        (self.variance / assumed_variance).max(1.0)
    }

    /// Where a factor divides the sides almost perfectly, the bound falls below Fisher's exact
    /// chance, by the square roots in Stirling's formula. This puts those back.
    fn separation_penalty(&self) -> f64 {
        let mut cells = [0; 4];
        for stratum in self.by_stratum.iter().filter(|stratum| stratum.varies()) {
            for (index, side) in stratum.sides.iter().enumerate() {
                cells[2 * index] += side.rows_with;
                cells[2 * index + 1] += side.rows - side.rows_with;
            }
        }
        let [a, b, c, d] = cells;
        let root = |count: u32| 0.5 * (std::f64::consts::TAU * f64::from(count)).ln_1p();
        let of_margins: f64 = [a + b, c + d, a + c, b + d].map(root).iter().sum();
        let of_cells: f64 = cells.map(root).iter().sum();
        (of_margins - of_cells - root(a + b + c + d)).max(0.0)
    }
}
