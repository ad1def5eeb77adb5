//! The runs of the two cohorts, and their values for one measure.
//!
//! A *column* holds one measure's value for each member, in the order of the members. It has `None`
//! where the value is unknown.

use foldhash::HashMap;
use untaken_model::{Run, RunId};
use untaken_retention::sampling;
use untaken_stats::{Clusters, Unit};

use super::MeasureSummary;

/// The index of cohort A in an array that has one element for each cohort.
pub(super) const COHORT_A: usize = 0;
pub(super) const COHORT_B: usize = 1;

/// A run that belongs to one of the cohorts.
pub(super) struct Member {
    /// [`COHORT_A`] or [`COHORT_B`].
    pub(super) cohort: usize,
    /// A hash that identifies the run's unit. Without one, the run is a unit by itself.
    pub(super) unit: Option<u64>,
    /// A hash that identifies the run's session, which is a smaller group within its unit.
    pub(super) session: Option<u64>,
    /// The number of runs that this run stands for after sampling.
    pub(super) weight: f64,
    /// The number from 0 to 1 that sampling compares with its keep rate. Only a routine run has
    /// one, because other runs are always kept.
    pub(super) sampling_draw: Option<f32>,
}

impl Member {
    pub(super) fn new(run: &Run, cohort: usize, unit: &Unit) -> Self {
        let session = if *unit == Unit::RUN {
            None
        } else {
            Unit::SESSION.of(run)
        };
        let sampling_draw = if sampling::is_routine(run) {
            Some(sampling::draw(run) as f32)
        } else {
            None
        };
        Self {
            cohort,
            unit: unit.of(run).or(session),
            session,
            weight: run.overview.weight.unwrap_or(1.0),
            sampling_draw,
        }
    }
}

/// The values that the members reported for one measure.
#[derive(Default)]
pub(super) struct MeasureValues {
    entries: Vec<MemberValue>,
    /// For each cohort, the weighted sum of its values.
    sums: [f64; 2],
    /// For each cohort, its highest value above zero, and the run that has that value.
    highest: [Option<(f64, RunId)>; 2],
}

/// The types are narrow because there is an entry for every measure of every run.
struct MemberValue {
    member_index: u32,
    value: f32,
}

struct WeightedValue {
    value: f64,
    weight: f64,
}

impl MeasureValues {
    pub(super) fn add(&mut self, member_index: usize, member: &Member, value: f64, run_id: RunId) {
        self.entries.push(MemberValue {
            member_index: member_index as u32,
            value: value as f32,
        });
        self.sums[member.cohort] += member.weight * value;

        let highest = &mut self.highest[member.cohort];
        if value > 0.0 && highest.is_none_or(|previous| (value, run_id) > previous) {
            *highest = Some((value, run_id));
        }
    }

    pub(super) fn run_count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn has_nonzero_sum(&self) -> bool {
        self.sums != [0.0, 0.0]
    }

    /// Returns the value of each member, with `default` for the members that reported none.
    pub(super) fn to_column(&self, member_count: usize, default: Option<f32>) -> Vec<Option<f32>> {
        let mut column = vec![default; member_count];
        for entry in &self.entries {
            column[entry.member_index as usize] = Some(entry.value);
        }
        column
    }

    pub(super) fn summarise(
        &self,
        cohort: usize,
        members: &[Member],
        column: &[Option<f32>],
        cohort_clusters: &Clusters,
    ) -> MeasureSummary {
        let mut values = Vec::new();
        for (member, value) in members.iter().zip(column) {
            if member.cohort == cohort
                && let Some(value) = *value
            {
                values.push(WeightedValue {
                    value: value.into(),
                    weight: member.weight,
                });
            }
        }
        values.sort_unstable_by(|left, right| left.value.total_cmp(&right.value));
        let total_weight: f64 = values.iter().map(|value| value.weight).sum();

        // The clusters' own mean is less precise, because the column holds `f32` values.
        let sum = self.sums[cohort];
        let mean = if cohort_clusters.mean().is_some() {
            Some(sum / total_weight)
        } else {
            None
        };
        MeasureSummary {
            runs: values.len() as u64,
            sum,
            mean,
            median: weighted_median(&values, total_weight),
            example: self.highest[cohort].map(|(_, run_id)| run_id),
        }
    }
}

/// If exactly half of the weight lies on each side of a gap, the median is the middle of that gap.
fn weighted_median(sorted_values: &[WeightedValue], total_weight: f64) -> Option<f64> {
    const EPSILON: f64 = 1e-6;
    let half = total_weight / 2.0;
    let lower = value_at_weight(sorted_values, half)?;
    let upper = value_at_weight(sorted_values, half + EPSILON)?;
    Some(lower.midpoint(upper))
}

/// Returns the first value at which the running total of the weights reaches `target`.
fn value_at_weight(sorted_values: &[WeightedValue], target: f64) -> Option<f64> {
    let mut running_weight = 0.0;
    for entry in sorted_values {
        running_weight += entry.weight;
        if running_weight >= target {
            return Some(entry.value);
        }
    }
    None
}

/// For each member, returns the index of the first member with the same unit and the same cohort.
pub(super) fn unit_indexes(members: &[Member]) -> Vec<usize> {
    let mut first_members = HashMap::default();
    let mut indexes = Vec::with_capacity(members.len());
    for (index, member) in members.iter().enumerate() {
        let first_index = match member.unit {
            Some(unit) => *first_members.entry((unit, member.cohort)).or_insert(index),
            None => index,
        };
        indexes.push(first_index);
    }
    indexes
}

#[derive(Clone, Default)]
struct UnitTotal {
    runs: u32,
    weight: f64,
    weighted_sum: f64,
}

/// Sums a column by unit, and returns the sums of each cohort.
pub(super) fn clusters(
    members: &[Member],
    unit_indexes: &[usize],
    column: &[Option<f32>],
) -> [Clusters; 2] {
    // A unit's total is stored at the index of its first member.
    let mut totals = vec![UnitTotal::default(); members.len()];
    for (index, member) in members.iter().enumerate() {
        if let Some(value) = column[index] {
            let total = &mut totals[unit_indexes[index]];
            total.runs += 1;
            total.weight += member.weight;
            total.weighted_sum += member.weight * f64::from(value);
        }
    }

    let mut clusters = [Clusters::default(); 2];
    for (member, total) in members.iter().zip(totals) {
        if total.runs > 0 {
            clusters[member.cohort].add(total.runs, total.weight, total.weighted_sum);
        }
    }
    clusters
}
