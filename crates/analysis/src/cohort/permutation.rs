//! Wilcoxon's rank-sum test. Counts of calls are mostly zero and cohorts can be small, where its normal approximation
//! is too eager, so there the runs are really dealt out at random.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::index::sample;
use statrs::distribution::{ContinuousCDF, Normal};

use super::Histogram;

/// The normal approximation is used if the smaller cohort is expected to have this many runs off the commonest value.
const PLENTY: f64 = 200.0;
/// The dealing stops, and finds no difference, at this many deals that are as lopsided as the real cohorts.
const AS_LOPSIDED: f64 = 20.0;

pub(super) struct Test {
    /// Twice the rank of each value less that of the commonest, after how many runs have it or an earlier one here.
    scores: Vec<(usize, f64)>,
    runs: usize,
    /// The runs of the smaller cohort, and the sum of their scores.
    smaller: usize,
    observed: f64,
    expected: f64,
    deviation: f64,
}

impl Test {
    /// `None` where so few runs differ from the rest that even the most lopsided split of them would be no surprise.
    pub(super) fn new([a, b]: &[Histogram; 2]) -> Option<Self> {
        let (small, large) = if a.len() <= b.len() { (a, b) } else { (b, a) };
        let mut pooled: BTreeMap<_, u64> = large.buckets.clone();
        small.buckets.iter().for_each(|(bucket, count)| *pooled.entry(*bucket).or_default() += count);
        let mut below = 0;
        let rank = |(&bucket, &count): (&u64, &u64)| {
            below += count;
            (bucket, count, (2 * below - count) as f64)
        };
        let ranked: Vec<_> = pooled.iter().map(rank).collect();
        let &(commonest, _, base) = ranked.iter().max_by_key(|(_, count, _)| *count)?;
        let (mut scores, mut others, mut observed, mut sum, mut squares) = (Vec::new(), 0, 0.0, 0.0, 0.0);
        for (bucket, count, rank) in ranked.into_iter().filter(|it| it.0 != commonest) {
            let score = rank - base;
            others += count as usize;
            scores.push((others, score));
            observed += score * small.buckets.get(&bucket).map_or(0.0, |&it| it as f64);
            sum += score * count as f64;
            squares += score * score * count as f64;
        }
        let (n, all) = (small.len() as f64, below as f64);
        let variance = n * (all - n) / (all - 1.0) * (squares / all - (sum / all).powi(2));
        let (runs, smaller) = (below as usize, small.len() as usize);
        let test = Self { scores, runs, smaller, observed, expected: n * sum / all, deviation: variance.sqrt() };
        (n > 0.0 && (n / all).powf(others as f64) <= 0.01).then_some(test)
    }

    fn others(&self) -> usize {
        self.scores.last().map_or(0, |(others, _)| *others)
    }

    fn score(&self, run: usize) -> f64 {
        self.scores.get(self.scores.partition_point(|(until, _)| *until <= run)).map_or(0.0, |(_, score)| *score)
    }

    /// Draws the cohort's runs, or else the places of the runs that have a score: whichever are fewer.
    fn deal(&self, random: &mut SmallRng) -> f64 {
        if self.smaller <= self.others() {
            return sample(random, self.runs, self.smaller).iter().map(|run| self.score(run)).sum();
        }
        let places = sample(random, self.runs, self.others());
        places.iter().enumerate().filter(|&(_, place)| place < self.smaller).map(|(run, _)| self.score(run)).sum()
    }

    /// Whether cohorts that behave alike would be this far apart with a chance of `level` or less.
    pub(super) fn rejects(&self, level: f64) -> bool {
        let distance = (self.observed - self.expected).abs();
        if (self.others() * self.smaller) as f64 / self.runs as f64 >= PLENTY {
            return 2.0 * Normal::standard().sf(distance / self.deviation) <= level;
        }
        let mut random = SmallRng::seed_from_u64(0);
        // The real cohorts count as one of the deals, which makes the level exact.
        let deals = (1..(AS_LOPSIDED / level).ceil() as usize).map(|_| self.deal(&mut random));
        let lopsided = deals.filter(|sum| (sum - self.expected).abs() >= distance * (1.0 - 1e-9));
        lopsided.take(AS_LOPSIDED as usize).count() < AS_LOPSIDED as usize
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use untaken_model::RunId;

    use super::*;

    fn rejects(sides: [Vec<f64>; 2], level: f64) -> bool {
        let sides = sides.map(|values| {
            let mut histogram = Histogram::default();
            values.into_iter().for_each(|value| histogram.add(value, RunId::default()));
            histogram
        });
        Test::new(&sides).is_some_and(|test| test.rejects(level))
    }

    #[test]
    fn it_agrees_with_counting_every_split() {
        // Two of the 252 ways to split ten runs in half are this lopsided: a chance of 0.0079.
        let apart = || [vec![1.0, 2.0, 3.0, 4.0, 5.0], vec![6.0, 7.0, 8.0, 9.0, 10.0]];
        assert!(rejects(apart(), 0.016) && !rejects(apart(), 0.004));
    }

    #[test]
    fn sparse_skewed_and_unequal_cohorts_that_behave_alike_are_rejected_at_the_level() {
        let mut random = SmallRng::seed_from_u64(1);
        for (sizes, share) in [([10, 300], 0.05), ([25, 25], 0.4), ([500, 900], 0.9)] {
            let mut draw = |runs, scale: f64| -> Vec<f64> {
                let value = |_| f64::from(random.random_bool(share)) * (scale / random.random_range(0.01..1.0)).floor();
                (0..runs).map(value).collect()
            };
            let wrong = (0..400).filter(|_| rejects(sizes.map(|runs| draw(runs, 1.0)), 0.05)).count();
            assert!((6..=32).contains(&wrong), "{sizes:?}: {wrong} of 400");
        }
    }
}
