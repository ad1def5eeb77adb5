use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use tokio::net::TcpListener;
use untaken_server::{Forwarder, Listener, Service, Tls};
use untaken_store::{Access, Announced, Store};

use crate::backend::runtime;
use crate::config::Loaded;
use crate::error::{Error, Result};
use crate::location::{Location, Reached};
use crate::terminal::{BOLD, inert, note, stdout};

#[derive(clap::Args)]
#[command(mut_args(|it| { let is_a_clients = ["url", "tenant", "token", "ca_file"].contains(&it.get_id().as_str()); it.hide(is_a_clients) }))]
pub(crate) struct Serve {
    /// Where to listen for OTLP over HTTP, the pages and the API. Beyond loopback it needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4318", value_parser = address)]
    listen: SocketAddr,
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4317", value_parser = address)]
    grpc_listen: SocketAddr,
    /// Speak TLS on both, with this certificate chain in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "UNTAKEN_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "UNTAKEN_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let named = || {
        text.starts_with("localhost:")
            .then(|| text.to_socket_addrs().ok()?.min())
            .flatten()
    };
    text.parse()
        .ok()
        .or_else(named)
        .ok_or("give an address and a port, such as 127.0.0.1:4318")
}

pub(super) fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    Some(address(text)?)
        .filter(|it| it.ip().is_loopback())
        .ok_or("the demo listens on loopback only, such as 127.0.0.1")
}

/// Binds both ports, and tells commands that find the folder held how to get in.
pub(super) async fn listen(
    store: &Store,
    [http, grpc]: [SocketAddr; 2],
    tls: Option<Tls>,
) -> Result<(Vec<Listener>, Announced)> {
    let mut listeners = vec![
        bind(http, "--listen", tls.clone()).await?,
        bind(grpc, "--grpc-listen", tls.clone()).await?,
    ];
    if tls.is_some() || !http.ip().is_loopback() {
        listeners.push(bind((Ipv4Addr::LOCALHOST, 0).into(), "--listen", None).await?);
    }
    let (url, door) = (
        listeners[0].url()?,
        listeners.get(2).unwrap_or(&listeners[0]).url()?,
    );
    let server = Announced {
        url,
        door,
        secret: Some(untaken_store::new_secret()?),
    };
    store.announce(&server)?;
    Ok((listeners, server))
}

impl Serve {
    pub(crate) fn run(self) -> Result {
        let (folder, addresses) = (self.location.folder()?, [self.listen, self.grpc_listen]);
        let tls = self
            .tls_cert
            .as_ref()
            .zip(self.tls_key.as_ref())
            .map(|(certificate, key)| Tls::load(certificate, key))
            .transpose()?;
        let Loaded { options, forward } = self.location.load()?;
        let forward = forward.map(Forwarder::new).transpose()?;
        let store = match self.location.reach(Access::Write, &options)? {
            Reached::Folder(store) => store,
            Reached::Server(server) => {
                return Err(Error::usage(format!(
                    "{} is already served, at {}",
                    folder.display(),
                    server.url
                )));
            }
        };
        if let Some(open) = addresses.iter().find(|it| !it.ip().is_loopback()) {
            if store
                .tokens()
                .iter()
                .all(|token| token.revoked_at.is_some())
            {
                let command = format!(
                    "untaken token create --scope ingest{}",
                    self.location.flags()
                );
                return Err(Error::usage(format!(
                    "{open} is beyond loopback, and there is no token. Make one with:\n  {command}"
                )));
            } else if tls.is_none() {
                note("without --tls-cert, tokens and payloads cross the network in the clear");
            }
        }
        let runtime = runtime()?;
        let served = runtime.block_on(async {
            let (listeners, server) = listen(&store, addresses, tls).await?;
            let stop = stop_signal().map_err(Error::undetermined)?;
            // A server whose output is closed is still of use.
            _ = self.greet(
                &server,
                listeners[1].socket.local_addr()?,
                &store.place().display().to_string(),
                store.has_tokens(),
            );
            let service = Service::new(*store, Default::default());
            Ok(untaken_server::serve(
                service,
                listeners,
                server.secret.unwrap_or_default(),
                forward,
                stop,
            )
            .await?)
        });
        // Everything has settled, so a query that is still running is not worth waiting for.
        runtime.shutdown_background();
        served
    }

    fn greet(
        &self,
        server: &Announced,
        grpc: SocketAddr,
        folder: &str,
        has_tokens: bool,
    ) -> std::io::Result<()> {
        let (url, link) = (&server.url, super::open::link(server, "/runs", has_tokens));
        let [variable, header] = match has_tokens {
            true => [
                "\n  export OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$UNTAKEN_TOKEN\"  # one with the scope `ingest`",
                "\n      headers: { authorization: \"Bearer ${env:UNTAKEN_TOKEN}\" }",
            ],
            false => [""; 2],
        };
        let (mut out, folder, flags) = (stdout(), inert(folder), self.location.flags());
        write!(
            out,
            "{BOLD}Untaken is listening{BOLD:#} on {url} (OTLP/HTTP, pages, API) and {grpc} (OTLP/gRPC), and storing in {folder}

{BOLD}Point an agent at it:{BOLD:#}
  export OTEL_EXPORTER_OTLP_ENDPOINT={url}
  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf{variable}
  export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only  # content shows which results were used
  export OTEL_ATTRIBUTE_COUNT_LIMIT=4096  # the default of 128 cuts long conversations

{BOLD}Or add it to an OpenTelemetry Collector, beside the backend that you have:{BOLD:#}
  exporters:
    otlp_http/untaken:
      endpoint: {url}{header}
  service:
    pipelines:
      traces/untaken: {{ receivers: [otlp], exporters: [otlp_http/untaken] }}
      logs/untaken: {{ receivers: [otlp], exporters: [otlp_http/untaken] }}

{BOLD}Then:{BOLD:#} open {link} or run: untaken runs{flags}
"
        )?;
        out.flush()
    }
}

async fn bind(address: SocketAddr, flag: &str, tls: Option<Tls>) -> Result<Listener> {
    let refused = |error| {
        Error::usage(format!(
            "cannot listen on {address}: {error}; give another address with {flag}"
        ))
    };
    TcpListener::bind(address)
        .await
        .map(|socket| Listener { socket, tls })
        .map_err(refused)
}

/// The handlers are installed at once, so that a signal which follows the greeting is never missed.
#[cfg(unix)]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
