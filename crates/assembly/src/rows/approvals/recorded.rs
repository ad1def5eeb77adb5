//! Reads the approvals that an SDK recorded, and checks that each really covers its action.
//!
//! Approval spans that share a reference are one approval. An action refers to the approval by the
//! same reference, or contains the approval's span:
//!
//! ```text
//! approval span   ref "a1", requested, issue_refund {"amount": 250}
//! approval span   ref "a1", granted by Dana
//! action span     ref "a1", issue_refund {"amount": 250}
//! ```
//!
//! If the action had refunded 900 instead, it would get no approval, and the run would get a gap.

use foldhash::HashMap;
use untaken_dialects::SpanFacts;
use untaken_model::{Action, Approval, ApprovalStatus, Evidence, GapKind, Identity, Role};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use crate::rows::RunBuilder;
use crate::rows::times::clock_time;
use crate::shape::Call;

/// Finds the approval that a call refers to. The indexes are into the run's approvals.
#[derive(Default)]
struct ApprovalIndex<'s, 'a> {
    by_reference: HashMap<Raw<'a>, usize>,
    /// For the approvals whose span is inside a call, by the index of that call.
    by_enclosing_call: HashMap<usize, usize>,
    /// The spans of each approval.
    spans: Vec<ApprovalSpans<'s, 'a>>,
}

/// The span that gave an approval's arguments, and the span that gave its answer. They may be the
/// same span.
struct ApprovalSpans<'s, 'a> {
    request: &'s SpanFacts<'a>,
    answer: &'s SpanFacts<'a>,
}

impl<'b, 'a> RunBuilder<'b, 'a> {
    /// The run must have no approvals yet.
    pub(super) fn add_sdk_approvals(&mut self) {
        let index = self.read_approval_spans();
        for (call_index, call) in self.shape.calls.iter().enumerate() {
            self.link_call_to_approval(call_index, call, &index);
        }
    }

    fn read_approval_spans(&mut self) -> ApprovalIndex<'b, 'a> {
        let shape = self.shape;
        let first_use_ends = end_of_first_call_by_reference(&shape.calls);
        let mut index = ApprovalIndex::default();
        for (span_index, span) in shape.spans.iter().enumerate() {
            if span.role != Role::Approval {
                continue;
            }
            let approval_index = self.merge_request(span, &mut index);
            if let Some(call_index) = self.call_around(span_index) {
                index.by_enclosing_call.insert(call_index, approval_index);
            }

            let approver = self
                .summariser
                .identity(span.untaken_attributes.get(attribute::APPROVAL_APPROVER));
            let recorded_status =
                self.read_enum(span.untaken_attributes, attribute::APPROVAL_STATUS, span.id);
            // A request that is sent again does not take back an answer.
            let status = status_or_implied_grant(recorded_status, approver.as_ref());
            if status == ApprovalStatus::Requested {
                continue;
            }
            // Nor can a grant be taken back after an action has used it.
            let approval = &mut self.run.approvals[approval_index];
            let first_use_end =
                first_use_ends.get(&span.untaken_attributes.get(attribute::APPROVAL_REF));
            let is_already_used = first_use_end.is_some_and(|&end| end <= span.start);
            if approval.status == ApprovalStatus::Granted && is_already_used {
                continue;
            }

            approval.span_id = span.id;
            approval.status = status;
            approval.answered_at = clock_time(span, span.end);
            if approver.is_some() {
                approval.approver = approver;
            }
            index.spans[approval_index].answer = span;
        }
        index
    }

    /// Adds the span's request as a new approval, or uses it to complete the earlier approval that
    /// has the same reference. Returns the index of the approval.
    fn merge_request(
        &mut self,
        span: &'b SpanFacts<'a>,
        index: &mut ApprovalIndex<'b, 'a>,
    ) -> usize {
        let request = self.new_request(
            span,
            span.tool.name,
            span.tool.arguments,
            Evidence::Recorded,
        );
        let reference = span.untaken_attributes.get(attribute::APPROVAL_REF);
        if let Some(&approval_index) = index.by_reference.get(&reference) {
            let approval = &mut self.run.approvals[approval_index];
            if approval.action.is_none() {
                approval.action = request.action;
            }
            if approval.args.is_none() {
                approval.args = request.args;
                index.spans[approval_index].request = span;
            }
            return approval_index;
        }

        let approval_index = self.run.approvals.len();
        self.run.approvals.push(request);
        index.spans.push(ApprovalSpans {
            request: span,
            answer: span,
        });
        if reference.is_some() {
            index.by_reference.insert(reference, approval_index);
        }
        approval_index
    }

