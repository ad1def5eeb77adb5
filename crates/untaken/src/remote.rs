//! The client of `/api/v1`.

use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use arrow::ipc::reader::StreamReader;
use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_assembly::RuleSections;
use untaken_model::Tenant;
use untaken_server::{
    ARROW_STREAM, Failure, FailureKind, IMPORT_BATCH, IMPORT_RULES, Imported, Statement,
    TENANT_HEADER, authorities,
};
use untaken_store::Announced;
use ureq::http::{HeaderValue, Request, Response, header};
use ureq::middleware::MiddlewareNext;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, BodyReader, SendBody};

use crate::backend::Rows;
use crate::error::{Error, Result};

pub(crate) struct Remote {
    agent: Agent,
    door: String,
    pub(crate) url: String,
}

impl Remote {
    pub(crate) fn new(
        Announced { url, door, secret }: Announced,
        tenant: Option<Tenant>,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let [url, door] = [url, door].map(|it| {
            if it.contains("://") {
                it
            } else {
                format!("http://{it}")
            }
            .trim_end_matches('/')
            .to_owned()
        });
        if !door.starts_with("http://") && !door.starts_with("https://") {
            return Err(Error::usage(format!(
                "{url} is not an http:// or https:// URL"
            )));
        }
        let headers = [
            (
                header::AUTHORIZATION.as_str(),
                secret.map(|it| format!("Bearer {}", it.trim())),
            ),
            (TENANT_HEADER, tenant.map(|it| it.to_string())),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| {
            Some(HeaderValue::try_from(value?).map(|value| (name, value)))
        });
        let headers: Vec<_> = headers
            .collect::<Result<_, _>>()
            .map_err(|_| Error::usage("the token holds a character that no token has"))?;
        let sign = move |mut request: Request<SendBody<'_>>, next: MiddlewareNext<'_>| {
            headers
                .iter()
                .for_each(|(name, value)| _ = request.headers_mut().insert(*name, value.clone()));
            next.handle(request)
        };
        let tls =
            TlsConfig::builder().root_certs(ca_file.map_or(Ok(RootCerts::WebPki), authorities)?);
        let tls = tls
            .unversioned_rustls_crypto_provider(untaken_server::Tls::provider())
            .build();
        // A proxy from the environment must not be handed a run's payloads.
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .tls_config(tls)
            .middleware(sign);
        Ok(Self {
            agent: config
                .timeout_connect(Some(Duration::from_secs(5)))
                .build()
                .into(),
            door,
            url,
        })
    }

    fn route(&self, route: &str) -> String {
        format!("{}/api/v1/{route}", self.door)
    }

    /// The fields of `query` that have values become the query string.
    pub(crate) fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
    ) -> Result<T> {
        let query = serde_json::json!(query);
        let fields = query
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        let pairs = fields.map(|(name, value)| {
            (
                name,
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            )
        });
        self.json(self.agent.get(self.route(route)).query_pairs(pairs).call())
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(self.agent.post(self.route(route)).send_json(body))
    }

    /// Tries again for a while if the server is busy.
    pub(crate) fn import(&self, batch: &[u8], rules: &RuleSections) -> Result<Imported> {
        let rules = rules.fingerprints().join(" ");
        let send = || {
            self.json(
                self.agent
                    .post(self.route("import"))
                    .content_type(IMPORT_BATCH)
                    .header(IMPORT_RULES, &rules)
                    .send(batch),
            )
        };
        for _ in 0..5 {
            match send() {
                Err(Error::Failure(Failure {
                    kind: FailureKind::Unavailable,
                    ..
                })) => std::thread::sleep(Duration::from_secs(1)),
                answered => return answered,
            }
        }
        send()
    }

    pub(crate) fn sql(&self, sql: &str) -> Result<Rows<'_>> {
        let request = self
            .agent
            .post(self.route("sql"))
            .header("accept", ARROW_STREAM);
        let body = self.body(request.send_json(Statement { sql: sql.into() }))?;
        let reader = StreamReader::try_new(body, None).map_err(|error| self.garbled(error))?;
        let (schema, mut reader) = (reader.schema(), Some(reader));
        let batches = std::iter::from_fn(move || match reader.as_mut()?.next() {
            Some(batch) => Some(batch.map_err(|error| self.garbled(error))),
            None => {
                let mut rest = reader.take()?;
                let failure = serde_json::Deserializer::from_reader(rest.get_mut())
                    .into_iter::<Failure>()
                    .next()?;
                Some(Err(
                    failure.map_or_else(|error| self.garbled(error), Error::from)
                ))
            }
        });
        Ok(Rows {
            schema,
            batches: Box::new(batches),
        })
    }

    fn json<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        serde_json::from_reader(self.body(response)?).map_err(|error| self.garbled(error))
    }

    fn body(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<BufReader<BodyReader<'static>>> {
        let response = response.map_err(|error| {
            let is_own_authority = error.to_string().contains("CaUsedAsEndEntity");
            let remedy = if is_own_authority {
                ". Make the server's certificate with basicConstraints=critical,CA:FALSE"
            } else {
                ""
            };
            Error::undetermined(format!(
                "no server answers at {}: {error}{remedy}",
                self.url
            ))
        })?;
        let (status, body) = (
            response.status(),
            BufReader::new(response.into_body().into_reader()),
        );
        if status.is_success() {
            return Ok(body);
        }
        let failure = serde_json::from_reader::<_, Failure>(body);
        Err(failure.map_or_else(
            |_| {
                Error::usage(format!(
                    "{} answered {status}; is it an Untaken server?",
                    self.url
                ))
            },
            Error::from,
        ))
    }

    fn garbled(&self, error: impl std::fmt::Display) -> Error {
        Error::undetermined(format!(
            "the answer from {} could not be read: {error}",
            self.url
        ))
    }
}
