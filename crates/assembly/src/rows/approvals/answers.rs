//! Reads people's answers to requests for approval, as stock frameworks show them.
//!
//! A framework can show an answer in three ways:
//!
//! - It records the answer on a span, with the call that the answer is about.
//! - It gives the model a result which says that the user refused the call.
//! - It resumes a paused run with the answer as its input, and does not say which call is meant.

use foldhash::{HashMap, HashSet};
use untaken_dialects::{ApprovalAnswer, ResumeAnswer, SpanFacts};
use untaken_model::{Approval, ApprovalStatus, Evidence, Role, Status, Text};
use untaken_privacy::Raw;

use crate::rows::RunBuilder;
use crate::rows::times::started_at;
use crate::shape::StoppedBy;

impl<'a> RunBuilder<'_, 'a> {
    /// Adds the answers that name their call. If an SDK has recorded an approval for a tool, the
    /// framework's answers about that tool are skipped, since they report the same approval.
    pub(super) fn add_framework_answers(&mut self) {
        let recorded_tools: HashSet<Text> = self
            .run
            .approvals
            .iter()
            .filter_map(|approval| approval.action.clone())
            .collect();
        self.add_answers_on_spans(&recorded_tools);
        self.add_refusals_in_results(&recorded_tools);
    }

    fn is_among(&self, tool_name: Raw<'_>, tools: &HashSet<Text>) -> bool {
        let name = self.summariser.name(tool_name);
        name.is_some_and(|name| tools.contains(&name))
    }

    fn add_answers_on_spans(&mut self, recorded_tools: &HashSet<Text>) {
        let shape = self.shape;
        let unexecuted_arguments: HashMap<Raw<'a>, Raw<'a>> = shape
            .unexecuted_calls
            .iter()
            .map(|call| (call.call_id, call.arguments))
            .collect();
        for (span_index, span) in shape.spans.iter().enumerate() {
            for answer in &span.approval_answers {
                if !self.is_among(answer.name, recorded_tools) {
                    self.add_answer(span_index, answer, &unexecuted_arguments);
                }
            }
        }
    }

    /// `unexecuted_arguments` holds the arguments of the calls that never ran, by call id.
    fn add_answer(
        &mut self,
        span_index: usize,
        answer: &ApprovalAnswer<'a>,
        unexecuted_arguments: &HashMap<Raw<'a>, Raw<'a>>,
    ) {
        let shape = self.shape;
        let span = &shape.spans[span_index];
        let status = if answer.is_granted {
            ApprovalStatus::Granted
        } else {
            ApprovalStatus::Refused
        };

        let mut arguments = unexecuted_arguments
            .get(&answer.call_id)
            .copied()
            .unwrap_or(Raw::NULL);
        let mut action_span_id = None;
        if let Some(call_index) = self.call_reported_by(span_index) {
            let call = &shape.calls[call_index];
            arguments = call.tool.arguments;
            action_span_id = Some(call.id);
            self.run.actions[call_index].approval_status = Some(status);
        }

        let request = self.new_request(span, answer.name, arguments, Evidence::Recorded);
        self.run.approvals.push(Approval {
            status,
            after_position: shape.count_calls_before(span.start) as i64,
            action_span_id,
            requested_at: None,
            ..request
        });
    }

    /// Adds a refusal for each call that a person stopped and that has no answer on a span.
    fn add_refusals_in_results(&mut self, recorded_tools: &HashSet<Text>) {
        let shape = self.shape;
        let answered_call_ids: HashSet<Raw<'a>> = shape
            .spans
            .iter()
            .flat_map(|span| &span.approval_answers)
            .map(|answer| answer.call_id)
            .collect();
        for call in &shape.unexecuted_calls {
            if call.stopped_by != Some(StoppedBy::Person)
                || answered_call_ids.contains(&call.call_id)
                || self.is_among(call.name, recorded_tools)
            {
                continue;
            }
            let turn_span = shape.turn_span(call.turn_index);
            let request =
                self.new_request(turn_span, call.name, call.arguments, Evidence::Inferred);
            self.run.approvals.push(Approval {
                status: ApprovalStatus::Refused,
                requested_at: None,
                ..request
            });
        }
    }

    /// Applies the answer with which a run was resumed to the calls that were waiting for it. This
    /// is a guess, so it is not made for a run in which an SDK recorded approval spans.
    pub(super) fn add_answers_from_resumes(&mut self) {
        let shape = self.shape;
        if shape.has_span_with_role(Role::Approval) {
            return;
        }
        for span in &shape.spans {
            if let Some(resume) = span.resume {
                self.apply_resume(span, resume);
            }
        }
    }

    fn apply_resume(&mut self, span: &SpanFacts<'a>, resume: ResumeAnswer<'a>) {
        let waiting_calls = self.calls_waiting_for_resume(span);
        // With more calls than answers, there is no way to know which calls were asked about.
        if waiting_calls.len() > resume.request_count {
            return;
        }
        let status = if resume.is_granted {
            ApprovalStatus::Granted
        } else {
            ApprovalStatus::Refused
        };
        let approver = self.summariser.identity(resume.approver);

        for call_index in waiting_calls {
            let action = &mut self.run.actions[call_index];
            if action.approval_status.is_some() {
                continue;
            }
            // A tool that was refused often returns a sentence to say so, which looks like success.
            if !resume.is_granted
                && action.status == Status::Success
                && action.is_inferred("status")
            {
                action.status = Status::Unknown;
            }
            action.approval_status = Some(status);
            action.approver.clone_from(&approver);
            action.infer("approval_status");

            let call = &self.shape.calls[call_index];
            let request = self.new_request(
                span,
                call.tool.name,
                call.tool.arguments,
                Evidence::Inferred,
            );
            self.run.approvals.push(Approval {
                status,
                approver: approver.clone(),
                after_position: call_index as i64,
                action_span_id: Some(call.id),
                requested_at: None,
                answered_at: started_at(span),
                ..request
            });
        }
    }

    /// A resumed agent makes the calls that were waiting before it calls its model again. Returns
    /// the indexes of those calls.
    fn calls_waiting_for_resume(&self, resumed_span: &SpanFacts<'_>) -> Vec<usize> {
        let shape = self.shape;
        let next_turn_start = shape
            .turns
            .iter()
            .map(|turn| shape.spans[turn.span_index].start)
            .find(|&start| start >= resumed_span.start);
        let window_end = next_turn_start.unwrap_or(u64::MAX).min(resumed_span.end);
        let window = resumed_span.start..window_end;

        let mut call_indexes = Vec::new();
        for (call_index, call) in shape.calls.iter().enumerate() {
            if call.span_index.is_some()
                && window.contains(&call.start)
                && !call.failure.is_interrupt
            {
                call_indexes.push(call_index);
            }
        }
        call_indexes
    }
}
