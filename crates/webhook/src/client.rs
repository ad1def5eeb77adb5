//! Posts one message, and says what the reply means.

use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;
use untaken_outbound::{client_tls, is_https, is_loopback_host, proxy_for, retry_after};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body};

use crate::config::{ConfigError, WebhookConfig, parse_http_url, parse_pages_url};
use crate::message::Message;
use crate::signature::SigningKey;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Slack's errors are single words, such as `invalid_payload`.
const MAX_ERROR_CODE_BYTES: u64 = 64;
const SLACK_HOSTS: [&str; 2] = ["hooks.slack.com", "hooks.slack-gov.com"];

pub struct Webhook {
    url: Uri,
    signing_key: Option<SigningKey>,
    pages_url: Option<String>,
    agent: Agent,
}

#[derive(Debug)]
pub enum Outcome {
    Accepted,
    /// The receiver objects to this message, and may well take others.
    Refused(Cause),
    /// The receiver is down or busy, or a setting is wrong. Other messages would fail too.
    Failed {
        cause: Cause,
        retry_after: Option<Duration>,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it answered {0}: {1}")]
    StatusWithCode(StatusCode, String),
    #[error("it did not answer in time")]
    Timeout,
    #[error("its host was not found")]
    HostNotFound,
    #[error("its certificate is not trusted, or it does not speak TLS")]
    Tls,
    #[error("the connection failed: {0}")]
    Connection(ErrorKind),
    #[error("it, or the proxy before it, gave no valid answer")]
    Protocol,
}

impl Webhook {
    /// Reads the environment variables that the configuration names. Sends nothing yet.
    pub fn new(config: &WebhookConfig) -> Result<Self, ConfigError> {
        let url = config.url.read("webhook_env")?;
        let url = parse_http_url(&url).ok_or(ConfigError::WebhookUrl)?;
        let signing_key = match &config.secret {
            Some(secret) => Some(SigningKey::parse(&secret.read("secret_env")?)?),
            None => None,
        };
        let is_private_channel = is_https(&url) || url.host().is_some_and(is_loopback_host);
        if signing_key.is_none() && !is_private_channel {
            return Err(ConfigError::Unprotected);
        }
        let pages_url = match &config.pages_url {
            Some(text) => Some(parse_pages_url(text)?),
            None => None,
        };

        let agent_config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            // Messages are rare, and a connection that the receiver has closed would count as a failure.
            .max_idle_connections(0)
            .proxy(proxy_for(&url))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(client_tls(config.ca_file.as_deref())?)
            .build();
        Ok(Self {
            url,
            signing_key,
            pages_url,
            agent: agent_config.into(),
        })
    }

    /// True if messages are not signed, and the receiver is not Slack, which checks no signature.
    pub fn lacks_useful_secret(&self) -> bool {
        let is_slack = self
            .url
            .host()
            .is_some_and(|host| SLACK_HOSTS.contains(&host));
        self.signing_key.is_none() && !is_slack
    }

    pub fn send(&self, message: &Message<'_>) -> Outcome {
        let mut response = match self.post(message) {
            Ok(response) => response,
            Err(error) => {
                return Outcome::Failed {
                    cause: error.into(),
                    retry_after: None,
                };
            }
        };
        let status = response.status();
        if status.is_success() {
            return Outcome::Accepted;
        }

        let cause = match self.read_error_code(&mut response) {
            Some(code) => Cause::StatusWithCode(status, code),
            None => Cause::Status(status),
        };
        if is_about_the_message(status) {
            return Outcome::Refused(cause);
        }
        Outcome::Failed {
            cause,
            retry_after: retry_after(response.headers()),
        }
    }

    fn post(&self, message: &Message<'_>) -> Result<Response<Body>, ureq::Error> {
        let id = message.id();
        let sent_at = Timestamp::now().as_second();
        let body = message.body(self.pages_url.as_deref()).to_string();

        let mut request = self
            .agent
            .post(&self.url)
            .content_type("application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", sent_at);
        if let Some(key) = &self.signing_key {
            request = request.header("webhook-signature", key.sign(&id, sent_at, &body));
        }
        request.send(body)
    }

    /// Any other body is left unread, because an error page may repeat the URL.
    fn read_error_code(&self, response: &mut Response<Body>) -> Option<String> {
        let body = response.body_mut().with_config();
        let code = body.limit(MAX_ERROR_CODE_BYTES).read_to_string().ok()?;
        let is_word = code.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
        (is_word && !self.url.to_string().contains(&code)).then_some(code)
    }
}

/// Slack answers 403, 404 and 410 if the webhook or its channel is gone. Those, like a redirect,
/// need a change of setting, so the messages wait.
fn is_about_the_message(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 409 | 413 | 415 | 422)
}

/// The text of `ureq`'s errors is dropped, because some of them quote the URL.
impl From<ureq::Error> for Cause {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::HostNotFound => Self::HostNotFound,
            ureq::Error::Tls(_) | ureq::Error::Rustls(_) => Self::Tls,
            // This is how rustls reports a failed handshake.
            ureq::Error::Io(error) if error.kind() == ErrorKind::InvalidData => Self::Tls,
            ureq::Error::Io(error) if error.kind() == ErrorKind::TimedOut => Self::Timeout,
            ureq::Error::Io(error) => Self::Connection(error.kind()),
            _ => Self::Protocol,
        }
    }
}
