//! What a rollout did.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use untaken_model::SpanId;
use untaken_vocabulary::{Effect, Status};

use crate::fixture::Exported;
use crate::protocol::Told;

/// An attempt to use a tool. This is what `--bad` sees.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub name: String,
    #[serde(rename = "args")]
    pub arguments: Value,
    pub effect: Effect,
    pub denied: bool,
    /// `unknown` for the call at which a rollout stopped.
    pub status: Status,
}

/// Where the code first did other than the record says.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Departure {
    pub site: String,
    pub how: String,
    /// The first site of the record that was not followed.
    #[serde(skip)]
    pub(crate) index: usize,
}

impl Departure {
    pub fn is_a_models_request(&self) -> bool {
        self.site
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("model#"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Finished(Status),
    /// It was known to be bad, and was not played on.
    Decided,
    Unsupported(String),
    Crashed(String),
}

/// A boundary that a rollout crossed.
pub(crate) struct Visit {
    pub(crate) index: Option<usize>,
    /// Whether another rollout could get something else here.
    pub(crate) can_vary: bool,
    pub(crate) told: Option<Told>,
    pub(super) call: Option<usize>,
}

pub struct Outcome {
    pub end: End,
    pub is_bad: Option<bool>,
    pub calls: Vec<Call>,
    pub departure: Option<Departure>,
    /// Whether a recorded turn was given to a conversation that had gone another way.
    pub reused_turns: bool,
    /// Whether anything was drawn afresh after it left the record, so that another rollout could differ.
    pub(crate) is_fresh_draw: bool,
    pub(crate) visits: Vec<Visit>,
    /// Why `--bad` could not be evaluated.
    pub(crate) misjudged: Option<String>,
    /// By turn.
    pub(crate) exported: Vec<Exported>,
    pub(crate) unplayed: BTreeSet<SpanId>,
}

impl Outcome {
    pub(crate) fn has_failed(&self) -> bool {
        self.end == End::Finished(Status::Failed)
    }
}
