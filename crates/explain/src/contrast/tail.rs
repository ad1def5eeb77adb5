//! Chernoff's bound on the upper tail of a sum over independent units.
//!
//! Each row adds its stake to the sum with a known chance. Nothing is assumed about the rows of one
//! unit. The bound takes the worst case, in which one random draw decides them all, so that the
//! unit's gains come together and its losses do too.

use foldhash::HashMap;

use crate::question::mix;

/// Any tilt gives a valid bound. The best one is looked for between these.
const TILTS: [f64; 2] = [1e-4, 1e2];
const SEARCH_STEPS: usize = 14;
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

#[derive(Default)]
pub(super) struct UnitSum {
    unit: u64,
    /// The rows of that unit so far.
    rows: Vec<Stake>,
    /// Units with the same stakes and chances are kept once.
    kinds: Vec<UnitKind>,
    kinds_by_hash: HashMap<u64, usize>,
}

struct Stake {
    amount: f64,
    chance: f64,
}

struct UnitKind {
    units: f64,
    /// What such a unit can add to the sum, the highest last.
    outcomes: Vec<Stake>,
}

impl UnitSum {
    /// The rows of one unit must be added together.
    pub(super) fn add(&mut self, unit: u64, amount: f64, chance: f64) {
        if unit != self.unit {
            self.end_unit();
            self.unit = unit;
        }
        self.rows.push(Stake { amount, chance });
    }

    fn end_unit(&mut self) {
        let mut hash = 0;
        for row in &self.rows {
            hash = mix(mix(hash ^ row.amount.to_bits()) ^ row.chance.to_bits());
        }
        let index = *self.kinds_by_hash.entry(hash).or_insert(self.kinds.len());
        if index == self.kinds.len() {
            self.kinds.push(UnitKind::new(&mut self.rows));
        }
        self.kinds[index].units += 1.0;
        self.rows.clear();
    }

    /// Minus the logarithm of a bound on the chance that the sum reaches `observed`.
    pub(super) fn evidence_for(mut self, observed: f64) -> f64 {
        self.end_unit();
        let evidence_at = |log_tilt: f64| {
            let tilt = log_tilt.exp();
            let cumulants = self.kinds.iter().map(|kind| kind.cumulant(tilt));
            tilt * observed - cumulants.sum::<f64>()
        };
        highest_value(evidence_at, TILTS.map(f64::ln))
    }
}

impl UnitKind {
    fn new(rows: &mut [Stake]) -> Self {
        // A loss is a certain loss that is won back with the opposite chance.
        let mut amount = 0.0;
        for row in rows.iter_mut().filter(|row| row.amount < 0.0) {
            amount += row.amount;
            row.amount = -row.amount;
            row.chance = 1.0 - row.chance;
        }

        // The draw wins every stake whose chance is above it.
        rows.sort_by(|left, right| right.chance.total_cmp(&left.chance));
        let mut outcomes = Vec::new();
        let mut rest = 1.0;
        for row in rows {
            if row.chance < rest {
                let chance = rest - row.chance;
                outcomes.push(Stake { amount, chance });
                rest = row.chance;
            }
            amount += row.amount;
        }
        outcomes.push(Stake {
            amount,
            chance: rest,
        });
        Self {
            units: 0.0,
            outcomes,
        }
    }

    /// The cumulant-generating function of these units' total.
    fn cumulant(&self, tilt: f64) -> f64 {
        let highest = self.outcomes.last().map_or(0.0, |outcome| outcome.amount);
        let mut mean = 0.0;
        for outcome in &self.outcomes {
            mean += outcome.chance * (tilt * (outcome.amount - highest)).exp();
        }
        self.units * (tilt * highest + mean.max(f64::MIN_POSITIVE).ln())
    }
}

/// A golden-section search on a function that has one peak.
fn highest_value(function: impl Fn(f64) -> f64, [mut outer, mut far]: [f64; 2]) -> f64 {
    let mut best = far + GOLDEN_RATIO * (outer - far);
    let mut best_value = function(best);
    for _ in 0..SEARCH_STEPS {
        let probe = outer + GOLDEN_RATIO * (far - outer);
        let value = function(probe);
        if value > best_value {
            outer = best;
            best = probe;
            best_value = value;
        } else {
            far = outer;
            outer = probe;
        }
    }
    best_value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_fair_coins_all_fall_heads_once_in_1024_times() {
        let mut sum = UnitSum::default();
        for unit in 0..10 {
            sum.add(unit, 1.0, 0.5);
        }
        assert!((sum.evidence_for(10.0).exp() - 1024.0).abs() < 1.0);
    }

    #[test]
    fn the_bound_on_a_binomial_tail_is_the_relative_entropy() {
        let mut sum = UnitSum::default();
        for unit in 0..1000 {
            sum.add(unit, 1.0, 0.01);
        }
        let entropy = 30.0 * 3.0_f64.ln() + 970.0 * (0.97_f64 / 0.99).ln();
        assert!((sum.evidence_for(30.0) - entropy).abs() < 0.01);
    }

    #[test]
    fn the_rows_of_one_unit_are_one_coin() {
        let mut sum = UnitSum::default();
        for _turn in 0..20 {
            sum.add(7, 1.0, 0.5);
        }
        assert!((sum.evidence_for(20.0).exp() - 2.0).abs() < 0.01);
    }
}
