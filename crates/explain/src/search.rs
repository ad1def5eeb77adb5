//! Finds the factors and the pairs of factors that are beyond noise.
//!
//! The error rate is divided equally among all the factors, and a part of it among all the pairs
//! (Bonferroni's correction). A quick screen picks those that get the full test. That can miss a
//! factor, and cannot raise the error rate.

mod commitment;
mod pairs;
mod ranking;
mod timing;
mod upstream;

use rayon::prelude::*;
use untaken_reports::explanation::FactorKind;

pub(crate) use self::ranking::{Line, Ranking};
use crate::columns::{Cells, Claim, Column, Columns, MIN_COUNT};
use crate::contrast::Contrast;
use crate::design::Design;
use crate::table::Table;

/// The chance that anything is listed if no factor matters.
pub(crate) const ERROR_RATE: f64 = 0.05;
const ERROR_RATE_OF_PAIRS: f64 = 0.01;
/// How many factors get the full test.
const MAX_TESTED: usize = 150;

pub(crate) struct Search<'a> {
    pub(crate) table: &'a Table,
    pub(crate) design: &'a Design,
    pub(crate) columns: &'a Columns<'a>,
}

/// A factor or a pair that is beyond noise.
pub(crate) struct Lead<'a> {
    /// One or two.
    pub(crate) claims: Vec<Claim<'a>>,
    pub(crate) cells: Cells,
    evidence: f64,
}

impl Lead<'_> {
    pub(crate) fn title(&self) -> String {
        let titles: Vec<_> = self.claims.iter().map(Claim::title).collect();
        titles.join(", and ")
    }

    fn is_of_kind(&self, kind: FactorKind) -> bool {
        self.claims.iter().all(|claim| claim.factor.kind() == kind)
    }

    /// True if some part of it is what the agent was given, and not what the agent did.
    fn is_input(&self) -> bool {
        !self.is_of_kind(FactorKind::Step)
    }

    fn shares_a_fact_with(&self, other: &Lead<'_>) -> bool {
        let mut facts = self.claims.iter().map(|claim| claim.fact);
        facts.any(|fact| other.claims.iter().any(|claim| claim.fact == fact))
    }
}

/// The evidence that each of so many tests needs, if they share an error rate.
fn needed_evidence(tests: usize, error_rate: f64) -> f64 {
    (tests.max(1) as f64 / error_rate).ln()
}

impl<'a> Search<'a> {
    /// Also returns how many factors and pairs were searched.
    pub(crate) fn run(&self) -> (Ranking<'a>, usize) {
        let mut leads = self.find_factors();
        let parts = self.parts_of_pairs();
        leads.extend(self.find_pairs(&parts, leads.len()));
        let searched = self.columns.family_size + pairs::count(parts.len());
        (self.rank(leads), searched)
    }

    fn contrast<'c>(&'c self, cells: &'c Cells) -> Contrast<'c> {
        Contrast::new(self.table, &self.design.strata, cells)
    }

    fn find_factors(&self) -> Vec<Lead<'a>> {
        let columns = self.columns.columns.par_iter();
        let mut screened: Vec<(&Column<'a>, Contrast<'_>)> = columns
            .map(|column| (column, self.contrast(&column.cells)))
            .collect();
        screened.sort_by(|(_, left), (_, right)| right.deviations().total_cmp(&left.deviations()));
        screened.truncate(MAX_TESTED);

        let error_rate = ERROR_RATE - ERROR_RATE_OF_PAIRS;
        let needed = needed_evidence(self.columns.family_size, error_rate);
        let test = |(column, contrast): &(&Column<'a>, Contrast<'_>)| {
            let lead = Lead {
                claims: vec![column.claim],
                cells: column.cells.clone(),
                evidence: contrast.evidence(),
            };
            self.is_beyond_noise(&lead, needed).then_some(lead)
        };
        screened.par_iter().filter_map(test).collect()
    }

    fn is_beyond_noise(&self, lead: &Lead<'_>, needed: f64) -> bool {
        if lead.evidence < needed {
            return false;
        }
        let rows = lead.cells.has.and(&self.table.selected);
        let mut units: Vec<_> = rows.iter().map(|row| self.table.rows[row].unit).collect();
        units.dedup();
        units.len() >= MIN_COUNT
    }
}
