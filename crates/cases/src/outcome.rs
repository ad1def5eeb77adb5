//! What became of one case, and which file is saved for it.

use std::path::PathBuf;

use serde::Serialize;
use untaken_assembly::fixture::Fixture;
use untaken_gate::Verdict;
use untaken_reports::diff::Divergence;
use untaken_vocabulary::closed_set;

use crate::error::Result;
use crate::files::write_fixture;
use crate::folder::{FIXTURE_FILE, PENDING_FILE, reject_pending};

closed_set! {
    CaseState {
        /// It behaves as its baseline does.
        Same = "same",
        /// It has no baseline, and its rules alone judge it.
        Played = "played",
        /// It has been recorded again, with a live model.
        Recorded = "recorded",
        Changed = "changed",
        Undetermined = "undetermined",
    }
}

#[derive(Serialize)]
pub struct CaseOutcome {
    pub name: String,
    pub state: CaseState,
    /// How it changed, or why that could not be told.
    pub detail: Option<String>,
    pub divergence: Option<Divergence>,
    pub rollouts: u32,
    pub model_calls: u32,
    /// The file that was written: a pending baseline, or the fixture.
    pub wrote: Option<PathBuf>,
}

impl CaseOutcome {
    pub fn verdict(&self) -> Verdict {
        match self.state {
            CaseState::Same | CaseState::Played | CaseState::Recorded => Verdict::Passed,
            CaseState::Changed => Verdict::Failed,
            CaseState::Undetermined => Verdict::Undetermined,
        }
    }

    pub(crate) fn set_undetermined(&mut self, reason: String) {
        self.state = CaseState::Undetermined;
        self.detail = Some(reason);
    }
}

/// A rollout that may become the case's baseline.
pub(crate) struct NewBaseline {
    pub(crate) fixture: Fixture,
    /// True if this rollout kept every rule.
    pub(crate) is_clean: bool,
}

/// A case that has been played, and whose files have not been written yet.
pub(crate) struct PlayedCase {
    pub(crate) outcome: CaseOutcome,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) new_baseline: Option<NewBaseline>,
}

impl PlayedCase {
    /// A new recording replaces the fixture only if its samples kept the rules. If they did not, a
    /// sample that broke them waits to be accepted, as any change does.
    pub(crate) fn note_rules_not_kept(&mut self) {
        if self.outcome.state != CaseState::Recorded {
            return;
        }
        self.outcome.state = CaseState::Changed;
        self.outcome.detail = Some("its new recording does not pass the rules".into());
        // Accepting a lucky sample would make the case pass.
        self.new_baseline.take_if(|baseline| baseline.is_clean);
    }

    /// Deletes any earlier pending baseline, and writes the new one: as the fixture if the case
    /// was recorded again, and else as pending. An undetermined case keeps its files as they are.
    pub(crate) fn save(&mut self) -> Result {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let file_name = match self.outcome.state {
            CaseState::Undetermined => return Ok(()),
            CaseState::Recorded => FIXTURE_FILE,
            CaseState::Same | CaseState::Played | CaseState::Changed => PENDING_FILE,
        };
        reject_pending(folder)?;
        if let Some(baseline) = &self.new_baseline {
            let path = folder.join(file_name);
            write_fixture(&path, &baseline.fixture)?;
            self.outcome.wrote = Some(path);
        }
        Ok(())
    }
}
