//! A write needed an approval, and ran though none was granted.

use foldhash::{HashMap, HashSet};
use untaken_gate::action_status::{has_success_status, may_only_report_refusal, may_write};
use untaken_model::{
    Action, Approval, ApprovalStatus, Evidence, GapKind, PolicyMode, PolicyOutcome, Role, Run,
    SpanId, Text,
};

use crate::calls::may_lack_steps;
use crate::signal::{Signal, SignalKind};

/// The call that a request is for. A request with no arguments is for any call of the tool.
#[derive(PartialEq, Eq, Hash)]
struct RequestedCall<'r> {
    tool: &'r Text,
    arguments: Option<&'r Text>,
}

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let has_governed_call =
        !run.approvals.is_empty() || run.actions.iter().any(policy_asks_for_approval);
    if !has_governed_call || !run.actions.iter().any(ran_with_no_grant) || may_lack_steps(run) {
        return;
    }
    let mismatched_ids = calls_that_misuse_an_approval(run);
    let mut latest_requests: HashMap<RequestedCall<'_>, &Approval> = HashMap::default();
    let mut has_general_grant = false;
    let mut approvals = run.approvals.iter().peekable();

    for action in &run.actions {
        while let Some(approval) = approvals.next_if(|next| next.after_position < action.position) {
            if let Some(tool) = &approval.action {
                let arguments = approval.args.as_ref();
                latest_requests.insert(RequestedCall { tool, arguments }, approval);
            } else {
                has_general_grant |= approval.status == ApprovalStatus::Granted;
            }
        }
        if !ran_with_no_grant(action) {
            continue;
        }
        let is_unapproved = if action.approval_status.is_some() {
            !may_only_report_refusal(action) && !action.is_inferred("approval_status")
        } else if mismatched_ids.contains(&action.span_id) {
            true
        } else if has_general_grant || action.approval_ref.is_some() {
            // A reference that this run does not explain is to an approval in an earlier run.
            false
        } else {
            has_ungranted_request(action, &latest_requests)
                || (policy_asks_for_approval(action) && !may_resume_earlier_run(action, run))
        };
        if is_unapproved {
            signals.push(Signal::on_action(SignalKind::UnapprovedWrite, action, None));
        }
    }
}

/// A policy that only observes asks nobody.
fn ran_with_no_grant(action: &Action) -> bool {
    may_write(action)
        && has_success_status(action)
        && action.approval_status != Some(ApprovalStatus::Granted)
        && action.policy_mode != Some(PolicyMode::Observe)
}

/// From a coding agent, `approve` means that its user did approve. It is inferred if an `allow`
/// followed it.
fn policy_asks_for_approval(action: &Action) -> bool {
    action.policy_outcome == Some(PolicyOutcome::Approve)
        && action.policy_source.is_none()
        && !action.is_inferred("policy_outcome")
}

/// These refer to an approval that is for another call, or that came too late.
fn calls_that_misuse_an_approval(run: &Run) -> HashSet<SpanId> {
    let gaps = run.gaps.iter();
    gaps.filter(|gap| gap.kind == GapKind::ApprovalMismatch)
        .filter_map(|gap| gap.span_id)
        .collect()
}

/// Stock frameworks show requests and refusals and often no grants, so those do not count.
fn has_ungranted_request(
    action: &Action,
    requests: &HashMap<RequestedCall<'_>, &Approval>,
) -> bool {
    let tool = &action.name;
    let mut spellings = [action.args.as_ref(), None].into_iter();
    let request = spellings.find_map(|arguments| requests.get(&RequestedCall { tool, arguments }));
    request.is_some_and(|request| {
        request.status != ApprovalStatus::Granted && request.evidence == Evidence::Recorded
    })
}

/// A resumed run makes the call that was waiting before it calls its model, and may not record the
/// answer.
fn may_resume_earlier_run(action: &Action, run: &Run) -> bool {
    if action.position > 1 || action.decision_id.is_some() || run.overview.thread().is_none() {
        return false;
    }
    let first_model_call = run.spans.iter().find(|span| span.role == Role::Model);
    first_model_call.is_some_and(|span| span.started_at > action.started_at)
}
