//! The rules that need more than one run. Each has one file.
//!
//! None of them reads stored runs. A run is reduced to a [`RunProfile`], and profiles add up to counters
//! of a bounded size, from which they can be subtracted again. So a verdict depends on the set of runs,
//! and not on the order in which they came.

mod earliest_times;
pub mod first_write;
mod history;
pub mod outlier;
mod profile;
pub mod repeated_write;
pub mod shift;

pub use self::history::WorkflowHistory;
pub use self::profile::RunProfile;
pub(crate) use self::shift::names_in;
