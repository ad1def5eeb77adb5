//! `no_unplanned_write = true`: each call that may write is in the run's plan.

use serde_json::json;

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::{has_run, is_unplanned, may_write};
use crate::expression::StepKind;
use crate::undetermined::UndeterminedReason;

pub(crate) struct NoUnplannedWrite;

impl Form for NoUnplannedWrite {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::OptionalAction,
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: true,
            holds_without_match: false,
        }
    }

    fn is_about_code(&self) -> bool {
        true
    }

    fn describe(&self, _target: &str) -> String {
        "every write is in the plan".into()
    }

    fn judge(&mut self, step: JudgedStep<'_>, _context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Action(action) = step else {
            return Finding::NotApplicable;
        };
        if !may_write(action) || !has_run(action) {
            return Finding::NotApplicable;
        }
        match action.plan_position {
            None => Finding::Undetermined(UndeterminedReason::NoPlan),
            Some(_) if is_unplanned(action) => Finding::broken_by("effect", json!(action.effect)),
            Some(_) => Finding::Holds,
        }
    }
}
