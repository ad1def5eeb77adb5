//! What `replay` and `blame` share: their flags, and playing rollouts behind a progress bar.

mod model_flags;
pub(crate) mod print;
mod rollout_flags;
mod sending;
pub(crate) mod storing;
mod without_code;

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use untaken_assembly::fixture::ProseArguments;
use untaken_cases::SideEffects;
use untaken_experiments::ExperimentResult;
use untaken_replay::model_agent::ModelRecording;
use untaken_replay::{
    Agent, OutcomeJudge, Recording, ReplayError, ReplayOptions, ResolvedInterventions,
    RolloutRunner, SiteKind,
};

pub(crate) use self::model_flags::ModelFlags;
pub(crate) use self::rollout_flags::{RolloutFlags, parse_assignment};
pub(crate) use self::sending::Sending;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::signals::InterruptListener;
use crate::subject::Subject;

#[derive(clap::Args)]
pub(crate) struct Experiment {
    /// A fixture file, or the id of a stored run
    #[arg(value_name = "FIXTURE", required = true)]
    subject: Option<PathBuf>,
    /// Count a rollout as bad if it repeats this recorded call with the same arguments [default: see --bad]
    #[arg(long, value_name = "SITE", conflicts_with = "bad")]
    repeats: Option<String>,
    /// Count a rollout as bad if this is true, in CEL over `run.status` and `calls`: "calls.exists(c, c.name == 'pay' && c.args.amount > 100)" [default: the run fails. For `blame` or --model-url on a run that did not fail: it repeats the write at the point of commitment]
    #[arg(long, value_name = "EXPRESSION")]
    bad: Option<String>,
    #[command(flatten)]
    pub(crate) rollout_flags: RolloutFlags,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) location: StoreLocation,
    /// The command that starts your agent, such as: python -m untaken app:handle. With --model-url, give none
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[arg(skip)]
    pub(crate) is_for_blame: bool,
    /// A model that `blame` may call besides the recorded one.
    #[arg(skip)]
    pub(crate) other_model: Option<String>,
}

/// A recording, ready for the agent that will play it.
pub(crate) enum LoadedRecording {
    ForCommand(Box<Recording>),
    ForModel(Box<ModelRecording>),
}

impl Deref for LoadedRecording {
    type Target = Recording;

    fn deref(&self) -> &Recording {
        match self {
            Self::ForCommand(recording) => recording,
            Self::ForModel(prepared) => &prepared.recording,
        }
    }
}

impl Experiment {
    /// Only `replay --where` has none, and it loads no single recording.
    fn subject(&self) -> &Path {
        self.subject.as_deref().unwrap_or(Path::new(""))
    }

    pub(crate) fn load_recording(&self) -> Result<LoadedRecording> {
        let model_flags = &self.rollout_flags.model;
        self.rollout_flags.check_not_both(&self.command)?;
        if self.command.is_empty() && model_flags.model_url.is_none() {
            return Err(CliError::usage(
                "say what plays the run: --model-url URL sends its prompts to a model, and \
                 `-- COMMAND` starts your agent, such as: -- python -m untaken app:handle",
            ));
        }

        let subject = Subject::from_argument(self.subject());
        let fixture = subject.load_fixture_to_replay(&self.location)?;
        let prose = ProseArguments::default();
        if self.command.is_empty() {
            let setup = model_flags.setup(&fixture, subject.is_stored(), &self.location)?;
            let prepared = ModelRecording::new(fixture, prose, &setup)?;
            return Ok(LoadedRecording::ForModel(Box::new(prepared)));
        }
        let recording = Recording::new(fixture, prose)
            .map_err(|error| CliError::in_file(self.subject(), error))?;
        Ok(LoadedRecording::ForCommand(Box::new(recording)))
    }

    /// Gives `measure` a runner with a budget of rollouts. Ctrl-C empties the budget, so that
    /// `measure` reports what it has.
    pub(crate) fn run<Report>(
        &self,
        recording: &LoadedRecording,
        budget: u32,
        measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
    ) -> Result<ExperimentResult<Report>> {
        self.run_with(recording, None, budget, measure)
    }

    /// Like [`Self::run`], if it is known beforehand which interventions the rollouts will have.
    pub(crate) fn run_with<Report>(
        &self,
        recording: &LoadedRecording,
        interventions: Option<&ResolvedInterventions>,
        budget: u32,
        measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
    ) -> Result<ExperimentResult<Report>> {
        if let LoadedRecording::ForModel(prepared) = recording {
            return self.run_without_code(prepared, interventions, budget, measure);
        }
        let judge = self.outcome_judge(recording)?;
        let interrupt = InterruptListener::start()?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, self.max_model_calls(recording, budget));
        let agent = config.new_agent(self.command.clone())?;
        Ok(ExperimentResult {
            report: play_with_bar(recording, &options, &agent, budget, measure)?,
            side_effects: SideEffects::of_agents([&agent]),
            model: None,
        })
    }

    fn outcome_judge(&self, recording: &Recording) -> Result<OutcomeJudge, ReplayError> {
        if let Some(site) = &self.repeats {
            return OutcomeJudge::repeats_call(recording, site);
        }
        if let Some(expression) = &self.bad {
            return OutcomeJudge::from_expression(expression);
        }
        // A replay of the user's code often asks whether a change breaks it.
        if !self.command.is_empty() && !self.is_for_blame {
            return Ok(OutcomeJudge::run_fails());
        }
        Ok(OutcomeJudge::for_recording(recording))
    }

    /// By default, each rollout but the first may make twice as many model calls as the recording.
    /// The first is a plain replay, which needs none.
    fn max_model_calls(&self, recording: &Recording, budget: u32) -> u32 {
        let sites = recording.sites.iter();
        let recorded_calls = sites.filter(|site| site.kind == SiteKind::Model).count() as u32;
        let calls_per_rollout = recorded_calls.max(1).saturating_mul(2);
        let default = calls_per_rollout.saturating_mul(budget - 1);
        let max_calls = self.rollout_flags.model_calls.unwrap_or(default);
        if recorded_calls > 0 {
            print::announce_model_calls(max_calls);
        }
        max_calls
    }
}

fn play_with_bar<Report>(
    recording: &Recording,
    options: &ReplayOptions,
    agent: &dyn Agent,
    budget: u32,
    measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
) -> Result<Report> {
    let bar = progress_bar(budget)?;
    let advance_bar = || bar.inc(1);
    let runner = RolloutRunner::new(recording, options, agent, budget);
    let report = measure(runner.with_progress(&advance_bar));
    bar.finish_and_clear();
    Ok(report?)
}

fn progress_bar(budget: u32) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos} of at most {len} rollouts")
        .map_err(CliError::undetermined)?;
    Ok(ProgressBar::new(budget.into()).with_style(style))
}
