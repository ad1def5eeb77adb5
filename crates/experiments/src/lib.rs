//! What the command line and the server share about an experiment: how many calls it needs, what
//! those may cost, its report in words, and the measurements that are stored with the run.

pub mod budget;
mod estimate;
pub mod measurements;
pub mod report;
mod result;
pub mod setup;

pub use self::estimate::SendEstimate;
pub use self::result::ExperimentResult;
