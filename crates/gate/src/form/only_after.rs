//! `action = TOOL`, `only_after = OTHER`: the tool runs only once `OTHER` has succeeded in the same
//! session. `OTHER` is called the prerequisite here. It is a tool or the source of an observation.

use untaken_model::{Action, Aspect, Index, Observation, Time};
use untaken_privacy::Patterns;

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::{ActionSuccess, has_run, success_of};
use crate::expression::StepKind;
use crate::undetermined::UndeterminedReason;

const NANOSECONDS_PER_MILLISECOND: f64 = 1e6;
/// Node rounds the start of a span down to a whole millisecond, so a call can seem to begin up to
/// this long before the previous call ended.
const CLOCK_TOLERANCE_MS: f64 = 1.0;

pub(crate) struct OnlyAfter {
    prerequisite: Patterns,
    state: PrerequisiteState,
}

/// What the session has shown of the prerequisite so far.
#[derive(Clone, Copy, PartialEq)]
enum PrerequisiteState {
    NotMet,
    /// The prerequisite ran, but the record does not show whether it succeeded.
    ResultUnknown,
    Met {
        /// When the first successful call ended. `None` if there are no times to compare, in which
        /// case the order of the steps decides.
        ended_at: Option<Time>,
    },
}

impl OnlyAfter {
    pub(crate) fn new(prerequisite: Patterns) -> Self {
        Self {
            prerequisite,
            state: PrerequisiteState::NotMet,
        }
    }

    fn note_success(&mut self, mut ended_at: Option<Time>) {
        if let PrerequisiteState::Met { ended_at: previous } = self.state {
            // `None` is less than any time, so a success without a time counts as the earliest.
            ended_at = ended_at.min(previous);
        }
        self.state = PrerequisiteState::Met { ended_at };
    }
}

impl Form for OnlyAfter {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::RequiredAction,
            reads_aspect: Some(Aspect::Order),
            reads_arguments: false,
            reads_earlier_turns: true,
            violation_excused_by: MissingSteps::Earlier,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn other_tools(&self) -> Option<&Patterns> {
        Some(&self.prerequisite)
    }

    fn describe(&self, target: &str) -> String {
        format!(
            "{target} runs only after {} has succeeded",
            self.prerequisite
        )
    }

    fn can_judge_choice(&self) -> bool {
        true
    }

    fn judge(&mut self, step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Action(action) = step else {
            return Finding::NotApplicable;
        };
        if !has_run(action) {
            return Finding::Holds;
        }
        match self.state {
            PrerequisiteState::NotMet => {
                let actions = &context.run.actions;
                let count = actions.partition_point(|other| other.position < action.position);
                Finding::broken_by_missing_call(&actions[..count])
            }
            PrerequisiteState::ResultUnknown => {
                let tools = self.prerequisite.to_string();
                Finding::Undetermined(UndeterminedReason::ResultNotSeen { tools })
            }
            // The clocks of two machines may differ, so this does not prove a violation.
            PrerequisiteState::Met {
                ended_at: Some(ended_at),
            } if began_before(action, ended_at) => {
                let tools = self.prerequisite.to_string();
                Finding::Undetermined(UndeterminedReason::BeganBeforePrerequisiteEnded { tools })
            }
            PrerequisiteState::Met { .. } => Finding::Holds,
        }
    }

    fn begin_session(&mut self) {
        self.state = PrerequisiteState::NotMet;
    }

    fn note_action(&mut self, index: &Index<'_>, action: &Action) {
        if !self.prerequisite.matches(&action.name) {
            return;
        }
        match success_of(index, action) {
            ActionSuccess::Succeeded => self.note_success(end_time(action)),
            ActionSuccess::DidNotSucceed => {}
            ActionSuccess::Unknown => {
                if self.state == PrerequisiteState::NotMet {
                    self.state = PrerequisiteState::ResultUnknown;
                }
            }
        }
    }

    fn note_observation(&mut self, observation: &Observation) {
        if self.prerequisite.matches(&observation.source) {
            self.note_success(None);
        }
    }
}

/// The action's start by the clock. An action whose position had to be inferred has no usable time.
fn start_time(action: &Action) -> Option<Time> {
    if action.is_inferred("position") {
        return None;
    }
    action.started_at
}

fn began_before(action: &Action, time: Time) -> bool {
    start_time(action).is_some_and(|started_at| started_at < time)
}

/// When the action's result arrived, less the tolerance of the clock.
fn end_time(action: &Action) -> Option<Time> {
    let Time(started_at) = start_time(action)?;
    let duration_ms = (action.upstream_ms? - CLOCK_TOLERANCE_MS).max(0.0);
    let duration_ns = (duration_ms * NANOSECONDS_PER_MILLISECOND) as i64;
    Some(Time(started_at.saturating_add(duration_ns)))
}
