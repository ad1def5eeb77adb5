//! `action = TOOL`, `at_most = N`: the tool runs at most `N` times in a run.

use untaken_model::Aspect;

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::has_run;
use crate::expression::StepKind;

pub(crate) struct AtMost {
    max_calls: u64,
    calls_in_run: u64,
}

impl AtMost {
    pub(crate) fn new(max_calls: u64) -> Self {
        Self {
            max_calls,
            calls_in_run: 0,
        }
    }
}

impl Form for AtMost {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::RequiredAction,
            reads_aspect: Some(Aspect::Repeats),
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn describe(&self, target: &str) -> String {
        let times = if self.max_calls == 1 { "time" } else { "times" };
        format!("{target} runs at most {} {times} in a run", self.max_calls)
    }

    fn can_judge_choice(&self) -> bool {
        true
    }

    fn judge(&mut self, step: JudgedStep<'_>, _context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Action(action) = step else {
            return Finding::NotApplicable;
        };
        if !has_run(action) {
            return Finding::Holds;
        }
        self.calls_in_run += 1;
        if self.calls_in_run > self.max_calls {
            return Finding::broken_by("calls", self.calls_in_run);
        }
        Finding::Holds
    }

    fn begin_run(&mut self) {
        self.calls_in_run = 0;
    }
}
