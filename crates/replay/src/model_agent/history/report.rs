//! What trying a change on history found, as `--json` prints it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;
use untaken_gate::{FlipOutcome, GateReport, RunFlips};
use untaken_model::{Note, RunId, SpanId};
use untaken_stats::{Estimate, PairedRates, Rate, SampledRun};

use super::decisions::Unaskable;
use super::instructions::InstructionsSummary;
use crate::model_agent::ToolOrigin;

/// It quotes instructions and providers' messages, so it must not be stored.
#[derive(Debug, Serialize)]
pub struct HistoryReport {
    pub host: String,
    pub runs: RunCounts,
    pub decisions: u32,
    pub decisions_not_asked: UnaskedDecisions,
    /// Of all the runs that were asked.
    pub all: RunGroup,
    pub right: RunGroup,
    pub wrong: RunGroup,
    /// The commonest first.
    pub flips: Vec<FlipGroup>,
    pub instructions: Option<InstructionsSummary>,
    /// The arguments whose wording was not compared at some decision, each as `TOOL.ARGUMENT`.
    pub reworded: BTreeSet<String>,
    /// The least reliable origin of any run's tools.
    pub tools: ToolOrigin,
    /// How many calls gave no answer, by their reason.
    pub undecided: BTreeMap<String, u32>,
    /// With retries.
    pub model_calls: u32,
    pub unchanged: ArmCost,
    pub changed: ArmCost,
    pub stopped: Option<Stop>,
    pub gate: Option<GateReport>,
}

/// The decisions of the asked runs that were not asked, by the reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct UnaskedDecisions {
    pub not_consequential: u32,
    /// The experiment ended in the middle of their run.
    pub not_reached: u32,
}

/// Why the runs were not all asked.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Stop {
    /// The limit on calls or on tokens was reached.
    Budget,
    Interrupted,
    /// The endpoint or the store failed.
    Fault {
        message: String,
    },
}

/// Each selected run is counted in one of the other fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RunCounts {
    pub selected: u64,
    pub asked: u64,
    /// The change leaves their prompts as they were.
    pub unaffected: u64,
    /// No model was offered a tool in them.
    pub no_decision: u64,
    /// The change should reach them, and cannot be made in their prompts.
    pub not_changeable: u64,
    pub expired: u64,
    pub missing_content: u64,
    /// What one of those lacks, and how to record it.
    pub missing_example: Option<String>,
    /// The experiment ended before their turn.
    pub not_reached: u64,
}

#[derive(Debug, Serialize)]
pub struct RunGroup {
    pub runs: u32,
    pub sessions: u32,
    pub flipped: u32,
    pub unsettled: u32,
    /// The share of runs that flip. The interval allows for the unsettled ones going either way.
    pub share: Option<Estimate>,
    /// The share of answers to the unchanged requests that differ from the record.
    pub unchanged: Option<Estimate>,
    pub changed: Option<Estimate>,
    /// `changed` minus `unchanged`.
    pub effect: Option<Estimate>,
}

/// The decisions that flip in one way.
#[derive(Debug, Default, Serialize)]
pub struct FlipGroup {
    pub from: String,
    pub to: String,
    /// If the tools stay the same, the arguments that differ.
    pub arguments: Vec<String>,
    /// True if it is the change that gives the recorded choice.
    pub to_recorded: bool,
    /// How many of the decisions are in runs with each label.
    pub right: u32,
    pub wrong: u32,
    pub decisions: Vec<FlipExample>,
}

#[derive(Debug, Serialize)]
pub struct FlipExample {
    pub run_id: RunId,
    pub site: String,
    pub span_id: Option<SpanId>,
}

/// What the answered calls of one side took.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ArmCost {
    pub answers: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if a model has no price, or if the provider did not count the tokens.
    pub cost: Option<f64>,
    /// True if the cost rests on list prices, in dollars.
    pub is_estimate: bool,
}

impl Default for ArmCost {
    fn default() -> Self {
        Self {
            answers: 0,
            input_tokens: 0,
            output_tokens: 0,
            cost: Some(0.0),
            is_estimate: false,
        }
    }
}

impl FlipGroup {
    /// The new choice in words, such as `issue_refund with another amount`.
    pub fn describe_target(&self) -> String {
        let mut text = self.to.clone();
        if !self.arguments.is_empty() {
            text += &format!(" with another {}", self.arguments.join(" and "));
        } else if self.from == self.to {
            text += " in other calls";
        }
        if self.to_recorded {
            text += ", as recorded";
        }
        text
    }
}

impl RunCounts {
    pub(super) fn add_unaskable(&mut self, reason: Unaskable) {
        match reason {
            Unaskable::Expired => self.expired += 1,
            Unaskable::NoDecision => self.no_decision += 1,
            Unaskable::MissingContent(what) => {
                self.missing_content += 1;
                self.missing_example = self.missing_example.take().or(what);
            }
        }
    }

    /// The runs that the change may affect, and of which nothing was measured.
    pub fn unmeasured(&self) -> u64 {
        self.selected - self.asked - self.unaffected - self.no_decision
    }

    /// A line for each reason why some runs were not asked.
    pub fn left_out(&self) -> Vec<String> {
        let missing = match &self.missing_example {
            Some(example) => format!("with missing content. In one, {example}"),
            None => "with missing content".into(),
        };
        let reasons = [
            (
                self.unaffected,
                "whose prompts the change leaves as they were",
            ),
            (self.no_decision, "in which no model was offered a tool"),
            (
                self.not_changeable,
                "in whose prompts the change cannot be made",
            ),
            (self.expired, "whose content has expired"),
            (self.missing_content, &missing),
        ];
        let reasons = reasons.into_iter().filter(|(count, _)| *count > 0);
        reasons
            .map(|(count, reason)| format!("{count} {reason}"))
            .collect()
    }
}

pub(super) fn is_wrong(run: &SampledRun) -> bool {
    run.labels.iter().any(|label| label == Note::WRONG)
}

/// A run that has both labels counts as wrong.
pub(super) fn is_right(run: &SampledRun) -> bool {
    !is_wrong(run) && run.labels.iter().any(|label| label == Note::RIGHT)
}

#[derive(Default)]
pub(super) struct GroupCounter {
    runs: u32,
    flipped: u32,
    unsettled: u32,
    runs_without_unit: u32,
    units: HashSet<u64>,
    flip_rate: Rate,
    departures: PairedRates,
}

impl GroupCounter {
    pub(super) fn add(&mut self, run: &SampledRun, flips: &RunFlips) {
        let has_flipped = match flips.outcome {
            FlipOutcome::Kept => Some(false),
            FlipOutcome::Unsettled => None,
            FlipOutcome::Flipped { .. } => Some(true),
        };
        self.runs += 1;
        self.flipped += u32::from(has_flipped == Some(true));
        self.unsettled += u32::from(has_flipped.is_none());
        self.runs_without_unit += u32::from(run.unit.is_none());
        self.units.extend(run.unit);
        self.flip_rate.add(run.unit, run.weight, has_flipped);
        self.departures
            .add(run.unit, run.weight, flips.unchanged, flips.changed);
    }

    pub(super) fn finish(self) -> RunGroup {
        RunGroup {
            runs: self.runs,
            sessions: self.runs_without_unit + self.units.len() as u32,
            flipped: self.flipped,
            unsettled: self.unsettled,
            share: (self.unsettled < self.runs).then(|| self.flip_rate.estimate()),
            unchanged: self.departures.before(),
            changed: self.departures.after(),
            effect: self.departures.difference(),
        }
    }
}
