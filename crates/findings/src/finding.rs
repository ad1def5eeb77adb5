//! A finding, as commands, pages and the API show it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{FindingRow, RunId, SpanId, Tenant, Text, Time};
use untaken_vocabulary::{ClosedSet, closed_set};

use crate::signal::Subject;

const ID_HEX_DIGITS: usize = 12;

/// The same for a tenant's workflow and subject on every node, and after every restart.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct FindingId(pub Text);

impl FindingId {
    pub fn new(tenant: &Tenant, workflow: Option<&str>, subject: &Subject) -> Self {
        let parts = [
            tenant.as_str(),
            workflow.unwrap_or_default(),
            subject.kind.as_str(),
            &subject.name,
            subject.detail.as_deref().unwrap_or_default(),
        ];
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part.as_bytes());
        }
        Self(hasher.finalize().to_hex()[..ID_HEX_DIGITS].into())
    }

    /// The id, or the start of one, if that is all that the selector says: `3fa9` or `finding=3fa9`.
    pub fn in_selector(selector: &str) -> Option<Self> {
        let selector = selector.trim();
        let digits = selector.strip_prefix("finding=").unwrap_or(selector);
        let is_id = (1..=ID_HEX_DIGITS).contains(&digits.len())
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(digits.to_ascii_lowercase().into()))
    }

    /// False if this is only the start of an id.
    pub fn is_whole(&self) -> bool {
        self.0.len() >= ID_HEX_DIGITS
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

closed_set! {
    /// What a person has decided about a finding.
    FindingState {
        Open = "open",
        /// It is not a problem. It stays dismissed when it recurs.
        Dismissed = "dismissed",
        /// It has been fixed. It opens again if it recurs.
        Resolved = "resolved",
    }
}

closed_set! {
    /// How much is at stake, the most first.
    Rank {
        High = "high",
        Medium = "medium",
        Low = "low",
    }
}

closed_set! {
    /// How a finding's share of its workflow's runs has changed lately.
    Trend {
        New = "new",
        Rising = "rising",
        /// No change beyond noise.
        Steady = "steady",
        Falling = "falling",
    }
}

/// The signals that have one workflow, kind and subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
// `Finding` is the published name of a row of `experiments`.
#[schemars(rename = "SignalFinding")]
pub struct Finding {
    pub id: FindingId,
    #[serde(flatten)]
    pub subject: Subject,
    pub title: String,
    pub state: FindingState,
    /// How many stored runs have the signal.
    pub runs: u64,
    /// True while some stored runs have yet to be checked for the signal, so `runs` may be too low.
    #[serde(default)]
    pub is_partial: bool,
    /// A few of those runs, the latest first.
    pub examples: Vec<RunId>,
    pub workflow: Option<Text>,
    pub rank: Rank,
    pub trend: Trend,
    /// How many of the runs began on each of the last 14 days, ending with today, in UTC.
    pub daily_runs: Vec<u64>,
    pub first_seen: Time,
    pub last_seen: Time,
    /// When it last recurred after it had been resolved.
    pub reopened_at: Option<Time>,
}

impl Finding {
    /// The row that the SQL table `findings` shows.
    pub fn into_row(self) -> FindingRow {
        FindingRow {
            id: self.id.0,
            workflow: self.workflow,
            kind: self.subject.kind.as_str().into(),
            subject: self.subject.name,
            detail: self.subject.detail,
            title: self.title.into(),
            state: self.state.as_str().into(),
            rank: self.rank.as_str().into(),
            trend: self.trend.as_str().into(),
            runs: self.runs as i64,
            first_seen: self.first_seen,
            last_seen: self.last_seen,
            reopened_at: self.reopened_at,
        }
    }
}

/// One of a finding's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FindingRun {
    pub run_id: RunId,
    /// When the run began, or else when it arrived.
    pub began_at: Time,
    /// The first step at which the rule fired, if it is about a step.
    pub span_id: Option<SpanId>,
}
