//! Tenants, which keep one team's or customer's runs apart from another's.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

const MAX_NAME_BYTES: usize = 64;

/// The owner of a run. Every read and write of the store is for one tenant.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "Text")]
pub struct Tenant(Text);

/// The error for a name that a tenant may not have.
#[derive(Debug, thiserror::Error)]
#[error("a tenant's name is up to 64 lower-case letters, digits, `-` and `_`")]
pub struct NotATenant;

impl Tenant {
    /// Does not check the name. Parse a name that comes from outside instead.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Tenant {
    fn default() -> Self {
        Self::new("default")
    }
}

/// A tenant's name is also the name of a folder, so it must be valid on any file system.
impl FromStr for Tenant {
    type Err = NotATenant;

    fn from_str(name: &str) -> Result<Self, NotATenant> {
        let has_valid_length = (1..=MAX_NAME_BYTES).contains(&name.len());
        let has_valid_characters = name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
        if !has_valid_length || !has_valid_characters {
            return Err(NotATenant);
        }
        Ok(Self::new(name))
    }
}

impl TryFrom<Text> for Tenant {
    type Error = NotATenant;

    fn try_from(name: Text) -> Result<Self, NotATenant> {
        name.parse()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
