//! The thread that talks to the server.

use std::sync::{Arc, Once};
use std::time::Duration;

use ureq::http::{Response, StatusCode};

use super::encode::Encoder;
use super::queue::{Item, Queue};
use super::warn;
use crate::settings::{Destination, Payloads};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

struct Sender {
    destination: Destination,
    client: ureq::Agent,
    queue: Arc<Queue>,
    encoder: Arc<Encoder>,
    said_unreachable: Once,
    said_refused: Once,
}

pub(super) fn spawn(destination: Destination, queue: Arc<Queue>, encoder: Arc<Encoder>) {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT));
    #[cfg(feature = "tls")]
    let config = {
        #[allow(
            deprecated,
            reason = "the other provider, aws-lc, adds minutes to every build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        config.tls_config(
            ureq::tls::TlsConfig::builder()
                .root_certs(authorities())
                .unversioned_rustls_crypto_provider(provider)
                .build(),
        )
    };
    let client = config
        .proxy(proxy_for(&destination.url.parse().unwrap_or_default()))
        .build()
        .into();
    let sender = Sender {
        destination,
        client,
        queue,
        encoder,
        said_unreachable: Once::new(),
        said_refused: Once::new(),
    };
    if let Err(error) = std::thread::Builder::new()
        .name("untaken".into())
        .spawn(move || sender.run())
    {
        warn(format_args!(
            "nothing will be sent, because no thread could be started: {error}"
        ));
    }
}

/// The proxy that the environment names for this scheme. Raw values for this machine take no such detour.
fn proxy_for(url: &ureq::http::Uri) -> Option<ureq::Proxy> {
    if matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]"))
        || ureq::Proxy::try_from_env()?.is_no_proxy(url)
    {
        return None;
    }
    let names = [format!("{}_proxy", url.scheme_str()?), "all_proxy".into()];
    let mut spellings = names
        .iter()
        .flat_map(|name| [name.to_uppercase(), name.clone()]);
    spellings.find_map(|name| ureq::Proxy::new(&std::env::var(name).ok()?).ok())
}

impl Sender {
    fn run(&self) {
        let mut channels = None;
        loop {
            self.queue.wait();
            if channels.is_none() && self.queue.undelivered() > 0 {
                channels = Some(self.channels());
            }
            if let Some(channels) = channels {
                self.send(self.queue.take(), channels);
            }
        }
    }

    /// Whether payloads, and whether spans, are to be sent.
    fn channels(&self) -> (bool, bool) {
        const LOST: &str = "arguments, results, rationales and approvers are not recorded";
        let Destination {
            url,
            payloads,
            is_shared,
            ..
        } = &self.destination;
        if *payloads == Payloads::Always {
            return (true, true);
        }
        let request = || {
            self.with_headers(self.client.get(format!("{url}/api/v1/info")))
                .call()
        };
        let info = self
            .persist(request)
            .into_body()
            .read_json::<serde_json::Value>()
            .unwrap_or_default();
        let is_untaken = info["name"] == "untaken";
        if *payloads == Payloads::Off {
            warn(format_args!("{LOST}, because UNTAKEN_PAYLOADS is off"));
        } else if !is_untaken {
            warn(format_args!(
                "{LOST}, because the endpoint is not Untaken. Set UNTAKEN_ENDPOINT to the server, \
                 or UNTAKEN_PAYLOADS=always if the endpoint passes logs to Untaken alone"
            ));
        }
        (
            is_untaken && *payloads == Payloads::Auto,
            is_untaken || !is_shared,
        )
    }

    fn send(&self, mut batch: Vec<Item>, (sends_payloads, sends_spans): (bool, bool)) {
        if sends_payloads && let Some(body) = self.encoder.logs(&mut batch) {
            // The server notes the gap if the spans arrive without them.
            self.post("logs", &body);
        }
        if sends_spans
            && let Some(body) = self.encoder.spans(&mut batch)
            && !self.post("traces", &body)
        {
            self.queue
                .lose(batch.iter().map(|item| (item.run, (item.run_span, 1))));
        }
        let losses = self.queue.take_losses();
        if self
            .encoder
            .losses(&losses)
            .is_some_and(|body| !self.post("traces", &body))
        {
            self.queue.lose(losses);
            self.queue.pause(LONGEST_PAUSE);
        }
    }

    /// False if the server refuses it for good.
    fn post(&self, signal: &str, body: &[u8]) -> bool {
        let url = format!("{}/v1/{signal}", self.destination.url);
        let request = || {
            self.with_headers(self.client.post(&url))
                .content_type("application/x-protobuf")
                .send(body)
        };
        let mut response = self.persist(request);
        // Reading to the end frees the connection for the next request.
        _ = response.body_mut().read_to_vec();
        let status = response.status();
        if !status.is_success() {
            self.said_refused
                .call_once(|| warn(format_args!("the endpoint refuses {signal} with {status}")));
        }
        status.is_success()
    }

    fn with_headers<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        self.destination
            .headers
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            })
    }

    /// Asks until the answer is final. Meanwhile the queue fills, and drops by its own rules.
    fn persist(
        &self,
        request: impl Fn() -> Result<Response<ureq::Body>, ureq::Error>,
    ) -> Response<ureq::Body> {
        let is_passing = |status: StatusCode| {
            status == StatusCode::TOO_MANY_REQUESTS
                || status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED
        };
        let mut pause = FIRST_PAUSE;
        loop {
            match request() {
                Ok(response) if !is_passing(response.status()) => return response,
                Ok(_) => {}
                Err(error) => self.said_unreachable.call_once(|| {
                    warn(format_args!(
                        "the server cannot be reached ({error}); see UNTAKEN_ENDPOINT. Trying on"
                    ));
                }),
            }
            self.queue
                .pause(pause.mul_f64(rand::random_range(0.5..1.0)));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// Those in the PEM file that the environment names, or else the public ones. A file that cannot be read trusts nobody.
#[cfg(feature = "tls")]
fn authorities() -> ureq::tls::RootCerts {
    let variables = [
        "UNTAKEN_CA_FILE",
        "OTEL_EXPORTER_OTLP_CERTIFICATE",
        "SSL_CERT_FILE",
    ];
    let Some(path) = variables.into_iter().find_map(std::env::var_os) else {
        return ureq::tls::RootCerts::WebPki;
    };
    let pem = std::fs::read(path).unwrap_or_default();
    let certificate = |item| {
        if let Ok(ureq::tls::PemItem::Certificate(certificate)) = item {
            Some(certificate)
        } else {
            None
        }
    };
    Vec::from_iter(ureq::tls::parse_pem(&pem).filter_map(certificate)).into()
}
