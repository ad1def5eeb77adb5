//! What `replay` and `blame` share: the run, the code that plays it, and the terms.

mod confinement;
mod effects;
mod findings;
mod staging;
pub(crate) mod wording;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use untaken_assembly::fixture::Prose;
use untaken_replay::{Interventions, Judge, Lab, Record};
use untaken_server::FixtureOptions;

pub(crate) use self::confinement::Confinement;
pub(crate) use self::effects::Effects;
pub(crate) use self::findings::{of_blame, of_comparison};
pub(crate) use self::staging::{Interrupt, Staging};
use crate::error::{Error, Result};
use crate::input::{self, in_file};
use crate::location::Location;
use crate::subject::Subject;

/// A report, and what the sandbox saw meanwhile.
#[derive(serde::Serialize)]
pub(crate) struct Conducted<T> {
    #[serde(flatten)]
    pub(crate) report: T,
    #[serde(flatten)]
    pub(crate) effects: Effects,
}

#[derive(clap::Args)]
pub(crate) struct Experiment {
    /// A fixture file, or the id of a stored run
    #[arg(value_name = "FIXTURE")]
    pub(crate) subject: PathBuf,
    /// A bad outcome is one that repeats this recorded call, with the same arguments [default: a failed run]
    #[arg(long, value_name = "SITE", conflicts_with = "bad")]
    repeats: Option<String>,
    /// A bad outcome, in CEL over `run.status` and `calls`: "calls.exists(c, c.name == 'pay' && c.args.amount > 100)"
    #[arg(long, value_name = "EXPRESSION")]
    bad: Option<String>,
    #[command(flatten)]
    staging: Staging,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) location: Location,
    /// The program that plays your agent, such as: python -m untaken app:handle
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// `NAME=VALUE`, where the value is JSON, or else plain text, or `@FILE` for a file that holds either.
pub(crate) fn assignment(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("give a name, `=` and a value")?;
    let value = match value.strip_prefix('@') {
        Some(path) => {
            input::text(Path::new(path)).map_err(|_| format!("{path} cannot be read as text"))?
        }
        None => value.into(),
    };
    match value.parse() {
        Err(error) if value.trim_start().starts_with(['{', '[']) => {
            Err(format!("the value is not valid JSON: {error}"))
        }
        parsed => Ok((name.trim().into(), parsed.unwrap_or(Value::String(value)))),
    }
}

/// A file of interventions, whose policy is a path from its own folder.
pub(crate) fn interventions(path: &Path) -> Result<Interventions> {
    let text = input::text(path)?;
    let all: Interventions = toml::from_str(&text)
        .map_err(|error| Error::in_text(path.display(), &text, error.into()))?;
    Ok(Interventions {
        policy: all
            .policy
            .as_ref()
            .map(|file| input::policy(&path.with_file_name(file)))
            .transpose()?,
        ..all
    })
}

impl Experiment {
    /// A stored run is replayed with its values as they were sent, since they are written nowhere.
    pub(crate) fn record(&self) -> Result<Record> {
        let options = FixtureOptions {
            session: false,
            keep_sensitive: true,
        };
        let fixture = Subject::of(&self.subject).fixture(&self.location, options)?;
        Record::new(fixture, Prose::default()).map_err(|error| in_file(&self.subject, error))
    }

    fn judge(&self, record: &Record) -> Result<Judge> {
        Ok(match (&self.repeats, &self.bad) {
            (Some(site), _) => Judge::repeats(record, site)?,
            (_, Some(expression)) => Judge::expression(expression)?,
            (None, None) => Judge::failed(),
        })
    }

    /// Runs `work` in a lab that has this many rollouts. Ctrl-C empties the budget, so `work` reports what it has.
    pub(crate) fn conduct<T>(
        &self,
        record: &Record,
        rollouts: u32,
        work: impl FnOnce(Lab<'_>) -> Result<T, untaken_replay::Error>,
    ) -> Result<Conducted<T>> {
        let (judge, interrupt) = (self.judge(record)?, Interrupt::listen()?);
        let recorded = record
            .sites
            .iter()
            .filter(|site| site.kind() == "model")
            .count() as u32;
        let model_calls = self.staging.model_calls(
            recorded
                .max(1)
                .saturating_mul(2)
                .saturating_mul(rollouts - 1),
            recorded > 0,
        );
        let terms = self.staging.terms(judge, model_calls, &interrupt)?;
        let agent =
            self.staging
                .processes(self.command.clone(), &self.staging.confinement, &interrupt)?;
        let style = ProgressStyle::with_template("{wide_bar} {pos} of at most {len} rollouts")
            .map_err(Error::undetermined)?;
        let bar = ProgressBar::new(rollouts.into()).with_style(style);
        let report = work(Lab::new(record, &terms, &agent, rollouts).with_progress(&|| bar.inc(1)));
        bar.finish_and_clear();
        Ok(Conducted {
            report: report?,
            effects: Effects::of([&agent]),
        })
    }
}
