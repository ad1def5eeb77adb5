//! `untaken blame`: measures which step, and what in its context, made a run go wrong.

use std::io::Write;
use std::path::PathBuf;

use untaken_experiments::{measurements, report};
use untaken_model::{Measurement, Run};
use untaken_replay::Recording;
use untaken_replay::blame::{self, BlameSettings, Conclusion, ROLLOUTS_PER_STAGE};

use crate::error::{CliError, Result};
use crate::experiment::print::{write_report_text, write_side_effects};
use crate::experiment::{Experiment, storing};
use crate::output::{self, OutputKind, OverwriteFlag};
use crate::terminal::{print_json, stdout};

#[derive(clap::Args)]
pub(crate) struct Blame {
    /// The limit on rollouts (replays of the run) [default: 200 to find the step, and 200 to search its context]
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=1_000_000)
    )]
    budget: Option<u32>,
    /// If the bad choice is the model's own habit, try this model in its place
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Also write the run's page, with the risk curve and the leverages, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    #[command(flatten)]
    experiment: Experiment,
}

impl Blame {
    pub(crate) fn run(mut self) -> Result {
        self.overwrite
            .check(self.html.as_deref(), OutputKind::Page)?;
        let recording = self.experiment.load_recording()?;
        self.experiment.is_for_blame = true;
        self.experiment.other_model.clone_from(&self.model);
        let settings = BlameSettings {
            step_budget: self.budget.is_none().then_some(ROLLOUTS_PER_STAGE),
            other_model: self.model.take(),
        };
        let budget = self
            .budget
            .unwrap_or_else(|| blame::default_budget(&recording));
        let result = self
            .experiment
            .run(&recording, budget, |runner| blame::run(runner, &settings))?;
        if self.experiment.json {
            print_json(&result)?;
        } else {
            let mut out = stdout();
            write_report_text(&mut out, &report::of_blame(&result))?;
            write_side_effects(&mut out, &result.side_effects)?;
            out.flush()?;
        }

        let measurements = measurements::of_blame(&result.report, &recording);
        let stored_run = storing::try_store(&self.experiment.location, &recording, &measurements);
        if let Some(path) = &self.html {
            let run = match stored_run {
                Some(run) => run,
                None => recorded_run_with(&recording, measurements)?,
            };
            output::save_page(path, untaken_pages::run::page(&run, None))?;
        }

        match result.report.conclusion {
            Conclusion::Cause | Conclusion::Systematic | Conclusion::Habit => Ok(()),
            Conclusion::Abstained => Err(CliError::Inconclusive),
        }
    }
}

/// The run of the recording's last turn, with the measurements as its experiments.
fn recorded_run_with(recording: &Recording, measurements: Vec<Measurement>) -> Result<Run> {
    let Some(mut run) = recording.turns.last().and_then(|turn| turn.rows.clone()) else {
        return Err(CliError::usage(
            "the fixture has no `rows`, so it has no page",
        ));
    };
    run.experiments = measurements;
    Ok(run)
}
