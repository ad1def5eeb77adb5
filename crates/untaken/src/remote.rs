//! The client of a server's API.

use std::fmt::Display;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_assembly::RuleSections;
use untaken_model::Tenant;
use untaken_server::{
    ARROW_STREAM, IMPORT_BATCH, IMPORT_RULES, PROGRESS_LINES, ProgressLine, TENANT_HEADER,
    client_tls, find_endpoint,
};
use untaken_service::{
    Failure, FailureKind, ImportReport, JsonOperation, SearchEvent, SearchText, Statement,
};
use untaken_store::ServerAddress;
use ureq::http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use ureq::middleware::MiddlewareNext;
use ureq::{Agent, Body, BodyReader, SendBody};

use crate::error::{CliError, Result};
use crate::progress::{self, ProgressDisplay};
use crate::rows::Rows;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often an import is sent again while the server is busy.
const IMPORT_RETRIES: usize = 5;
const IMPORT_RETRY_INTERVAL: Duration = Duration::from_secs(1);

type SendResult = Result<Response<Body>, ureq::Error>;
type ResponseBody = BufReader<BodyReader<'static>>;

pub(crate) struct Remote {
    agent: Agent,
    /// Where requests go.
    api_url: String,
    /// The address that the user knows the server by, for messages and links.
    url: String,
}

impl Remote {
    pub(crate) fn new(
        server: ServerAddress,
        tenant: Option<Tenant>,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let url = normalise_url(&server.url);
        let api_url = normalise_url(&server.api_url);
        if !api_url.starts_with("http://") && !api_url.starts_with("https://") {
            return Err(CliError::usage(format!(
                "{url} is not an http:// or https:// URL"
            )));
        }

        let headers = identity_headers(server.secret.as_deref(), tenant.as_ref())?;
        let add_headers = move |mut request: Request<SendBody<'_>>, next: MiddlewareNext<'_>| {
            request.headers_mut().extend(headers.clone());
            next.handle(request)
        };
        let config = Agent::config_builder()
            // A proxy from the environment must not be handed a run's payloads.
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .tls_config(client_tls(ca_file)?)
            .middleware(add_headers)
            .build();
        Ok(Self {
            agent: config.into(),
            api_url,
            url,
        })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn execute<O: JsonOperation>(&self, operation: &O) -> Result<O::Response> {
        let Some(endpoint) = find_endpoint(O::NAME) else {
            return Err(CliError::usage(format!(
                "the API has no route for `{}`",
                O::NAME
            )));
        };
        if endpoint.method == Method::GET {
            return self.read_json(self.get(endpoint.path, json!(operation)));
        }
        let mut request = self.agent.post(self.url_of(endpoint.path));
        if progress::is_shown() {
            request = request.header(header::ACCEPT, PROGRESS_LINES);
        }
        let sent = request.send_json(operation);
        // A refusal, and an older server's answer, are plain JSON.
        if sent.as_ref().is_ok_and(has_progress_lines) {
            return self.read_progress_lines(sent);
        }
        self.read_json(sent)
    }

    fn read_progress_lines<T: DeserializeOwned>(&self, sent: SendResult) -> Result<T> {
        let mut display = ProgressDisplay::new();
        let body = self.success_body(sent)?;
        for line in serde_json::Deserializer::from_reader(body).into_iter() {
            match line.map_err(|error| self.unreadable(error))? {
                ProgressLine::Progress(progress) => display.show_share(progress),
                ProgressLine::Done(response) => return Ok(response),
                ProgressLine::Failed(failure) => return Err(failure.into()),
            }
        }
        Err(self.unreadable("it was cut short"))
    }

    /// Puts each field of `operation` where the path names it, or else in the query string.
    fn get(&self, path_template: &str, operation: Value) -> SendResult {
        let mut path = path_template.to_owned();
        let mut query = Vec::new();
        for (name, value) in operation.as_object().into_iter().flatten() {
            let text = match value {
                Value::Null => continue,
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            let placeholder = format!("{{{name}}}");
            if path.contains(&placeholder) {
                path = path.replace(&placeholder, &text);
            } else {
                query.push((name, text));
            }
        }
        self.agent.get(self.url_of(&path)).query_pairs(query).call()
    }

    /// Sends an encoded batch, and tries again for a while if the server is busy. The server
    /// refuses it if it does not run under `rules`.
    pub(crate) fn import(&self, batch: &[u8], rules: &RuleSections) -> Result<ImportReport> {
        let fingerprints = rules.fingerprints().join(" ");
        let send = || {
            let request = self
                .agent
                .post(self.url_of("import"))
                .content_type(IMPORT_BATCH)
                .header(IMPORT_RULES, &fingerprints);
            self.read_json(request.send(batch))
        };
        for _ in 0..IMPORT_RETRIES {
            match send() {
                Err(CliError::Failure(failure)) if failure.kind == FailureKind::Unavailable => {
                    std::thread::sleep(IMPORT_RETRY_INTERVAL);
                }
                result => return result,
            }
        }
        send()
    }

    /// Imports a file in any form that the server reads.
    pub(crate) fn import_file(&self, content: &[u8]) -> Result<ImportReport> {
        self.read_json(self.agent.post(self.url_of("import")).send(content))
    }

    pub(crate) fn sql(&self, sql: &str) -> Result<Rows<'_>> {
        let request = self
            .agent
            .post(self.url_of("sql"))
            .header(header::ACCEPT, ARROW_STREAM);
        let body = self.success_body(request.send_json(Statement { sql: sql.into() }))?;
        let reader = StreamReader::try_new(body, None).map_err(|error| self.unreadable(error))?;
        Ok(Rows {
            schema: reader.schema(),
            batches: Box::new(RemoteBatches {
                remote: self,
                reader: Some(reader),
            }),
        })
    }

    /// Starts a search. Dropping the events closes the connection, which stops it.
    pub(crate) fn search(
        &self,
        search: &SearchText,
    ) -> Result<impl Iterator<Item = Result<SearchEvent>> + use<'_>> {
        let body = self.success_body(self.agent.post(self.url_of("search")).send_json(search))?;
        let events = serde_json::Deserializer::from_reader(body).into_iter();
        Ok(events.map(|event| event.map_err(|error| self.unreadable(error))))
    }

