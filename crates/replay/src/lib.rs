//! Plays a recorded run again through the user's own code, and measures what a change to the run
//! does to its outcome.
//!
//! One such play is a rollout. The code under test stops at each boundary, such as a decision, a
//! model call or a tool call, and asks this engine what to do.
//!
//! - A [`Recording`] is a fixture, indexed so that the engine can look up each recorded step.
//! - A [`Rollout`] answers the questions of one play. It never lets a write run.
//! - An [`Agent`] runs the code that asks. [`ProcessAgent`] runs the user's command, and
//!   [`model_agent`] plays the agent's loop itself, with nothing but a model.
//! - A [`RolloutRunner`] spends a budget of rollouts for one of three kinds of experiment:
//!   [`compare`], [`blame`] and [`fresh`].

mod asked;
pub mod blame;
pub mod compare;
pub mod envelope;
mod error;
pub mod fresh;
mod intervention;
mod judge;
pub mod model_agent;
mod options;
mod outcome;
mod pasted;
mod plan;
mod process;
pub mod protocol;
mod reasons;
mod recording;
mod replacement;
mod rollout;
mod runner;
mod sandbox_denial;
mod site;

pub use untaken_assembly::fixture;

pub use self::error::{InputError, MeasurementError, ReplayError};
pub use self::intervention::{InterventionSummary, Interventions, ResolvedInterventions};
pub use self::judge::OutcomeJudge;
pub use self::options::{ApprovalMode, ReplayOptions, VariablePattern};
pub use self::outcome::{AttemptedCall, Departure, RolloutEnd};
pub use self::process::ProcessAgent;
pub use self::reasons::{CrashReason, DepartureReason, MissingPrompt, UnsupportedReason};
pub use self::recording::Recording;
pub use self::rollout::Rollout;
pub use self::runner::{Agent, RolloutRunner};
pub use self::site::{Site, SiteKind, bare_name};
