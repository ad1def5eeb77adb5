//! Sends a [`Prompt`](untaken_conversation::Prompt) to a model, and reads the reply.
//!
//! - [`Request`] is a prompt in the form of one [`Api`]. It is valid whatever the record gave, and it
//!   never offers a tool that the provider would run.
//! - [`Client`] posts requests to the one endpoint that the user has named.

mod api;
mod client;
mod completion;
mod endpoint;
mod error;
mod request;

pub use self::api::{Api, UnknownApi};
pub use self::client::{Client, ClientConfig};
pub use self::completion::{Completion, FinishReason, Usage};
pub use self::error::{CallError, ConfigError, ProviderMessage, Unfinished};
pub use self::request::{ANTHROPIC_MAX_TOKENS, Request};
