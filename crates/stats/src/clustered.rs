//! Means and shares of weighted runs that come in units, with the variance between the units.

use foldhash::HashMap;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Estimate, Z_95, wilson_of};

/// Sums over units. Each has a weight, and the weighted sum of its values.
#[derive(Clone, Copy, Default)]
pub struct Clusters {
    units: f64,
    runs: f64,
    weight: f64,
    sum: f64,
    squared_weights: f64,
    squared_sums: f64,
    products: f64,
}

fn t_95(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom.clamp(1.0, 1e4)).map_or(Z_95, |t| t.inverse_cdf(0.975))
}

impl Clusters {
    pub fn add(&mut self, runs: u32, weight: f64, sum: f64) {
        self.units += 1.0;
        self.runs += f64::from(runs);
        self.weight += weight;
        self.sum += sum;
        self.squared_weights += weight * weight;
        self.squared_sums += sum * sum;
        self.products += weight * sum;
    }

    pub fn units(&self) -> u64 {
        self.units as u64
    }

    pub fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }

    /// Of the mean, by linearisation.
    fn variance(&self) -> f64 {
        let mean = self.mean().unwrap_or(0.0);
        let residuals =
            self.squared_sums - 2.0 * mean * self.products + mean * mean * self.squared_weights;
        residuals.max(0.0) / (self.weight * self.weight)
    }

    /// Wilson's interval, on as many independent runs as would vary this much (Korn and Graubard, 1998).
    pub fn share(&self) -> Estimate {
        let Some(value) = self.mean().map(|mean| mean.clamp(0.0, 1.0)) else {
            return Estimate {
                value: 0.5,
                low: 0.0,
                high: 1.0,
            };
        };
        let by_weights = self.weight * self.weight / self.squared_weights;
        let variance = self.variance();
        let mut size = if variance > 1e-15 {
            (value * (1.0 - value) / variance).min(self.runs)
        } else {
            by_weights
        };
        if self.units < self.runs {
            size *= (Z_95 / t_95(self.units - 1.0)).powi(2);
        }
        let (low, high) = wilson_of(value, size, Z_95);
        Estimate { value, low, high }
    }

    /// This mean less the other, with Welch's interval.
    pub fn minus(&self, other: &Self) -> Option<Estimate> {
        let spread = |side: &Self| {
            (side.units > 1.0).then(|| side.variance() * side.units / (side.units - 1.0))
        };
        let (own, others) = spread(self).zip(spread(other))?;
        let value = self.mean()? - other.mean()?;
        let variance = own + others;
        let freedom = variance.powi(2)
            / (own.powi(2) / (self.units - 1.0) + others.powi(2) / (other.units - 1.0));
        let margin = if variance > 0.0 {
            t_95(freedom) * variance.sqrt()
        } else {
            0.0
        };
        Some(Estimate {
            value,
            low: value - margin,
            high: value + margin,
        })
    }
}

/// The weights of one unit's runs.
#[derive(Clone, Copy, Default)]
struct Weights {
    runs: u32,
    all: f64,
    bad: f64,
    undecided: f64,
}

/// The share of runs that are bad. Those that could not be decided count both ways.
#[derive(Default)]
pub struct Rate {
    by_unit: HashMap<u64, Weights>,
    /// Of the runs that are units by themselves: with the undecided ones as good, and as bad.
    lone: [Clusters; 2],
}

impl Rate {
    pub fn add(&mut self, unit: Option<u64>, weight: f64, is_bad: Option<bool>) {
        let mut lone = Weights::default();
        let weights = unit.map_or(&mut lone, |unit| self.by_unit.entry(unit).or_default());
        weights.runs += 1;
        weights.all += weight;
        match is_bad {
            Some(true) => weights.bad += weight,
            Some(false) => {}
            None => weights.undecided += weight,
        }
        if unit.is_none() {
            lone.add_to(&mut self.lone);
        }
    }

    /// With the undecided runs as good, and as bad.
    pub fn extremes(&self) -> [Clusters; 2] {
        let mut extremes = self.lone;
        self.by_unit
            .values()
            .for_each(|weights| weights.add_to(&mut extremes));
        extremes
    }

    /// How many runs these stand for.
    pub fn weight(&self) -> f64 {
        self.extremes()[0].weight
    }

    /// The value is the share among the decided runs.
    pub fn estimate(&self) -> Estimate {
        let [least, most] = self.extremes();
        let decided = least.weight - (most.sum - least.sum);
        let value = if decided > 1e-9 {
            least.sum / decided
        } else {
            0.5
        };
        Estimate {
            value,
            low: least.share().low,
            high: most.share().high,
        }
    }
}

impl Weights {
    fn add_to(self, [least, most]: &mut [Clusters; 2]) {
        least.add(self.runs, self.all, self.bad);
        most.add(self.runs, self.all, self.bad + self.undecided);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tally;

    #[test]
    fn lone_runs_get_welchs_and_wilsons_intervals() {
        let of = |values: &[f64]| {
            let mut clusters = Clusters::default();
            values.iter().for_each(|&value| clusters.add(1, 1.0, value));
            clusters
        };
        // Variances of 2.5 and 10 in five values each: a standard error of 1.5811, and 5.882 degrees of freedom.
        let found = of(&[2.0, 4.0, 6.0, 8.0, 10.0])
            .minus(&of(&[1.0, 2.0, 3.0, 4.0, 5.0]))
            .unwrap();
        assert_eq!(
            [found.value, found.low, found.high].map(|it| (it * 100.0).round()),
            [300.0, -89.0, 689.0]
        );
        let share = of(&[1.0, 0.0, 0.0, 0.0]).share();
        assert!(
            (share.high
                - Tally {
                    bad: 1,
                    good: 3,
                    undecided: 0
                }
                .risk(Z_95)
                .high)
                .abs()
                < 1e-9
        );
    }

    #[test]
    fn twenty_turns_of_one_conversation_count_once() {
        let mut rate = Rate::default();
        (0..100).for_each(|turn| rate.add(Some(turn / 20), 1.0, Some(false)));
        assert!(
            rate.estimate().high
                > Tally {
                    bad: 0,
                    good: 5,
                    undecided: 0
                }
                .risk(Z_95)
                .high
        );
    }
}
