//! A case that a model alone plays, with no code of the user's.
//!
//! A model answers differently each time, so such a case has no baseline. Its rules alone judge it,
//! on several samples, and none of its files is ever written.

use std::num::NonZeroU16;

use untaken_replay::ResolvedInterventions;
use untaken_replay::model_agent::{ModelRecording, ModelSetup};

use crate::case::Case;
use crate::error::{CaseError, Result};

pub struct ModelCase {
    pub(crate) case: Case,
    pub prepared: ModelRecording,
    pub interventions: ResolvedInterventions,
    pub(crate) rollouts: u32,
}

impl ModelCase {
    /// `default_samples` is how often the case is played, unless its settings say otherwise.
    pub fn new(mut case: Case, setup: &ModelSetup, default_samples: NonZeroU16) -> Result<Self> {
        let in_case = |error| CaseError::in_replay(&case.name, error);
        let prepared =
            ModelRecording::new(case.fixture.clone(), case.settings.prose.clone(), setup)
                .map_err(in_case)?;
        let interventions = std::mem::take(&mut case.settings.interventions)
            .resolve(&prepared.recording)
            .map_err(in_case)?;
        prepared.check(&interventions).map_err(in_case)?;

        let rollouts = match case.settings.rollouts {
            Some(rollouts) => rollouts.get().into(),
            None => case.sample_count(default_samples),
        };
        Ok(Self {
            case,
            prepared,
            interventions,
            rollouts,
        })
    }

    pub fn likely_model_calls(&self) -> u32 {
        let per_rollout = self.prepared.likely_calls_per_rollout(&self.interventions);
        per_rollout.saturating_mul(self.rollouts)
    }
}
