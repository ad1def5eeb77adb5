//! Summarised spans, for another OTLP backend.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_ingest::otlp::{self, Summary};
use untaken_model::{Run, RunId, Tenant};
use untaken_store::{Access, Scope, Store};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use crate::{Failure, FailureKind, Operation, Service, Tls};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    endpoint: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    ca_file: Option<PathBuf>,
}

/// Where each run's spans are sent once it has settled.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Section")]
pub struct Forward {
    url: Uri,
    headers: HeaderMap,
    /// The certificates to trust, in place of the public authorities.
    pub ca_file: Option<PathBuf>,
}

pub struct Forwarder {
    to: Forward,
    agent: Agent,
    /// As the backend's `Retry-After` asks.
    not_before: Instant,
}

const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

impl TryFrom<Section> for Forward {
    type Error = &'static str;

    fn try_from(
        Section {
            endpoint,
            headers,
            ca_file,
        }: Section,
    ) -> Result<Self, Self::Error> {
        let url = format!(
            "{}/v1/traces",
            endpoint
                .trim_end_matches('/')
                .trim_end_matches("/v1/traces")
        )
        .parse::<Uri>();
        let url = url
            .ok()
            .filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let header = |(name, value)| {
            Some((
                HeaderName::try_from(name).ok()?,
                HeaderValue::try_from(value).ok()?,
            ))
        };
        Ok(Self {
            url: url.ok_or(
                "`endpoint` must be that of OTLP over HTTP, such as http://collector:4318",
            )?,
            headers: headers
                .into_iter()
                .map(header)
                .collect::<Option<_>>()
                .ok_or("HTTP cannot carry one of the `headers`")?,
            ca_file,
        })
    }
}

/// The certificates in a PEM file, for a client to trust.
pub fn authorities(path: &Path) -> Result<RootCerts, Failure> {
    let unusable =
        |why: &dyn std::fmt::Display| Failure::invalid(format!("{}: {why}", path.display()));
    let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
    let certificate = |item| {
        if let Ok(PemItem::Certificate(certificate)) = item {
            Some(certificate)
        } else {
            None
        }
    };
    let all = Vec::from_iter(ureq::tls::parse_pem(&pem).filter_map(certificate));
    if all.is_empty() {
        Err(unusable(&"it holds no certificate in PEM"))
    } else {
        Ok(all.into())
    }
}

/// The client would take the first proxy that the environment names, whatever the scheme.
fn proxy_for(url: &Uri) -> Option<Proxy> {
    if crate::access::is_local(&HeaderMap::new(), url) || Proxy::try_from_env()?.is_no_proxy(url) {
        return None;
    }
    let own = if url.scheme_str() == Some("https") {
        ["HTTPS_PROXY", "https_proxy"]
    } else {
        ["HTTP_PROXY", "http_proxy"]
    };
    own.into_iter()
        .chain(["ALL_PROXY", "all_proxy"])
        .find_map(|name| Proxy::new(&std::env::var(name).ok()?).ok())
}

/// In seconds, or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}

impl Forwarder {
    pub fn new(to: Forward) -> Result<Self, Failure> {
        let of_environment = || {
            ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"]
                .into_iter()
                .find_map(std::env::var_os)
                .map(PathBuf::from)
        };
        let trusted = to
            .ca_file
            .clone()
            .or_else(of_environment)
            .filter(|_| to.url.scheme_str() == Some("https"));
        let tls = TlsConfig::builder().root_certs(
            trusted
                .as_deref()
                .map_or(Ok(RootCerts::WebPki), authorities)?,
        );
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy_for(&to.url))
            .timeout_global(Some(Duration::from_secs(10)))
            .tls_config(
                tls.unversioned_rustls_crypto_provider(Tls::provider())
                    .build(),
            );
        Ok(Self {
            to,
            agent: config.build().into(),
            not_before: Instant::now(),
        })
    }

    /// Sends some of what waits, for each tenant. Returns whether there was any. `dropped` counts the spans that the
    /// backend refuses for good.
    pub(crate) fn some(&mut self, store: &Store, dropped: &AtomicU64) -> Result<bool, Failure> {
        let mut tried = Vec::new();
        for tenant in &store.tenants()? {
            if Instant::now() >= self.not_before {
                tried.push(store.forward(tenant, |runs| self.send(tenant, runs, dropped)));
            }
        }
        tried
            .into_iter()
            .try_fold(false, |any, sent| Ok(sent? || any))
    }

    fn send(&mut self, tenant: &Tenant, runs: &[Run], dropped: &AtomicU64) -> Result<(), Failure> {
        let host = self.to.url.host().unwrap_or_default();
        let failure = |why: &dyn std::fmt::Display| {
            Failure::new(FailureKind::Unavailable, format!("{host}: {why}"))
        };
        for summary in Summary::of(tenant, runs) {
            let request = self
                .to
                .headers
                .iter()
                .fold(self.agent.post(&self.to.url), |request, (name, value)| {
                    request.header(name, value)
                });
            let mut answer = request
                .content_type("application/x-protobuf")
                .send(summary.to_protobuf())
                .map_err(|error| failure(&error))?;
            let status = answer.status();
            let (refused, why) = match status.as_u16() {
                200..300 => {
                    let body = answer
                        .body_mut()
                        .with_config()
                        .limit(1 << 20)
                        .read_to_vec()
                        .unwrap_or_default();
                    otlp::partial_success(&body).unwrap_or_default()
                }
                // OTLP retries the last four. The others mean that a setting is wrong, and the spans wait until it is mended.
                300..=399 | 401 | 403 | 404 | 407 | 429 | 502 | 503 | 504 => {
                    self.not_before = Instant::now()
                        + retry_after(answer.headers())
                            .unwrap_or_default()
                            .min(LONGEST_PAUSE);
                    return Err(failure(&status));
                }
                _ => (summary.spans(), status.to_string()),
            };
            if refused > 0 {
                dropped.fetch_add(refused, Ordering::Relaxed);
                tracing::error!(
                    "{refused} spans were not forwarded: {host} answered {:.200}",
                    why.escape_debug().to_string()
                );
            }
        }
        Ok(())
    }
}

/// Its answer is a list of requests in OTLP's JSON.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Summarise {
    #[schemars(length(max = Summarise::MOST))]
    pub runs: Vec<RunId>,
}

impl Summarise {
    pub const MOST: usize = 200;
}

impl Operation for Summarise {
    const ROUTE: &str = "export/otlp";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Vec<Value>;

    fn run(mut self, Service { store, tenant, .. }: &Service) -> Result<Vec<Value>, Failure> {
        if self.runs.len() > Self::MOST {
            return Err(Failure::invalid(format!(
                "give up to {} runs at a time",
                Self::MOST
            )));
        }
        self.runs.sort_unstable();
        self.runs.dedup();
        Ok(Summary::of(tenant, &store.runs(tenant, &self.runs)?)
            .into_iter()
            .map(|it| it.0)
            .collect())
    }
}
