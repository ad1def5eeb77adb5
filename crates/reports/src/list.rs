//! The rows of the lists of runs and conversations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Overview, PolicyOutcome, RejectionReason, RunId, Status, Text, Time};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub run_id: RunId,
    #[serde(flatten)]
    pub overview: Overview,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub session: Text,
    /// That of its first turn.
    pub workflow: Option<Text>,
    pub turns: i64,
    pub actions: i64,
    pub failed_actions: i64,
    /// How many of its turns committed.
    pub commitments: i64,
    /// When its last turn began, or else arrived.
    pub last_at: Time,
}

/// A run must pass every condition that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub workflow: Option<String>,
    /// The start of its id in hex, or its start and its end around `…`.
    pub id: Option<String>,
    /// A conversation's id.
    pub session: Option<String>,
    pub status: Option<Status>,
    /// A run with no times of its own counts from its arrival.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// It attempted this action.
    pub action: Option<String>,
    /// An action ended so: `action`, if that is given.
    pub action_status: Option<Status>,
    /// It rejected a candidate for this reason.
    pub reason: Option<RejectionReason>,
    /// A constraint of this name closed a candidate.
    pub constraint: Option<String>,
    /// With `constraint`, the limit that it had then, as JSON.
    pub constraint_limit: Option<String>,
    /// It rejected this candidate: by `constraint`, if that is given.
    pub rejected: Option<String>,
    /// A policy said this of a call: of `action`, if that is given.
    pub policy_outcome: Option<PolicyOutcome>,
    /// Its `route`, whole.
    pub route: Option<String>,
    /// A current note has this label, such as `wrong`.
    pub label: Option<String>,
    /// A record as `kind:id`, or its id alone.
    pub entity: Option<String>,
    /// A value that the run held, such as an email or an order number.
    pub find: Option<String>,
    /// Whether to include traces with no agent span.
    pub all: bool,
    pub limit: Option<u32>,
    /// How many to leave out from the start.
    pub offset: Option<u32>,
}
