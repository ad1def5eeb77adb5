//! The runs of two cohorts, and their values for one measure.

use foldhash::HashMap;
use untaken_model::{Run, RunId};
use untaken_retention::sampling;
use untaken_stats::{Clusters, Unit};

use super::Side;

/// One run.
pub(super) struct Member {
    /// 0 for cohort A, and 1 for B.
    pub(super) side: usize,
    /// Its unit, and within that its session.
    pub(super) groups: [Option<u64>; 2],
    pub(super) weight: f64,
    /// Of a routine run, the number that sampling holds against its rate.
    pub(super) draw: Option<f32>,
}

impl Member {
    pub(super) fn of(run: &Run, side: usize, unit: &Unit) -> Self {
        let session = Unit::SESSION.of(run).filter(|_| *unit != Unit::RUN);
        Self {
            side,
            groups: [unit.of(run).or(session), session],
            weight: run.overview.weight.unwrap_or(1.0),
            draw: sampling::is_routine(run).then(|| sampling::draw(run) as f32),
        }
    }
}

#[derive(Default)]
pub(super) struct Values {
    /// Each after its member's number.
    entries: Vec<(u32, f32)>,
    sums: [f64; 2],
    highest: [Option<(f64, RunId)>; 2],
}

impl Values {
    pub(super) fn add(&mut self, number: usize, member: &Member, value: f64, run: RunId) {
        self.entries.push((number as u32, value as f32));
        self.sums[member.side] += member.weight * value;
        if value > 0.0 && self.highest[member.side].is_none_or(|highest| (value, run) > highest) {
            self.highest[member.side] = Some((value, run));
        }
    }

    pub(super) fn count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn has_any(&self) -> bool {
        self.sums != [0.0; 2]
    }

    /// The value of each member, which is `absent` for one that gave none.
    pub(super) fn column(&self, members: usize, absent: Option<f32>) -> Vec<Option<f32>> {
        let mut column = vec![absent; members];
        for &(number, value) in &self.entries {
            column[number as usize] = Some(value);
        }
        column
    }

    pub(super) fn side(
        &self,
        side: usize,
        members: &[Member],
        column: &[Option<f32>],
        mean: Option<f64>,
    ) -> Side {
        let own = members
            .iter()
            .zip(column)
            .filter(|(member, _)| member.side == side);
        let mut weighted: Vec<_> = own
            .filter_map(|(member, value)| Some((f64::from((*value)?), member.weight)))
            .collect();
        weighted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let weight: f64 = weighted.iter().map(|(_, weight)| weight).sum();
        // The first value by which the weights have reached this much.
        let reaching = |wanted: f64| {
            let mut so_far = 0.0;
            for &(value, weight) in &weighted {
                so_far += weight;
                if so_far >= wanted {
                    return Some(value);
                }
            }
            None
        };
        let middles = reaching(weight / 2.0).zip(reaching(weight / 2.0 + 1e-6));
        Side {
            runs: weighted.len() as u64,
            sum: self.sums[side],
            mean: mean.map(|_| self.sums[side] / weight),
            median: middles.map(|(low, high)| low.midpoint(high)),
            example: self.highest[side].map(|(_, run)| run),
        }
    }
}

/// For each member, a number that it shares with the others of its unit and its side.
pub(super) fn unit_numbers(members: &[Member]) -> Vec<usize> {
    let mut firsts = HashMap::default();
    let number = |(at, member): (usize, &Member)| {
        member.groups[0].map_or(at, |unit| *firsts.entry((unit, member.side)).or_insert(at))
    };
    members.iter().enumerate().map(number).collect()
}

pub(super) fn clusters(
    members: &[Member],
    units: &[usize],
    column: &[Option<f32>],
) -> [Clusters; 2] {
    let mut totals = vec![(0, 0.0, 0.0); members.len()];
    for ((member, &unit), value) in members.iter().zip(units).zip(column) {
        let Some(value) = value else { continue };
        let (runs, weight, sum) = &mut totals[unit];
        *runs += 1;
        *weight += member.weight;
        *sum += member.weight * f64::from(*value);
    }
    let mut clusters = [Clusters::default(); 2];
    for (member, (runs, weight, sum)) in members.iter().zip(totals) {
        if runs > 0 {
            clusters[member.side].add(runs, weight, sum);
        }
    }
    clusters
}
