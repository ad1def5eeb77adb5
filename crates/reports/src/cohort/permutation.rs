//! A permutation test of whether one measure differs between the cohorts.
//!
//! The statistic is the sum of the scores of the blocks in cohort B. (Blocks, strata and scores are
//! explained in [`super::strata`].) The test shuffles the blocks between the cohorts many times. If
//! a shuffle seldom gives a sum as far from zero as the real one, the difference is significant.

use rand::rngs::SmallRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal};

use super::strata::Stratum;

/// The test stops and finds no difference once this many shuffles are as extreme as the real data.
const EXTREME_SHUFFLES_TO_STOP: usize = 20;
/// With more blocks than this, shuffling is approximated to save time.
const MAX_EXACT_BLOCKS: usize = 400;
/// The number of blocks with the largest scores that the approximation still assigns one by one.
const LARGEST_BLOCKS: usize = 100;

/// These two tolerances make a shuffle that equals the real data count despite rounding errors.
const RELATIVE_TOLERANCE: f64 = 1e-9;
const ABSOLUTE_TOLERANCE: f64 = 1e-6;
/// The normal quantile of zero is infinite, so random probabilities start here.
const MIN_PROBABILITY: f64 = 1e-12;

pub(super) struct PermutationTest {
    observed_sum: f64,
    shuffler: Shuffler,
}

enum Shuffler {
    /// In each stratum, picks as many blocks for cohort B as it really has.
    Exact(Vec<Stratum>),
    /// Assigns each of the largest blocks by itself, and draws the sum of all other blocks from a
    /// normal distribution.
    Approximate {
        largest_blocks: Vec<IndependentBlock>,
        remainder_std_dev: f64,
    },
}

/// A block that is assigned to a cohort regardless of where the other blocks go.
#[derive(Clone, Copy)]
struct IndependentBlock {
    score: f64,
    probability_of_b: f64,
}

impl PermutationTest {
    pub(super) fn new(strata: Vec<Stratum>) -> Self {
        let observed_sum = strata.iter().map(|stratum| stratum.observed_sum).sum();
        let block_count: usize = strata.iter().map(|stratum| stratum.scores.len()).sum();
        let shuffler = if block_count <= MAX_EXACT_BLOCKS {
            Shuffler::Exact(strata)
        } else {
            Shuffler::approximate(&strata)
        };
        Self {
            observed_sum,
            shuffler,
        }
    }

    /// True if cohorts that behave alike would differ this much with a probability of at most
    /// `level`. The seed is fixed, so the same data always gives the same answer.
    pub(super) fn is_significant(&self, level: f64) -> bool {
        let mut rng = SmallRng::seed_from_u64(0);
        let threshold = self.observed_sum.abs() * (1.0 - RELATIVE_TOLERANCE) - ABSOLUTE_TOLERANCE;
        let arrangements = (EXTREME_SHUFFLES_TO_STOP as f64 / level).ceil() as usize;

        let mut extreme_shuffles = 0;
        // The real data counts as the first arrangement, which makes the level exact.
        for _ in 1..arrangements {
            let shuffled_sum = self.shuffler.shuffle(&mut rng);
            if shuffled_sum.abs() >= threshold {
                extreme_shuffles += 1;
                if extreme_shuffles == EXTREME_SHUFFLES_TO_STOP {
                    return false;
                }
            }
        }
        true
    }
}

impl Shuffler {
    fn approximate(strata: &[Stratum]) -> Self {
        let mut blocks = Vec::new();
        for stratum in strata {
            let size = stratum.scores.len() as f64;
            let probability_of_b = stratum.blocks_in_b as f64 / size;
            // Assigning each block by itself gives less variance than picking a fixed number of
            // blocks. This factor makes up the difference.
            let scale = (size / (size - 1.0)).sqrt();
            for score in &stratum.scores {
                blocks.push(IndependentBlock {
                    score: score * scale,
                    probability_of_b,
                });
            }
        }

        blocks.select_nth_unstable_by(LARGEST_BLOCKS, |left, right| {
            right.score.abs().total_cmp(&left.score.abs())
        });
        let remainder_variance: f64 = blocks[LARGEST_BLOCKS..]
            .iter()
            .map(IndependentBlock::variance)
            .sum();
        blocks.truncate(LARGEST_BLOCKS);
        blocks.shrink_to_fit();
        Self::Approximate {
            largest_blocks: blocks,
            remainder_std_dev: remainder_variance.sqrt(),
        }
    }

