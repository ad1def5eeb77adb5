//! `untaken replay`: plays a run again, through the user's code or with only a model, unchanged or
//! under interventions.

mod history;
mod print;

use std::path::PathBuf;

use serde_json::{Value, json};
use untaken_cases::{read_interventions, read_policy_text};
use untaken_experiments::{ExperimentResult, budget, measurements};
use untaken_replay::compare::{self, ReplayReport};
use untaken_replay::{Interventions, ResolvedInterventions};

use self::history::HistoryFlags;
use crate::error::{CliError, Result};
use crate::experiment::{Experiment, LoadedRecording, parse_assignment, storing};
use crate::terminal::{print_json, print_note, stdout};

const DEFAULT_ROLLOUTS: u32 = 20;

#[derive(clap::Args)]
#[command(mut_args = allow_selection_for_subject)]
pub(crate) struct Replay {
    #[command(flatten)]
    experiment: Experiment,
    #[command(flatten)]
    intervention_flags: InterventionFlags,
    #[command(flatten)]
    history: HistoryFlags,
}

fn allow_selection_for_subject(argument: clap::Arg) -> clap::Arg {
    if argument.get_id() != "subject" {
        return argument;
    }
    argument.required(false).required_unless_present("history")
}

#[derive(clap::Args)]
#[command(next_help_heading = "Interventions")]
struct InterventionFlags {
    /// Make this decision or model call again, instead of using its recorded result
    #[arg(long, value_name = "SITE")]
    resample: Vec<String>,
    /// Take another action at this decision. For a model's call, add its arguments: SITE=NAME:JSON
    #[arg(long, value_name = "SITE=NAME", value_parser = parse_substitution)]
    substitute: Vec<(String, Value)>,
    /// Give this tool call another result: JSON, text, @FILE, or error:CLASS
    #[arg(long, value_name = "SITE=VALUE", value_parser = parse_assignment)]
    observe: Vec<(String, Value)>,
    /// Give this observation, retrieved document or `instructions` another value
    #[arg(long, value_name = "SITE=VALUE", value_parser = parse_assignment)]
    context: Vec<(String, Value)>,
    /// Blank this observation, retrieved document or `instructions`
    #[arg(long, value_name = "SITE")]
    drop: Vec<String>,
    /// Use this policy instead of the agent's own
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Call this model in place of the recorded one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Keep the steps before this decision or call as recorded, even if the model or the prompt is changed
    #[arg(long, value_name = "SITE")]
    from: Option<String>,
    /// A TOML file of interventions, with the flags' names as its keys
    #[arg(long, value_name = "FILE")]
    interventions: Option<PathBuf>,
    /// How many rollouts (replays of the run) to play with the interventions. The same number are played without them [default: 20; with --where, 5 at each decision]
    #[arg(
        long,
        short = 'n',
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=100_000)
    )]
    rollouts: Option<u32>,
}

impl Replay {
    pub(crate) fn run(self) -> Result {
        let experiment = self.experiment;
        let rollouts = self.intervention_flags.rollouts;
        if self.history.is_given() {
            let interventions = self.intervention_flags.into_interventions()?;
            return self.history.run(&experiment, interventions, rollouts);
        }

        let rollouts_per_arm = rollouts.unwrap_or(DEFAULT_ROLLOUTS);
        let mut recording = experiment.load_recording()?;
        let mut interventions = self.intervention_flags.into_interventions()?;
        // If the record names no model, there is none to compare with, and both sides call this one.
        if let LoadedRecording::ForModel(prepared) = &mut recording
            && prepared.models().is_empty()
            && let Some(model) = interventions.model.take()
        {
            print_note("the run does not name its model, so every call goes to the one in --model");
            prepared.set_model(&model);
        }
        let interventions = interventions.resolve(&recording)?;
        let result = measure(&experiment, &recording, &interventions, rollouts_per_arm)?;
        if experiment.json {
            print_json(&result)?;
        } else {
            print::write_result(&mut stdout(), &result)?;
        }

        let measurements = measurements::of_replay(&result.report);
        storing::try_store(&experiment.location, &recording, &measurements);
        exit_status(&result.report)
    }
}

fn measure(
    experiment: &Experiment,
    recording: &LoadedRecording,
    interventions: &ResolvedInterventions,
    rollouts_per_arm: u32,
) -> Result<ExperimentResult<ReplayReport>> {
    // With no code, a plain replay could only repeat the record.
    if let LoadedRecording::ForModel(prepared) = recording
        && interventions.is_empty()
        && let Some(site) = interventions
            .start()
            .or(recording.consequential_model_call())
    {
        if interventions.start().is_none() && recording.commits_without_choice() {
            print_note(
                "no model call of this run chose its point of commitment. If the run resumes \
                 another, replay that one",
            );
        }
        return experiment.ask_again(prepared, site, rollouts_per_arm);
    }
    let budget = if interventions.is_empty() {
        1
    } else {
        budget::rollouts_to_compare(rollouts_per_arm)
    };
    experiment.run_with(recording, Some(interventions), budget, |runner| {
        compare::run(runner, interventions.clone(), rollouts_per_arm)
    })
}

/// A comparison succeeds if it measured an effect, whatever that is, and an envelope if it saw a
/// choice. A plain replay succeeds if the code follows the record.
fn exit_status(report: &ReplayReport) -> Result {
    let has_envelope = report
        .envelopes
        .iter()
        .any(|envelope| envelope.decided() > 0);
    if report.comparison.is_none() && !report.envelopes.is_empty() {
        if has_envelope && !report.cost.interrupted {
            return Ok(());
        }
        return Err(CliError::Inconclusive);
    }
    let Some(comparison) = &report.comparison else {
        return match report.follows_record {
            Some(true) => Ok(()),
            Some(false) => Err(CliError::Difference),
            None => Err(CliError::Inconclusive),
        };
    };
    if !comparison.is_measured() || report.cost.leak.is_some() || report.cost.interrupted {
        return Err(CliError::Inconclusive);
    }
    Ok(())
}

impl InterventionFlags {
    /// The interventions in the file, if one is given, with those of the other flags over them.
    fn into_interventions(self) -> Result<Interventions> {
        let mut interventions = match &self.interventions {
            Some(path) => read_interventions(path)?,
            None => Interventions::default(),
        };
        interventions.resample.extend(self.resample);
        interventions.substitute.extend(self.substitute);
        interventions.observe.extend(self.observe);
        interventions.context.extend(self.context);
        interventions.drop.extend(self.drop);
        if let Some(path) = &self.policy {
            interventions.policy = Some(read_policy_text(path)?);
        }
        if let Some(model) = self.model {
            interventions.model = Some(model);
        }
        if let Some(site) = self.from {
            interventions.from = Some(site);
        }
        Ok(interventions)
    }
}

#[derive(Debug, thiserror::Error)]
enum SubstitutionError {
    #[error("give a site, `=` and a name")]
    NoEqualsSign,
    #[error("the arguments are not valid JSON: {0}")]
    InvalidArguments(#[from] serde_json::Error),
}

/// Parses `SITE=NAME`, or `SITE=NAME:{...}` for a call with its arguments.
fn parse_substitution(text: &str) -> Result<(String, Value), SubstitutionError> {
    let (site, action) = text
        .split_once('=')
        .ok_or(SubstitutionError::NoEqualsSign)?;
    let Some(colon_index) = action.find(":{") else {
        return Ok((site.into(), action.into()));
    };
    let name = &action[..colon_index];
    let arguments: Value = action[colon_index + 1..].parse()?;
    Ok((site.into(), json!({ "name": name, "arguments": arguments })))
}
