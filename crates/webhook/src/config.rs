//! The webhook's settings, and what can be wrong with them.

use std::path::PathBuf;

use untaken_outbound::CertificatesError;
use ureq::http::Uri;

/// It has no `Debug`, since it may hold secrets.
#[derive(Clone)]
pub struct WebhookConfig {
    pub url: SecretSource,
    /// The secret with which each message is signed.
    pub secret: Option<SecretSource>,
    /// Where people reach the pages. Without it, a message has no link.
    pub pages_url: Option<String>,
    /// The certificates to trust, in place of the public authorities.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone)]
pub enum SecretSource {
    Value(String),
    /// The name of an environment variable.
    Variable(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    // The variable's name is left out, in case the secret was written in its place.
    #[error("the environment variable that `{key}` names is not set")]
    VariableNotSet { key: &'static str },
    #[error("the webhook must be a URL that begins with https:// or http://")]
    WebhookUrl,
    #[error(
        "`pages_url` must be the address of the pages, such as https://untaken.example.com, with \
         no password and no query"
    )]
    PagesUrl,
    #[error(
        "the secret must be `whsec_` and then at least 24 random bytes in base64; make one with: \
         echo whsec_$(openssl rand -base64 32)"
    )]
    Secret,
    #[error(
        "a webhook on another machine needs https:// or a secret, or its receiver could not tell \
         a message from a forged one"
    )]
    Unprotected,
    #[error(transparent)]
    Certificates(#[from] CertificatesError),
}

impl SecretSource {
    /// `variable_key` is the key of the configuration that names the variable.
    pub(crate) fn read(&self, variable_key: &'static str) -> Result<String, ConfigError> {
        match self {
            Self::Value(value) => Ok(value.trim().into()),
            Self::Variable(name) => match std::env::var(name) {
                Ok(value) if !value.trim().is_empty() => Ok(value.trim().into()),
                _ => Err(ConfigError::VariableNotSet { key: variable_key }),
            },
        }
    }
}

pub(crate) fn parse_http_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    let is_http = matches!(url.scheme_str(), Some("http" | "https"));
    let has_host = url.host().is_some_and(|host| !host.is_empty());
    (is_http && has_host).then_some(url)
}

/// Returns the address without a final slash. It has none of the characters that end a link in Slack.
pub(crate) fn parse_pages_url(text: &str) -> Result<String, ConfigError> {
    if parse_http_url(text).is_none() || text.contains(['@', '?', '#', '|', '<', '>']) {
        return Err(ConfigError::PagesUrl);
    }
    Ok(text.trim_end_matches('/').into())
}
