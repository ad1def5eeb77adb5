//! What `replay` and `blame` share: their flags, and playing rollouts behind a progress bar.

pub(crate) mod findings;
pub(crate) mod print;
mod rollout_flags;

use std::ffi::OsString;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use untaken_assembly::fixture::ProseArguments;
use untaken_cases::SideEffects;
use untaken_replay::{OutcomeJudge, Recording, ReplayError, RolloutRunner, SiteKind};

pub(crate) use self::rollout_flags::{RolloutFlags, parse_assignment};
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::signals::InterruptListener;
use crate::subject::Subject;

#[derive(clap::Args)]
pub(crate) struct Experiment {
    /// A fixture file, or the id of a stored run
    #[arg(value_name = "FIXTURE")]
    subject: PathBuf,
    /// Count a rollout as bad if it repeats this recorded call with the same arguments [default: bad means that the run fails]
    #[arg(long, value_name = "SITE", conflicts_with = "bad")]
    repeats: Option<String>,
    /// Count a rollout as bad if this is true, in CEL over `run.status` and `calls`: "calls.exists(c, c.name == 'pay' && c.args.amount > 100)"
    #[arg(long, value_name = "EXPRESSION")]
    bad: Option<String>,
    #[command(flatten)]
    rollout_flags: RolloutFlags,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) location: StoreLocation,
    /// The command that starts your agent, such as: python -m untaken app:handle
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// An experiment's report, and what the sandbox saw while it ran.
#[derive(serde::Serialize)]
pub(crate) struct ExperimentResult<Report> {
    #[serde(flatten)]
    pub(crate) report: Report,
    #[serde(flatten)]
    pub(crate) side_effects: SideEffects,
}

impl Experiment {
    pub(crate) fn load_recording(&self) -> Result<Recording> {
        let subject = Subject::from_argument(&self.subject);
        let fixture = subject.load_fixture_to_replay(&self.location)?;
        Recording::new(fixture, ProseArguments::default())
            .map_err(|error| CliError::in_file(&self.subject, error))
    }

    /// Gives `measure` a runner with a budget of rollouts. Ctrl-C empties the budget, so that
    /// `measure` reports what it has.
    pub(crate) fn run<Report>(
        &self,
        recording: &Recording,
        budget: u32,
        measure: impl FnOnce(RolloutRunner<'_>) -> Result<Report, ReplayError>,
    ) -> Result<ExperimentResult<Report>> {
        let judge = self.outcome_judge(recording)?;
        let interrupt = InterruptListener::start()?;
        let config = self.rollout_flags.to_config(&interrupt);
        let options = config.replay_options(judge, self.max_model_calls(recording, budget));
        let agent = config.new_agent(self.command.clone())?;

        let style = ProgressStyle::with_template("{wide_bar} {pos} of at most {len} rollouts")
            .map_err(CliError::undetermined)?;
        let bar = ProgressBar::new(budget.into()).with_style(style);
        let advance_bar = || bar.inc(1);
        let runner = RolloutRunner::new(recording, &options, &agent, budget);
        let report = measure(runner.with_progress(&advance_bar));
        bar.finish_and_clear();

        Ok(ExperimentResult {
            report: report?,
            side_effects: SideEffects::of_agents([&agent]),
        })
    }

    fn outcome_judge(&self, recording: &Recording) -> Result<OutcomeJudge, ReplayError> {
        if let Some(site) = &self.repeats {
            return OutcomeJudge::repeats_call(recording, site);
        }
        if let Some(expression) = &self.bad {
            return OutcomeJudge::from_expression(expression);
        }
        Ok(OutcomeJudge::run_fails())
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
