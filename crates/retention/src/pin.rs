//! A pin keeps a run in the hot tables past its retention period.

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, Time};

// The store checksums this type's JSON, so its fields and their order are a stored format.
/// Keeps a run past its retention period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pin {
    pub run_id: RunId,
    /// Whether the run's payloads are kept too.
    pub payloads: bool,
    /// Whether this is a legal hold, which also blocks erasure.
    pub hold: bool,
    /// When the pin ends. Null means never.
    pub until: Option<Time>,
    /// The selector of the `[[pin]]` rule that made the pin. Null if a user made it.
    pub rule: Option<String>,
}

impl Pin {
    pub fn ends_at(&self) -> Time {
        self.until.unwrap_or(Time(i64::MAX))
    }

    pub fn is_made_by_user(&self) -> bool {
        self.rule.is_none()
    }
}
