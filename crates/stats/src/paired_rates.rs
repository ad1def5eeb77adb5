//! Compares two rates that were both measured on each of the same runs.

use foldhash::HashMap;

use crate::clusters::Clusters;
use crate::estimate::Estimate;
use crate::tally::Tally;

/// Each run gives a share of bad trials before a change and another after it. The trials of a run
/// count as one observation, and so do the runs of a unit.
#[derive(Default)]
pub struct PairedRates {
    shared_units: HashMap<u64, Vec<RunTrials>>,
    single_runs: Vec<RunTrials>,
}

struct RunTrials {
    weight: f64,
    before: Tally,
    after: Tally,
}

/// What an undecided trial is counted as.
#[derive(Clone, Copy)]
enum Undecided {
    Good,
    Bad,
    LeftOut,
}

impl PairedRates {
    /// `unit` is the result of [`Unit::of`](crate::Unit::of).
    pub fn add(&mut self, unit: Option<u64>, weight: f64, before: Tally, after: Tally) {
        let runs = match unit {
            Some(unit) => self.shared_units.entry(unit).or_default(),
            None => &mut self.single_runs,
        };
        runs.push(RunTrials {
            weight,
            before,
            after,
        });
    }

    pub fn before(&self) -> Option<Estimate> {
        self.rate(|run| run.before)
    }

    pub fn after(&self) -> Option<Estimate> {
        self.rate(|run| run.after)
    }

    /// The rate after minus the rate before. Its interval allows for undecided trials going either
    /// way. Returns `None` if no run has a decided trial on both sides.
    pub fn difference(&self) -> Option<Estimate> {
        let differences = |after: Undecided, before: Undecided| {
            self.clusters(|run| Some(share(run.after, after)? - share(run.before, before)?))
        };
        let value = differences(Undecided::LeftOut, Undecided::LeftOut).mean()?;
        let lowest = differences(Undecided::Good, Undecided::Bad).mean_difference()?;
        let highest = differences(Undecided::Bad, Undecided::Good).mean_difference()?;
        Some(Estimate {
            value,
            low: lowest.low.min(value),
            high: highest.high.max(value),
        })
    }

    fn rate(&self, side: fn(&RunTrials) -> Tally) -> Option<Estimate> {
        let shares = |undecided| self.clusters(|run| share(side(run), undecided));
        Some(Estimate {
            value: shares(Undecided::LeftOut).mean()?,
            low: shares(Undecided::Good).share().low,
            high: shares(Undecided::Bad).share().high,
        })
    }

    fn clusters(&self, value_of: impl Fn(&RunTrials) -> Option<f64>) -> Clusters {
        let shared_units = self.shared_units.values().map(Vec::as_slice);
        let mut clusters = Clusters::default();
        for runs in shared_units.chain(self.single_runs.chunks(1)) {
            let mut count = 0;
            let mut weight = 0.0;
            let mut sum = 0.0;
            for run in runs {
                if let Some(value) = value_of(run) {
                    count += 1;
                    weight += run.weight;
                    sum += run.weight * value;
                }
            }
            if count > 0 {
                clusters.add(count, weight, sum);
            }
        }
        clusters
    }
}

fn share(tally: Tally, undecided: Undecided) -> Option<f64> {
    let (bad, total) = match undecided {
        Undecided::Good => (tally.bad, tally.total()),
        Undecided::Bad => (tally.bad + tally.undecided, tally.total()),
        Undecided::LeftOut => (tally.bad, tally.bad + tally.good),
    };
    (total > 0).then(|| f64::from(bad) / f64::from(total))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(runs: u64, unit_of: fn(u64) -> Option<u64>, after: Option<bool>) -> Estimate {
        let mut rates = PairedRates::default();
        for run in 0..runs {
            let before = Tally::from_iter([Some(false); 5]);
            let after = Tally::from_iter([Some(true), after, after, after, after]);
            rates.add(unit_of(run), 1.0, before, after);
        }
        rates.difference().unwrap()
    }

    #[test]
    fn forty_runs_show_a_difference_unless_they_are_two_sessions() {
        assert!(difference(40, |_| None, Some(true)).low > 0.8);
        assert!(difference(40, |run| Some(run % 2), Some(true)).low < 0.0);
    }

    #[test]
    fn runs_that_all_agree_still_leave_an_interval() {
        let estimate = difference(20, |_| None, Some(false));
        assert!(estimate.low < 0.1 && estimate.high > 0.3, "{estimate:?}");
    }

    #[test]
    fn undecided_trials_widen_the_interval_both_ways() {
        let estimate = difference(40, |_| None, None);
        assert!(estimate.low < 0.2 && estimate.high == 1.0, "{estimate:?}");
    }
}
