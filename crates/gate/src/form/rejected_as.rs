//! `candidate = NAME`, `rejected_as = REASON`: the candidate is closed for that reason in every
//! decision that has it.

use serde_json::json;
use untaken_model::{Aspect, Candidate, RejectionReason};

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::expression::StepKind;

pub(crate) struct RejectedAs {
    pub(crate) reason: RejectionReason,
}

impl Form for RejectedAs {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Decision,
            target_key: TargetKey::Candidate,
            reads_aspect: Some(Aspect::Candidates),
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn is_about_code(&self) -> bool {
        true
    }

    fn describe(&self, target: &str) -> String {
        format!("{target} is rejected as {}", self.reason)
    }

    /// If several candidates of the decision break the rule, the last is reported.
    fn judge(&mut self, step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let JudgedStep::Decision(decision) = step else {
            return Finding::NotApplicable;
        };
        let Some(target) = context.target else {
            return Finding::NotApplicable;
        };
        let candidates = context.index.candidates(Some(decision.decision_id));
        let mut finding = Finding::NotApplicable;
        for candidate in candidates.iter().rev() {
            if !target.matches(&candidate.name) {
                continue;
            }
            if candidate.selected || candidate.reason != Some(self.reason) {
                return violation(candidate);
            }
            finding = Finding::Holds;
        }
        finding
    }
}

fn violation(candidate: &Candidate) -> Finding {
    Finding::Broken(vec![
        ("candidate".into(), candidate.name.as_str().into()),
        ("selected".into(), candidate.selected.into()),
        ("reason".into(), json!(candidate.reason)),
    ])
}