    fn url_of(&self, path: &str) -> String {
        format!("{}/api/v1/{path}", self.api_url)
    }

    fn read_json<T: DeserializeOwned>(&self, sent: SendResult) -> Result<T> {
        let body = self.success_body(sent)?;
        serde_json::from_reader(body).map_err(|error| self.unreadable(error))
    }

    /// The body of a response that reports success. Any other becomes the server's own failure.
    fn success_body(&self, sent: SendResult) -> Result<ResponseBody> {
        let response = sent.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        let body = BufReader::new(response.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        match serde_json::from_reader::<_, Failure>(body) {
            Ok(failure) => Err(failure.into()),
            Err(_) => Err(CliError::usage(format!(
                "{} answered {status}; is it an Untaken server?",
                self.url
            ))),
        }
    }

    fn unreachable(&self, error: &ureq::Error) -> CliError {
        // rustls has no variant for this. It passes on webpki's error, whose name is in the text.
        let remedy = if error.to_string().contains("CaUsedAsEndEntity") {
            ". Make the server's certificate with basicConstraints=critical,CA:FALSE"
        } else {
            ""
        };
        CliError::undetermined(format!(
            "no server answers at {}: {error}{remedy}",
            self.url
        ))
    }

    fn unreadable(&self, error: impl Display) -> CliError {
        CliError::undetermined(format!(
            "the answer from {} could not be read: {error}",
            self.url
        ))
    }
}

/// The batches of an Arrow stream, and then the failure that follows it if the query failed late.
struct RemoteBatches<'r> {
    remote: &'r Remote,
    /// `None` once the stream has ended.
    reader: Option<StreamReader<ResponseBody>>,
}

impl Iterator for RemoteBatches<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(batch) = self.reader.as_mut()?.next() {
            return Some(batch.map_err(|error| self.remote.unreadable(error)));
        }

        let mut reader = self.reader.take()?;
        let rest = serde_json::Deserializer::from_reader(reader.get_mut());
        let error = match rest.into_iter::<Failure>().next()? {
            Ok(failure) => failure.into(),
            Err(error) => self.remote.unreadable(error),
        };
        Some(Err(error))
    }
}

fn has_progress_lines(response: &Response<Body>) -> bool {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    media_type.is_some_and(|media_type| media_type == PROGRESS_LINES)
}

/// Adds `http://` if there is no scheme, and removes any slash at the end.
fn normalise_url(url: &str) -> String {
    let scheme = if url.contains("://") { "" } else { "http://" };
    format!("{scheme}{url}").trim_end_matches('/').to_owned()
}

/// The headers that say who is asking, and for which tenant.
fn identity_headers(secret: Option<&str>, tenant: Option<&Tenant>) -> Result<HeaderMap> {
    // A tenant's name is always a valid header, so only the token can be at fault.
    let to_value = |text: &str| {
        HeaderValue::try_from(text)
            .map_err(|_| CliError::usage("the token contains an invalid character"))
    };
    let mut headers = HeaderMap::new();
    if let Some(secret) = secret {
        let bearer = format!("Bearer {}", secret.trim());
        headers.insert(header::AUTHORIZATION, to_value(&bearer)?);
    }
    if let Some(tenant) = tenant {
        headers.insert(TENANT_HEADER, to_value(tenant.as_str())?);
    }
    Ok(headers)
}
