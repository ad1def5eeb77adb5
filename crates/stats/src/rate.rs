//! Estimates the share of runs that are bad, from weighted runs that arrive one at a time.

use foldhash::HashMap;

use crate::clusters::Clusters;
use crate::estimate::Estimate;

/// A total weight up to this size is only rounding error.
const NEGLIGIBLE_WEIGHT: f64 = 1e-9;

/// The share of runs that are bad. Its interval allows for the undecided runs being either good or
/// bad.
#[derive(Default)]
pub struct Rate {
    weights_by_unit: HashMap<u64, UnitWeights>,
    /// The totals of the runs that are units by themselves, in the order of [`Rate::extremes`]. No
    /// later run can join such a unit, so it is added at once and needs no entry in the map.
    single_run_extremes: [Clusters; 2],
}

impl Rate {
    /// Adds one run. `unit` is the result of [`Unit::of`](crate::Unit::of), and `is_bad` is `None`
    /// if the outcome could not be decided.
    pub fn add(&mut self, unit: Option<u64>, weight: f64, is_bad: Option<bool>) {
        match unit {
            Some(unit) => {
                let weights = self.weights_by_unit.entry(unit).or_default();
                weights.add_run(weight, is_bad);
            }
            None => {
                let mut weights = UnitWeights::default();
                weights.add_run(weight, is_bad);
                weights.add_to_extremes(&mut self.single_run_extremes);
            }
        }
    }

    /// Returns the totals twice: first with the undecided runs counted as good, and then with them
    /// counted as bad.
    pub fn extremes(&self) -> [Clusters; 2] {
        let mut extremes = self.single_run_extremes;
        for weights in self.weights_by_unit.values() {
            weights.add_to_extremes(&mut extremes);
        }
        extremes
    }

    /// The total weight, which is the number of runs that these runs represent.
    pub fn weight(&self) -> f64 {
        let [best_case, _] = self.extremes();
        best_case.weight
    }

    /// Returns the share of the decided runs that are bad, with a 95% interval that covers both
    /// extremes.
    pub fn estimate(&self) -> Estimate {
        let [best_case, worst_case] = self.extremes();
        let bad_weight = best_case.sum;
        let undecided_weight = worst_case.sum - bad_weight;
        let decided_weight = best_case.weight - undecided_weight;

        let value = if decided_weight > NEGLIGIBLE_WEIGHT {
            bad_weight / decided_weight
        } else {
            Estimate::UNKNOWN_SHARE.value
        };
        Estimate {
            value,
            low: best_case.share().low,
            high: worst_case.share().high,
        }
    }
}

/// The number of runs in one unit, and their weight by outcome.
#[derive(Default)]
struct UnitWeights {
    runs: u32,
    total: f64,
    bad: f64,
    undecided: f64,
}

impl UnitWeights {
    fn add_run(&mut self, weight: f64, is_bad: Option<bool>) {
        self.runs += 1;
        self.total += weight;
        match is_bad {
            Some(true) => self.bad += weight,
            Some(false) => {}
            None => self.undecided += weight,
        }
    }

    fn add_to_extremes(&self, extremes: &mut [Clusters; 2]) {
        let [best_case, worst_case] = extremes;
        best_case.add(self.runs, self.total, self.bad);
        worst_case.add(self.runs, self.total, self.bad + self.undecided);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::Z_95;
    use crate::tally::Tally;

    #[test]
    fn twenty_turns_of_one_conversation_count_once() {
        let mut rate = Rate::default();
        for conversation in 0..5 {
            for _turn in 0..20 {
                rate.add(Some(conversation), 1.0, Some(false));
            }
        }

        let five_independent_runs = Tally {
            bad: 0,
            good: 5,
            undecided: 0,
        };
        assert!(rate.estimate().high > five_independent_runs.risk(Z_95).high);
    }
}
