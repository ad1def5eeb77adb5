//! Signals and findings. A signal is a stated rule that fires on a run, with no label and no model. A
//! finding gathers the signals that have one workflow, kind and subject.
//!
//! This crate is pure. The store keeps the signals and counts them.

mod finding;
mod signal;

pub use finding::{Finding, FindingId, FindingState, Rank, Trend};
pub use signal::{Signal, SignalKind, Subject};
