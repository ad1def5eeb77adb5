//! Compares two sets of runs, called cohorts A and B.
//!
//! Each run gives one value for each measure, such as its number of calls of a tool. Runs are
//! weighted to make up for sampling. The runs of one unit, such as a conversation, are not
//! independent, so together they count as one piece of evidence.

mod measures;
mod permutation;
mod sample;
mod strata;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Run, RunId, Status};
use untaken_stats::{Clusters, Estimate, Unit};

pub use self::measures::MeasureFamily;
use self::permutation::PermutationTest;
use self::sample::{COHORT_A, COHORT_B, MeasureValues, Member};
use self::strata::ShuffleDesign;

/// The probability that a report finds any difference between two cohorts that behave alike.
pub const ERROR_RATE: f64 = 0.05;
/// The most measures of one family that are counted.
const MAX_COUNTED_PER_FAMILY: usize = 5000;
/// The most measures of one family that are compared. The most common ones are chosen.
const MAX_COMPARED_PER_FAMILY: usize = 50;
/// The same limit for the family of routes.
const MAX_COMPARED_ROUTES: usize = 10;

/// In each pair of numbers, the first belongs to cohort A and the second to cohort B.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CohortReport {
    /// The number of runs in each cohort.
    pub runs: [u64; 2],
    /// The number of runs that each cohort stands for, including those that were sampled out.
    pub represented: [u64; 2],
    /// Runs with the same value in this column form a unit, which is one piece of evidence.
    pub group_by: String,
    /// The number of units in each cohort.
    pub units: [u64; 2],
    /// The number of runs that are left out because they match both cohorts.
    pub in_both: u64,
    /// The number of runs that are left out because they are still open.
    pub open: u64,
    /// Whether any measure differs beyond noise.
    pub different: bool,
    /// The probability of finding any difference between cohorts that behave alike.
    pub error_rate: f64,
    /// The number of measures that were tested, and that share the error rate. The others vary in
    /// too few runs to show a difference.
    pub tested: usize,
    /// The number of rarer names and routes that are not listed.
    pub unlisted: usize,
    pub measures: Vec<CohortMeasure>,
}

/// One measure, compared between the two cohorts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Measure")]
pub struct CohortMeasure {
    pub family: MeasureFamily,
    pub name: String,
    pub a: MeasureSummary,
    pub b: MeasureSummary,
    /// B's mean minus A's mean, with a 95% interval for this measure alone. Null if either cohort
    /// has fewer than two values.
    pub difference: Option<Estimate>,
    /// Whether the difference is beyond noise, at the error rate of the whole report.
    pub different: bool,
    /// Whether this is the cost, and some of it was estimated from list prices.
    #[serde(default)]
    pub estimated: bool,
}

/// The values of one measure in one cohort. The sum, the mean and the median are weighted.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Side")]
pub struct MeasureSummary {
    pub runs: u64,
    pub sum: f64,
    pub mean: Option<f64>,
    pub median: Option<f64>,
    /// The run with the highest value, if that value is above zero.
    pub example: Option<RunId>,
}

/// Builds a [`CohortReport`] from runs that are added one at a time.
#[derive(Default)]
pub struct CohortComparison {
    unit: Unit,
    members: Vec<Member>,
    runs_in_both: u64,
    open_runs: u64,
    has_estimated_cost: bool,
    values_by_family: BTreeMap<MeasureFamily, BTreeMap<String, MeasureValues>>,
}

impl CohortComparison {
    pub fn new(unit: Unit) -> Self {
        Self {
            unit,
            ..Self::default()
        }
    }

    /// Adds a run, given whether it matches the selector of cohort A and that of cohort B.
    pub fn add(&mut self, run: &Run, [matches_a, matches_b]: [bool; 2]) {
        if !matches_a && !matches_b {
            return;
        }
        if matches_a && matches_b {
            self.runs_in_both += 1;
            return;
        }
        if run.overview.status == Status::Open {
            self.open_runs += 1;
            return;
        }

        self.has_estimated_cost |= run.overview.has_estimated_cost();
        let cohort = if matches_a { COHORT_A } else { COHORT_B };
        let member = Member::new(run, cohort, &self.unit);
        let member_index = self.members.len();
        for ((family, name), value) in measures::measure_run(run) {
            let values_by_name = self.values_by_family.entry(family).or_default();
            if values_by_name.len() < MAX_COUNTED_PER_FAMILY || values_by_name.contains_key(&name) {
                let values = values_by_name.entry(name).or_default();
                values.add(member_index, &member, value, run.run_id);
            }
        }
        self.members.push(member);
    }

