use std::io::Write;
use std::net::{SocketAddr, ToSocketAddrs};

use tokio::net::TcpListener;
use untaken_server::Service;
use untaken_store::Access;

use crate::backend::{Location, Reached, runtime};
use crate::error::{Error, Result};
use crate::terminal::{BOLD, inert, stdout};

#[derive(clap::Args)]
#[command(mut_arg("url", |url| url.hide(true)))]
pub(crate) struct Serve {
    /// Where to listen for OTLP over HTTP, and for the API
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4318", value_parser = loopback)]
    listen: SocketAddr,
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4317", value_parser = loopback)]
    grpc_listen: SocketAddr,
    #[command(flatten)]
    location: Location,
}

pub(super) fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let named = || text.starts_with("localhost:").then(|| text.to_socket_addrs().ok()?.min()).flatten();
    match text.parse().ok().or_else(named) {
        Some(address) if address.ip().is_loopback() => Ok(address),
        Some(_) => Err("the server has no access tokens, so it listens on loopback only, such as 127.0.0.1"),
        None => Err("give an address and a port, such as 127.0.0.1:4318"),
    }
}

impl Serve {
    pub(crate) fn run(self) -> Result {
        let folder = self.location.folder()?;
        let store = match self.location.reach(Access::Write, &self.location.options()?)? {
            Reached::Folder(store) => store,
            Reached::Server(url) => {
                return Err(Error::usage(format!("{} is already served, at {url}", folder.display())));
            }
        };
        let runtime = runtime()?;
        let served = runtime.block_on(async {
            let (http, grpc) = (bind(self.listen, "--listen").await?, bind(self.grpc_listen, "--grpc-listen").await?);
            let stop = stop_signal().map_err(Error::undetermined)?;
            let (url, grpc_address) = (format!("http://{}", http.local_addr()?), grpc.local_addr()?);
            store.announce(&url)?;
            // A server whose output is closed is still of use.
            _ = self.greet(&url, grpc_address, &folder.display().to_string());
            Ok(untaken_server::serve(Service::new(*store), [http, grpc], stop).await?)
        });
        // Everything has settled, so a query that is still running is not worth waiting for.
        runtime.shutdown_background();
        served
    }

    fn greet(&self, url: &str, grpc: SocketAddr, folder: &str) -> std::io::Result<()> {
        let (mut out, folder, flags) = (stdout(), inert(folder), self.location.flags());
        write!(
            out,
            "{BOLD}Untaken is listening{BOLD:#} on {url} (OTLP/HTTP, API) and {grpc} (OTLP/gRPC), and storing in {folder}

{BOLD}Point an agent at it:{BOLD:#}
  export OTEL_EXPORTER_OTLP_ENDPOINT={url}
  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
  export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only  # content shows which results were used
  export OTEL_ATTRIBUTE_COUNT_LIMIT=4096  # the default of 128 cuts long conversations

{BOLD}Or add it to an OpenTelemetry Collector, beside the backend that you have:{BOLD:#}
  exporters:
    otlphttp/untaken:
      endpoint: {url}
  service:
    pipelines:
      traces/untaken: {{ receivers: [otlp], exporters: [otlphttp/untaken] }}
      logs/untaken: {{ receivers: [otlp], exporters: [otlphttp/untaken] }}

{BOLD}Then:{BOLD:#} untaken runs{flags}
"
        )?;
        out.flush()
    }
}

pub(super) async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let refused =
        |error| Error::usage(format!("cannot listen on {address}: {error}; give another address with {flag}"));
    TcpListener::bind(address).await.map_err(refused)
}

/// The handlers are installed at once, so that a signal which follows the greeting is never missed.
#[cfg(unix)]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
