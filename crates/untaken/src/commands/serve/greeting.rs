//! What a server prints when it starts: where it listens, and how to send it telemetry.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use untaken_store::ServerAddress;

use crate::commands::open::link;
use crate::terminal::{BOLD, format_path, stdout};

const EXPORTER_TOKEN_LINE: &str = "\n  export OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$UNTAKEN_TOKEN\"  # one with the scope `ingest`";
const COLLECTOR_TOKEN_LINE: &str =
    "\n      headers: { authorization: \"Bearer ${env:UNTAKEN_TOKEN}\" }";

pub(super) struct Greeting<'a> {
    pub(super) server: &'a ServerAddress,
    pub(super) grpc_address: SocketAddr,
    pub(super) store_location: &'a Path,
    /// The flags that another command needs to find the same store.
    pub(super) store_flags: &'a str,
    pub(super) has_tokens: bool,
}

impl Greeting<'_> {
    pub(super) fn print(&self) -> io::Result<()> {
        let url = &self.server.url;
        let grpc_address = self.grpc_address;
        let location = format_path(self.store_location);
        let flags = self.store_flags;
        let link = link(self.server, untaken_pages::FINDINGS_PATH, self.has_tokens);
        let exporter_token = self.if_tokens(EXPORTER_TOKEN_LINE);
        let collector_token = self.if_tokens(COLLECTOR_TOKEN_LINE);

        let mut out = stdout();
        write!(
            out,
            "{BOLD}Untaken is listening{BOLD:#} on {url} (OTLP/HTTP, pages, API) and {grpc_address} (OTLP/gRPC), and storing in {location}

{BOLD}Point an agent at it:{BOLD:#}
  export OTEL_EXPORTER_OTLP_ENDPOINT={url}
  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf{exporter_token}
  export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only  # content shows which results were used
  export OTEL_ATTRIBUTE_COUNT_LIMIT=4096  # the default of 128 cuts long conversations

{BOLD}Or add it to an OpenTelemetry Collector, beside the backend that you have:{BOLD:#}
  exporters:
    otlp_http/untaken:
      endpoint: {url}{collector_token}
  service:
    pipelines:
      traces/untaken: {{ receivers: [otlp], exporters: [otlp_http/untaken] }}
      logs/untaken: {{ receivers: [otlp], exporters: [otlp_http/untaken] }}

{BOLD}Then:{BOLD:#} open {link} or run: untaken runs{flags}
"
        )?;
        out.flush()
    }

    fn if_tokens(&self, line: &'static str) -> &'static str {
        if self.has_tokens { line } else { "" }
    }
}
