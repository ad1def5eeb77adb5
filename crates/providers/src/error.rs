//! Why a model gave no reply.

use std::fmt;

use untaken_outbound::CertificatesError;

use crate::api::Api;
use crate::completion::Usage;

const MAX_MESSAGE_CHARACTERS: usize = 500;

/// Why a client cannot be made. No variant quotes the URL or the key, since either may be secret.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("the model's URL must look like https://api.openai.com/v1")]
    InvalidUrl,
    #[error("the model's URL ends with the path of the `{found}` API, but `{chosen}` was chosen")]
    OtherApi { found: Api, chosen: Api },
    #[error("the model's key has a character that a header cannot hold")]
    InvalidKey,
    #[error("SSL_CERT_FILE: {0}")]
    Certificates(#[from] CertificatesError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error("the prompt names no model")]
    NoModel,
    /// The key, the URL or the model is wrong, or the quota is used up.
    #[error("the endpoint answered {status}: {message}")]
    Denied {
        status: u16,
        message: ProviderMessage,
    },
    #[error("the endpoint answered {status}, a redirect, which is not followed")]
    Redirected { status: u16 },
    /// The endpoint has never answered, and cannot be reached.
    #[error("the endpoint cannot be reached: {0}")]
    Unreachable(ProviderMessage),
    /// The endpoint has never given a reply that could be read, and this is not one either.
    #[error("the endpoint's answer is not a reply of the `{0}` API")]
    OtherApi(Api),
    /// This request was not accepted, as one that is too long is not. Another may be.
    #[error("the endpoint answered {status}: {message}")]
    Rejected {
        status: u16,
        message: ProviderMessage,
    },
    /// The endpoint was still busy or failing at the last attempt.
    #[error("the endpoint answered {status}: {message}")]
    Unavailable {
        status: u16,
        message: ProviderMessage,
    },
    #[error("the connection failed: {0}")]
    ConnectionLost(ProviderMessage),
    #[error("the model did not answer in time")]
    TimedOut,
    #[error("the endpoint's answer is too large")]
    TooLarge,
    #[error("the endpoint's answer cannot be read")]
    Unreadable,
    /// The model was called, and its tokens count, but it made no choice.
    #[error("{reason}")]
    Unfinished { reason: Unfinished, usage: Usage },
    #[error("the call was cancelled")]
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfinished {
    #[error("the model refused to answer")]
    Refused,
    #[error("the provider's content filter stopped the reply")]
    Filtered,
    #[error("the reply was cut short by the limit on tokens")]
    CutShort,
    #[error("the provider did not finish the reply")]
    Other,
}

impl CallError {
    /// Whether every other call to this endpoint would fail in the same way.
    pub fn is_fatal(&self) -> bool {
        match self {
            Self::NoModel
            | Self::Denied { .. }
            | Self::Redirected { .. }
            | Self::Unreachable(_)
            | Self::OtherApi(_) => true,
            Self::Rejected { .. }
            | Self::Unavailable { .. }
            | Self::ConnectionLost(_)
            | Self::TimedOut
            | Self::TooLarge
            | Self::Unreadable
            | Self::Unfinished { .. }
            | Self::Cancelled => false,
        }
    }

    /// The tokens that the call used, as far as the provider said.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Unfinished { usage, .. } => *usage,
            _ => Usage::default(),
        }
    }
}

/// What an endpoint said, as one short line that is safe to print. It may quote the prompt, so it must
/// not be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderMessage(String);

impl ProviderMessage {
    /// Some endpoints repeat the key that they refuse, so `key` is masked.
    pub(crate) fn new(text: &str, key: Option<&str>) -> Self {
        let masked = key.map_or(text.to_owned(), |key| text.replace(key, "<credential>"));
        let words: Vec<&str> = masked
            .split(is_unprintable_or_space)
            .filter(|word| !word.is_empty())
            .collect();
        let line = words.join(" ");
        match line.char_indices().nth(MAX_MESSAGE_CHARACTERS) {
            Some((end, _)) => Self(format!("{}…", &line[..end])),
            None => Self(line),
        }
    }
}

fn is_unprintable_or_space(character: char) -> bool {
    let changes_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || character.is_whitespace() || changes_direction
}

impl fmt::Display for ProviderMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
