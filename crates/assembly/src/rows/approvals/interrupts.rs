//! Infers requests for approval from interrupts, which are how stock frameworks pause for a person.
//!
//! If a tool raised the interrupt, the request is about that call. Otherwise it is about the calls
//! that the latest model call asked for and that have not run:
//!
//! ```text
//! agent           ends with an interrupt
//! └─ model call   asks for issue_refund, which has no span
//! ```
//!
//! This gives an unanswered request to approve `issue_refund`.

use std::collections::VecDeque;

use foldhash::HashSet;
use untaken_dialects::SpanFacts;
use untaken_model::{Approval, ApprovalStatus, Evidence, GapKind, Role};
use untaken_privacy::Raw;

use crate::rows::RunBuilder;
use crate::rows::times::clock_time;
use crate::shape::{Shape, UnexecutedCall};

impl<'a> RunBuilder<'_, 'a> {
    /// Also marks the run as interrupted if it was not resumed, and records a gap for the calls
    /// which never ran and which nothing explains.
    pub(super) fn add_requests_from_interrupts(&mut self) {
        let shape = self.shape;
        let last_agent = shape.spans.iter().rfind(|span| span.role == Role::Agent);
        let last_agent_start = last_agent.map_or(0, |span| span.start);
        let mut unexplained_calls = unexplained_calls(shape);

        for span_index in spans_that_raised_an_interrupt(shape) {
            if is_recorded_by_sdk(span_index, shape) {
                continue;
            }
            let span = &shape.spans[span_index];
            let first_new_request = self.run.approvals.len();
            match self
                .call_reported_by(span_index)
                .or(self.call_around(span_index))
            {
                Some(call_index) => self.add_request_for_interrupted_call(span, call_index),
                None => self.add_requests_for_latest_turn(span, &mut unexplained_calls),
            }

            // One trace can hold both the pause and the resumed agent, under a common outer span.
            let was_resumed = last_agent_start > span.end;
            if was_resumed {
                for request in &mut self.run.approvals[first_new_request..] {
                    request.answered_at = clock_time(span, last_agent_start);
                }
            } else {
                self.run.overview.interrupted = true;
            }
        }
        self.gaps
            .add_to_run(GapKind::CallWithoutSpan, unexplained_calls.len());
    }

    fn add_request_for_interrupted_call(&mut self, span: &SpanFacts<'a>, call_index: usize) {
        let call = &self.shape.calls[call_index];
        let request = self.new_request(
            span,
            call.tool.name,
            call.tool.arguments,
            Evidence::Inferred,
        );
        self.run.approvals.push(Approval {
            action_span_id: Some(call.id),
            after_position: call_index as i64,
            ..request
        });

        let action = &mut self.run.actions[call_index];
        action.approval_status = Some(ApprovalStatus::Requested);
        action.infer("approval_status");
    }

    /// Adds a request for each unexplained call of the last model call before the interrupt. If
    /// there is no such call, it adds one request that names no tool.
    fn add_requests_for_latest_turn(
        &mut self,
        span: &SpanFacts<'a>,
        unexplained_calls: &mut VecDeque<&UnexecutedCall<'a>>,
    ) {
        let shape = self.shape;
        let turns_so_far = shape
            .turns
            .partition_point(|turn| shape.spans[turn.span_index].start <= span.end);
        let mut found_call = false;
        while let Some(call) = unexplained_calls.pop_front_if(|call| call.turn_index < turns_so_far)
        {
            if call.turn_index + 1 == turns_so_far {
                let request = self.new_request(span, call.name, call.arguments, Evidence::Inferred);
                self.run.approvals.push(request);
                found_call = true;
            } else {
                // The agent went on after asking for this call, so the pause does not explain it.
                self.gaps.add_to_run(GapKind::CallWithoutSpan, 1);
            }
        }
        if !found_call {
            let request = self.new_request(span, Raw::NULL, Raw::NULL, Evidence::Inferred);
            self.run.approvals.push(request);
        }
    }
}

/// The calls that never ran, although nothing refused them and no approval span names their tool.
fn unexplained_calls<'s, 'a>(shape: &'s Shape<'a>) -> VecDeque<&'s UnexecutedCall<'a>> {
    let tools_with_approval_span: HashSet<Raw<'a>> = shape
        .spans
        .iter()
        .filter(|span| span.role == Role::Approval)
        .map(|span| span.tool.name)
        .collect();
    shape
        .unexecuted_calls
        .iter()
        .filter(|call| call.stopped_by.is_none() && !tools_with_approval_span.contains(&call.name))
        .collect()
}

/// An interrupt is an exception, so it marks every span that it passes through on its way up. This
/// returns the indexes of the innermost marked spans.
fn spans_that_raised_an_interrupt(shape: &Shape<'_>) -> Vec<usize> {
    let mut interrupted = Vec::new();
    let mut passed_through = HashSet::default();
    for (span_index, span) in shape.spans.iter().enumerate() {
        if span.failure.is_interrupt {
            interrupted.push(span_index);
            let node = &shape.tree.nodes[span_index];
            passed_through.extend(node.parent);
            passed_through.extend(node.owner);
        }
    }
    interrupted.retain(|span_index| !passed_through.contains(span_index));
    interrupted
}

/// Whether an SDK's adapter has already recorded this pause, as an approval span that began while
/// the enclosing agent was running.
fn is_recorded_by_sdk(span_index: usize, shape: &Shape<'_>) -> bool {
    let Some(agent) = enclosing_sdk_agent(span_index, shape) else {
        return false;
    };
    let first_during_agent = shape.spans.partition_point(|span| span.start < agent.start);
    shape.spans[first_during_agent..]
        .iter()
        .take_while(|span| span.start <= agent.end)
        .any(|span| span.role == Role::Approval)
}

/// The nearest ancestor that is an agent's span with an SDK's attributes.
fn enclosing_sdk_agent<'s, 'a>(
    span_index: usize,
    shape: &'s Shape<'a>,
) -> Option<&'s SpanFacts<'a>> {
    let mut current = span_index;
    while let Some(owner) = shape.tree.nodes[current].owner {
        let span = &shape.spans[owner];
        if span.role == Role::Agent && span.untaken_attributes.is_some() {
            return Some(span);
        }
        current = owner;
    }
    None
}
