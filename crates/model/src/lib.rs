//! What Untaken knows about a run. Every text in these types is a summary, a name or an authored line: none is raw.

mod action;
mod canonical;
mod completeness;
mod decision;
mod experiment;
mod gap;
mod id;
mod index;
mod kept;
mod note;
mod period;
mod public_tables;
mod run;
pub mod table;
mod time;

pub use action::*;
pub use canonical::canonical;
pub use completeness::{Completeness, tops};
pub use decision::*;
pub use experiment::*;
pub use gap::*;
pub use id::*;
pub use index::Index;
pub use kept::*;
pub use note::*;
pub use period::Period;
pub use public_tables::{STREAMED, public_tables};
pub use run::*;
pub use time::Time;
pub use untaken_vocabulary::{
    ApprovalStatus, Author, ClosedSet, CommitmentKind, Comparison, DecisionKind, Effect,
    ErrorClass, Evidence, Picker, PolicyMode, PolicyOutcome, RejectionReason, Status,
};

/// Most names fit in the 24 bytes that this type holds without allocating.
pub type Text = compact_str::CompactString;
