//! When a run began, and the day on which it is counted.

use serde::{Deserialize, Serialize};
use untaken_model::{Run, Time};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// A day in UTC, counted from the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Day(pub i64);

impl Day {
    /// How many days a finding's daily counts cover.
    pub const SHOWN: usize = 14;

    pub fn of(time: Time) -> Self {
        Self(time.0.div_euclid(NANOS_PER_DAY))
    }

    pub fn start(self) -> Time {
        Time(self.0.saturating_mul(NANOS_PER_DAY))
    }

    /// The first day of the daily counts that end with this one.
    pub fn first_shown(self) -> Self {
        Self(self.0 + 1 - Self::SHOWN as i64)
    }
}

/// The run's arrival stands in for a start that it lacks, or that is too far ahead to be believed.
pub fn began_at(run: &Run, arrived_at: Time) -> Time {
    match run.overview.started_at {
        Some(started_at) if started_at <= arrived_at.latest_credible() => started_at,
        _ => arrived_at,
    }
}
