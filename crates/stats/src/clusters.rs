//! Estimates means and shares from weighted runs that are grouped into units.
//!
//! The runs of one unit, such as the turns of a conversation, are not independent. So the variance
//! is measured between units, and not between runs.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::estimate::{Estimate, Z_95};

/// A variance up to this size is only rounding error.
const NEGLIGIBLE_VARIANCE: f64 = 1e-15;
/// Past this many degrees of freedom, Student's t distribution hardly changes.
const MAX_DEGREES_OF_FREEDOM: f64 = 1e4;

/// Running totals over units. Each unit has a weight, and the weighted sum of its runs' values.
#[derive(Clone, Copy, Default)]
pub struct Clusters {
    units: f64,
    runs: f64,
    /// The total of the units' weights.
    pub(crate) weight: f64,
    /// The total of the units' weighted sums.
    pub(crate) sum: f64,
    squared_weights: f64,
    squared_sums: f64,
    /// The total of each unit's weight times its weighted sum.
    products: f64,
}

impl Clusters {
    /// Adds one unit. `weight` is the total weight of its runs, and `sum` is the total of each
    /// run's weight times its value.
    pub fn add(&mut self, runs: u32, weight: f64, sum: f64) {
        self.units += 1.0;
        self.runs += f64::from(runs);
        self.weight += weight;
        self.sum += sum;
        self.squared_weights += weight * weight;
        self.squared_sums += sum * sum;
        self.products += weight * sum;
    }

    /// The number of units.
    pub fn units(&self) -> u64 {
        self.units as u64
    }

    /// The weighted mean of the runs' values, or `None` if their total weight is zero.
    pub fn mean(&self) -> Option<f64> {
        if self.weight > 0.0 {
            Some(self.sum / self.weight)
        } else {
            None
        }
    }

    /// Treats the mean as a share, and returns it with a 95% interval.
    ///
    /// This is Wilson's interval on the effective sample size (Korn and Graubard, 1998).
    pub fn share(&self) -> Estimate {
        let Some(mean) = self.mean() else {
            return Estimate::UNKNOWN_SHARE;
        };
        let share = mean.clamp(0.0, 1.0);
        Estimate::wilson(share, self.effective_sample_size(share), Z_95)
    }

    /// Subtracts the other mean from this mean, and returns the result with Welch's 95% interval.
    /// Returns `None` unless each side has a mean and at least two units.
    pub fn minus(&self, other: &Self) -> Option<Estimate> {
        let own_variance = self.corrected_variance_of_mean()?;
        let other_variance = other.corrected_variance_of_mean()?;
        let value = self.mean()? - other.mean()?;
        let variance = own_variance + other_variance;

        let margin = if variance > 0.0 {
            // The Welch–Satterthwaite equation gives the degrees of freedom.
            let own_term = own_variance.powi(2) / (self.units - 1.0);
            let other_term = other_variance.powi(2) / (other.units - 1.0);
            let degrees_of_freedom = variance.powi(2) / (own_term + other_term);
            t_quantile_95(degrees_of_freedom) * variance.sqrt()
        } else {
            0.0
        };
        Some(Estimate {
            value,
            low: value - margin,
            high: value + margin,
        })
    }

    /// Treats each value as a difference of two shares, and returns the mean with a 95% interval.
    ///
    /// Units that all agree would give an interval of no width. So one average unit is added at each
    /// extreme, much as Agresti and Min (2005) do for matched pairs.
    pub(crate) fn mean_difference(&self) -> Option<Estimate> {
        let value = self.mean()?;
        let weight = self.weight / self.units;
        let mut padded = *self;
        padded.add(1, weight, weight);
        padded.add(1, weight, -weight);

        let centre = padded.mean()?;
        let deviation = padded.corrected_variance_of_mean()?.sqrt();
        let margin = t_quantile_95(padded.units - 1.0) * deviation;
        Some(Estimate {
            value,
            low: (centre - margin).max(-1.0),
            high: (centre + margin).min(1.0),
        })
    }

    /// The number of independent runs whose share would vary as much as this share does.
    fn effective_sample_size(&self, share: f64) -> f64 {
        let variance = self.variance_of_mean();
        let mut size = if variance > NEGLIGIBLE_VARIANCE {
            (share * (1.0 - share) / variance).min(self.runs)
        } else {
            // Every unit has the same share, so only the weights can say anything about the size.
            self.weight * self.weight / self.squared_weights
        };

        // If runs share units, the variance rests on fewer observations and is less certain.
        if self.units < self.runs {
            size *= (Z_95 / t_quantile_95(self.units - 1.0)).powi(2);
        }
        size
    }

    /// The mean is a ratio of two totals, so its variance is estimated by linearisation.
    fn variance_of_mean(&self) -> f64 {
        let mean = self.mean().unwrap_or(0.0);
        // This is the total over the units of `(sum - mean * weight)²`, multiplied out.
        let squared_residuals =
            self.squared_sums - 2.0 * mean * self.products + mean * mean * self.squared_weights;
        squared_residuals.max(0.0) / (self.weight * self.weight)
    }

    /// The variance with Bessel's correction, which needs at least two units.
    fn corrected_variance_of_mean(&self) -> Option<f64> {
        if self.units <= 1.0 {
            return None;
        }
        Some(self.variance_of_mean() * self.units / (self.units - 1.0))
    }
}

/// The quantile of Student's t distribution for a two-sided 95% interval.
fn t_quantile_95(degrees_of_freedom: f64) -> f64 {
    let degrees_of_freedom = degrees_of_freedom.clamp(1.0, MAX_DEGREES_OF_FREEDOM);
    match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
        Ok(distribution) => distribution.inverse_cdf(0.975),
        Err(_) => Z_95,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tally::Tally;

    /// Makes each value a run of weight 1, in a unit of its own.
    fn independent_runs(values: &[f64]) -> Clusters {
        let mut clusters = Clusters::default();
        for &value in values {
            clusters.add(1, 1.0, value);
        }
        clusters
    }

    #[test]
    fn a_difference_between_independent_runs_has_welchs_interval() {
        // The variances are 10 and 2.5, with five values each. That gives a standard error of
        // 1.5811, and 5.882 degrees of freedom.
        let larger = independent_runs(&[2.0, 4.0, 6.0, 8.0, 10.0]);
        let smaller = independent_runs(&[1.0, 2.0, 3.0, 4.0, 5.0]);

        let estimate = larger.minus(&smaller).unwrap();
        let hundredths =
            [estimate.value, estimate.low, estimate.high].map(|figure| (figure * 100.0).round());
        assert_eq!(hundredths, [300.0, -89.0, 689.0]);
    }

    #[test]
    fn a_share_of_independent_runs_has_wilsons_interval() {
        let share = independent_runs(&[1.0, 0.0, 0.0, 0.0]).share();
        let tally = Tally {
            bad: 1,
            good: 3,
            undecided: 0,
        };
        assert!((share.high - tally.risk(Z_95).high).abs() < 1e-9);
    }
}
