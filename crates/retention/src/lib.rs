//! The rules for what is kept of a run, and for how long.
//!
//! Nothing here does I/O or reads a clock. [`Planner`] decides what should happen to each stored
//! run, and the store carries the plan out.

pub mod aggregates;
pub mod cold_extract;
mod config;
mod pin;
mod plan;
pub mod sampling;
mod status;
mod thinning;

pub use self::config::{
    CheckpointConfig, PinRule, RetentionConfig, RetentionPeriods, RetentionSections,
};
pub use self::pin::Pin;
pub use self::plan::{
    Examples, Planner, RemovalReason, RunPlan, RunState, SamplingDecision, SegmentPlan,
    SegmentState,
};
pub use self::status::{
    PendingChanges, RecordCounts, RetentionReport, RetentionStatus, RevisionReport, TierUsage,
};
pub use self::thinning::remove_spans;
