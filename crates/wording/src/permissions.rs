//! Describes what policies and approvers said about a call.

use serde_json::Value;
use untaken_model::{
    Action, ApprovalStatus, ClosedSet, Comparison, Decision, Identity, PolicyMode, PolicyOutcome,
    PolicySource, Status,
};

use crate::candidates::FailedTest;
use crate::facts::inferred_mark;

/// True if the action's status is unknown only because it is still waiting for an approval.
pub fn is_paused(action: &Action) -> bool {
    action.status == Status::Unknown && action.approval_status == Some(ApprovalStatus::Requested)
}

/// True if a policy objected to the call, but was only observing and so had no effect.
pub(crate) fn has_unenforced_objection(action: &Action) -> bool {
    let policy_objected = !matches!(action.policy_outcome, None | Some(PolicyOutcome::Allow));
    policy_objected && action.policy_mode == Some(PolicyMode::Observe)
}

/// Describes the policy's verdict on a call and its approval. Returns `None` if it has neither.
pub fn describe_permission(action: &Action) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(verdict) = describe_policy_verdict(action) {
        parts.push(verdict);
    }
    if let Some(status) = action.approval_status {
        let text = describe_approval(
            action.approval_ref.as_deref(),
            status,
            action.approver.as_ref(),
        );
        parts.push(text + inferred_mark(action.is_inferred("approval_status")));
    }
    if parts.is_empty() {
        return None;
    }
    Some(parts.join("; "))
}

/// For example, "denied by policy v3, but not enforced". Returns `None` if no policy judged the
/// call.
pub fn describe_policy_verdict(action: &Action) -> Option<String> {
    let mut text = describe_policy_outcome(action.policy_outcome?).to_owned();
    if let Some(source) = action.policy_source {
        text += describe_policy_source(source, action);
        text += inferred_mark(action.is_inferred("policy_source"));
    }
    if let Some(version) = &action.policy_version {
        text += &format!(" by policy {version}");
        text += inferred_mark(action.is_inferred("policy_version"));
    }
    if let Some(record) = &action.policy_record {
        text += &format!(" ({record})");
    }
    if has_unenforced_objection(action) {
        text += ", but not enforced";
    }
    Some(text)
}

fn describe_policy_source(source: PolicySource, action: &Action) -> &'static str {
    match source {
        PolicySource::Rule => " by a rule",
        PolicySource::Hook => " by a hook",
        PolicySource::User if action.policy_outcome == Some(PolicyOutcome::Approve) => {
            " from the user"
        }
        PolicySource::User => " by the user",
        PolicySource::Sandbox => " by the sandbox",
        PolicySource::Reviewer => " by an automatic reviewer",
    }
}

pub fn describe_policy_outcome(outcome: PolicyOutcome) -> &'static str {
    match outcome {
        PolicyOutcome::Allow => "allowed",
        PolicyOutcome::Approve => "approval required",
        PolicyOutcome::Transform => "transformed",
        PolicyOutcome::Deny => "denied",
        PolicyOutcome::Other => "other outcome",
    }
}

/// Describes each check in an action's `policy_checks`, which lists the checks that fired. For
/// example, "amount 900 against a max of 500 (check large-refunds)".
pub fn describe_checks(json: &str) -> Vec<String> {
    let fired_checks: Vec<Value> = serde_json::from_str(json).unwrap_or_default();
    fired_checks.iter().map(describe_check).collect()
}

fn describe_check(check: &Value) -> String {
    let actual = check["actual"].to_string();
    let limit = check["limit"].to_string();
    let failed_test = FailedTest {
        field: check["field"].as_str(),
        actual: Some(&actual),
        operator: check["op"].as_str().and_then(Comparison::parse),
        limit: Some(&limit),
    };
    let name = check["name"].as_str().unwrap_or_default();
    format!("{} (check {name})", failed_test.describe())
}

/// For example, "approval apr-311 granted by role:billing-lead".
pub fn describe_approval(
    reference: Option<&str>,
    status: ApprovalStatus,
    approver: Option<&Identity>,
) -> String {
    let mut text = match reference {
        Some(reference) => format!("approval {reference} {status}"),
        None => format!("approval {status}"),
    };
    if let Some(approver) = approver {
        text += &format!(" by {}", identity_name(approver));
    }
    text
}

/// Returns the name, or a placeholder if the name is still encrypted.
pub fn identity_name(identity: &Identity) -> &str {
    if identity.is_sealed() {
        "<a name that needs the key>"
    } else {
        &identity.0
    }
}

/// For example, "guardrail pii_check denied the content". The run may still have gone on.
pub(crate) fn describe_guardrail(guardrail: &Decision) -> String {
    let verdict = match guardrail.policy_outcome {
        Some(PolicyOutcome::Allow) => "allowed the content",
        Some(PolicyOutcome::Deny) => "denied the content",
        Some(PolicyOutcome::Transform) => "changed the content",
        Some(PolicyOutcome::Approve) => "asked for approval",
        Some(PolicyOutcome::Other) | None => "ran, and its verdict is unknown",
    };
    format!("guardrail {} {verdict}", guardrail.name)
}
