//! Runs an experiment with `--model-url`, in place of a command.

use untaken_cases::SideEffects;
use untaken_replay::compare::{self, ReplayReport};
use untaken_replay::model_agent::{ModelAgent, ModelEndpoint, ModelRecording};
use untaken_replay::{ReplayError, ResolvedInterventions, RolloutRunner};

use super::{Experiment, ExperimentResult, Sending, play_with_bar, progress_bar};
use crate::error::Result;
use crate::signals::InterruptListener;
use crate::subject::Subject;

/// The default limit on calls for each rollout of a search. Most of those make only one.
const CALLS_PER_SEARCH_ROLLOUT: u32 = 3;
/// The default limit on calls for each try of a single decision, which allows for retries.
const CALLS_PER_TRY: u32 = 2;

impl Experiment {
    pub(super) fn run_without_code<Report>(
        &self,
        prepared: &ModelRecording,
        interventions: Option<&ResolvedInterventions>,
        budget: u32,
        measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
    ) -> Result<ExperimentResult<Report>> {
        let judge = self.outcome_judge(&prepared.recording)?;
        let mut calls_per_rollout = CALLS_PER_SEARCH_ROLLOUT;
        if let Some(interventions) = interventions {
            prepared.check(interventions)?;
            calls_per_rollout = prepared.likely_calls_per_rollout(interventions);
        }
        let default_calls = calls_per_rollout.saturating_mul(budget);

        let interrupt = InterruptListener::start()?;
        let endpoint = self.begin_sending(prepared, interventions, default_calls, &interrupt)?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, endpoint.max_calls());
        let agent = ModelAgent::new(prepared, &endpoint);
        Ok(ExperimentResult {
            report: play_with_bar(&prepared.recording, &options, &agent, budget, measure)?,
            side_effects: SideEffects::default(),
            model: Some(agent.report()),
        })
    }

    /// Asks the model call at `site` again as it was, and plays nothing after it.
    pub(crate) fn ask_again(
        &self,
        prepared: &ModelRecording,
        site: usize,
        times: u32,
    ) -> Result<ExperimentResult<ReplayReport>> {
        let judge = self.outcome_judge(&prepared.recording)?;
        prepared.check_can_send(site)?;
        let default_calls = CALLS_PER_TRY.saturating_mul(times);

        let interrupt = InterruptListener::start()?;
        let endpoint = self.begin_sending(prepared, None, default_calls, &interrupt)?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, 0);
        let agent = ModelAgent::new(prepared, &endpoint);
        let runner = RolloutRunner::new(&prepared.recording, &options, &agent, 1);

        let bar = progress_bar(times)?;
        let report = compare::ask_again(runner, &agent, site, times, &|| bar.inc(1));
        bar.finish_and_clear();
        Ok(ExperimentResult {
            report: report?,
            side_effects: SideEffects::default(),
            model: Some(agent.report()),
        })
    }

    fn begin_sending(
        &self,
        prepared: &ModelRecording,
        interventions: Option<&ResolvedInterventions>,
        default_calls: u32,
        interrupt: &InterruptListener,
    ) -> Result<ModelEndpoint> {
        let mut sending = Sending::default();
        sending.add(prepared, Subject::from_argument(self.subject()).is_stored());
        if let Some(interventions) = interventions {
            sending.add_interventions(interventions);
        }
        if let Some(model) = &self.other_model {
            sending.add_model(model);
        }
        let flags = &self.rollout_flags;
        let max_calls = flags.model_calls.unwrap_or(default_calls);
        sending.begin(flags, max_calls, &self.location, interrupt)
    }
}
