//! Tries a change on history: asks a model again at the consequential decisions of many stored runs,
//! with the change and without it, and reports which of them flip.
//!
//! [`HistoryPlan::new`] reads the runs and sends nothing. The caller then tells the user what will be
//! sent, and calls [`HistoryPlan::run`]. Only one run's content is held at a time.

mod change;
mod choice;
mod decisions;
mod filled_in;
mod flip;
mod instructions;
mod judging;
mod measure;
mod plan;
mod report;
mod rounds;

use std::fmt::Display;

use untaken_assembly::fixture::Fixture;
use untaken_gate::EarlierTurns;
use untaken_model::{Run, RunId};

pub use self::change::HistoryChange;
pub use self::instructions::{InstructionsSummary, KeptText};
pub use self::measure::{HistoryProgress, TrialSetup};
pub use self::plan::{HistoryOptions, HistoryPlan, InstructionsExample};
pub use self::report::{
    ArmCost, FlipExample, FlipGroup, HistoryReport, RunCounts, RunGroup, Stop, UnaskedDecisions,
};
use super::ModelSetup;
pub use crate::error::ChangeError;
use crate::error::ReplayError;

/// Where the runs come from.
pub trait RunSource {
    type Error: From<ReplayError> + Display;

    /// The run with its values as they were sent, or `None` if its content has expired or was erased.
    fn fixture(&self, run_id: RunId) -> Result<Option<Fixture>, Self::Error>;

    fn setup(&self, fixture: &Fixture) -> Result<ModelSetup, Self::Error>;

    /// Called only if a rule needs them.
    fn earlier_turns(&self, run: &Run) -> Result<EarlierTurns, Self::Error>;

    /// Notes in the ledger that the run's prompts are about to be sent. They are not if this fails.
    fn note_send(&self, run_id: RunId, host: &str, max_calls: u32) -> Result<(), Self::Error>;
}
