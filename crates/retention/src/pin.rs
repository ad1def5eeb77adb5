//! Runs that are kept past their time.

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, Time};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pin {
    pub run_id: RunId,
    pub payloads: bool,
    /// A legal hold also blocks erasure.
    pub hold: bool,
    pub until: Option<Time>,
    /// The selector of the configured rule that made it.
    pub rule: Option<String>,
}
