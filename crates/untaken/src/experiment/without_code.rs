//! Runs an experiment with `--model-url`, in place of a command.

use untaken_experiments::ExperimentResult;
use untaken_experiments::budget::{calls_for_rollouts, calls_to_ask_again};
use untaken_replay::compare::{self, ReplayReport};
use untaken_replay::model_agent::{ModelAgent, ModelEndpoint, ModelRecording};
use untaken_replay::{ReplayError, ResolvedInterventions, RolloutRunner};

use super::{Experiment, Sending, play_with_bar, progress_bar};
use crate::error::Result;
use crate::signals::InterruptListener;
use crate::subject::Subject;

impl Experiment {
    pub(super) fn run_without_code<Report>(
        &self,
        prepared: &ModelRecording,
        interventions: Option<&ResolvedInterventions>,
        budget: u32,
        measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
    ) -> Result<ExperimentResult<Report>> {
        let judge = self.outcome_judge(&prepared.recording)?;
        if let Some(interventions) = interventions {
            prepared.check(interventions)?;
        }
        let default_calls = calls_for_rollouts(prepared, interventions, budget);

        let interrupt = InterruptListener::start()?;
        let endpoint = self.begin_sending(prepared, interventions, default_calls, &interrupt)?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, endpoint.max_calls());
        let agent = ModelAgent::new(prepared, &endpoint);
        let report = play_with_bar(&prepared.recording, &options, &agent, budget, measure)?;
        Ok(ExperimentResult::without_code(report, &agent))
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
        let default_calls = calls_to_ask_again(times);

        let interrupt = InterruptListener::start()?;
        let endpoint = self.begin_sending(prepared, None, default_calls, &interrupt)?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, 0);
        let agent = ModelAgent::new(prepared, &endpoint);
        let runner = RolloutRunner::new(&prepared.recording, &options, &agent, 1);

        let bar = progress_bar(times)?;
        let report = compare::ask_again(runner, &agent, site, times, &|| bar.inc(1));
        bar.finish_and_clear();
        Ok(ExperimentResult::without_code(report?, &agent))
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
            sending.estimate.add_interventions(interventions);
        }
        if let Some(model) = &self.other_model {
            sending.estimate.add_model(model);
        }
        let flags = &self.rollout_flags;
        let max_calls = flags.model_calls.unwrap_or(default_calls);
        sending.begin(flags, max_calls, &self.location, interrupt)
    }
}
