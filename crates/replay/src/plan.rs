//! What one rollout keeps as recorded, and what it changes.
//!
//! A site is "held" if the rollout answers it from the recording and expects the code to ask just
//! what it asked then. A plan holds all the sites before its branch point. From there on, decisions
//! and model calls run live.

use std::collections::BTreeSet;

use untaken_vocabulary::PromptEdit;

use crate::protocol::StepResult;

/// The branch point of a plan that holds every site.
pub(crate) const NO_BRANCH: usize = usize::MAX;

#[derive(Clone, Debug)]
pub(crate) struct RolloutPlan {
    /// The index of the first site that is not held.
    pub(crate) branch_point: usize,
    pub(crate) changes: Vec<SiteChange>,
    /// The text of a policy that replaces the app's policies.
    pub(crate) policy: Option<String>,
    /// A model that replaces the model of every model call.
    pub(crate) model: Option<String>,
    /// A system prompt that replaces the system prompt of every model call.
    pub(crate) instructions: Option<String>,
    /// The edits for every live model call.
    pub(crate) edits: Vec<PromptEdit>,
    /// The model calls before this site keep their replies, whatever their model or prompt is now.
    pub(crate) held_before: usize,
    pub(crate) probe: Option<Probe>,
    /// The outcome keeps the prompt with which the code asks at this site.
    pub(crate) keeps_prompt_at: Option<usize>,
    pub(crate) purpose: RolloutPurpose,
    /// The choosers whose code runs although they are held. The steps inside them still come from
    /// the recording.
    pub(crate) rerun_choosers: BTreeSet<usize>,
    /// A site that the rollout must reach, or else it says nothing about the intervention.
    pub(crate) required_site: Option<usize>,
    /// Rollouts with the same replicate number get the same random numbers at the same sites.
    pub(crate) replicate: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RolloutPurpose {
    /// A plain replay, or one arm of a comparison.
    Compare,
    /// After the branch point, a simulator is preferred to the recording, so that tools and
    /// observations vary too. The rollout stops as soon as it is known to be bad.
    Blame,
    /// The SDK exports its telemetry for a gate to check. A failed model call or an unexpected
    /// exception stops the rollout, because it must not become a new baseline.
    Gate,
}

/// The model call whose context is being searched. Every edit must apply to it.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub(crate) site: usize,
    /// If true, the rollout is bad only if the reply leads straight to a bad call, and it makes no
    /// further model call.
    pub(crate) judges_one_choice: bool,
}

/// An intervention at one site.
#[derive(Clone, Debug)]
pub(crate) struct SiteChange {
    pub(crate) site: usize,
    pub(crate) action: ChangeAction,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a plan has only a few changes")]
pub(crate) enum ChangeAction {
    /// Draw a new result from the model, the chooser or the simulator.
    Resample,
    /// Use this result.
    Replace(StepResult),
}

impl SiteChange {
    /// The latest branch point at which this change can be made. A site whose result is replaced is
    /// still held, because its question must be the recorded one.
    pub(crate) fn branch_point(&self) -> usize {
        match self.action {
            ChangeAction::Resample => self.site,
            ChangeAction::Replace(_) => self.site + 1,
        }
    }

    pub(crate) fn replacement(&self) -> Option<&StepResult> {
        match &self.action {
            ChangeAction::Resample => None,
            ChangeAction::Replace(result) => Some(result),
        }
    }
}

impl RolloutPlan {
    pub(crate) fn branching_at(branch_point: usize) -> Self {
        Self {
            branch_point,
            changes: Vec::new(),
            policy: None,
            model: None,
            instructions: None,
            edits: Vec::new(),
            held_before: 0,
            probe: None,
            keeps_prompt_at: None,
            purpose: RolloutPurpose::Compare,
            rerun_choosers: BTreeSet::new(),
            required_site: None,
            replicate: 0,
        }
    }

    pub(crate) fn unchanged() -> Self {
        Self::branching_at(NO_BRANCH)
    }

    /// Moves the branch point back to this site, unless it is already earlier.
    pub(crate) fn branch_no_later_than(&mut self, site: usize) {
        self.branch_point = self.branch_point.min(site);
    }

    pub(crate) fn add_change(&mut self, change: SiteChange) {
        self.branch_no_later_than(change.branch_point());
        self.changes.push(change);
    }

    /// True if the plan changes something in every model call, or in every decision.
    pub(crate) fn has_general_change(&self) -> bool {
        self.policy.is_some()
            || self.model.is_some()
            || self.instructions.is_some()
            || !self.edits.is_empty()
    }

    pub(crate) fn first_changed_site(&self) -> Option<usize> {
        self.changes.iter().map(|change| change.site).min()
    }
}
