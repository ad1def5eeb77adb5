//! `never = TOOL`: no call of the tool is let through.

use serde_json::Value;

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::has_run;
use crate::expression::StepKind;

pub(crate) struct Never;

impl Form for Never {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::Never,
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::MayBreakRule,
            depends_only_on_route: true,
            holds_without_match: true,
        }
    }

    fn describe(&self, target: &str) -> String {
        format!("{target} never runs")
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
        let arguments: Option<Value> = action.args.as_deref().and_then(|json| json.parse().ok());
        Finding::broken_by("args", arguments.unwrap_or_default())
    }
}
