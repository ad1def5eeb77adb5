//! The client of `/api/v1`.

use std::io::BufReader;
use std::time::Duration;

use arrow::ipc::reader::StreamReader;
use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_analysis::Rules;
use untaken_server::{ARROW_STREAM, Failure, FailureKind, IMPORT_BATCH, IMPORT_RULES, Imported, Maintained, Statement};
use ureq::http::Response;
use ureq::{Agent, Body, BodyReader};

use crate::backend::Rows;
use crate::error::{Error, Result};

pub(crate) struct Remote {
    agent: Agent,
    pub(crate) url: String,
}

impl Remote {
    pub(crate) fn new(url: &str) -> Result<Self> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        if !url.starts_with("http://") {
            return Err(Error::usage(format!("{url} is not an http:// URL")));
        }
        // A proxy from the environment must not be handed a run's payloads.
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        Ok(Self {
            agent: config.timeout_connect(Some(Duration::from_secs(5))).build().into(),
            url: url.trim_end_matches('/').into(),
        })
    }

    fn route(&self, route: &str) -> String {
        format!("{}/api/v1/{route}", self.url)
    }

    /// The fields of `query` that have values become the query string.
    pub(crate) fn get<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> Result<T> {
        let query = serde_json::json!(query);
        let fields = query.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let pairs = fields.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)));
        self.json(self.agent.get(self.route(route)).query_pairs(pairs).call())
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.json(self.agent.post(self.route(route)).send_json(body))
    }

    pub(crate) fn maintain(&self) -> Result<Maintained> {
        self.json(self.agent.post(self.route("maintain")).send_empty())
    }

    /// Tries again for a while if the server is busy.
    pub(crate) fn import(&self, batch: &[u8], rules: Option<&Rules>) -> Result<Imported> {
        let rules = rules.map(Rules::fingerprint).unwrap_or_default();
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
                Err(Error::Failure(Failure { kind: FailureKind::Unavailable, .. })) => {
                    std::thread::sleep(Duration::from_secs(1))
                }
                answered => return answered,
            }
        }
        send()
    }

    pub(crate) fn sql(&self, sql: &str) -> Result<Rows<'_>> {
        let request = self.agent.post(self.route("sql")).header("accept", ARROW_STREAM);
        let body = self.body(request.send_json(Statement { sql: sql.into() }))?;
        let reader = StreamReader::try_new(body, None).map_err(|error| self.garbled(error))?;
        let (schema, mut reader) = (reader.schema(), Some(reader));
        let batches = std::iter::from_fn(move || match reader.as_mut()?.next() {
            Some(batch) => Some(batch.map_err(|error| self.garbled(error))),
            None => {
                let mut rest = reader.take()?;
                let failure = serde_json::Deserializer::from_reader(rest.get_mut()).into_iter::<Failure>().next()?;
                Some(Err(failure.map_or_else(|error| self.garbled(error), Error::from)))
            }
        });
        Ok(Rows { schema, batches: Box::new(batches) })
    }

    fn json<T: DeserializeOwned>(&self, response: Result<Response<Body>, ureq::Error>) -> Result<T> {
        serde_json::from_reader(self.body(response)?).map_err(|error| self.garbled(error))
    }

    fn body(&self, response: Result<Response<Body>, ureq::Error>) -> Result<BufReader<BodyReader<'static>>> {
        let response =
            response.map_err(|error| Error::undetermined(format!("no server answers at {}: {error}", self.url)))?;
        let (status, body) = (response.status(), BufReader::new(response.into_body().into_reader()));
        if status.is_success() {
            return Ok(body);
        }
        let failure = serde_json::from_reader::<_, Failure>(body);
        Err(failure.map_or_else(
            |_| Error::usage(format!("{} answered {status}; is it an Untaken server?", self.url)),
            Error::from,
        ))
    }

    fn garbled(&self, error: impl std::fmt::Display) -> Error {
        Error::undetermined(format!("the answer from {} could not be read: {error}", self.url))
    }
}
