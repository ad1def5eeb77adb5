//! What happened in one rollout.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;
use untaken_assembly::fixture::ExportedTelemetry;
use untaken_conversation::Prompt;
use untaken_model::SpanId;
use untaken_vocabulary::{Effect, Status};

use crate::protocol::StepResult;
use crate::reasons::{
    CrashReason, DepartureReason, JudgeError, UnsupportedReason, serialize_as_text,
};

pub(crate) struct RolloutOutcome {
    pub(crate) end: RolloutEnd,
    /// `None` if the rollout is undecided: it stopped too early to tell, or could not be judged.
    pub(crate) is_bad: Option<bool>,
    pub(crate) judge_error: Option<JudgeError>,
    pub(crate) calls: Vec<AttemptedCall>,
    pub(crate) departure: Option<Departure>,
    pub(crate) visits: Vec<Visit>,
    /// True if a later turn got its recorded input although the conversation had gone another way.
    pub(crate) reused_turns: bool,
    /// True if anything was drawn anew after the rollout left the recording, so that another
    /// rollout with the same plan could differ.
    pub(crate) has_fresh_draw: bool,
    /// The telemetry of each turn. Only a gate's rollouts have any.
    pub(crate) exports: Vec<ExportedTelemetry>,
    /// See [`crate::fresh::PlayedRollout::unplayed_spans`].
    pub(crate) unplayed_spans: BTreeSet<SpanId>,
    /// The prompt that the plan said to keep.
    pub(crate) prompt: Option<Prompt>,
}

impl RolloutOutcome {
    pub(crate) fn has_failed(&self) -> bool {
        self.end == RolloutEnd::Finished(Status::Failed)
    }

    /// The rollout's first visit to this site of the recording.
    pub(crate) fn visit_to(&self, site: usize) -> Option<&Visit> {
        self.visits.iter().find(|visit| visit.site == Some(site))
    }

    /// The result that this site of the recording had in the rollout.
    pub(crate) fn result_at(&self, site: usize) -> Option<&StepResult> {
        self.visit_to(site)?.result.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RolloutEnd {
    /// Every turn was played. The status is `Failed` if any turn failed, and else the last turn's.
    Finished(Status),
    /// The rollout was stopped early, because it was bad already, or had made another choice.
    Decided,
    Unsupported(#[serde(serialize_with = "serialize_as_text")] UnsupportedReason),
    Crashed(#[serde(serialize_with = "serialize_as_text")] CrashReason),
}

/// An attempt to call a tool. An expression in `--bad` sees these as `calls`.
#[derive(Clone, Debug, Serialize)]
pub struct AttemptedCall {
    pub name: String,
    #[serde(rename = "args")]
    pub arguments: Value,
    pub effect: Effect,
    pub denied: bool,
    /// `unknown` if the call had not ended when the rollout stopped.
    pub status: Status,
}

/// The first point at which the code behaved differently from its recording.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Departure {
    pub site: String,
    #[serde(serialize_with = "serialize_as_text")]
    pub how: DepartureReason,
    /// The index of the first site of the recording that the code did not follow.
    #[serde(skip)]
    pub(crate) site_index: usize,
}

impl Departure {
    pub fn is_at_model_call(&self) -> bool {
        let last_part = self.site.rsplit('/').next().unwrap_or_default();
        last_part.starts_with("model#")
    }
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}, {}", self.site, self.how)
    }
}

/// One boundary that a rollout crossed.
#[derive(Default)]
pub(crate) struct Visit {
    /// The matching site of the recording, if there is one.
    pub(crate) site: Option<usize>,
    /// True if another rollout could get a different result here.
    pub(crate) can_vary: bool,
    /// True for an observation that has a simulator.
    pub(crate) has_simulator: bool,
    /// `None` until the step has ended.
    pub(crate) result: Option<StepResult>,
    /// For a tool call, its index in [`RolloutOutcome::calls`].
    pub(crate) call_index: Option<usize>,
}
