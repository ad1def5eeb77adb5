//! `must = TOOL`: a call of the tool succeeds in each run.

use untaken_privacy::Patterns;

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::{ActionSuccess, success_of};
use crate::expression::StepKind;
use crate::undetermined::UndeterminedReason;

pub(crate) struct Must {
    pub(crate) tools: Patterns,
}

impl Form for Must {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Run,
            target_key: TargetKey::None,
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::Any,
            approval_request: ApprovalRequestEffect::MayKeepRule,
            depends_only_on_route: true,
            holds_without_match: false,
        }
    }

    fn other_tools(&self) -> Option<&Patterns> {
        Some(&self.tools)
    }

    fn describe(&self, _target: &str) -> String {
        format!("{} succeeds", self.tools)
    }

    fn judge(&mut self, _step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let mut may_have_succeeded = false;
        for action in &context.run.actions {
            if !self.tools.matches(&action.name) {
                continue;
            }
            match success_of(context.index, action) {
                ActionSuccess::Succeeded => return Finding::Holds,
                ActionSuccess::DidNotSucceed => {}
                ActionSuccess::Unknown => may_have_succeeded = true,
            }
        }
        if may_have_succeeded {
            let tools = self.tools.to_string();
            return Finding::Undetermined(UndeterminedReason::ResultNotSeen { tools });
        }
        Finding::broken_by_missing_call(&context.run.actions)
    }
}
