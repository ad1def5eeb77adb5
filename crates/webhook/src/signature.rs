//! The symmetric signature of the Standard Webhooks specification.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ring::hmac;

use crate::config::ConfigError;

const SECRET_PREFIX: &str = "whsec_";
const MIN_SECRET_BYTES: usize = 24;

pub struct SigningKey(hmac::Key);

impl SigningKey {
    /// The specification's libraries take a secret with its prefix or without, and so does this.
    pub fn parse(secret: &str) -> Result<Self, ConfigError> {
        let encoded = secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret);
        match STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
            Ok(bytes) if bytes.len() >= MIN_SECRET_BYTES => {
                Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            }
            _ => Err(ConfigError::Secret),
        }
    }

    /// The value of the header `webhook-signature`.
    pub fn sign(&self, message_id: &str, unix_seconds: i64, body: &str) -> String {
        let signed = format!("{message_id}.{unix_seconds}.{body}");
        let tag = hmac::sign(&self.0, signed.as_bytes());
        format!("v1,{}", STANDARD.encode(tag))
    }
}