    /// Shuffles once, and returns the sum of the scores that land in cohort B.
    fn shuffle(&self, rng: &mut SmallRng) -> f64 {
        let mut sum = 0.0;
        match self {
            Self::Exact(strata) => {
                for stratum in strata {
                    let in_b = sample(rng, stratum.scores.len(), stratum.blocks_in_b);
                    sum += in_b.iter().map(|block| stratum.scores[block]).sum::<f64>();
                }
            }
            Self::Approximate {
                largest_blocks,
                remainder_std_dev,
            } => {
                for block in largest_blocks {
                    let is_in_b = rng.random_bool(block.probability_of_b);
                    // Subtracting the probability keeps the expected sum at zero.
                    sum += block.score * (f64::from(is_in_b) - block.probability_of_b);
                }
                let probability = rng.random_range(MIN_PROBABILITY..1.0);
                sum += remainder_std_dev * Normal::standard().inverse_cdf(probability);
            }
        }
        sum
    }
}

impl IndependentBlock {
    fn variance(&self) -> f64 {
        self.probability_of_b * (1.0 - self.probability_of_b) * self.score * self.score
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cohort::sample::{COHORT_A, COHORT_B, Member};
    use crate::cohort::strata::ShuffleDesign;

    /// Tests two cohorts of independent, unweighted runs that have these values.
    fn differ_significantly(a: &[f64], b: &[f64], level: f64) -> bool {
        let mut members = Vec::new();
        let mut column = Vec::new();
        for (cohort, values) in [(COHORT_A, a), (COHORT_B, b)] {
            for &value in values {
                members.push(Member {
                    cohort,
                    unit: None,
                    session: None,
                    weight: 1.0,
                    sampling_draw: None,
                });
                column.push(Some(value as f32));
            }
        }
        match ShuffleDesign::new(&members).stratify(&column) {
            Some(strata) => PermutationTest::new(strata).is_significant(level),
            None => false,
        }
    }

    /// Draws values that are either zero or a whole number from a long-tailed distribution.
    fn draw_skewed_values(rng: &mut SmallRng, count: usize, nonzero_share: f64) -> Vec<f64> {
        let mut values = Vec::new();
        for _ in 0..count {
            let is_nonzero = rng.random_bool(nonzero_share);
            let divisor: f64 = rng.random_range(0.01..1.0);
            let value = if is_nonzero { 1.0 / divisor } else { 0.0 };
            values.push(value.floor());
        }
        values
    }

    #[test]
    fn agrees_with_the_exact_probability() {
        // Two of the 252 ways to split ten runs in half are this extreme: a probability of 0.0079.
        let a = [1.0, 2.0, 3.0, 4.0, 5.0];
        let b = [6.0, 7.0, 8.0, 9.0, 10.0];
        assert!(differ_significantly(&a, &b, 0.016));
        assert!(!differ_significantly(&a, &b, 0.004));
    }

    #[test]
    fn false_positives_match_the_level_for_sparse_skewed_and_unequal_cohorts() {
        let mut rng = SmallRng::seed_from_u64(1);
        for (size_a, size_b, nonzero_share) in [(10, 300, 0.05), (25, 25, 0.4), (500, 900, 0.9)] {
            let mut false_positives = 0;
            for _ in 0..400 {
                let a = draw_skewed_values(&mut rng, size_a, nonzero_share);
                let b = draw_skewed_values(&mut rng, size_b, nonzero_share);
                if differ_significantly(&a, &b, 0.05) {
                    false_positives += 1;
                }
            }
            assert!(
                (6..=32).contains(&false_positives),
                "{size_a} and {size_b} runs: {false_positives} of 400"
            );
        }
    }
}
