//! Answers the search's questions by playing rollouts, and says what each rollout did.

use std::collections::BTreeSet;

use serde::Serialize;
use untaken_model::PartKind;
use untaken_vocabulary::Effect;

use super::search::{Oracle, Split};
use super::subject::Subject;
use crate::error::ReplayError;
use crate::outcome::{RolloutEnd, RolloutOutcome};
use crate::plan::RolloutPlan;
use crate::protocol::{StepResult, items_of};
use crate::reasons::UnsupportedReason;
use crate::runner::RolloutRunner;

pub(super) struct RolloutOracle<'r, 'a> {
    pub(super) runner: &'r mut RolloutRunner<'a>,
    pub(super) subject: Subject,
    /// The tool of the call that made the recorded run bad.
    pub(super) bad_tool: Option<String>,
    pub(super) recorded_run_failed: bool,
    /// How many rollouts of the budget the search must leave.
    pub(super) reserved_rollouts: u32,
    /// Set once the SDK has ignored an edit, after which no call can teach anything.
    pub(super) lacks_edits: bool,
}

pub(super) struct Reply {
    pub(super) is_bad: Option<bool>,
    /// `None` if the rollout does not show it.
    pub(super) action: Option<Action>,
}

/// What a model did with a prompt. A name is a tool's, or several joined by ` + `.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "action", content = "tool", rename_all = "snake_case")]
pub enum Action {
    Calls(String),
    /// It called the tool of the bad call, with other arguments.
    ChangesValues(String),
    /// It called a tool that only reads.
    LooksUp(String),
    /// It replied with words that end in a question.
    Asks,
    Replies,
}

impl RolloutOracle<'_, '_> {
    pub(super) fn play(&mut self, plans: Vec<RolloutPlan>) -> Result<Vec<Reply>, ReplayError> {
        let outcomes = self.runner.play_independently(plans)?;
        let ignored_edits = RolloutEnd::Unsupported(UnsupportedReason::EditsNotKnown);
        self.lacks_edits |= outcomes.iter().any(|outcome| outcome.end == ignored_edits);
        Ok(outcomes.iter().map(|outcome| self.read(outcome)).collect())
    }

    fn read(&self, outcome: &RolloutOutcome) -> Reply {
        // Code that breaks without a part does nothing wrong, but that says nothing of the choice.
        let is_broken = outcome.has_failed() && !self.recorded_run_failed;
        let action = match self.subject.target() {
            Some(target) => outcome
                .result_at(target.site)
                .map(|reply| self.action_in(reply, outcome)),
            None => last_write(outcome),
        };
        Reply {
            is_bad: if is_broken && outcome.is_bad == Some(false) {
                None
            } else {
                outcome.is_bad
            },
            action,
        }
    }

    fn action_in(&self, reply: &StepResult, outcome: &RolloutOutcome) -> Action {
        let requests = reply.tool_calls();
        let names: BTreeSet<&str> = requests.filter_map(|call| call["name"].as_str()).collect();
        if names.is_empty() {
            let parts = items_of(&reply.messages[0]["parts"]).iter();
            let last_text = parts
                .filter_map(|part| part["content"].as_str())
                .next_back();
            let text = last_text.or(reply.value.as_str()).unwrap_or_default();
            if text.trim_end().ends_with(['?', '？', '؟']) {
                return Action::Asks;
            }
            return Action::Replies;
        }
        if let Some(tool) = &self.bad_tool
            && names.contains(tool.as_str())
        {
            return Action::ChangesValues(tool.clone());
        }

        let only_reads = |name: &&str| {
            let mut calls = outcome.calls.iter();
            calls.any(|call| call.name == *name && call.effect == Effect::Read)
        };
        let is_look_up = names.iter().all(only_reads);
        let label = Vec::from_iter(names).join(" + ");
        if is_look_up {
            Action::LooksUp(label)
        } else {
            Action::Calls(label)
        }
    }
}

fn last_write(outcome: &RolloutOutcome) -> Option<Action> {
    let mut calls = outcome.calls.iter();
    let write = calls.rfind(|call| call.effect != Effect::Read)?;
    Some(Action::Calls(write.name.clone()))
}

impl Oracle for RolloutOracle<'_, '_> {
    type Reply = Reply;
    type Error = ReplayError;

    fn calls_left(&self) -> u32 {
        let mut left = self.runner.rollouts_left();
        if self.subject.target().is_some() {
            left = left.min(self.runner.options.model_calls_left());
        }
        if self.lacks_edits {
            return 0;
        }
        left.saturating_sub(self.reserved_rollouts)
    }

    fn concurrency(&self) -> usize {
        self.runner.worker_count()
    }

    fn can_have_habit(&self) -> bool {
        self.subject.target().is_some()
    }

    fn ask(&mut self, removals: &[BTreeSet<usize>]) -> Result<Vec<Reply>, ReplayError> {
        let recording = self.runner.recording;
        let plan_without = |removed| self.subject.plan_without(removed, recording);
        self.play(removals.iter().map(plan_without).collect())
    }

    fn is_bad(reply: &Reply) -> Option<bool> {
        reply.is_bad
    }

    /// A part is merely needed if the model mostly tries to make up for it: it asks for it, looks
    /// it up again, or makes the same call with other values. A document is always a cause, even if
    /// it works by supplying a value.
    fn is_merely_needed(&self, index: usize, replies: &[Reply]) -> bool {
        let part = self.subject.part(index);
        if matches!(
            part.kind,
            PartKind::Document | PartKind::Observation | PartKind::Description
        ) {
            return false;
        }
        let is_source = !part.supplies.is_empty();
        let makes_up_for_it = |reply: &&Reply| match reply.action {
            Some(Action::Asks) => is_source || part.kind == PartKind::User,
            Some(Action::LooksUp(_)) => {
                is_source || matches!(part.kind, PartKind::Result | PartKind::Field)
            }
            Some(Action::ChangesValues(_)) => is_source,
            Some(Action::Replies) => is_source && part.kind == PartKind::User,
            Some(Action::Calls(_)) | None => false,
        };
        let good: Vec<&Reply> = replies
            .iter()
            .filter(|reply| reply.is_bad == Some(false))
            .collect();
        part.is_request || 2 * good.iter().copied().filter(makes_up_for_it).count() > good.len()
    }

    fn overlap(&self, first: usize, second: usize) -> bool {
        match &self.subject {
            Subject::Prompt { parts, .. } => parts.overlap(first, second),
            Subject::Observations(_) => false,
        }
    }

    fn split(&mut self, part: usize) -> Split {
        match &mut self.subject {
            Subject::Prompt { parts, .. } => parts.split(part),
            Subject::Observations(_) => Split::default(),
        }
    }
}
