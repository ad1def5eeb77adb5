//! Summarised spans, for another OTLP backend.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_ingest::otlp::Summary;
use untaken_model::{Run, RunId, Tenant};
use untaken_store::{Access, Scope, Store};
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use ureq::tls::TlsConfig;

use crate::{Failure, FailureKind, Operation, Service, Tls};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    endpoint: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

/// Where each run's spans are sent once it has settled.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Section")]
pub struct Forward {
    url: Uri,
    headers: HeaderMap,
    agent: Agent,
}

impl TryFrom<Section> for Forward {
    type Error = &'static str;

    fn try_from(Section { endpoint, headers }: Section) -> Result<Self, Self::Error> {
        let url = format!("{}/v1/traces", endpoint.trim_end_matches('/').trim_end_matches("/v1/traces")).parse::<Uri>();
        let url = url.ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let header = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(Duration::from_secs(10)))
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(Tls::provider()).build());
        Ok(Self {
            url: url.ok_or("`endpoint` must be that of OTLP over HTTP, such as http://collector:4318")?,
            headers: headers
                .into_iter()
                .map(header)
                .collect::<Option<_>>()
                .ok_or("HTTP cannot carry one of the `headers`")?,
            agent: config.build().into(),
        })
    }
}

impl Forward {
    /// Sends some of what waits, for each tenant. Returns whether there was any.
    pub(crate) fn some(&self, store: &Store) -> Result<bool, Failure> {
        let tried =
            Vec::from_iter(store.tenants()?.iter().map(|tenant| store.forward(tenant, |runs| self.send(tenant, runs))));
        tried.into_iter().try_fold(false, |any, sent| Ok(sent? || any))
    }

    fn send(&self, tenant: &Tenant, runs: &[Run]) -> Result<(), Failure> {
        let host = self.url.host().unwrap_or_default();
        let failure = |why: &dyn std::fmt::Display| Failure::new(FailureKind::Unavailable, format!("{host}: {why}"));
        for summary in Summary::of(tenant, runs) {
            let request =
                self.headers.iter().fold(self.agent.post(&self.url), |it, (name, value)| it.header(name, value));
            let answer = request.content_type("application/x-protobuf").send(summary.to_protobuf());
            match answer.map_err(|error| failure(&error))?.status() {
                status if status.is_success() => {}
                // It would refuse them again, and they would hold up all the others.
                status @ (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) => {
                    tracing::error!("some spans were not forwarded: {host} answered {status}")
                }
                status => return Err(failure(&status)),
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
            return Err(Failure::invalid(format!("give up to {} runs at a time", Self::MOST)));
        }
        self.runs.sort_unstable();
        self.runs.dedup();
        Ok(Summary::of(tenant, &store.runs(tenant, &self.runs)?).into_iter().map(|it| it.0).collect())
    }
}
