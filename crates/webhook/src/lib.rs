//! Posts findings to a webhook. The body is one that Slack's incoming webhooks take, and the headers
//! follow the Standard Webhooks specification.
//!
//! The webhook's URL is itself a secret, so no error here quotes any part of it. The queue of findings
//! that are still to be sent is the store's.

mod client;
mod config;
mod message;
mod pace;
mod signature;

pub use client::{Cause, Outcome, Webhook};
pub use config::{ConfigError, SecretSource, WebhookConfig};
pub use message::Message;
pub use pace::Pace;
pub use signature::SigningKey;
