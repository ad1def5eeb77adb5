//! Posts requests to a model's endpoint, and tries again when the endpoint asks for that.

mod statuses;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;
use untaken_conversation::Prompt;
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderValue, Response, Uri, header};

use crate::api::Api;
use crate::completion::Completion;
use crate::endpoint::url_of_api;
use crate::error::{CallError, ConfigError, ProviderMessage};
use crate::request::Request;

const MAX_REPLY_BYTES: u64 = 16 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// If an endpoint asks for a longer pause than this, the call fails at once.
const MAX_PAUSE: Duration = Duration::from_secs(120);

/// How often a call that is waiting looks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Every gateway knows this version. The requests are valid in the later one too.
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone)]
pub struct ClientConfig {
    /// A host alone, a base URL such as `https://api.openai.com/v1`, or the API's whole URL.
    pub url: String,
    pub api: Api,
    /// A local server needs none.
    pub key: Option<String>,
    /// The longest that one attempt may take.
    pub timeout: Duration,
    /// How many times a call is made again after the endpoint was busy or failed.
    pub max_retries: usize,
}

impl ClientConfig {
    /// Has no key.
    pub fn new(url: &str, api: Api) -> Self {
        Self {
            url: url.to_owned(),
            api,
            key: None,
            timeout: Duration::from_secs(300),
            max_retries: 5,
        }
    }

    /// Takes the key from the provider's usual variable, if that is set.
    pub fn from_env(url: &str, api: Api) -> Self {
        Self {
            key: env::var(api.key_variable()).ok(),
            ..Self::new(url, api)
        }
    }
}

/// A blocking client of one endpoint. Several threads may share it.
pub struct Client {
    agent: Agent,
    url: Uri,
    api: Api,
    key: Option<String>,
    headers: HeaderMap,
    max_retries: usize,
    /// Until the endpoint has given one reply, a failure to reach it or to read it means a wrong URL.
    has_replied: AtomicBool,
}

impl Client {
    /// Sends nothing yet.
    pub fn new(config: ClientConfig) -> Result<Self, ConfigError> {
        let url = url_of_api(&config.url, config.api)?;
        let is_https = untaken_outbound::is_https(&url);
        let ca_file = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
        let tls = untaken_outbound::client_tls(if is_https { ca_file.as_deref() } else { None })?;
        let agent = Agent::config_builder()
            .tls_config(tls)
            .proxy(untaken_outbound::proxy_for(&url))
            // A redirect would take the key and the content to a host that the user has not named.
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(config.timeout))
            .user_agent(concat!("untaken/", env!("CARGO_PKG_VERSION")))
            .build();

