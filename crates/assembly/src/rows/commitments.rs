use foldhash::HashSet;
use untaken_model::*;

use super::Builder;
use crate::outcome;

fn is_stopped(action: &Action) -> bool {
    action.policy_outcome == Some(PolicyOutcome::Deny)
        && action.policy_mode != Some(PolicyMode::Observe)
        || action
            .approval_status
            .is_some_and(|it| it != ApprovalStatus::Granted)
}

impl Builder<'_, '_> {
    /// A span that ended quietly is no success if a policy or a person stopped its call and no result came.
    pub(super) fn stopped_calls(&mut self) {
        for (call, action) in self.shape.calls.iter().zip(&mut self.run.actions) {
            let has_no_result = call.tool.result.is_null() || outcome::is_refusal(call.tool.result);
            if is_stopped(action)
                && action.status == Status::Success
                && action.is_inferred("status")
                && has_no_result
            {
                let is_waiting = action.approval_status == Some(ApprovalStatus::Requested);
                action.status = if is_waiting {
                    Status::Unknown
                } else {
                    Status::Skipped
                };
            }
        }
    }

    pub(super) fn commitments(&mut self) {
        let Run {
            actions,
            approvals,
            influences,
            commitments,
            overview,
            ..
        } = &mut self.run;
        let commitment = |span_id, kind, certain, evidence| Commitment {
            span_id,
            kind,
            certain,
            evidence,
        };

        // By the number of actions that came before, so that the first is the point of commitment.
        let mut crossings: Vec<(i64, Commitment)> = Vec::new();
        // An approval that names its action is crossed by that action. Any other is crossed if the run goes on.
        let is_crossed = |it: &&Approval| {
            it.status == ApprovalStatus::Granted
                && it.action.is_none()
                && it.action_span_id.is_none()
                && it.after_position < actions.len() as i64
        };
        for approval in approvals.iter().filter(is_crossed) {
            crossings.push((
                approval.after_position,
                commitment(
                    approval.span_id,
                    CommitmentKind::Approval,
                    true,
                    approval.evidence,
                ),
            ));
        }
        for (call, action) in self.shape.calls.iter().zip(actions.iter()) {
            let (before, id) = (action.position - 1, action.span_id);
            let evidence = |columns: &[&str]| {
                if columns.iter().any(|it| action.is_inferred(it)) {
                    Evidence::Inferred
                } else {
                    Evidence::Recorded
                }
            };
            if action.approval_status == Some(ApprovalStatus::Granted) {
                crossings.push((
                    before,
                    commitment(
                        id,
                        CommitmentKind::Approval,
                        true,
                        evidence(&["approval_status"]),
                    ),
                ));
            }
            let was_stopped = is_stopped(action);
            let certain = match action.status {
                Status::Success | Status::Partial => true,
                Status::Failed
                    if !was_stopped && outcome::may_have_landed(call, action.error_class) =>
                {
                    false
                }
                Status::Unknown | Status::Other if !was_stopped => false,
                _ => continue,
            };
            if action.effect == Effect::Irreversible {
                let evidence = if certain {
                    evidence(&["effect", "status"])
                } else {
                    Evidence::Inferred
                };
                crossings.push((
                    before,
                    commitment(id, CommitmentKind::Mutation, certain, evidence),
                ));
            }
        }
        crossings.sort_by_key(|(before, _)| *before);
        overview.commitment_span_id = crossings
            .iter()
            .find(|(_, it)| it.certain)
            .map(|(_, it)| it.span_id);

        let mut seen = HashSet::default();
        let uses = influences
            .iter()
            .filter(|it| it.source != Origin::User && seen.insert(it.to_span_id));
        commitments.extend(
            uses.map(|it| commitment(it.to_span_id, CommitmentKind::Consumed, true, it.evidence)),
        );
        commitments.extend(crossings.into_iter().map(|(_, commitment)| commitment));
    }
}
