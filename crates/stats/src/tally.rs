//! Estimates the chance of a bad outcome from independent trials, such as the rollouts of a replay.

use serde::Serialize;

use crate::estimate::Estimate;

/// The number of trials that had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub bad: u32,
    pub good: u32,
    pub undecided: u32,
}

impl Tally {
    /// Counts one trial. `is_bad` is `None` if its outcome could not be decided.
    pub fn add(&mut self, is_bad: Option<bool>) {
        match is_bad {
            Some(true) => self.bad += 1,
            Some(false) => self.good += 1,
            None => self.undecided += 1,
        }
    }

    pub fn total(self) -> u32 {
        self.bad + self.good + self.undecided
    }

    /// Returns the chance of a bad outcome, with Wilson's interval at the confidence level of `z`.
    ///
    /// The value is the share of the decided trials that were bad. The lower end counts the
    /// undecided trials as good, and the upper end counts them as bad.
    pub fn risk(self, z: f64) -> Estimate {
        if self.total() == 0 {
            return Estimate::UNKNOWN_SHARE;
        }

        let decided = self.bad + self.good;
        let value = if decided > 0 {
            f64::from(self.bad) / f64::from(decided)
        } else {
            Estimate::UNKNOWN_SHARE.value
        };

        let total = f64::from(self.total());
        let lowest_share = f64::from(self.bad) / total;
        let highest_share = f64::from(self.bad + self.undecided) / total;
        Estimate {
            value,
            low: Estimate::wilson(lowest_share, total, z).low,
            high: Estimate::wilson(highest_share, total, z).high,
        }
    }

    fn with_undecided_as_good(self) -> Self {
        Self {
            bad: self.bad,
            good: self.good + self.undecided,
            undecided: 0,
        }
    }

    fn with_undecided_as_bad(self) -> Self {
        Self {
            bad: self.bad + self.undecided,
            good: self.good,
            undecided: 0,
        }
    }
}

/// Each item is passed to [`Tally::add`].
impl FromIterator<Option<bool>> for Tally {
    fn from_iter<I: IntoIterator<Item = Option<bool>>>(outcomes: I) -> Self {
        let mut tally = Self::default();
        for is_bad in outcomes {
            tally.add(is_bad);
        }
        tally
    }
}

/// Returns the chance of a bad outcome `after` a step or an intervention, minus the chance `before`
/// it. If `after` is `None`, the outcome afterwards is known to be bad.
///
/// The interval covers both extremes, in which all undecided trials on one side were bad and all of
/// those on the other side were good.
pub fn difference(after: Option<Tally>, before: Tally, z: f64) -> Estimate {
    let risk_after = |tally: Option<Tally>| match tally {
        Some(tally) => tally.risk(z),
        None => Estimate::CERTAIN,
    };
    let lowest_after = risk_after(after.map(Tally::with_undecided_as_good));
    let highest_after = risk_after(after.map(Tally::with_undecided_as_bad));
    let lowest_before = before.with_undecided_as_good().risk(z);
    let highest_before = before.with_undecided_as_bad().risk(z);

    Estimate {
        value: risk_after(after).value - before.risk(z).value,
        low: lowest_after.minus(highest_before).low,
        high: highest_after.minus(lowest_before).high,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::Z_95;

    const HALF_UNDECIDED: Tally = Tally {
        bad: 0,
        good: 10,
        undecided: 10,
    };

    fn bad_out_of(bad: u32, total: u32) -> Tally {
        Tally {
            bad,
            good: total - bad,
            undecided: 0,
        }
    }

    /// Compares the ends of the interval to four decimal places.
    #[track_caller]
    fn check_interval(estimate: Estimate, expected: [f64; 2]) {
        let rounded = [estimate.low, estimate.high].map(|end| (end * 1e4).round() / 1e4);
        assert_eq!(rounded, expected);
    }

    // The next two tests use the worked examples in Newcombe's two papers in Statistics in
    // Medicine 17 (1998).

    #[test]
    fn a_risk_has_wilsons_interval() {
        check_interval(bad_out_of(81, 263).risk(Z_95), [0.2553, 0.3662]);
        check_interval(bad_out_of(0, 20).risk(Z_95), [0.0, 0.1611]);
    }

    #[test]
    fn a_difference_has_newcombes_interval() {
        check_interval(
            difference(Some(bad_out_of(56, 70)), bad_out_of(48, 80), Z_95),
            [0.0524, 0.3339],
        );
        check_interval(
            difference(Some(bad_out_of(10, 10)), bad_out_of(0, 20), Z_95),
            [0.6791, 1.0],
        );
    }

    #[test]
    fn with_no_decided_trial_a_value_is_null_in_json_and_reads_back() {
        let undecided = Tally::from_iter([None, None]);
        for estimate in [
            Tally::default().risk(Z_95),
            undecided.risk(Z_95),
            difference(Some(undecided), bad_out_of(1, 2), Z_95),
            difference(None, Tally::default(), Z_95),
            crate::Rate::default().estimate(),
        ] {
            let json = serde_json::to_value(estimate).unwrap();
            assert!(json["value"].is_null(), "{json}");
            assert!(json["low"].is_number() && json["high"].is_number());
            let read: Estimate = serde_json::from_value(json).unwrap();
            assert_eq!(read.measured_value(), None);
        }
    }

    #[test]
    fn undecided_trials_count_both_ways_in_a_risk() {
        let risk = HALF_UNDECIDED.risk(Z_95);
        assert_eq!(risk.low, 0.0);
        assert_eq!(risk.high, bad_out_of(10, 20).risk(Z_95).high);
    }

    #[test]
    fn undecided_trials_count_both_ways_in_a_difference() {
        let all_bad = Some(bad_out_of(20, 20));
        let estimate = difference(all_bad, HALF_UNDECIDED, Z_95);
        let if_undecided_were_bad = difference(all_bad, bad_out_of(10, 20), Z_95);
        assert_eq!(estimate.low, if_undecided_were_bad.low);
        assert_eq!(estimate.high, 1.0);
    }
}