        let key = config
            .key
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        Ok(Self {
            agent: agent.into(),
            headers: request_headers(config.api, key.as_deref())?,
            url,
            api: config.api,
            key,
            max_retries: config.max_retries,
            has_replied: AtomicBool::new(false),
        })
    }

    pub fn api(&self) -> Api {
        self.api
    }

    /// The host to which content goes, with its port if the URL has one. The rest of a URL may be
    /// secret.
    pub fn host(&self) -> String {
        let host = self.url.host().unwrap_or_default();
        match self.url.port_u16() {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        }
    }

    /// Asks the model that the prompt names. It returns [`CallError::Cancelled`] within moments of
    /// `is_cancelled` becoming true, even in the middle of a request.
    pub fn complete(
        &self,
        prompt: &Prompt,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Completion, CallError> {
        self.complete_within_budget(prompt, is_cancelled, &mut || true)
    }

    /// Like [`Self::complete`], but it tries again only if `may_retry` agrees.
    pub fn complete_within_budget(
        &self,
        prompt: &Prompt,
        is_cancelled: &dyn Fn() -> bool,
        may_retry: &mut dyn FnMut() -> bool,
    ) -> Result<Completion, CallError> {
        let request = Request::new(self.api, prompt)?;
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_jitter()
            .with_max_times(self.max_retries)
            .build();
        loop {
            let mut asked_pause = None;
            let outcome = self.post(&request, is_cancelled).and_then(|response| {
                asked_pause = untaken_outbound::retry_after(response.headers());
                self.read_response(&request, &response)
            });
            let is_worth_retrying = matches!(
                outcome,
                Err(CallError::Unavailable { .. } | CallError::ConnectionLost(_))
            );
            let Some(own_pause) = pauses.next() else {
                return outcome;
            };
            let pause = asked_pause.unwrap_or(own_pause);
            if !is_worth_retrying || pause > MAX_PAUSE || !may_retry() {
                return outcome;
            }
            sleep(pause, is_cancelled)?;
        }
    }

    /// A blocking request cannot be interrupted, so it gets a thread, which is left to its timeout if
    /// the call is cancelled.
    fn post(
        &self,
        request: &Request,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Response<Vec<u8>>, CallError> {
        if is_cancelled() {
            return Err(CallError::Cancelled);
        }
        let mut builder = self.agent.post(&self.url);
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        let body = request.body().to_string();
        let (sender, receiver) = mpsc::channel();
        let spawned = thread::Builder::new().spawn(move || {
            let response = builder.send(body).and_then(read_body);
            // Nobody is listening if the call was cancelled.
            _ = sender.send(response);
        });
        spawned.map_err(|error| CallError::ConnectionLost(self.message(&error.to_string())))?;

        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(response) => return response.map_err(|error| self.transport_error(&error)),
                Err(RecvTimeoutError::Disconnected) => return Err(CallError::Unreadable),
                Err(RecvTimeoutError::Timeout) if is_cancelled() => {
                    return Err(CallError::Cancelled);
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn read_response(
        &self,
        request: &Request,
        response: &Response<Vec<u8>>,
    ) -> Result<Completion, CallError> {
        let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        if let Some(error) = statuses::find_error(response, &body, self.key.as_deref()) {
            return Err(error);
        }
        let completion = request.read_reply(&body);
        if completion != Err(CallError::Unreadable) {
            self.has_replied.store(true, Ordering::Relaxed);
        } else if !self.has_replied.load(Ordering::Relaxed) {
            return Err(CallError::OtherApi(self.api));
        }
        completion
    }

    /// A call that timed out is not made again, because the provider may have charged for it.
    fn transport_error(&self, error: &ureq::Error) -> CallError {
        use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        use ureq::Timeout;

        let message = self.message(&error.to_string());
        match error {
            ureq::Error::BodyExceedsLimit(_) => CallError::TooLarge,
            ureq::Error::Timeout(stage)
                if !matches!(stage, Timeout::Connect | Timeout::Resolve) =>
            {
                CallError::TimedOut
            }
            ureq::Error::Io(cause)
                if matches!(
                    cause.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                ) =>
            {
                CallError::ConnectionLost(message)
            }
            _ if self.has_replied.load(Ordering::Relaxed) => CallError::ConnectionLost(message),
            _ => CallError::Unreachable(message),
        }
    }

    fn message(&self, text: &str) -> ProviderMessage {
        ProviderMessage::new(text, self.key.as_deref())
    }
}

fn request_headers(api: Api, key: Option<&str>) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    if api == Api::Anthropic {
        headers.insert(
            "anthropic-version",
            HeaderValue::from_static(ANTHROPIC_VERSION),
        );
    }
    if let Some(key) = key {
        let (name, text) = match api {
            Api::Chat | Api::Responses => ("authorization", format!("Bearer {key}")),
            Api::Anthropic => ("x-api-key", key.to_owned()),
        };
        let mut value = HeaderValue::from_str(&text).map_err(|_| ConfigError::InvalidKey)?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn read_body(response: Response<ureq::Body>) -> Result<Response<Vec<u8>>, ureq::Error> {
    let (head, mut body) = response.into_parts();
    let bytes = body.with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
    Ok(Response::from_parts(head, bytes))
}

fn sleep(pause: Duration, is_cancelled: &dyn Fn() -> bool) -> Result<(), CallError> {
    let end = Instant::now() + pause;
    while let Some(rest) = end.checked_duration_since(Instant::now()) {
        if is_cancelled() {
            return Err(CallError::Cancelled);
        }
        thread::sleep(rest.min(POLL_INTERVAL));
    }
    Ok(())
}
