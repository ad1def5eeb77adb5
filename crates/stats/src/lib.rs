//! Estimates shares, means and their differences, each with a confidence interval.
//!
//! [`Tally`] is for independent trials, such as the rollouts of a replay. [`Clusters`] and [`Rate`]
//! are for stored runs, which have sampling weights and may not be independent of each other. [`Pairs`] is
//! for trials that stop when their result is clear.
//!
//! Some outcomes cannot be decided. An interval allows for all of those being good, and for all of
//! them being bad.

mod clusters;
mod estimate;
mod exact;
mod paired_rates;
mod pairs;
mod rate;
mod sample;
mod tally;
mod unit;

pub use self::clusters::Clusters;
pub use self::estimate::{Estimate, Z_95, Z_99};
pub use self::exact::chance_of_lead;
pub use self::paired_rates::PairedRates;
pub use self::pairs::Pairs;
pub use self::rate::Rate;
pub use self::sample::{RunSample, RunSampler, SampledRun};
pub use self::tally::{Tally, difference};
pub use self::unit::Unit;
