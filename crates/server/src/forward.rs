//! Sends the summarised spans of settled runs to another OTLP backend.

mod config;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use untaken_ingest::otlp::{PartialSuccess, SummaryRequest, parse_partial_success};
use untaken_model::{Run, Tenant};
use untaken_outbound::{is_https, proxy_for, retry_after};
use untaken_service::Failure;
use untaken_store::Store;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

pub use self::config::ForwardConfig;
use crate::tls::client_tls;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_RESPONSE_BYTES: u64 = 1 << 20;

pub struct Forwarder {
    config: ForwardConfig,
    agent: Agent,
    /// Set from the backend's `Retry-After`.
    paused_until: Instant,
}

impl Forwarder {
    pub fn new(config: ForwardConfig) -> Result<Self, Failure> {
        let tls = client_tls(ca_file(&config).as_deref())?;
        let agent_config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy_for(&config.url))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(tls)
            .build();
        Ok(Self {
            config,
            agent: agent_config.into(),
            paused_until: Instant::now(),
        })
    }

    /// Sends one batch of each tenant's queued runs, and returns true if there was any. One
    /// tenant's failure does not hold up the others.
    ///
    /// `dropped_spans` counts the spans that the backend refuses for good.
    pub(crate) fn forward_batch(
        &mut self,
        store: &Store,
        dropped_spans: &AtomicU64,
    ) -> Result<bool, Failure> {
        let mut has_sent = false;
        let mut first_failure = None;
        for tenant in &store.tenants()? {
            if Instant::now() < self.paused_until {
                continue;
            }
            let send = |runs: &[Run]| self.send_runs(tenant, runs, dropped_spans);
            match store.engine.forward(tenant, send) {
                Ok(had_runs) => has_sent |= had_runs,
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        match first_failure {
            Some(failure) => Err(failure),
            None => Ok(has_sent),
        }
    }

    /// After an error, the runs stay in the queue.
    fn send_runs(
        &mut self,
        tenant: &Tenant,
        runs: &[Run],
        dropped_spans: &AtomicU64,
    ) -> Result<(), Failure> {
        for request in SummaryRequest::for_runs(tenant, runs) {
            let outcome = self.send(&request)?;
            if outcome.rejected_count > 0 {
                dropped_spans.fetch_add(outcome.rejected_count, Ordering::Relaxed);
                tracing::error!(
                    "{} spans were not forwarded: {} answered {:.200}",
                    outcome.rejected_count,
                    self.host(),
                    outcome.message.escape_debug().to_string()
                );
            }
        }
        Ok(())
    }

    /// Returns what the backend refused for good, or an error if the request should be sent again.
    fn send(&mut self, request: &SummaryRequest) -> Result<PartialSuccess, Failure> {
        let mut response = self
            .post(request)
            .map_err(|error| self.unavailable(error))?;
        let status = response.status();

        if status.is_success() {
            let reader = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES);
            let body = reader.read_to_vec().unwrap_or_default();
            return Ok(parse_partial_success(&body).unwrap_or_default());
        }
        if is_worth_retrying(status) {
            let pause = retry_after(response.headers()).unwrap_or_default();
            self.paused_until = Instant::now() + pause.min(MAX_RETRY_AFTER);
            return Err(self.unavailable(status));
        }
        Ok(PartialSuccess {
            rejected_count: request.span_count(),
            message: status.to_string(),
        })
    }

    fn post(&self, request: &SummaryRequest) -> Result<Response<Body>, ureq::Error> {
        let mut builder = self.agent.post(&self.config.url);
        for (name, value) in &self.config.headers {
            builder = builder.header(name, value);
        }
        builder
            .content_type("application/x-protobuf")
            .send(request.to_protobuf())
    }

    fn host(&self) -> &str {
        self.config.url.host().unwrap_or_default()
    }

    fn unavailable(&self, cause: impl Display) -> Failure {
        Failure::unavailable(format!("{}: {cause}", self.host()))
    }
}

fn is_worth_retrying(status: StatusCode) -> bool {
    let is_retried_by_otlp = matches!(status.as_u16(), 429 | 502 | 503 | 504);
    // The spans wait until someone fixes the setting.
    let means_a_wrong_setting = matches!(status.as_u16(), 300..=399 | 401 | 403 | 404 | 407);
    is_retried_by_otlp || means_a_wrong_setting
}

/// The configured file of certificates to trust, or else one that the environment names.
fn ca_file(config: &ForwardConfig) -> Option<PathBuf> {
    if !is_https(&config.url) {
        return None;
    }
    if config.ca_file.is_some() {
        return config.ca_file.clone();
    }
    ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"]
        .into_iter()
        .find_map(std::env::var_os)
        .map(PathBuf::from)
}
