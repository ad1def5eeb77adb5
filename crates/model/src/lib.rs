//! The types that describe a run: its actions, decisions, spans, gaps and so on.
//!
//! These types never hold raw content. Every text in them is a summary, a name, or a line that was
//! written to be read, such as a rationale.
//!
//! Most of the types are rows, and are declared with the macro in [`table`]. The doc comments of
//! their fields are shown to users as the descriptions of SQL columns, and `docs/tables.md` is
//! generated from them.

mod action;
pub mod advice;
mod aggregate;
mod approval;
mod canonical;
mod commitment;
mod completeness;
mod decision;
mod experiment;
mod finding_rows;
mod gap;
mod id;
mod identity;
mod index;
mod influence;
mod internal_tables;
mod ledger;
mod note;
mod observation;
mod overview;
mod period;
mod public_tables;
mod run;
mod run_prefix;
mod sampling;
mod span;
pub mod table;
mod tenant;
mod time;

pub use action::{Action, ActionKind, PolicySource, ResultUse};
pub use aggregate::Aggregate;
pub use approval::Approval;
pub use canonical::canonical;
pub use commitment::Commitment;
pub use completeness::{Completeness, span_tree_count};
pub use decision::{Candidate, Decision, DecisionSource};
pub use experiment::{Measure, Measurement, PartKind};
pub use finding_rows::{FindingRow, SignalRow};
pub use gap::{Aspect, Gap, GapKind};
pub use id::{RunId, SpanId};
pub use identity::Identity;
pub use index::Index;
pub use influence::{Influence, Origin};
pub use internal_tables::{Mentions, Seal};
pub use ledger::LedgerRow;
pub use note::Note;
pub use observation::Observation;
pub use overview::Overview;
pub use period::{Period, PeriodError};
pub use public_tables::{STREAMED, has_run_id, public_tables};
pub use run::{LoadRows, Run, VisitTables};
pub use run_prefix::{NotARunId, RunPrefix};
pub use sampling::Sampled;
pub use span::{Role, Span};
pub use tenant::{NotATenant, Tenant};
pub use time::{NANOS_PER_HOUR, NotATime, Time};
pub use untaken_vocabulary::{
    ApprovalStatus, Author, ClosedSet, CommitmentKind, Comparison, DecisionKind, Effect,
    ErrorClass, Evidence, Picker, PolicyMode, PolicyOutcome, RejectionReason, Status,
};

/// The type of every text in the model. It holds up to 24 bytes without allocating, which is enough
/// for most names.
pub type Text = compact_str::CompactString;