    pub fn finish(self) -> CohortReport {
        let members = &self.members;
        let design = ShuffleDesign::new(members);
        let unit_indexes = sample::unit_indexes(members);

        let mut measures = Vec::new();
        let mut tests = Vec::new();
        let mut unlisted = 0;
        for (family, values_by_name) in self.values_by_family {
            let by_frequency = most_common_first(values_by_name);
            let limit = match family {
                MeasureFamily::Route => MAX_COMPARED_ROUTES,
                _ => MAX_COMPARED_PER_FAMILY,
            };
            unlisted += by_frequency.len().saturating_sub(limit);
            for (name, values) in by_frequency.into_iter().take(limit) {
                let column = values.to_column(members.len(), family.default_value());
                let [clusters_a, clusters_b] = sample::clusters(members, &unit_indexes, &column);
                tests.push(design.stratify(&column).map(PermutationTest::new));
                let is_cost = family == MeasureFamily::Total && name == "cost";
                measures.push(CohortMeasure {
                    estimated: is_cost && self.has_estimated_cost,
                    family,
                    name,
                    a: values.summarise(COHORT_A, members, &column, &clusters_a),
                    b: values.summarise(COHORT_B, members, &column, &clusters_b),
                    difference: estimate_difference(family, &clusters_a, &clusters_b),
                    different: false,
                });
            }
        }

        // The tested measures share the error rate equally (the Bonferroni correction).
        let tested = tests.iter().flatten().count();
        for (measure, test) in measures.iter_mut().zip(tests) {
            if let Some(test) = test {
                measure.different = test.is_significant(ERROR_RATE / tested as f64);
            }
        }

        let cohorts = [COHORT_A, COHORT_B];
        CohortReport {
            runs: cohorts.map(|cohort| members_of(members, cohort).count() as u64),
            represented: cohorts.map(|cohort| represented_runs(members, cohort)),
            group_by: self.unit.column().into(),
            units: count_units(members, &unit_indexes),
            in_both: self.runs_in_both,
            open: self.open_runs,
            different: measures.iter().any(|measure| measure.different),
            error_rate: ERROR_RATE,
            tested,
            unlisted,
            measures,
        }
    }
}

/// Drops the measures that are always zero, and orders the rest by how many runs have them.
///
/// Both cohorts are counted together, so the choice of measures cannot itself create a difference.
fn most_common_first(
    values_by_name: BTreeMap<String, MeasureValues>,
) -> Vec<(String, MeasureValues)> {
    let mut measures: Vec<_> = values_by_name
        .into_iter()
        .filter(|(_, values)| values.has_nonzero_sum())
        .collect();
    measures.sort_by_key(|(_, values)| Reverse(values.run_count()));
    measures
}

/// Estimates B's mean minus A's mean.
fn estimate_difference(family: MeasureFamily, a: &Clusters, b: &Clusters) -> Option<Estimate> {
    let is_share = matches!(family, MeasureFamily::Outcome | MeasureFamily::Route);
    if !is_share {
        return b.minus(a);
    }
    if a.units() < 2 || b.units() < 2 {
        return None;
    }
    Some(b.share().minus(a.share()))
}

fn members_of(members: &[Member], cohort: usize) -> impl Iterator<Item = &Member> {
    members.iter().filter(move |member| member.cohort == cohort)
}

fn represented_runs(members: &[Member], cohort: usize) -> u64 {
    let total_weight: f64 = members_of(members, cohort)
        .map(|member| member.weight)
        .sum();
    total_weight.round() as u64
}

fn count_units(members: &[Member], unit_indexes: &[usize]) -> [u64; 2] {
    // Every unit is counted if every member has a value.
    let full_column = vec![Some(0.0); members.len()];
    sample::clusters(members, unit_indexes, &full_column).map(|clusters| clusters.units())
}

#[cfg(test)]
mod tests;
