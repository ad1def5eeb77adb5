//! `untaken serve`: opens the store, binds the ports, and runs the server until a signal stops it.

mod greeting;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use tokio::net::TcpListener;
use untaken_model::Tenant;
use untaken_server::{Destinations, Forwarder, Listener, Tls};
use untaken_service::{Models, Service};
use untaken_store::{OpenMode, Options, ServerAddress, Store};
use untaken_webhook::Webhook;

use self::greeting::Greeting;
use crate::backend::runtime;
use crate::config::Config;
use crate::error::{CliError, Result};
use crate::location::{StoreAccess, StoreLocation};
use crate::signals::stop_signal;
use crate::terminal::print_note;

#[derive(clap::Args)]
#[command(mut_args(hide_client_flag))]
pub(crate) struct Serve {
    /// Where to listen for OTLP over HTTP, the pages and the API. An address other than loopback needs an access token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4318", value_parser = address)]
    listen: SocketAddr,
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4317", value_parser = address)]
    grpc_listen: SocketAddr,
    /// Use TLS on both addresses, with this certificate chain in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "UNTAKEN_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "UNTAKEN_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    location: StoreLocation,
}

/// Leaves out of `--help` those flags of [`StoreLocation`] that only a client has a use for.
fn hide_client_flag(flag: clap::Arg) -> clap::Arg {
    let is_for_clients = ["url", "tenant", "token", "ca_file"].contains(&flag.get_id().as_str());
    flag.hide(is_for_clients)
}

impl Serve {
    pub(crate) fn run(self) -> Result {
        let folder = self.location.folder()?;
        let tls = self.load_tls()?;
        let config = self.location.load_config()?;
        let options = config.options_with_watched_rules()?;
        let destinations = destinations(&config)?;
        let models = Models::new(config.models)?;
        let store = self.open_store(&folder, &options)?;
        self.check_exposure(&store, tls.is_some())?;
        note_rules_with_rates(&store);

        let runtime = runtime()?;
        let result = runtime.block_on(self.serve(store, tls, destinations, models));
        // Everything has settled, so a query that is still running is not worth waiting for.
        runtime.shutdown_background();
        result
    }

    fn load_tls(&self) -> Result<Option<Tls>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate_file), Some(key_file)) => {
                Ok(Some(Tls::load(certificate_file, key_file)?))
            }
            _ => Ok(None),
        }
    }

    fn open_store(&self, folder: &Path, options: &Options) -> Result<Store> {
        match self.location.access_store(OpenMode::Write, options)? {
            StoreAccess::Direct(store) => Ok(*store),
            StoreAccess::ThroughServer(server) => Err(CliError::usage(format!(
                "{} is already served, at {}",
                folder.display(),
                server.url
            ))),
        }
    }

    /// Beyond loopback, a server must have a token that works, and should have TLS.
    fn check_exposure(&self, store: &Store, has_tls: bool) -> Result {
        let addresses = [self.listen, self.grpc_listen];
        let Some(exposed) = addresses.iter().find(|address| !address.ip().is_loopback()) else {
            return Ok(());
        };

        let tokens = store.tokens.list();
        if tokens.iter().all(|token| token.revoked_at.is_some()) {
            let flags = self.location.as_flags();
            return Err(CliError::usage(format!(
                "{exposed} can be reached from other machines, and there is no token. Make one \
                 with:\n  untaken token create --scope ingest{flags}"
            )));
        }
        if !has_tls {
            print_note("without --tls-cert, tokens and payloads cross the network in the clear");
        }
        Ok(())
    }

    async fn serve(
        &self,
        store: Store,
        tls: Option<Tls>,
        destinations: Destinations,
        models: Models,
    ) -> Result {
        let (listeners, server) = listen(&store, [self.listen, self.grpc_listen], tls).await?;
        let stop = stop_signal().map_err(CliError::undetermined)?;

        let greeting = Greeting {
            server: &server,
            grpc_address: listeners[1].socket.local_addr()?,
            store_location: &store.location(),
            store_flags: &self.location.as_flags(),
            has_tokens: store.tokens.any_exist(),
        };
        // A server whose output is closed is still of use.
        _ = greeting.print();

        let service = Service::new(store, Tenant::default()).with_models(models);
        let folder_secret = server.secret.unwrap_or_default();
        Ok(untaken_server::serve(service, listeners, folder_secret, destinations, stop).await?)
    }
}

fn destinations(config: &Config) -> Result<Destinations> {
    let mut destinations = Destinations::default();
    if let Some(forward) = &config.forward {
        destinations.forwarder = Some(Forwarder::new(forward.clone())?);
    }
    if let Some(watch) = &config.watch
        && let Some(webhook_config) = watch.webhook_config()?
    {
        let webhook = Webhook::new(&webhook_config)
            .map_err(|error| CliError::usage(format!("[watch]: {error}")))?;
        if webhook.lacks_useful_secret() {
            print_note("without `secret_env` under [watch], the webhook's messages are not signed");
        }
        destinations.webhook = Some(webhook);
    }
    Ok(destinations)
}

fn note_rules_with_rates(store: &Store) {
    for rule in store.settings.watch().rules().rules() {
        if rule.max_rate.is_some() {
            print_note(&format!(
                "the watched rule {:?} has a `max_rate`, so no one run makes it a finding; its \
                 rate is in the metric untaken_rule_checks_total",
                rule.name
            ));
        }
    }
}

/// Binds the ports, and tells the commands that find the folder in use how to reach this server.
/// The first listener is for HTTP, and the second for gRPC.
pub(super) async fn listen(
    store: &Store,
    [http_address, grpc_address]: [SocketAddr; 2],
    tls: Option<Tls>,
) -> Result<(Vec<Listener>, ServerAddress)> {
    let http = bind(http_address, "--listen", tls.clone()).await?;
    let grpc = bind(grpc_address, "--grpc-listen", tls.clone()).await?;
    let url = http.url()?;
    let mut api_url = url.clone();
    let mut listeners = vec![http, grpc];

    // Commands on this machine send the folder's secret, and have no certificate to trust. They
    // need a port on loopback without TLS.
    if tls.is_some() || !http_address.ip().is_loopback() {
        let for_commands = bind((Ipv4Addr::LOCALHOST, 0).into(), "--listen", None).await?;
        api_url = for_commands.url()?;
        listeners.push(for_commands);
    }

    let server = ServerAddress {
        url,
        api_url,
        secret: Some(untaken_store::new_secret()?),
    };
    store.announce(&server)?;
    Ok((listeners, server))
}

/// `flag` is the one that sets this address.
async fn bind(address: SocketAddr, flag: &str, tls: Option<Tls>) -> Result<Listener> {
    match TcpListener::bind(address).await {
        Ok(socket) => Ok(Listener { socket, tls }),
        Err(error) => Err(CliError::usage(format!(
            "cannot listen on {address}: {error}; give another address with {flag}"
        ))),
    }
}

/// Parses a flag's value. The only host name that it takes is `localhost`.
pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(address) = text.parse() {
        return Ok(address);
    }
    // IPv4 sorts before IPv6.
    if text.starts_with("localhost:")
        && let Ok(resolved) = text.to_socket_addrs()
        && let Some(address) = resolved.min()
    {
        return Ok(address);
    }
    Err("give an address and a port, such as 127.0.0.1:4318")
}

/// Like [`address`], but takes only an address on loopback.
pub(super) fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = address(text)?;
    if !address.ip().is_loopback() {
        return Err("the demo listens on loopback only, such as 127.0.0.1");
    }
    Ok(address)
}
