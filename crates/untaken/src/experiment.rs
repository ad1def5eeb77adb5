//! What `replay` and `blame` share: the run, the code that plays it, and the terms.

mod findings;
pub(crate) mod wording;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use untaken_replay::{Approvals, Judge, Lab, Processes, Record, Terms};
use untaken_server::FixtureOptions;
use untaken_store::Access;

pub(crate) use self::findings::{of_blame, of_comparison};
use crate::backend::{Location, runtime};
use crate::commands::serve::stop_signal;
use crate::error::{Error, Result};
use crate::input::{self, in_file};
use crate::terminal::{count, note};

pub(crate) const WARNING: &str = "No tool that passes through an SDK writes under replay, and the Python and TypeScript SDKs \
refuse other network connections. Any other side effect of your code, such as writing a file, still happens.";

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
    /// The result of any call of this tool that is not in the record
    #[arg(long, value_name = "TOOL=VALUE", value_parser = assignment)]
    stub: Vec<(String, Value)>,
    /// Let a tool that the code declares a read really run, where the record has no answer
    #[arg(long)]
    live_reads: bool,
    /// Let code outside the SDK's boundaries connect to this host, or host and port
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// What becomes of a request for approval that the record does not answer
    #[arg(long, default_value = "wait", value_parser = ["wait", "grant", "refuse"])]
    approvals: String,
    /// The most live model calls to make [default: none for a plain replay, else twice the record's for each rollout]
    #[arg(long, value_name = "N")]
    model_calls: Option<u32>,
    /// How many rollouts to play at once, each in a process of its own [default: the cores, up to 4]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// The seconds that one rollout may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The seed of the random numbers that the SDK gives
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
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
        Some(path) => input::text(Path::new(path)).map_err(|_| format!("{path} cannot be read as text"))?,
        None => value.into(),
    };
    match value.parse() {
        Err(error) if value.trim_start().starts_with(['{', '[']) => {
            Err(format!("the value is not valid JSON: {error}"))
        }
        parsed => Ok((name.trim().into(), parsed.unwrap_or(Value::String(value)))),
    }
}

impl Experiment {
    /// A stored run is replayed with its values as they were sent, since they are written nowhere.
    pub(crate) fn record(&self) -> Result<Record> {
        let run = self.subject.to_str().filter(|_| !self.subject.exists()).and_then(|text| text.parse().ok());
        match run {
            Some(run) => {
                let options = FixtureOptions { session: false, keep_sensitive: true };
                Ok(Record::new(self.location.open(Access::Read)?.fixture(run, options)?)?)
            }
            None => Record::parse(&input::text(&self.subject)?).map_err(|error| in_file(&self.subject, error)),
        }
    }

    fn terms(&self, record: &Record, rollouts: u32) -> Result<Terms> {
        let judge = match (&self.repeats, &self.bad) {
            (Some(site), _) => Judge::repeats(record, site)?,
            (_, Some(expression)) => Judge::expression(expression)?,
            (None, None) => Judge::failed(),
        };
        let recorded = record.sites.iter().filter(|site| site.kind() == "model").count() as u32;
        let max_model_calls =
            self.model_calls.unwrap_or(recorded.max(1).saturating_mul(2).saturating_mul(rollouts - 1));
        if recorded > 0 && max_model_calls > 0 {
            note(&format!(
                "this may make up to {}; --model-calls sets that",
                count(max_model_calls, "live model call")
            ));
        }
        Ok(Terms {
            seed: self.seed,
            stubs: self.stub.iter().cloned().collect(),
            live_reads: self.live_reads,
            allowed_hosts: self.allow_host.clone(),
            approvals: serde_json::from_value::<Approvals>(self.approvals.as_str().into()).map_err(Error::usage)?,
            max_model_calls,
            ..Terms::new(judge)
        })
    }

    /// Runs `work` in a lab that has this many rollouts. Ctrl-C empties the budget, so `work` reports what it has.
    pub(crate) fn conduct<T>(
        &self,
        record: &Record,
        rollouts: u32,
        work: impl FnOnce(Lab<'_>) -> Result<T, untaken_replay::Error>,
    ) -> Result<T> {
        let (terms, signals) = (self.terms(record, rollouts)?, runtime()?);
        let (interrupted, signal): (Arc<AtomicBool>, _) =
            (terms.interrupted.clone(), signals.block_on(async { stop_signal() })?);
        signals.spawn(async move {
            signal.await;
            interrupted.store(true, Ordering::Relaxed);
        });
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        let timeout = Duration::from_secs(self.timeout.into());
        let agent = Processes::new(
            self.command.clone(),
            self.jobs.map_or_else(cores, usize::from),
            timeout,
            terms.interrupted.clone(),
        );
        let style =
            ProgressStyle::with_template("{wide_bar} {pos} of at most {len} rollouts").map_err(Error::undetermined)?;
        let bar = ProgressBar::new(rollouts.into()).with_style(style);
        let report = work(Lab::new(record, &terms, &agent, rollouts).with_progress(&|| bar.inc(1)));
        bar.finish_and_clear();
        Ok(report?)
    }
}
