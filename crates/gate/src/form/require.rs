//! `each = KIND`, `require = CEL`: the expression is true of each action, decision or run.

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::expression::{Expression, StepKind};
use crate::undetermined::UndeterminedReason;

pub(crate) struct Require {
    pub(crate) step_kind: StepKind,
    pub(crate) expression: Expression,
}

impl Form for Require {
    /// These hold for any expression. `Rule` adds what follows from the names that this one reads.
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: self.step_kind,
            target_key: match self.step_kind {
                StepKind::Action => TargetKey::OptionalAction,
                StepKind::Decision | StepKind::Run => TargetKey::None,
            },
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: match self.step_kind {
                StepKind::Action | StepKind::Decision => MissingSteps::None,
                StepKind::Run => MissingSteps::Any,
            },
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn describe(&self, target: &str) -> String {
        let source = self.expression.source.trim();
        if target.is_empty() {
            source.into()
        } else {
            format!("{target}: {source}")
        }
    }

    fn can_judge_choice(&self) -> bool {
        true
    }

    fn judge(&mut self, _step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        match context.scope.evaluate(&self.expression) {
            Ok(true) => Finding::Holds,
            Ok(false) => Finding::Broken(context.scope.values_read_by(&self.expression)),
            Err(error) => Finding::Undetermined(UndeterminedReason::RequireFailed(error)),
        }
    }

    fn expression(&self) -> Option<&Expression> {
        Some(&self.expression)
    }
}
