//! Approvals as stock frameworks show them: a pause, and sometimes the answer in the trace that resumes it.

use foldhash::{HashMap, HashSet};
use untaken_model::*;
use untaken_privacy::Raw;

use super::{Builder, started_at};
use crate::shape::Stopper;

impl Builder<'_, '_> {
    /// Returns whether an interrupt still stands at the end of the trace.
    pub(super) fn interrupts(&mut self) -> bool {
        let (shape, mut is_paused) = (self.shape, false);
        let raised =
            || (0..shape.steps.len()).filter(|&index| shape.steps[index].fault.is_interrupt);
        // The exception passes up through every span above the one that raised it.
        let above: HashSet<_> = raised()
            .flat_map(|index| {
                [
                    shape.tree.nodes[index].parent,
                    shape.tree.nodes[index].scope,
                ]
            })
            .collect();
        let last_agent = shape
            .steps
            .iter()
            .rfind(|step| step.role == Role::Agent)
            .map_or(0, |step| step.start);
        let asked: HashSet<_> = shape
            .steps
            .iter()
            .filter(|it| it.role == Role::Approval)
            .map(|it| it.tool.name)
            .collect();
        let mut unexecuted = shape
            .unexecuted
            .iter()
            .filter(|call| call.stopped_by.is_none() && !asked.contains(&call.name))
            .peekable();
        let mut unexplained = 0;
        for index in raised().filter(|&index| !above.contains(&Some(index))) {
            let step = &shape.steps[index];
            if self.is_recorded_pause(index) {
                continue;
            }
            // An outer span can hold both the pause and the resume.
            let is_resumed = last_agent > step.end;
            is_paused |= !is_resumed;
            let first = self.run.approvals.len();
            let call = [Some(index), shape.tree.nodes[index].scope]
                .into_iter()
                .find_map(|step| self.call_of_step.get(&step?));
            if let Some(&call) = call {
                let tool = &shape.calls[call].tool;
                let request = self.request(step, tool.name, tool.arguments, Evidence::Inferred);
                let action = &mut self.run.actions[call];
                action.approval_status = Some(ApprovalStatus::Requested);
                action.infer("approval_status");
                self.run.approvals.push(Approval {
                    action_span_id: Some(action.span_id),
                    after_position: call as i64,
                    ..request
                });
            } else {
                let last_turn = shape
                    .turns
                    .partition_point(|turn| shape.steps[turn.step].start <= step.end);
                while let Some(call) = unexecuted.next_if(|call| call.turn < last_turn) {
                    match call.turn + 1 == last_turn {
                        true => self.run.approvals.push(self.request(
                            step,
                            call.name,
                            call.arguments,
                            Evidence::Inferred,
                        )),
                        false => unexplained += 1,
                    }
                }
                if self.run.approvals.len() == first {
                    self.run.approvals.push(self.request(
                        step,
                        Raw::NULL,
                        Raw::NULL,
                        Evidence::Inferred,
                    ));
                }
            }
            let resumed_at = started_at(step)
                .filter(|_| is_resumed)
                .and_then(|_| last_agent.try_into().ok())
                .map(Time);
            self.run.approvals[first..]
                .iter_mut()
                .for_each(|approval| approval.answered_at = resumed_at);
        }
        self.gaps
            .add(GapKind::CallWithoutSpan, unexplained + unexecuted.count());
        is_paused
    }

    /// Whether an adapter recorded a request for approval while the agent around this step ran.
    fn is_recorded_pause(&self, index: usize) -> bool {
        let (steps, nodes) = (&self.shape.steps, &self.shape.tree.nodes);
        let scopes = std::iter::successors(nodes[index].scope, |&scope| nodes[scope].scope);
        scopes
            .map(|scope| &steps[scope])
            .find(|scope| scope.role == Role::Agent && scope.own.is_some())
            .is_some_and(|run| {
                let during = &steps[steps.partition_point(|it| it.start < run.start)..];
                during
                    .iter()
                    .take_while(|it| it.start <= run.end)
                    .any(|it| it.role == Role::Approval)
            })
    }

