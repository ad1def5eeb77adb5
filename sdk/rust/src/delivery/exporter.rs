//! The background thread that posts batches from the queue to the server.

use std::sync::{Arc, Once};
use std::time::Duration;

use serde_json::Value;
use ureq::http::{Response, StatusCode};
use ureq::{Body, RequestBuilder};

use super::encode::Encoder;
use super::http_client::build_http_client;
use super::item::ExportItem;
use super::queue::ExportQueue;
use crate::settings::{Destination, Payloads};
use crate::warning::warn;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

pub(super) struct Exporter {
    destination: Destination,
    client: ureq::Agent,
    queue: Arc<ExportQueue>,
    encoder: Arc<Encoder>,
    unreachable_warning: Once,
    refusal_warning: Once,
}

/// Which parts of each item the exporter sends.
#[derive(Clone, Copy)]
struct PartsToSend {
    payloads: bool,
    spans: bool,
}

/// The server refused a request, and sending it again would not help.
struct RequestRefused;

impl Exporter {
    pub(super) fn new(
        destination: Destination,
        queue: Arc<ExportQueue>,
        encoder: Arc<Encoder>,
    ) -> Self {
        Self {
            client: build_http_client(&destination.url),
            destination,
            queue,
            encoder,
            unreachable_warning: Once::new(),
            refusal_warning: Once::new(),
        }
    }

    /// Starts the exporter's thread, which runs until the process exits.
    pub(super) fn spawn(self) {
        let thread = std::thread::Builder::new().name("untaken".into());
        if let Err(error) = thread.spawn(move || self.run()) {
            warn(format_args!(
                "nothing will be sent, because no thread could be started: {error}"
            ));
        }
    }

    fn run(&self) {
        // The server is not contacted until there is something to send.
        self.queue.wait_for_next_batch();
        while self.queue.undelivered_count() == 0 {
            self.queue.wait_for_next_batch();
        }
        let parts = self.choose_parts_to_send();
        loop {
            self.send_batch(self.queue.take_batch(), parts);
            self.report_losses();
            self.queue.wait_for_next_batch();
        }
    }

    /// Decides what the endpoint should receive, and warns if that leaves out the payloads.
    fn choose_parts_to_send(&self) -> PartsToSend {
        const CONSEQUENCE: &str = "arguments, results, rationales and approvers are not recorded";

        let setting = self.destination.payloads;
        if setting == Payloads::Always {
            return PartsToSend {
                payloads: true,
                spans: true,
            };
        }
        let is_untaken = self.is_endpoint_untaken();
        if setting == Payloads::Off {
            warn(format_args!(
                "{CONSEQUENCE}, because UNTAKEN_PAYLOADS is off"
            ));
        } else if !is_untaken {
            warn(format_args!(
                "{CONSEQUENCE}, because the endpoint is not Untaken. \
                 Set UNTAKEN_ENDPOINT to the server, \
                 or UNTAKEN_PAYLOADS=always if the endpoint passes logs to Untaken alone"
            ));
        }
        PartsToSend {
            payloads: is_untaken && setting == Payloads::Auto,
            // Another backend that gets the spans from the app's exporter must not get them twice.
            spans: is_untaken || !self.destination.is_shared_with_app,
        }
    }

    fn is_endpoint_untaken(&self) -> bool {
        let url = format!("{}/api/v1/info", self.destination.url);
        let response = self.send_with_retries(|| self.add_headers(self.client.get(&url)).call());
        let info: Value = response.into_body().read_json().unwrap_or_default();
        info["name"] == "untaken"
    }

    fn send_batch(&self, mut batch: Vec<ExportItem>, parts: PartsToSend) {
        if parts.payloads
            && let Some(body) = self.encoder.encode_payloads(&mut batch)
        {
            // A refusal needs no handling: the server records a gap for a span with no payload.
            _ = self.post("logs", &body);
        }
        if parts.spans
            && let Some(body) = self.encoder.encode_spans(&mut batch)
        {
            let result = self.post("traces", &body);
            if result.is_err() {
                self.queue.count_as_lost(&batch);
            }
        }
    }

    fn report_losses(&self) {
        let losses = self.queue.take_losses();
        let Some(body) = self.encoder.encode_losses(&losses) else {
            return;
        };
        if self.post("traces", &body).is_err() {
            self.queue.restore_losses(losses);
            self.queue.wait_before_retry(MAX_RETRY_DELAY);
        }
    }

    /// Posts an OTLP request. `signal` is `logs` or `traces`.
    fn post(&self, signal: &str, body: &[u8]) -> Result<(), RequestRefused> {
        let url = format!("{}/v1/{signal}", self.destination.url);
        let mut response = self.send_with_retries(|| {
            self.add_headers(self.client.post(&url))
                .content_type("application/x-protobuf")
                .send(body)
        });
        // Reading the body to its end frees the connection for the next request.
        _ = response.body_mut().read_to_vec();

        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        self.refusal_warning
            .call_once(|| warn(format_args!("the endpoint refuses {signal} with {status}")));
        Err(RequestRefused)
    }

    fn add_headers<B>(&self, mut request: RequestBuilder<B>) -> RequestBuilder<B> {
        for (name, value) in &self.destination.headers {
            request = request.header(name, value);
        }
        request
    }

    /// Repeats a request, with exponential backoff and jitter, until it gets a final response.
    ///
    /// There is no limit on the attempts. Memory stays bounded because the queue drops items once
    /// it is full.
    fn send_with_retries(
        &self,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Response<Body> {
        let mut delay = FIRST_RETRY_DELAY;
        loop {
            match send() {
                Ok(response) if is_retryable(response.status()) => {}
                Ok(response) => return response,
                Err(error) => self.warn_unreachable(&error),
            }
            let jitter = rand::random_range(0.5..1.0);
            self.queue.wait_before_retry(delay.mul_f64(jitter));
            delay = MAX_RETRY_DELAY.min(delay * 2);
        }
    }

    fn warn_unreachable(&self, error: &ureq::Error) {
        self.unreachable_warning.call_once(|| {
            warn(format_args!(
                "the server cannot be reached ({error}); see UNTAKEN_ENDPOINT. Trying on"
            ));
        });
    }
}

fn is_retryable(status: StatusCode) -> bool {
    match status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::NOT_IMPLEMENTED => false,
        _ => status.is_server_error(),
    }
}
