//! One measure of one cohort, in a space that does not grow with the number of runs.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};
use untaken_model::RunId;

use super::Side;
use crate::stats::Estimate;

/// The low bits of a float that a bucket leaves out. Whole numbers up to 512 stay exact, and the rest within 0.4%.
const BLURRED: u32 = 44;

#[derive(Default)]
pub(super) struct Histogram {
    /// The bits of a float that is not negative sort as it does.
    pub(super) buckets: BTreeMap<u64, u64>,
    sum: f64,
    sum_of_squares: f64,
    highest: Option<(f64, RunId)>,
}

impl Histogram {
    pub(super) fn add(&mut self, value: f64, run: RunId) {
        *self.buckets.entry(value.max(0.0).to_bits() >> BLURRED).or_default() += 1;
        self.sum += value;
        self.sum_of_squares += value * value;
        if value > 0.0 && self.highest.is_none_or(|highest| (value, run) > highest) {
            self.highest = Some((value, run));
        }
    }

    pub(super) fn fill_with_zeros(&mut self, runs: u64) {
        let zeros = runs - self.len();
        self.buckets.extend((zeros > 0).then_some((0, zeros)));
    }

    pub(super) fn len(&self) -> u64 {
        self.buckets.values().sum()
    }

    pub(super) fn sum(&self) -> f64 {
        self.sum
    }

    fn nth(&self, mut before: u64) -> Option<f64> {
        let holds = |(_, count): &(&u64, &u64)| before.checked_sub(**count).map(|left| before = left).is_none();
        self.buckets.iter().find(holds).map(|(bucket, _)| f64::from_bits(bucket << BLURRED))
    }

    pub(super) fn side(&self) -> Side {
        let runs = self.len();
        let middles = self.nth(runs.saturating_sub(1) / 2).zip(self.nth(runs / 2));
        Side {
            runs,
            sum: self.sum,
            mean: (runs > 0).then(|| self.sum / runs as f64),
            median: middles.map(|(low, high)| low.midpoint(high)),
            example: self.highest.map(|(_, run)| run),
        }
    }

    /// With Welch's interval.
    pub(super) fn mean_minus(&self, other: &Self) -> Option<Estimate> {
        let moments = |it: &Self| {
            let (n, mean) = (it.len() as f64, it.sum / it.len() as f64);
            (n > 1.0).then(|| (mean, (it.sum_of_squares / n - mean * mean).max(0.0) / (n - 1.0), n - 1.0))
        };
        let ((mean, spread, freedom), (other_mean, other_spread, other_freedom)) = moments(self).zip(moments(other))?;
        let (value, variance) = (mean - other_mean, spread + other_spread);
        let freedom = variance.powi(2) / (spread.powi(2) / freedom + other_spread.powi(2) / other_freedom);
        let margin = StudentsT::new(0.0, 1.0, freedom.min(1e4)).map_or(0.0, |t| t.inverse_cdf(0.975) * variance.sqrt());
        Some(Estimate { value, low: value - margin, high: value + margin })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_welchs() {
        let of = |values: &[f64]| {
            let mut histogram = Histogram::default();
            values.iter().for_each(|&value| histogram.add(value, RunId::default()));
            histogram
        };
        // Variances of 2.5 and 10 in five values each: a standard error of 1.5811, and 5.882 degrees of freedom.
        let (a, b) = (of(&[1.0, 2.0, 3.0, 4.0, 5.0]), of(&[2.0, 4.0, 6.0, 8.0, 10.0]));
        let found = b.mean_minus(&a).unwrap();
        assert_eq!([found.value, found.low, found.high].map(|it| (it * 100.0).round()), [300.0, -89.0, 689.0]);
        assert_eq!((a.side().median, of(&[1.0, 4.0]).side().median), (Some(3.0), Some(2.5)));
    }
}
