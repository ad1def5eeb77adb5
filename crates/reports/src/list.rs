//! The rows of the lists of runs and conversations, and the filter that selects them.

mod names;
mod position;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Overview, PolicyOutcome, RejectionReason, RunId, Status, Text, Time};

pub use self::names::{FilterNames, UnknownName};
pub use self::position::{Direction, ListPosition};

/// One row of the list of runs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Listed")]
pub struct ListedRun {
    pub run_id: RunId,
    #[serde(flatten)]
    pub overview: Overview,
}

/// One row of the list of conversations. Each turn of a conversation is a run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub session: Text,
    /// The workflow of the first turn.
    pub workflow: Option<Text>,
    pub first_run_id: RunId,
    pub turns: i64,
    pub actions: i64,
    pub failed_actions: i64,
    /// The number of turns that committed.
    pub commitments: i64,
    /// When the last turn began, or when it arrived if it has no start time.
    pub last_at: Time,
}

/// The size of a whole list, over all of its pages.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListTotals {
    pub runs: i64,
    /// How many of those only the cold tier has. The other figures leave them out.
    pub cold_runs: i64,
    /// How many conversations the runs belong to.
    pub conversations: i64,
    /// How many of their calls pass the filter's `action`, `action_status` and `policy_outcome`.
    /// With none of those, it is all of their calls.
    pub calls: i64,
    /// If no run passes, the filter's names that no run has.
    pub unknown_names: Vec<UnknownName>,
}

/// Selects runs. A run must meet every condition that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Filter")]
pub struct RunFilter {
    pub workflow: Option<String>,
    /// The start of the run's id in hex, or its start and its end with `…` between them.
    pub id: Option<String>,
    /// The id of the run's trace in hex, or its start.
    pub trace: Option<String>,
    /// The id of the run's conversation.
    pub session: Option<String>,
    pub status: Option<Status>,
    /// The earliest start time. For a run with no times of its own, its arrival time is used.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The run attempted this action.
    pub action: Option<String>,
    /// An action ended with this status. If `action` is given, it must be that action.
    pub action_status: Option<Status>,
    /// The run rejected a candidate for this reason.
    pub reason: Option<RejectionReason>,
    /// A constraint with this name closed a candidate.
    pub constraint: Option<String>,
    /// The limit that `constraint` had at the time, as JSON.
    pub constraint_limit: Option<String>,
    /// The run rejected this candidate. If `constraint` is given, that constraint closed it.
    pub rejected: Option<String>,
    /// A policy gave a call this outcome. If `action` is given, it must be a call of that action.
    pub policy_outcome: Option<PolicyOutcome>,
    /// The run's whole `route`.
    pub route: Option<String>,
    /// A current note on the run has this label, such as `wrong`.
    pub label: Option<String>,
    /// A current note with this name gives the run, or one of its steps, a score.
    pub score: Option<String>,
    /// The run is among those of the finding with this id, or whose id starts so.
    pub finding: Option<String>,
    /// A record that the run refers to, as `kind:id` or as its id alone.
    pub entity: Option<String>,
    /// A value that occurred in the run, such as an email address or an order number.
    pub find: Option<String>,
    /// Whether to include traces with no agent span.
    pub all: bool,
    pub limit: Option<u32>,
    /// The number of results to skip.
    pub offset: Option<u32>,
}

impl RunFilter {
    /// Whether the filter asks for runs that have a particular kind of call.
    pub fn selects_calls(&self) -> bool {
        self.action.is_some() || self.action_status.is_some() || self.policy_outcome.is_some()
    }

    /// The same filter with the id alone in place of `kind:id`, if it has one. A record's kind is
    /// whatever its sender called it, which a reader can only guess.
    pub fn without_record_kind(&self) -> Option<Self> {
        if let Some(id) = self.entity.as_deref().and_then(record_id) {
            let entity = Some(id.into());
            return Some(Self {
                entity,
                ..self.clone()
            });
        }
        let find = Some(record_id(self.find.as_deref()?)?.into());
        Some(Self {
            find,
            ..self.clone()
        })
    }
}

fn record_id(reference: &str) -> Option<&str> {
    let (kind, id) = reference.trim().split_once(':')?;
    let is_kind = kind.starts_with(char::is_alphabetic) && !kind.contains(char::is_whitespace);
    (is_kind && id.contains(char::is_alphanumeric)).then(|| id.trim())
}