    fn link_call_to_approval(
        &mut self,
        call_index: usize,
        call: &Call<'a>,
        index: &ApprovalIndex<'_, 'a>,
    ) {
        let reference = call.sdk_attributes.get(attribute::APPROVAL_REF);
        let referenced = index.by_reference.get(&reference);
        let enclosed = index.by_enclosing_call.get(&call_index);
        let action = &mut self.run.actions[call_index];

        if let Some(&approval_index) = referenced.or(enclosed) {
            if let Some(reason) = mismatch_reason(&index.spans[approval_index], call) {
                self.gaps
                    .mark_span(GapKind::ApprovalMismatch, call.id, Some(reason.into()));
                action.approver = None;
                action.approval_status = None;
            } else {
                link(action, &mut self.run.approvals[approval_index]);
            }
        } else if action.approver.is_some() || action.approval_status.is_some() {
            let mut approval = request_from_action(action);
            link(action, &mut approval);
            self.run.approvals.push(approval);
        }
    }
}

/// For each approval reference, when the first call that uses it ended.
fn end_of_first_call_by_reference<'a>(calls: &[Call<'a>]) -> HashMap<Raw<'a>, u64> {
    let mut ends = HashMap::default();
    for call in calls {
        if let Some(reference) = call.sdk_attributes.get(attribute::APPROVAL_REF).some() {
            ends.entry(reference).or_insert(call.end);
        }
    }
    ends
}

/// A span that names an approver and gives no status reports a grant.
fn status_or_implied_grant(
    status: Option<ApprovalStatus>,
    approver: Option<&Identity>,
) -> ApprovalStatus {
    match status {
        Some(status) => status,
        None if approver.is_some() => ApprovalStatus::Granted,
        None => ApprovalStatus::Requested,
    }
}

/// Makes a request for an action that reports an approval of which there is no span.
fn request_from_action(action: &Action) -> Approval {
    Approval {
        span_id: action.span_id,
        after_position: action.position - 1,
        approval_ref: action.approval_ref.clone(),
        status: ApprovalStatus::Requested,
        approver: None,
        action: Some(action.name.clone()),
        args: action.args.clone(),
        action_span_id: None,
        requested_at: None,
        answered_at: None,
        evidence: Evidence::Recorded,
        state_summary: None,
    }
}

/// Makes an action and its approval agree. The approval's answer wins, if it has one.
fn link(action: &mut Action, approval: &mut Approval) {
    // The action may be the only record of the answer.
    if approval.status == ApprovalStatus::Requested {
        approval.status = status_or_implied_grant(action.approval_status, action.approver.as_ref());
    }
    if approval.approver.is_none() {
        approval.approver = action.approver.take();
    }
    approval.action_span_id.get_or_insert(action.span_id);

    action.approval_status = Some(approval.status);
    action.approver.clone_from(&approval.approver);
    if action.approval_ref.is_none() {
        action.approval_ref = approval.approval_ref.clone();
    }
}

/// Why an approval does not cover a call that refers to it, or `None` if it does cover the call.
fn mismatch_reason(approval: &ApprovalSpans<'_, '_>, call: &Call<'_>) -> Option<&'static str> {
    let approved_name = approval.request.tool.name;
    if approved_name.is_some() && call.tool.name.is_some() && approved_name != call.tool.name {
        Some("it is for another action")
    } else if arguments_differ(approval.request, call) {
        Some("it is for other arguments")
    } else if approval.answer.start > call.end {
        Some("it was given after the action had ended")
    } else {
        None
    }
}

/// Whether the request and the call have different values for an argument that both of them have.
fn arguments_differ(request: &SpanFacts<'_>, call: &Call<'_>) -> bool {
    let only_one_is_summarised = request.tool.is_summarised != call.tool.is_summarised;
    let actual_arguments: HashMap<_, _> = call.tool.arguments.entries().collect();
    for (key, approved) in request.tool.arguments.entries() {
        let Some(&actual) = actual_arguments.get(&key) else {
            continue;
        };
        // Numbers are compared by value, so that 250 and "250.0" are equal.
        if let Some(approved_number) = approved.float()
            && let Some(actual_number) = actual.float()
        {
            if approved_number != actual_number {
                return true;
            }
            continue;
        }
        // A text in a summary may be masked, so it cannot be compared with a raw text.
        let may_be_masked = only_one_is_summarised && (approved.is_text() || actual.is_text());
        let is_scalar = approved.is_some() && !approved.is_map() && !approved.is_list();
        if is_scalar && actual.is_some() && !may_be_masked && approved != actual {
            return true;
        }
    }
    false
}
