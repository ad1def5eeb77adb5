//! A histogram of durations. Its buckets are fixed, so histograms add and subtract exactly.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// With eight buckets to each doubling, a bucket's middle is within 4.5% of any value in it.
const BUCKETS_PER_DOUBLING: f64 = 8.0;
const SHORTEST_MS: f64 = 0.001;

/// The count in each bucket. Bucket `n` holds the durations nearest to `2^(n/8)` milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<i64, i64>);

impl Histogram {
    /// Counts a duration `times` times. A negative `times` takes it out again.
    pub(super) fn record(&mut self, milliseconds: Option<f64>, times: i64) {
        if let Some(milliseconds) = milliseconds {
            let bucket = (milliseconds.max(SHORTEST_MS).log2() * BUCKETS_PER_DOUBLING).round();
            self.add_to_bucket(bucket as i64, times);
        }
    }

    pub(super) fn add_times(&mut self, other: &Self, times: i64) {
        for (&bucket, &count) in &other.0 {
            self.add_to_bucket(bucket, count * times);
        }
    }

    fn add_to_bucket(&mut self, bucket: i64, amount: i64) {
        let count = self.0.entry(bucket).or_default();
        *count = count.saturating_add(amount);
        if *count == 0 {
            self.0.remove(&bucket);
        }
    }

    /// The form that a SQL column holds: a bucket, its count, the next bucket, its count, and so on.
    pub fn to_column(&self) -> Vec<i64> {
        self.0
            .iter()
            .flat_map(|(&bucket, &count)| [bucket, count])
            .collect()
    }

    /// Adds a histogram that is in the form of [`Histogram::to_column`].
    pub fn add_column(&mut self, column: &[i64]) {
        let (pairs, _) = column.as_chunks();
        for &[bucket, count] in pairs {
            self.add_to_bucket(bucket, count);
        }
    }

    /// The smallest duration that this share of the durations do not exceed. `None` if it is empty.
    pub fn percentile(&self, share: f64) -> Option<f64> {
        let total: f64 = self.0.values().map(|&count| count as f64).sum();
        let mut remaining = (share * total).max(1.0);
        for (&bucket, &count) in &self.0 {
            remaining -= count as f64;
            if remaining <= 1e-9 {
                let milliseconds = (bucket as f64 / BUCKETS_PER_DOUBLING).exp2();
                return Some((milliseconds * 1e4).round() / 1e4);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_one_to_ten_thousand(histogram: &mut Histogram, times: i64) {
        for milliseconds in 1..=10_000 {
            histogram.record(Some(milliseconds.into()), times);
        }
    }

    #[test]
    fn a_percentile_is_within_five_percent() {
        let mut histogram = Histogram::default();
        record_one_to_ten_thousand(&mut histogram, 1);
        for share in [0.001, 0.5, 0.95, 0.99, 1.0] {
            let ratio = histogram.percentile(share).unwrap() / (share * 10_000.0);
            assert!((ratio - 1.0).abs() < 0.05, "{share}");
        }
    }

    #[test]
    fn subtracting_every_duration_leaves_it_empty() {
        let mut histogram = Histogram::default();
        record_one_to_ten_thousand(&mut histogram, 1);
        record_one_to_ten_thousand(&mut histogram, -1);
        assert_eq!(histogram.percentile(0.5), None);
        assert_eq!(histogram, Histogram::default());
    }
}
