//! Ends a rollout once it has made another choice than the bad one, and checks that the edits of a
//! probed model call were applied.

use serde_json::Value;
use untaken_vocabulary::{Effect, Status};

use super::Rollout;
use crate::outcome::{AttemptedCall, RolloutEnd};
use crate::protocol::{Answer, StepResult};
use crate::reasons::UnsupportedReason;

impl Rollout<'_> {
    /// Takes note of the reply of a live model call, if it is the probed one.
    pub(super) fn note_probed_reply(&mut self, site: Option<usize>, result: &StepResult) {
        let plan = self.plan;
        let Some(probe) = &plan.probe else {
            return;
        };
        if site != Some(probe.site) {
            return;
        }
        match result.edits_applied {
            None if !plan.edits.is_empty() => {
                self.stop_as_unsupported(UnsupportedReason::EditsNotKnown);
            }
            Some(applied) if applied < plan.edits.len() => {
                self.stop_as_unsupported(UnsupportedReason::EditNotApplied);
            }
            _ => self.has_probed_reply = result.error.is_none(),
        }
    }

    /// True if only what the probed call chooses counts, and it has chosen.
    pub(super) fn is_probe_answered(&self) -> bool {
        let probe = self.plan.probe.as_ref();
        self.has_probed_reply && probe.is_some_and(|probe| probe.judges_one_choice)
    }

    /// Ends a rollout that has done something other than the bad thing.
    pub(super) fn stop_at_other_choice(&mut self) -> Answer {
        if self.early_end.is_none() {
            self.verdict = self.judge_choice();
        }
        self.stop(RolloutEnd::Decided)
    }

    /// If the probed reply asked for tools, it is known what the model chose, even if the rollout
    /// could not carry that out.
    pub(super) fn judge_choice_that_was_cut_short(&mut self) {
        let is_cut_short = matches!(self.early_end, Some(RolloutEnd::Unsupported(_)));
        if is_cut_short && self.is_probe_answered() && !self.calls_yet_to_be_made().is_empty() {
            self.verdict = self.judge_choice();
        }
    }

    /// The calls that the model asked for in its latest reply count too, although the code has not
    /// got to them. The code may change their arguments, so one of the bad tool is never good.
    fn judge_choice(&self) -> Option<bool> {
        let waiting = self.calls_yet_to_be_made();
        let judge = &self.options.judge;
        let is_undecided = waiting.iter().any(|call| judge.is_about_tool(&call.name));
        let calls = [self.calls.as_slice(), &waiting].concat();
        match judge.is_bad(None, &calls) {
            Ok(None) if !is_undecided => Some(false),
            verdict => verdict.unwrap_or(None),
        }
    }

    /// The requests in the latest reply of a model that no call has carried out.
    fn calls_yet_to_be_made(&self) -> Vec<AttemptedCall> {
        let mut calls_since_reply = self.calls.len();
        let mut requests: Vec<&Value> = Vec::new();
        for visit in self.visits.iter().rev() {
            calls_since_reply = visit.call_index.unwrap_or(calls_since_reply);
            if let Some(result) = &visit.result
                && !result.messages.is_null()
            {
                requests = result.tool_calls().collect();
                break;
            }
        }
        // The visit of the call that is being answered has not been added yet.
        let is_answering = self
            .calls
            .last()
            .is_some_and(|call| call.status == Status::Unknown);
        if is_answering {
            calls_since_reply = calls_since_reply.min(self.calls.len() - 1);
        }
        for call in &self.calls[calls_since_reply..] {
            if let Some(index) = requests
                .iter()
                .position(|request| request["name"] == call.name)
            {
                requests.remove(index);
            }
        }

        let as_call = |request: &Value| AttemptedCall {
            name: request["name"].as_str().unwrap_or_default().into(),
            arguments: request["arguments"].clone(),
            effect: Effect::default(),
            denied: false,
            status: Status::Unknown,
        };
        requests.into_iter().map(as_call).collect()
    }
}
