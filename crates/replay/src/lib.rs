//! Plays a recorded run again through the user's own code, and measures what changes when something is changed.
//!
//! A [`Rollout`] answers one play's questions from a [`Record`]. An [`Agent`] puts the questions: [`Processes`] are the
//! real ones. A [`Lab`] spends a budget of rollouts, for [`compare`], [`blame`] and [`fresh`].

pub mod blame;
pub mod compare;
pub mod fresh;
mod intervention;
mod judge;
mod lab;
mod process;
pub mod protocol;
mod record;
mod rollout;

pub use untaken_assembly::fixture;

pub use self::intervention::{Interventions, Resolved};
pub use self::judge::Judge;
pub use self::lab::{Agent, Approvals, Lab, Terms, Variable};
pub use self::process::Processes;
pub use self::record::{Record, Site, bare_name};
pub use self::rollout::{Call, Departure, End, Outcome, Plan, Rollout};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's input is at fault.
    #[error("{0}")]
    Invalid(String),
    /// Nothing could be measured.
    #[error("{0}")]
    Undetermined(String),
}
