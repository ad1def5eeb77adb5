//! Checks runs against rules. This crate does no I/O: the caller shows runs to a [`Gate`], from any
//! source, and gets a [`GateReport`].
//!
//! A gate never passes by accident. Every mistake that can be found when a rule is parsed is
//! reported then. If the record of a run cannot show whether a rule held, the result is
//! "undetermined" and not "passed".
//!
//! The `form` module has one file for each kind of rule, and explains how to add another.

pub mod action_status;
mod expression;
mod form;
mod gate;
pub mod numbers;
mod parse_error;
mod pseudonyms;
mod report;
mod rule;
mod selector;
mod spelling;
pub mod starter;
mod undetermined;

pub use self::form::{FlipOutcome, RunFlips};
pub use self::gate::{
    AskedRun, ChangedChoice, EarlierTurns, FailureCounts, Gate, RunOutcome, RunVerdict,
};
pub use self::parse_error::ParseError;
pub use self::pseudonyms::Pseudonyms;
pub use self::report::{
    GateReport, RuleResult, StepLocation, UndeterminedCheck, Verdict, Violation, ViolationRate,
};
pub use self::rule::{Rule, RuleTables};
pub use self::selector::{FindingCondition, NearMisses, Selector, SelectorError, SelectorInputs};
pub use self::spelling::correct_tool_name;