    /// A resumed graph first makes the calls that were waiting. If there are more of them than answers, it is not
    /// known which were asked about.
    pub(super) fn answers_in_resumes(&mut self) {
        let shape = self.shape;
        if shape.steps.iter().any(|step| step.role == Role::Approval) {
            return;
        }
        for (step, resume) in shape
            .steps
            .iter()
            .filter_map(|step| Some((step, step.resume?)))
        {
            let mut turns = shape.turns.iter().map(|turn| shape.steps[turn.step].start);
            let next_turn = turns
                .find(|&start| start >= step.start)
                .unwrap_or(u64::MAX)
                .min(step.end);
            let is_waiting = |&at: &usize| {
                let call = &shape.calls[at];
                call.step.is_some()
                    && (step.start..next_turn).contains(&call.start)
                    && !call.fault.is_interrupt
            };
            let waiting: Vec<_> = (0..shape.calls.len()).filter(is_waiting).collect();
            if waiting.len() > resume.answers {
                continue;
            }
            let status = if resume.is_granted {
                ApprovalStatus::Granted
            } else {
                ApprovalStatus::Refused
            };
            let approver = self.summariser.identity(resume.approver);
            for at in waiting {
                let tool = &shape.calls[at].tool;
                let request = self.request(step, tool.name, tool.arguments, Evidence::Inferred);
                let action = &mut self.run.actions[at];
                if action.approval_status.is_some() {
                    continue;
                }
                // A tool that was refused often returns a sentence to say so.
                if !resume.is_granted
                    && action.status == Status::Success
                    && action.is_inferred("status")
                {
                    action.status = Status::Unknown;
                }
                action.approval_status = Some(status);
                action.approver.clone_from(&approver);
                action.infer("approval_status");
                self.run.approvals.push(Approval {
                    status,
                    approver: approver.clone(),
                    after_position: at as i64,
                    action_span_id: Some(action.span_id),
                    requested_at: None,
                    answered_at: started_at(step),
                    ..request
                });
            }
        }
    }

    pub(super) fn answers_to_interrupts(&mut self) {
        let shape = self.shape;
        let recorded: HashSet<_> = self
            .run
            .approvals
            .iter()
            .filter_map(|it| it.action.clone())
            .collect();
        let summariser = self.summariser;
        let is_new = |name| {
            summariser
                .name(name)
                .is_none_or(|name| !recorded.contains(&name))
        };
        let held: HashMap<_, _> = shape
            .unexecuted
            .iter()
            .map(|call| (call.call_id, call.arguments))
            .collect();
        for (index, step) in shape.steps.iter().enumerate() {
            for answer in step.answers.iter().filter(|answer| is_new(answer.name)) {
                let status = if answer.is_granted {
                    ApprovalStatus::Granted
                } else {
                    ApprovalStatus::Refused
                };
                let call = self.call_of_step.get(&index).copied();
                let arguments = call
                    .map(|call| shape.calls[call].tool.arguments)
                    .or(held.get(&answer.call_id).copied());
                let request = self.request(
                    step,
                    answer.name,
                    arguments.unwrap_or_default(),
                    Evidence::Recorded,
                );
                call.into_iter()
                    .for_each(|call| self.run.actions[call].approval_status = Some(status));
                self.run.approvals.push(Approval {
                    status,
                    after_position: shape.calls_before(step.start) as i64,
                    action_span_id: call.map(|call| shape.calls[call].id),
                    requested_at: None,
                    ..request
                });
            }
        }
        let answered: HashSet<_> = shape
            .steps
            .iter()
            .flat_map(|step| &step.answers)
            .map(|answer| answer.call_id)
            .collect();
        for call in shape.unexecuted.iter().filter(|it| {
            it.stopped_by == Some(Stopper::Person)
                && !answered.contains(&it.call_id)
                && is_new(it.name)
        }) {
            let request = self.request(
                &shape.steps[shape.turns[call.turn].step],
                call.name,
                call.arguments,
                Evidence::Inferred,
            );
            self.run.approvals.push(Approval {
                status: ApprovalStatus::Refused,
                requested_at: None,
                ..request
            });
        }
    }
}
