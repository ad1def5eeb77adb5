//! Builds the `approvals` table, and links each approval to the action that it covers.
//!
//! An approval is a request to a person, and the person's answer. The evidence for one is read in
//! order from the most to the least reliable:
//!
//! 1. [`recorded`]: an SDK recorded approval spans, or put the answer on the action.
//! 2. [`answers`]: a framework recorded an answer, or resumed a paused run with one.
//! 3. [`interrupts`]: a framework paused the run, and no answer is known.

mod answers;
mod interrupts;
mod recorded;

use foldhash::HashMap;
use untaken_dialects::SpanFacts;
use untaken_model::{Approval, ApprovalStatus, Evidence, PolicyOutcome, Role, Run, Text};
use untaken_privacy::{Context, Raw};
use untaken_vocabulary::attribute;

use super::attributes::as_list;
use super::times::started_at;
use super::{ARGUMENT_LIMITS, RunBuilder};

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_approvals(&mut self) {
        self.add_sdk_approvals();
        self.add_framework_answers();
        link_grants_by_name(&mut self.run);
        self.add_answers_from_resumes();
        // The requests that are inferred from interrupts are left out of this check, because such a
        // request stays unanswered even if the run went on.
        let has_unanswered_request = self
            .run
            .approvals
            .iter()
            .any(|approval| approval.status == ApprovalStatus::Requested);
        self.add_requests_from_interrupts();
        self.run
            .approvals
            .sort_by_key(|approval| approval.after_position);

        self.is_awaiting_approval = has_unanswered_request
            || self.run.overview.interrupted
            || ends_with_call_held_by_policy(&self.run);
    }

    /// Makes an unanswered request, reported by `span`, to approve a call of `tool_name`.
    fn new_request(
        &self,
        span: &SpanFacts<'a>,
        tool_name: Raw<'a>,
        arguments: Raw<'a>,
        evidence: Evidence,
    ) -> Approval {
        let action_name = self.summariser.name(tool_name);
        let context = Context {
            tool: action_name.as_deref().unwrap_or_default(),
            keeps_numbers: true,
            is_sender_summary: span.tool.is_summarised,
            safe_fields: as_list(
                span.untaken_attributes.get(attribute::SAFE),
                self.shape.arena,
            ),
            defined_values: self.defined_tools.values(tool_name),
            ..Context::default()
        };
        Approval {
            span_id: span.id,
            after_position: self.shape.count_calls_before(time_of_request(span)) as i64,
            approval_ref: self
                .summariser
                .label(span.untaken_attributes.get(attribute::APPROVAL_REF)),
            status: ApprovalStatus::Requested,
            approver: None,
            args: self.summariser.summary(arguments, context, ARGUMENT_LIMITS),
            action: action_name,
            action_span_id: None,
            requested_at: started_at(span),
            answered_at: None,
            evidence,
            state_summary: None,
        }
    }
}

/// An agent's span ends when the agent pauses, so its request follows all of its calls.
pub(super) fn time_of_request(span: &SpanFacts<'_>) -> u64 {
    if span.role == Role::Agent {
        span.end
    } else {
        span.start
    }
}

/// Whether a policy asked for approval after the last action, and no request was recorded.
fn ends_with_call_held_by_policy(run: &Run) -> bool {
    if !run.approvals.is_empty() {
        return false;
    }
    run.decisions.iter().any(|decision| {
        decision.policy_outcome == Some(PolicyOutcome::Approve)
            && decision.actions == 0
            && decision.after_position == run.actions.len() as i64
    })
}

/// Links the grants that no action refers to. Such a grant covers the next action that has the same
/// name and arguments, and that has no approval yet.
fn link_grants_by_name(run: &mut Run) {
    // For each tool, a stack of its unused grants with the earliest on top.
    let mut unused_grants: HashMap<Text, Vec<&mut Approval>> = HashMap::default();
    for approval in run.approvals.iter_mut().rev() {
        if approval.status == ApprovalStatus::Granted && approval.action_span_id.is_none() {
            let tool_name = approval.action.clone().unwrap_or_default();
            unused_grants.entry(tool_name).or_default().push(approval);
        }
    }

    for action in &mut run.actions {
        if action.approval_status.is_some() || action.approval_ref.is_some() {
            continue;
        }
        let Some(grants) = unused_grants.get_mut(&action.name) else {
            continue;
        };
        let matching_grant = grants.pop_if(|grant| {
            let came_before = grant.after_position < action.position;
            came_before && (grant.args.is_none() || grant.args == action.args)
        });
        let Some(grant) = matching_grant else {
            continue;
        };
        grant.action_span_id = Some(action.span_id);
        action.approval_ref = grant.approval_ref.clone();
        action.approver = grant.approver.clone();
        action.approval_status = Some(grant.status);
        action.infer("approval_status");
    }
}
