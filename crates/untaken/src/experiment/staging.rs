//! How rollouts are played: what the code may reach, and for how long.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use untaken_replay::{Approvals, Judge, Processes, Terms, Variable};

use super::{Confinement, assignment};
use crate::backend::runtime;
use crate::commands::serve::stop_signal;
use crate::error::{Error, Result};
use crate::terminal::{count, note};

#[derive(clap::Args)]
pub(crate) struct Staging {
    /// The result of any call of this tool that is not in the record
    #[arg(long, value_name = "TOOL=VALUE", value_parser = assignment)]
    stub: Vec<(String, Value)>,
    /// Let a tool that the code declares a read really run, where the record has no answer
    #[arg(long)]
    pub(crate) live_reads: bool,
    #[command(flatten)]
    pub(crate) confinement: Confinement,
    /// What becomes of a request for approval that the record does not answer
    #[arg(long, default_value = "wait", value_parser = ["wait", "grant", "refuse"])]
    approvals: String,
    /// A regular expression for a part of a prompt that may change, such as today's date
    #[arg(long, value_name = "REGEX", value_parser = |text: &str| Variable::try_from(text.to_owned()))]
    variable: Vec<Variable>,
    /// The most live model calls to make [default: twice the record's for each rollout of an experiment, 25 for each sample with --record, and else none]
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
}

/// Set by Ctrl-C, for as long as this lives.
pub(crate) struct Interrupt {
    flag: Arc<AtomicBool>,
    _listener: tokio::runtime::Runtime,
}

impl Interrupt {
    pub(crate) fn listen() -> Result<Self> {
        let (flag, listener) = (Arc::<AtomicBool>::default(), runtime()?);
        let (interrupted, signal) = (flag.clone(), listener.block_on(async { stop_signal() })?);
        listener.spawn(async move {
            signal.await;
            interrupted.store(true, Ordering::Relaxed);
        });
        Ok(Self {
            flag,
            _listener: listener,
        })
    }
}

impl Staging {
    /// The budget of live model calls, which is announced if any may be made.
    pub(crate) fn model_calls(&self, by_default: u32, has_model: bool) -> u32 {
        let most = self.model_calls.unwrap_or(by_default);
        if has_model && most > 0 {
            note(&format!(
                "this may make up to {}; --model-calls sets that",
                count(most, "live model call")
            ));
        }
        most
    }

    pub(crate) fn terms(
        &self,
        judge: Judge,
        max_model_calls: u32,
        interrupt: &Interrupt,
    ) -> Result<Terms> {
        Ok(Terms {
            seed: self.seed,
            stubs: self.stub.iter().cloned().collect(),
            live_reads: self.live_reads,

            approvals: serde_json::from_value::<Approvals>(self.approvals.as_str().into())
                .map_err(Error::usage)?,
            variable: self.variable.clone(),
            max_model_calls,
            interrupted: interrupt.flag.clone(),
            ..Terms::new(judge)
        })
    }

    pub(crate) fn processes(
        &self,
        command: Vec<OsString>,
        confinement: &Confinement,
        interrupt: &Interrupt,
    ) -> Result<Processes> {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        let timeout = Duration::from_secs(self.timeout.into());
        let lanes = self.jobs.map_or_else(cores, usize::from);
        Ok(Processes::new(
            command,
            confinement.sandbox()?,
            lanes,
            timeout,
            interrupt.flag.clone(),
        ))
    }
}
