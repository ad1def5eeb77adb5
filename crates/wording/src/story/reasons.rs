//! Finds why a step was chosen and what the agent knew then, also for a call that was held for
//! approval and so is not an action.

use untaken_model::{Action, Approval, ApprovalStatus, Decision, Status};

use super::{Story, StoryStep};
use crate::facts::describe_rationale;
use crate::permissions::is_paused;

/// How many decisions before a request are searched for the one that chose its call.
const MAX_DECISIONS_BACK: usize = 16;

/// What the agent knew when it chose a step.
pub struct KnownState<'r> {
    pub text: &'r str,
    pub is_inferred: bool,
}

impl<'r> Story<'r> {
    /// Returns the step that a reader most likely came for: the call that awaits approval, or the
    /// action at which the run committed, or else its last write, held call, failure or action. A
    /// run in which every call was refused has only its last decision.
    pub fn key_step(&self) -> Option<StoryStep<'r>> {
        let run = self.run;
        let is_waiting = |request: &&Approval| {
            request.status == ApprovalStatus::Requested && request.answered_at.is_none()
        };
        let last_action = |test: fn(&Action) -> bool| {
            run.actions
                .iter()
                .rfind(|action| test(action))
                .map(StoryStep::Action)
        };
        let commitment = run
            .overview
            .commitment_span_id
            .and_then(|span| self.action(span));
        let last_choice = run.decisions.iter().rfind(|row| row.chooses_next_step());

        let awaiting = self.held_calls().rfind(is_waiting).map(StoryStep::Approval);
        awaiting
            .or(last_action(is_paused))
            .or(commitment.map(StoryStep::Action))
            .or(last_action(|action| action.effect.is_write()))
            .or(self.held_calls().next_back().map(StoryStep::Approval))
            .or(last_action(|action| action.status == Status::Failed))
            .or(last_action(|_| true))
            .or(last_choice.map(StoryStep::Decision))
    }

    /// The requests for approval whose calls were never made.
    pub(super) fn held_calls(&self) -> impl DoubleEndedIterator<Item = &'r Approval> {
        let approvals = self.run.approvals.iter();
        approvals.filter(|approval| approval.action_span_id.is_none())
    }

    /// Returns the decision that chose the call which a request holds.
    pub fn decision_of_held_call(&self, request: &Approval) -> Option<&'r Decision> {
        let name = request.action.as_ref()?;
        let decisions = &self.run.decisions;
        let end = decisions.partition_point(|row| row.after_position <= request.after_position);
        let mut latest_first = decisions[..end].iter().rev().take(MAX_DECISIONS_BACK);
        latest_first.find(|decision| {
            // Calls that were chosen together with the held one may have run in between.
            let is_current = decision.after_position + decision.actions >= request.after_position;
            let is_earlier = match (decision.started_at, request.requested_at) {
                (Some(decided_at), Some(requested_at)) => decided_at <= requested_at,
                _ => true,
            };
            is_current
                && is_earlier
                && self
                    .selected_candidates(decision)
                    .any(|chosen| chosen.name == *name)
        })
    }

    pub fn rationale(&self, step: StoryStep<'_>) -> Option<String> {
        let decision = match step {
            StoryStep::Action(action) => {
                return describe_rationale(action.rationale.as_deref(), action.rationale_author);
            }
            StoryStep::Decision(decision) => decision,
            StoryStep::Approval(request) => self.decision_of_held_call(request)?,
            StoryStep::Observation(_) => return None,
        };
        describe_rationale(decision.rationale.as_deref(), decision.rationale_author)
    }

    pub fn known_state<'s>(&'s self, step: StoryStep<'s>) -> Option<KnownState<'s>> {
        let recorded = |decision: &'s Decision| {
            let text = decision.state_summary.as_deref()?;
            Some(KnownState {
                text,
                is_inferred: false,
            })
        };
        match step {
            StoryStep::Action(action) => {
                let text = action.state_summary.as_deref()?;
                let is_inferred = action.is_inferred("state_summary");
                let text = if is_inferred {
                    without_counts(text)
                } else {
                    text
                };
                Some(KnownState { text, is_inferred })
            }
            StoryStep::Decision(decision) => recorded(decision),
            StoryStep::Approval(request) => {
                let inferred = request.state_summary.as_deref().map(|text| KnownState {
                    text,
                    is_inferred: true,
                });
                self.decision_of_held_call(request)
                    .and_then(recorded)
                    .or(inferred)
            }
            StoryStep::Observation(_) => None,
        }
    }

    /// For example, "issue_refund (step 3)", or "issue_refund, which awaits approval".
    pub fn name_of_step(&self, step: StoryStep<'_>) -> String {
        match step {
            StoryStep::Approval(Approval {
                action: Some(name),
                status,
                answered_at,
                ..
            }) => {
                if *status == ApprovalStatus::Requested && answered_at.is_none() {
                    format!("{name}, which awaits approval")
                } else {
                    format!("{name}, which was held for approval")
                }
            }
            _ => self.name_of_span(step.span_id()),
        }
    }
}

/// Runs that an earlier release stored end their state with "2 attempted, 0 failed, 0 written",
/// which is not something that the agent knew.
fn without_counts(state: &str) -> &str {
    if !state.ends_with(" written") || !state.contains(" attempted, ") {
        return state;
    }
    state
        .rsplit_once("; ")
        .map_or("the results of its earlier calls", |(records, _)| records)
}
