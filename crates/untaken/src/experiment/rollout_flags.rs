//! The flags that say how rollouts are played. `replay`, `blame` and `gate` all take them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use untaken_cases::{Confinement, RolloutConfig, read_text};
use untaken_replay::{ApprovalMode, VariablePattern};
use untaken_sandbox::AllowedHost;

use super::model_flags::ModelFlags;
use crate::error::{CliError, Result};
use crate::signals::InterruptListener;

const MAX_DEFAULT_WORKERS: usize = 4;

#[derive(clap::Args)]
pub(crate) struct RolloutFlags {
    #[command(flatten)]
    pub(crate) model: ModelFlags,
    /// Return this value for any call of this tool that was not recorded
    #[arg(long, value_name = "TOOL=VALUE", value_parser = parse_assignment)]
    stub: Vec<(String, Value)>,
    /// Really run a tool that is declared as a read, if the call was not recorded
    #[arg(long)]
    pub(crate) live_reads: bool,
    /// Let your code connect to this HOST, HOST:PORT or Unix socket at any time, not only during live steps
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<AllowedHost>,
    /// Let your code really write to this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Run your code without a sandbox. Whatever it does outside a tool really happens, in every rollout
    #[arg(long)]
    no_sandbox: bool,
    /// How to answer a request for approval that has no recorded answer
    #[arg(long, default_value = "wait", value_parser = approval_mode_parser())]
    approvals: ApprovalMode,
    /// A regular expression for a part of a prompt that may change, such as today's date
    #[arg(
        long,
        value_name = "REGEX",
        value_parser = |text: &str| VariablePattern::try_from(text.to_owned())
    )]
    variable: Vec<VariablePattern>,
    /// The limit on live model calls [default: twice the recorded number per rollout of an experiment, 25 per sample with --record, otherwise 0. With --model-url, what the rollouts are likely to need]
    #[arg(long, value_name = "N")]
    pub(crate) model_calls: Option<u32>,
    /// How many rollouts to play at once, each in a process of its own [default: the number of cores, up to 4; with --model-url, 4]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// The time limit for one rollout, or with --model-url for one call
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 60,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    timeout: u32,
    /// The seed for the SDK's random numbers, and for the sample that `replay --where` takes
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
}

impl RolloutFlags {
    pub(crate) fn to_config(&self, interrupt: &InterruptListener) -> RolloutConfig {
        RolloutConfig {
            seed: self.seed,
            stubs: self.stub.iter().cloned().collect(),
            live_reads: self.live_reads,
            approvals: self.approvals,
            variable_patterns: self.variable.clone(),
            confinement: Confinement {
                allowed_hosts: self.allow_host.clone(),
                writable_paths: self.allow_write.clone(),
                no_sandbox: self.no_sandbox,
            },
            worker_count: self.worker_count(),
            timeout: Duration::from_secs(self.timeout.into()),
            interrupted: interrupt.flag(),
        }
    }

    fn worker_count(&self) -> usize {
        if let Some(jobs) = self.jobs {
            return jobs.into();
        }
        // Waiting for a model needs no core.
        if self.model.model_url.is_some() {
            return MAX_DEFAULT_WORKERS;
        }
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_WORKERS))
    }

    pub(crate) fn check_not_both(&self, command: &[OsString]) -> Result {
        if self.model.model_url.is_some() && !command.is_empty() {
            return Err(CliError::usage(
                "give --model-url or a command after `--`, not both: your own code calls its own \
                 model",
            ));
        }
        Ok(())
    }
}

fn approval_mode_parser() -> impl TypedValueParser<Value = ApprovalMode> {
    PossibleValuesParser::new(["wait", "grant", "refuse"])
        .try_map(|name| serde_json::from_value::<ApprovalMode>(name.into()))
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AssignmentError {
    #[error("give a name, `=` and a value")]
    NoEqualsSign,
    #[error("{path} cannot be read as text")]
    UnreadableFile { path: String },
    #[error("the value is not valid JSON: {0}")]
    InvalidJson(serde_json::Error),
}

/// Parses `NAME=VALUE`. The value is JSON, or else plain text, or `@FILE` for a file with either.
pub(crate) fn parse_assignment(text: &str) -> Result<(String, Value), AssignmentError> {
    let (name, typed_value) = text.split_once('=').ok_or(AssignmentError::NoEqualsSign)?;
    let value_text = match typed_value.strip_prefix('@') {
        Some(path) => read_text(Path::new(path))
            .map_err(|_| AssignmentError::UnreadableFile { path: path.into() })?,
        None => typed_value.into(),
    };
    let value = match value_text.parse() {
        Ok(value) => value,
        // Text that starts like an object or an array was meant as JSON, unless it is a prompt.
        Err(_) if name.trim() == "instructions" => Value::String(value_text),
        Err(error) if value_text.trim_start().starts_with(['{', '[']) => {
            return Err(AssignmentError::InvalidJson(error));
        }
        Err(_) => Value::String(value_text),
    };
    Ok((name.trim().into(), value))
}
