//! Requests for approval, their answers, and the actions that they cover.

use foldhash::HashMap;
use untaken_dialects::Step;
use untaken_model::*;
use untaken_privacy::{Context, Raw};
use untaken_vocabulary::attribute;

use super::actions::ARGUMENT_ROOM;
use super::{Builder, list, started_at};
use crate::shape::Call;

/// Why an approval that a call refers to does not cover it.
fn mismatch((asked, answered): (&Step<'_>, &Step<'_>), call: &Call<'_>) -> Option<&'static str> {
    let is_comparable = |a: Raw<'_>, b: Raw<'_>| {
        asked.tool.is_summarised == call.tool.is_summarised || !a.is_text() && !b.is_text()
    };
    let differ = |a: Raw<'_>, b: Raw<'_>| match a.float().zip(b.float()) {
        Some((a, b)) => a != b,
        None => {
            a.is_some()
                && b.is_some()
                && !a.is_map()
                && !a.is_list()
                && is_comparable(a, b)
                && a != b
        }
    };
    let called_with: HashMap<_, _> = call.tool.arguments.entries().collect();
    if asked.tool.name.is_some() && call.tool.name.is_some() && asked.tool.name != call.tool.name {
        Some("it is for another action")
    } else if asked.tool.arguments.entries().any(|(key, value)| {
        called_with
            .get(&key)
            .is_some_and(|&actual| differ(value, actual))
    }) {
        Some("it is for other arguments")
    } else {
        (answered.start > call.end).then_some("it was given after the action had ended")
    }
}

impl<'a> Builder<'_, 'a> {
    /// Returns whether the run is waiting for an answer.
    pub(super) fn approvals(&mut self) -> bool {
        self.recorded_approvals();
        self.answers_to_interrupts();
        self.link_by_name();
        self.answers_in_resumes();
        let is_asking = self
            .run
            .approvals
            .iter()
            .any(|approval| approval.status == ApprovalStatus::Requested);
        self.run.overview.interrupted = self.interrupts();
        self.run
            .approvals
            .sort_by_key(|approval| approval.after_position);
        let is_held = self.run.decisions.iter().any(|it| {
            it.actions == 0
                && it.policy_outcome == Some(PolicyOutcome::Approve)
                && it.after_position == self.run.actions.len() as i64
        });
        is_asking || self.run.overview.interrupted || is_held && self.run.approvals.is_empty()
    }

    pub(super) fn request(
        &self,
        step: &Step<'a>,
        action: Raw<'a>,
        arguments: Raw<'a>,
        evidence: Evidence,
    ) -> Approval {
        let action = self.summariser.name(action);
        let context = Context {
            tool: action.as_deref().unwrap_or_default(),
            keeps_numbers: true,
            is_authored: step.tool.is_summarised,
            safe_fields: list(step.own.get(attribute::SAFE), self.shape),
            ..Context::default()
        };
        Approval {
            span_id: step.id,
            after_position: self.shape.calls_before(if step.role == Role::Agent {
                step.end
            } else {
                step.start
            }) as i64,
            approval_ref: self.summariser.label(step.own.get(attribute::APPROVAL_REF)),
            status: ApprovalStatus::Requested,
            approver: None,
            args: self.summariser.summary(arguments, context, ARGUMENT_ROOM),
            action,
            action_span_id: None,
            requested_at: started_at(step),
            answered_at: None,
            evidence,
        }
    }

    /// Spans that share a reference are one approval: first the request, and later its answer.
    fn recorded_approvals(&mut self) {
        let shape = self.shape;
        let mut by_ref: HashMap<Raw<'a>, usize> = HashMap::default();
        let mut by_call: HashMap<usize, usize> = HashMap::default();
        // For each approval, the steps that gave its arguments and its answer.
        let mut told_by: Vec<(&Step<'a>, &Step<'a>)> = Vec::new();
        let first_use: HashMap<_, _> = shape
            .calls
            .iter()
            .rev()
            .map(|it| (it.own.get(attribute::APPROVAL_REF), it.end))
            .collect();
        for (index, step) in shape
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.role == Role::Approval)
        {
            let request = self.request(
                step,
                step.tool.name,
                step.tool.arguments,
                Evidence::Recorded,
            );
            let (reference, fresh) = (
                step.own.get(attribute::APPROVAL_REF),
                self.run.approvals.len(),
            );
            let at = reference
                .some()
                .map_or(fresh, |it| *by_ref.entry(it).or_insert(fresh));
            if at == fresh {
                self.run.approvals.push(request.clone());
                told_by.push((step, step));
            }
            let approver = self
                .summariser
                .identity(step.own.get(attribute::APPROVAL_APPROVER));
            let status = self.own_member(step.own, attribute::APPROVAL_STATUS, step.id, &mut None);
            let approval = &mut self.run.approvals[at];
            approval.action = approval.action.take().or(request.action);
            if approval.args.is_none() {
                (approval.args, told_by[at].0) = (request.args, step);
            }
            // Neither a request that is sent again, nor anything that comes after its use, takes back an answer.
            let is_spent = approval.status == ApprovalStatus::Granted
                && first_use
                    .get(&reference)
                    .is_some_and(|&end| end <= step.start);
            let status = status.or(approver.as_ref().and(Some(ApprovalStatus::Granted)));
            if let Some(status) = status.filter(|&it| it != ApprovalStatus::Requested && !is_spent)
            {
                (approval.span_id, approval.status, told_by[at].1) = (step.id, status, step);
                approval.approver = approver.or(approval.approver.take());
                approval.answered_at = started_at(step)
                    .and_then(|_| step.end.try_into().ok())
                    .map(Time);
            }
            by_call.extend(
                shape.tree.nodes[index]
                    .scope
                    .and_then(|scope| self.call_of_step.get(&scope))
                    .map(|&call| (call, at)),
            );
        }
        for (index, call) in shape.calls.iter().enumerate() {
            let known = by_ref
                .get(&call.own.get(attribute::APPROVAL_REF))
                .or(by_call.get(&index))
                .copied();
            let action = &mut self.run.actions[index];
            let fault = known.and_then(|at| mismatch(told_by[at], call));
            fault.iter().for_each(|&fault| {
                self.gaps
                    .add_at(GapKind::ApprovalMismatch, call.id, Some(fault.into()))
            });
            let approval = match known.filter(|_| fault.is_none()) {
                None if fault.is_some() => {
                    action.approver = None;
                    action.approval_status = None;
                    continue;
                }
                Some(at) => &mut self.run.approvals[at],
                None if action.approver.is_none() && action.approval_status.is_none() => continue,
                None => self.run.approvals.push_mut(Approval {
                    span_id: action.span_id,
                    after_position: index as i64,
                    approval_ref: action.approval_ref.clone(),
                    status: ApprovalStatus::Requested,
                    approver: None,
                    action: Some(action.name.clone()),
                    args: action.args.clone(),
                    action_span_id: None,
                    requested_at: None,
                    answered_at: None,
                    evidence: Evidence::Recorded,
                }),
            };
            // The action may be all that tells of the answer. One that names an approver was granted.
            if approval.status == ApprovalStatus::Requested {
                let granted = action.approver.as_ref().and(Some(ApprovalStatus::Granted));
                approval.status = action
                    .approval_status
                    .or(granted)
                    .unwrap_or(approval.status);
            }
            approval.approver = approval.approver.take().or(action.approver.take());
            approval.action_span_id.get_or_insert(action.span_id);
            action.approver.clone_from(&approval.approver);
            action.approval_ref = action.approval_ref.take().or(approval.approval_ref.clone());
            action.approval_status = Some(approval.status);
        }
    }

    /// A grant that no action refers to covers the next action of its name, with the same arguments, that has none.
    fn link_by_name(&mut self) {
        let mut grants: HashMap<Text, Vec<&mut Approval>> = HashMap::default();
        for approval in self
            .run
            .approvals
            .iter_mut()
            .rev()
            .filter(|it| it.status == ApprovalStatus::Granted && it.action_span_id.is_none())
        {
            grants
                .entry(approval.action.clone().unwrap_or_default())
                .or_default()
                .push(approval);
        }
        for action in self
            .run
            .actions
            .iter_mut()
            .filter(|it| it.approval_status.is_none() && it.approval_ref.is_none())
        {
            let covers = |it: &mut &mut Approval| {
                it.after_position < action.position && (it.args.is_none() || it.args == action.args)
            };
            let Some(approval) = grants
                .get_mut(&action.name)
                .and_then(|grants| grants.pop_if(covers))
            else {
                continue;
            };
            approval.action_span_id = Some(action.span_id);
            (action.approval_ref, action.approver) =
                (approval.approval_ref.clone(), approval.approver.clone());
            action.approval_status = Some(approval.status);
            action.infer("approval_status");
        }
    }
}
