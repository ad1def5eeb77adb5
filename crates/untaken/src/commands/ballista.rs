//! `untaken ballista`: runs the scheduler or an executor that a fleet's SQL is spread over.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use untaken_query::{QueryError, ballista};
use untaken_service::Failure;
use untaken_store::Fleet;

use super::serve::address;
use crate::backend::runtime;
use crate::config;
use crate::error::{CliError, Result};
use crate::signals::stop_signal;
use crate::terminal::print_note;

#[derive(clap::Subcommand)]
#[command(
    after_help = "Ballista has no access control. Run both on a network that only the fleet's nodes can reach."
)]
pub(crate) enum Ballista {
    /// Take statements from the nodes, and hand their parts to the executors
    Scheduler(Scheduler),
    /// Read the hot tables from S3. It needs no key, and does not reach the catalog
    Executor(Executor),
}

#[derive(clap::Args)]
pub(crate) struct Scheduler {
    /// What `ballista` under [fleet] leads to
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050", value_parser = address)]
    listen: SocketAddr,
}

#[derive(clap::Args)]
pub(crate) struct Executor {
    /// The fleet's configuration
    #[arg(long, value_name = "FILE", env = "UNTAKEN_CONFIG")]
    config: PathBuf,
    /// It listens here and on the next port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50051", value_parser = address)]
    listen: SocketAddr,
    /// The name by which the scheduler, the nodes and the other executors reach it [default: its address]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The folder for what queries hand from stage to stage [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

impl Ballista {
    pub(crate) fn run(self) -> Result {
        match self {
            Self::Scheduler(command) => runtime()?.block_on(command.run()),
            Self::Executor(command) => command.run(),
        }
    }
}

impl Scheduler {
    async fn run(self) -> Result {
        print_note(&format!("scheduling on {}", self.listen));
        let stop = stop_signal().map_err(CliError::undetermined)?;
        tokio::select! {
            result = ballista::run_scheduler(self.listen) => result.map_err(from_query_error),
            () = stop => Ok(()),
        }
    }
}

impl Executor {
    fn run(self) -> Result {
        let no_scheduler = || {
            CliError::in_file(
                &self.config,
                "it needs `ballista = \"HOST:PORT\"` under [fleet]",
            )
        };
        let fleet = config::load(&self.config)?
            .store_options
            .fleet
            .ok_or_else(no_scheduler)?;
        let (scheduler_host, scheduler_port) =
            scheduler_address(&fleet).ok_or_else(no_scheduler)?;

        let scratch = self.scratch.clone().unwrap_or_else(std::env::temp_dir);
        let work_folder =
            create_work_folder(&scratch).map_err(|error| CliError::in_file(&scratch, error))?;

        print_note(&format!(
            "executing on {}, for the scheduler at {scheduler_host}:{scheduler_port}",
            self.listen
        ));
        let executor = ballista::Executor {
            fleet: &fleet,
            scheduler_host,
            scheduler_port,
            address: self.listen,
            external_host: self.external_host(),
            work_folder: work_folder.path(),
        };
        runtime()?
            .block_on(executor.run())
            .map_err(from_query_error)
    }

    fn external_host(&self) -> Option<String> {
        let ip = self.listen.ip();
        if self.host.is_some() || ip.is_unspecified() {
            return self.host.clone();
        }
        Some(ip.to_string())
    }
}

/// The scheduler's host and port.
fn scheduler_address(fleet: &Fleet) -> Option<(&str, u16)> {
    let (host, port) = fleet.ballista.as_ref()?.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}

/// Ballista deletes whatever it finds in its folder, so it gets a new one inside `scratch`.
fn create_work_folder(scratch: &Path) -> io::Result<TempDir> {
    std::fs::create_dir_all(scratch)?;
    TempDir::with_prefix_in("untaken-", scratch)
}

fn from_query_error(error: QueryError) -> CliError {
    match error {
        QueryError::Engine(cause) => CliError::undetermined(cause),
        error => Failure::from(error).into(),
    }
}
