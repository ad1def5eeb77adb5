//! `untaken demo`: records the runs of two made-up agents, and serves them.

mod agent;
mod findings;
mod next_steps;
mod returns_desk;

use std::net::SocketAddr;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use untaken_demo::returns_desk::Recording;
use untaken_model::Tenant;
use untaken_service::{EndpointConfig, Models, Service};
use untaken_store::{OpenMode, ServerAddress, Store};

use self::agent::record_runs;
pub(crate) use self::agent::run_as_agent;
use self::next_steps::{print_next_steps, print_steps_without_code, shown_refund};
use super::open::link;
use super::serve::{listen, loopback};
use crate::backend::runtime;
use crate::error::{CliError, Result};
use crate::location::{StoreAccess, StoreLocation};
use crate::signals::stop_signal;
use crate::terminal::BOLD;

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Stop once the runs are recorded
    #[arg(long)]
    no_serve: bool,
    /// Where to listen. The default differs from that of `serve`, so that your own agents do not send runs to the demo
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4380", value_parser = loopback)]
    listen: SocketAddr,
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = loopback)]
    grpc_listen: SocketAddr,
    /// A data folder to add the runs to [default: a demo folder, which is emptied each time]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The configuration [default: untaken.toml in the data folder, if it is there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(self) -> Result {
        let folder = match &self.data {
            Some(folder) => folder.clone(),
            None => empty_demo_folder()?,
        };
        let location = StoreLocation::for_folder(folder, self.config.clone());
        match location.access_store(OpenMode::Write, &location.store_options()?)? {
            StoreAccess::ThroughServer(server) => {
                let report = record_runs(&server)?;
                let stock_runs = returns_desk::record_runs(&server)?;
                print_next_steps(&report, &server, &location)?;
                print_steps_without_code(&stock_runs, None, &server, &location)
            }
            StoreAccess::Direct(store) => self.run_with_own_server(*store, &location),
        }
    }

    fn run_with_own_server(&self, store: Store, location: &StoreLocation) -> Result {
        let runtime = runtime()?;
        let mut http_address = self.listen;
        if self.no_serve {
            // Only the demo's agent will connect, so any free port will do.
            http_address.set_port(0);
        }
        let model_url = runtime.block_on(returns_desk::serve_model())?;
        let mut endpoints = location.load_config()?.models;
        let own_endpoint = EndpointConfig::new(&model_url);
        endpoints.insert(returns_desk::ENDPOINT_NAME.into(), own_endpoint);
        let models = Models::new(endpoints)?;

        let (listeners, server) =
            runtime.block_on(listen(&store, [http_address, self.grpc_listen], None))?;
        let has_tokens = store.tokens.any_exist();
        let (stop_sender, stop_receiver) = oneshot::channel::<()>();
        let server_task = runtime.spawn(untaken_server::serve(
            Service::new(store, Tenant::default()).with_models(models),
            listeners,
            server.secret.clone().unwrap_or_default(),
            untaken_server::Destinations::default(),
            async { _ = stop_receiver.await },
        ));

        // The server is stopped in good order even if the demo fails.
        let demo_result = self.record_and_wait(&runtime, &server, &model_url, location, has_tokens);
        drop(stop_sender);
        let server_result = runtime
            .block_on(server_task)
            .map_err(CliError::undetermined)?;
        runtime.shutdown_background();
        demo_result?;
        Ok(server_result?)
    }

    fn record_and_wait(
        &self,
        runtime: &Runtime,
        server: &ServerAddress,
        model_url: &str,
        location: &StoreLocation,
        has_tokens: bool,
    ) -> Result {
        let report = record_runs(server)?;
        let stock_runs = returns_desk::record_runs(server)?;
        // Listen before printing, so that a Ctrl-C which follows the output is not missed.
        let stop = runtime
            .block_on(async { stop_signal() })
            .map_err(CliError::undetermined)?;
        print_next_steps(&report, server, location)?;
        if self.no_serve {
            return print_steps_without_code(&stock_runs, None, server, location);
        }
        print_steps_without_code(&stock_runs, Some(model_url), server, location)?;
        print_links(&stock_runs, server, has_tokens);
        runtime.block_on(stop);
        Ok(())
    }
}

/// Deletes what an earlier demo left in the demo's own folder, and returns that folder. Fails if
/// that demo is still serving it.
fn empty_demo_folder() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy()
        .map_err(|_| CliError::usage("there is no home directory; give --data"))?;
    let folder = base.cache_dir().join("untaken").join("demo");
    if let Some(server) = untaken_store::server_address(&folder)
        && untaken_store::is_in_use(&folder)
    {
        let message = format!("a demo is serving already, at {}", server.url);
        return Err(CliError::usage(message));
    }
    if let Err(error) = std::fs::remove_dir_all(&folder)
        && folder.exists()
    {
        let message = format!("{}: {error}", folder.display());
        return Err(CliError::undetermined(message));
    }
    Ok(folder)
}

fn print_links(stock_runs: &Recording, server: &ServerAddress, has_tokens: bool) {
    let findings_link = link(server, untaken_pages::FINDINGS_PATH, has_tokens);
    anstream::println!("\n{BOLD}See it at{BOLD:#} {findings_link}");
    if let Some(refund) = shown_refund(stock_runs) {
        let page_path = format!("/runs/{}/experiments", refund.run_id);
        let forms_link = link(server, &page_path, has_tokens);
        anstream::println!("{BOLD}Blame the returns desk at{BOLD:#} {forms_link}");
    }
    anstream::println!(
        "{BOLD}Serving{BOLD:#} on {}. Run those in another terminal; Ctrl-C stops.",
        server.url
    );
}
