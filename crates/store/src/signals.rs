//! Keeps each run's signals, and the findings that they make up, in step with the run index.
//!
//! Whatever gives a run new rows reads them with a [`SignalReader`], which is pure and can run on any
//! thread. It gathers the results in a [`SignalDelta`], and applies that in the transaction that lists
//! the rows. Whatever takes runs out of the run index calls [`remove_runs`].

mod delta;
mod extremes;
mod reader;
mod repeated_writes;
mod shift_runs;
mod watched;
mod workflow_delta;
mod writer;

pub(crate) use self::delta::{SignalDelta, remove_runs};
pub(crate) use self::reader::{RunRows, RunSignals, SignalReader};
pub(crate) use self::shift_runs::ShiftRuns;
pub(crate) use self::watched::{Violations, WatchDelta, WatchedRun, replace_look_back_violations};
pub(crate) use self::writer::SignalWriter;
