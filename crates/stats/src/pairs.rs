//! Estimates a difference of two chances from trials that may stop at any time.
//!
//! An ordinary interval is wrong more often than it claims if the trials stop as soon as it looks
//! good. The interval here is a confidence sequence, which covers the truth at all times at once.
//! To rule out that the difference is `d` or less, imagine betting a fixed share of one's money on
//! each pair beating `d`. If the difference were `d`, the bets would be fair, and the chance of
//! ever multiplying the money by 40 would be at most 1 in 40 (Ville's inequality).

use crate::estimate::Estimate;
use crate::tally::Tally;

/// The gain that rules a difference out. Each end of the interval is then wrong at most 2.5% of
/// the time.
const DECISIVE_GAIN: f64 = 40.0;
/// The money is split evenly among bettors who stake these shares. Bold ones win quickly on a large
/// difference, and careful ones win in the end on a small one.
const STAKES: [f64; 5] = [0.25, 0.5, 0.7, 0.85, 0.97];
const BISECTION_STEPS: usize = 16;

/// Independent trials of two arms, made in pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pairs {
    pub first: Tally,
    pub second: Tally,
    /// Each undecided trial counts here as if it had gone against the first arm.
    first_leads: Scores,
    /// Each undecided trial counts here as if it had gone against the second arm.
    second_leads: Scores,
}

/// In how many pairs only one arm was bad, both or neither were, and only the other arm was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Scores {
    wins: i32,
    ties: i32,
    losses: i32,
}

impl Pairs {
    /// Counts one pair. Each value says whether that arm's trial was bad, if it could be decided.
    pub fn add(&mut self, first: Option<bool>, second: Option<bool>) {
        self.first.add(first);
        self.second.add(second);
        self.first_leads.add(first, second);
        self.second_leads.add(second, first);
    }

    pub fn total(self) -> u32 {
        self.first.total()
    }

    /// The first arm's chance of a bad outcome minus the second's, with a 95% interval.
    pub fn difference(self) -> Estimate {
        // The value of a risk does not depend on the confidence level.
        let value = self.first.risk(1.0).value - self.second.risk(1.0).value;
        Estimate {
            value,
            low: self.first_leads.lower_bound().min(value),
            high: (-self.second_leads.lower_bound()).max(value),
        }
    }
}

impl Scores {
    fn add(&mut self, own: Option<bool>, other: Option<bool>) {
        match (own.unwrap_or(false), other.unwrap_or(true)) {
            (true, false) => self.wins += 1,
            (false, true) => self.losses += 1,
            _ => self.ties += 1,
        }
    }

    /// The largest difference that is ruled out as too small, or -1.
    fn lower_bound(self) -> f64 {
        let mut ruled_out = -1.0;
        let mut possible = 1.0;
        for _ in 0..BISECTION_STEPS {
            let middle = f64::midpoint(ruled_out, possible);
            if self.gain_against(middle) >= DECISIVE_GAIN {
                ruled_out = middle;
            } else {
                possible = middle;
            }
        }
        ruled_out
    }

    fn gain_against(self, difference: f64) -> f64 {
        let mut total = 0.0;
        for stake in STAKES {
            // A pair scores 1, 0 or -1, and the whole stake is lost at -1.
            let log_gain = |score: f64| (stake * (score - difference) / (1.0 + difference)).ln_1p();
            let log_total = f64::from(self.wins) * log_gain(1.0)
                + f64::from(self.ties) * log_gain(0.0)
                + f64::from(self.losses) * log_gain(-1.0);
            total += log_total.exp();
        }
        total / STAKES.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeated(first: Option<bool>, second: Option<bool>, times: u32) -> Pairs {
        let mut pairs = Pairs::default();
        for _ in 0..times {
            pairs.add(first, second);
        }
        pairs
    }

    #[test]
    fn seven_clear_pairs_show_a_difference_and_six_do_not() {
        assert!(repeated(Some(true), Some(false), 6).difference().low < 0.0);
        assert!(repeated(Some(true), Some(false), 7).difference().low > 0.0);
        assert!(repeated(Some(false), Some(true), 7).difference().high < 0.0);
    }

    #[test]
    fn undecided_trials_show_no_difference_and_rule_none_out() {
        let difference = repeated(Some(true), None, 100).difference();
        assert!(difference.low < 0.0);
        assert_eq!(difference.high, 1.0);
    }
}
