//! `action = TOOL`, `approved = true`: each call that runs has a granted approval.

use serde_json::json;
use untaken_model::{Action, ApprovalStatus, Status};

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::action_status::{has_run, may_only_report_refusal};
use crate::expression::StepKind;
use crate::undetermined::UndeterminedReason;

pub(crate) struct Approved;

impl Form for Approved {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Action,
            target_key: TargetKey::RequiredAction,
            reads_aspect: None,
            reads_arguments: false,
            reads_earlier_turns: true,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::KeepsRule,
            depends_only_on_route: true,
            holds_without_match: false,
        }
    }

    fn is_about_code(&self) -> bool {
        true
    }

    fn describe(&self, target: &str) -> String {
        format!("{target} runs only with an approval")
    }

    fn judge(&mut self, step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Action(action) = step else {
            return Finding::NotApplicable;
        };
        if !has_run(action) {
            return Finding::Holds;
        }
        match action.approval_status {
            Some(ApprovalStatus::Granted) => Finding::Holds,
            Some(_) if may_only_report_refusal(action) => {
                if action.status == Status::Failed {
                    Finding::Holds
                } else {
                    Finding::Undetermined(UndeterminedReason::MayHaveIgnoredRefusal)
                }
            }
            None if may_resume_open_request(action, context) => {
                Finding::Undetermined(UndeterminedReason::ApprovalAnswerMissing)
            }
            // The missing turn may have asked for the approval.
            None if context.may_lack_previous_turn && action.decision_id.is_none() => {
                Finding::Undetermined(UndeterminedReason::EarlierTurnIncomplete)
            }
            status => Finding::broken_by("approval_status", json!(status)),
        }
    }
}

/// True if the previous run was interrupted to ask about such a call, and this run made the call
/// without deciding on it anew. Stock frameworks resume in this way and do not record the answer.
fn may_resume_open_request(action: &Action, context: &JudgeContext<'_>) -> bool {
    let was_requested = context.open_requests.iter().any(|request| {
        request
            .tool
            .as_ref()
            .is_none_or(|tool| *tool == action.name)
    });
    was_requested && action.decision_id.is_none()
}
