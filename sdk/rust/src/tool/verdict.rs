//! The result of the app's own check of a call.

use serde_json::Value;
use untaken_vocabulary::PolicyOutcome;

/// What the app's own policy engine said of a call. Pass it to
/// [`Tool::judged`](crate::Tool::judged).
#[derive(Clone, Debug)]
#[must_use]
pub struct Verdict {
    pub(super) outcome: PolicyOutcome,
    pub(super) version: Option<String>,
    pub(super) record_id: Option<String>,
    pub(super) arguments: Option<Value>,
}

impl Verdict {
    /// Creates a verdict with this outcome.
    pub fn new(outcome: PolicyOutcome) -> Self {
        Self {
            outcome,
            version: None,
            record_id: None,
            arguments: None,
        }
    }

    /// Sets the version of the engine's policy.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: Some(version.into()),
            ..self
        }
    }

    /// Sets the engine's own id for the verdict.
    pub fn record(self, id: impl Into<String>) -> Self {
        Self {
            record_id: Some(id.into()),
            ..self
        }
    }

    /// Sets the arguments that the tool runs with instead of the proposed ones.
    pub fn arguments(self, arguments: Value) -> Self {
        Self {
            arguments: Some(arguments),
            ..self
        }
    }
}
