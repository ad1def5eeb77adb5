use std::net::SocketAddr;
use std::path::PathBuf;

use untaken_query::ballista::{self, Executor};

use super::serve::{address, stop_signal};
use crate::backend::runtime;
use crate::error::{Error, Result};
use crate::input::in_file;
use crate::terminal::note;

#[derive(clap::Subcommand)]
#[command(
    after_help = "Ballista has no access control. Run both on a network that only the fleet's nodes can reach."
)]
pub(crate) enum Ballista {
    /// Take statements from the nodes, and hand their parts to the executors
    Scheduler {
        /// What `ballista` under [fleet] leads to
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050", value_parser = address)]
        listen: SocketAddr,
    },
    /// Read the hot tables from S3. It needs no key, and does not reach the catalog
    Executor {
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
    },
}

impl Ballista {
    pub(crate) fn run(self) -> Result {
        let stopped = |error| match error {
            untaken_query::Error::Engine(why) => Error::undetermined(why),
            error => untaken_server::Failure::from(error).into(),
        };
        match self {
            Self::Scheduler { listen } => runtime()?.block_on(async {
                note(&format!("scheduling on {listen}"));
                tokio::select! {
                    ended = ballista::schedule(listen) => ended.map_err(stopped),
                    () = stop_signal().map_err(Error::undetermined)? => Ok(()),
                }
            }),
            Self::Executor {
                config,
                listen,
                host,
                scratch,
            } => {
                let fleet = crate::config::load(&config)?.options.fleet;
                let scheduler = fleet.as_ref().and_then(|fleet| {
                    let (host, port) = fleet.ballista.as_ref()?.rsplit_once(':')?;
                    Some((fleet, (host, port.parse().ok()?)))
                });
                let (fleet, scheduler) = scheduler.ok_or_else(|| {
                    in_file(&config, "it needs `ballista = \"HOST:PORT\"` under [fleet]")
                })?;
                // A folder of its own, since Ballista deletes whatever it finds there.
                let scratch = scratch.unwrap_or_else(std::env::temp_dir);
                let folder = std::fs::create_dir_all(&scratch)
                    .and_then(|()| tempfile::TempDir::with_prefix_in("untaken-", &scratch));
                let folder = folder.map_err(|error| in_file(&scratch, error))?;
                let host = host.or_else(|| {
                    Some(listen.ip())
                        .filter(|it| !it.is_unspecified())
                        .map(|it| it.to_string())
                });
                note(&format!(
                    "executing on {listen}, for the scheduler at {}:{}",
                    scheduler.0, scheduler.1
                ));
                let executor = Executor {
                    fleet,
                    scheduler,
                    address: listen,
                    host,
                    folder: folder.path(),
                };
                runtime()?.block_on(executor.run()).map_err(stopped)
            }
        }
    }
}
