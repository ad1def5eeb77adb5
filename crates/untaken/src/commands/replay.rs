//! `untaken replay`: plays a run again through the user's code, unchanged or under interventions.

mod print;

use std::path::PathBuf;

use serde_json::{Value, json};
use untaken_cases::{read_interventions, read_policy_text};
use untaken_replay::Interventions;
use untaken_replay::compare::{self, ReplayReport};

use crate::error::{CliError, Result};
use crate::experiment::{Experiment, findings, parse_assignment};
use crate::terminal::{print_json, stdout};

#[derive(clap::Args)]
pub(crate) struct Replay {
    #[command(flatten)]
    experiment: Experiment,
    #[command(flatten)]
    intervention_flags: InterventionFlags,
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
    /// Give this observation, or `instructions`, another value
    #[arg(long, value_name = "SITE=VALUE", value_parser = parse_assignment)]
    context: Vec<(String, Value)>,
    /// Blank this observation, or `instructions`
    #[arg(long, value_name = "SITE")]
    drop: Vec<String>,
    /// Use this policy instead of the agent's own
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Call this model in place of the recorded one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A TOML file of interventions, with the flags' names as its keys
    #[arg(long, value_name = "FILE")]
    interventions: Option<PathBuf>,
    /// How many rollouts (replays of the run) to play with the interventions. The same number are played without them
    #[arg(
        long,
        short = 'n',
        value_name = "N",
        default_value_t = 20,
        value_parser = clap::value_parser!(u32).range(1..=100_000)
    )]
    rollouts: u32,
}

impl Replay {
    pub(crate) fn run(self) -> Result {
        let experiment = self.experiment;
        let rollouts_per_arm = self.intervention_flags.rollouts;
        let recording = experiment.load_recording()?;
        let interventions = self.intervention_flags.into_interventions()?;
        let interventions = interventions.resolve(&recording)?;
        let budget = if interventions.is_empty() {
            1
        } else {
            2 * rollouts_per_arm + compare::EXTRA_ROLLOUTS
        };

        let result = experiment.run(&recording, budget, |runner| {
            compare::run(runner, interventions, rollouts_per_arm)
        })?;
        if experiment.json {
            print_json(&result)?;
        } else {
            print::write_result(&mut stdout(), &result)?;
        }

        // If state leaked between rollouts, no figure can be trusted enough to be kept.
        if let Some(comparison) = &result.report.comparison
            && result.report.cost.leak.is_none()
        {
            let findings = findings::of_comparison(comparison);
            findings::try_store(&experiment.location, &recording, &findings);
        }
        exit_status(&result.report)
    }
}

/// A comparison succeeds if it measured an effect, whatever that is. A plain replay succeeds if the
/// code follows the record.
fn exit_status(report: &ReplayReport) -> Result {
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
