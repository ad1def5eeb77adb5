//! Signals and findings. A signal is a stated rule that fires on a run, with no label and no model. A
//! finding gathers the signals that have one workflow, kind and subject.
//!
//! This crate is pure. The store keeps the signals and counts them.

pub mod across_runs;
mod calls;
mod caveats;
mod day;
mod definition;
mod doubts;
mod draft;
mod finding;
mod news;
mod rank;
mod records;
mod rules;
mod signal;
mod subject_text;
mod tool_name;
mod trend;
mod watch;
mod wording;
mod writes;

pub use caveats::{FindingCaveats, MisspeltTool};
pub use day::{Day, began_at};
pub use definition::defining_names;
pub use draft::{
    DraftedCase, GateDraft, RuleDraft, SkippedRun, draft_rule, draft_rule_against,
    shows_what_was_bad,
};
pub use finding::{Finding, FindingId, FindingRun, FindingState, Rank, Trend};
pub use news::{FindingNews, WithdrawnFinding};
pub use rank::{is_finding, list_order, more_serious_effect, rank};
pub use rules::{can_have_signals, signals_of};
pub use signal::{Signal, SignalKind, Subject};
pub use subject_text::without_values;
pub use trend::trend;
pub use watch::{
    CheckOutcome, RuleCheck, RunChecks, SessionCheck, WatchError, WatchFault, WatchedRule,
    WatchedRules,
};
pub use wording::title;
pub use writes::{effective_writes, once_only_writes};
