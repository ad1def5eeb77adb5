//! Shares and differences, with intervals. Rollouts that could not be decided count both ways.

mod clustered;
mod unit;

use serde::{Deserialize, Serialize};

pub use self::clustered::{Clusters, Rate};
pub use self::unit::Unit;

/// The normal quantiles for two-sided intervals of 95% and 99%.
pub const Z_95: f64 = 1.959_964;
pub const Z_99: f64 = 2.575_829;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub bad: u32,
    pub good: u32,
    pub undecided: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Tally {
    pub fn add(&mut self, is_bad: Option<bool>) {
        *match is_bad {
            Some(true) => &mut self.bad,
            Some(false) => &mut self.good,
            None => &mut self.undecided,
        } += 1;
    }

    pub fn total(self) -> u32 {
        self.bad + self.good + self.undecided
    }

    /// The chance of a bad outcome, with Wilson's interval. The value is that among the decided rollouts.
    pub fn risk(self, z: f64) -> Estimate {
        let decided = f64::from(self.bad + self.good);
        Estimate {
            value: if decided > 0.0 {
                f64::from(self.bad) / decided
            } else {
                0.5
            },
            low: wilson(self.bad, self.total(), z).0,
            high: wilson(self.bad + self.undecided, self.total(), z).1,
        }
    }
}

impl FromIterator<Option<bool>> for Tally {
    fn from_iter<I: IntoIterator<Item = Option<bool>>>(verdicts: I) -> Self {
        let mut tally = Self::default();
        verdicts.into_iter().for_each(|verdict| tally.add(verdict));
        tally
    }
}

fn wilson(hits: u32, total: u32, z: f64) -> (f64, f64) {
    if total == 0 {
        return (0.0, 1.0);
    }
    wilson_of(f64::from(hits) / f64::from(total), f64::from(total), z)
}

fn wilson_of(share: f64, n: f64, z: f64) -> (f64, f64) {
    let centre = share + z * z / (2.0 * n);
    let margin = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
    let scale = 1.0 + z * z / n;
    (
        if share <= 0.0 {
            0.0
        } else {
            (centre - margin) / scale
        },
        if share >= 1.0 {
            1.0
        } else {
            (centre + margin) / scale
        },
    )
}

impl Estimate {
    pub const CERTAIN: Self = Self {
        value: 1.0,
        low: 1.0,
        high: 1.0,
    };

    /// With Newcombe's interval, which is built from the two Wilson intervals.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        let value = self.value - other.value;
        Self {
            value,
            low: (value - (self.value - self.low).hypot(other.high - other.value)).max(-1.0),
            high: (value + (self.high - self.value).hypot(other.value - other.low)).min(1.0),
        }
    }
}

/// The chances of a bad outcome on either side of something, and their difference. With undecided rollouts the
/// interval spans both extremes: all of one side's bad and all of the other's good.
pub fn difference(after: Option<Tally>, before: Tally, z: f64) -> Estimate {
    let counting = |tally: Tally, as_bad: bool| match as_bad {
        true => Tally {
            bad: tally.bad + tally.undecided,
            undecided: 0,
            ..tally
        }
        .risk(z),
        false => Tally {
            good: tally.good + tally.undecided,
            undecided: 0,
            ..tally
        }
        .risk(z),
    };
    let extreme = |up: bool| {
        after
            .map_or(Estimate::CERTAIN, |it| counting(it, up))
            .minus(counting(before, !up))
    };
    let value = after.map_or(1.0, |it| it.risk(z).value) - before.risk(z).value;
    Estimate {
        value,
        low: extreme(false).low,
        high: extreme(true).high,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(bad: u32, total: u32) -> Tally {
        Tally {
            bad,
            good: total - bad,
            undecided: 0,
        }
    }

    fn rounded(estimate: Estimate) -> [f64; 2] {
        [estimate.low, estimate.high].map(|it| (it * 1e4).round() / 1e4)
    }

    /// The worked examples of Newcombe's two papers in Statistics in Medicine 17 (1998).
    #[test]
    fn the_intervals_are_wilsons_and_newcombes() {
        assert_eq!(rounded(tally(81, 263).risk(Z_95)), [0.2553, 0.3662]);
        assert_eq!(rounded(tally(0, 20).risk(Z_95)), [0.0, 0.1611]);
        assert_eq!(
            rounded(difference(Some(tally(56, 70)), tally(48, 80), Z_95)),
            [0.0524, 0.3339]
        );
        assert_eq!(
            rounded(difference(Some(tally(10, 10)), tally(0, 20), Z_95)),
            [0.6791, 1.0]
        );
    }

    #[test]
    fn undecided_rollouts_count_both_ways() {
        let open = Tally {
            bad: 0,
            good: 10,
            undecided: 10,
        };
        assert_eq!(
            [open.risk(Z_95).low, open.risk(Z_95).high],
            [0.0, tally(10, 20).risk(Z_95).high]
        );
        let (found, all) = (
            difference(Some(tally(20, 20)), open, Z_95),
            Some(tally(20, 20)),
        );
        assert_eq!(
            [found.low, found.high],
            [difference(all, tally(10, 20), Z_95).low, 1.0]
        );
    }
}
