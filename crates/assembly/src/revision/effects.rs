//! Applies declared effects to a stored run, and updates the commitments that depend on them.

use foldhash::{HashMap, HashSet};
use untaken_model::{
    Action, ApprovalStatus, Commitment, CommitmentKind, Effect, ErrorClass, Evidence, Run, SpanId,
    Status,
};

use crate::rules::ActionRules;

impl ActionRules {
    /// Gives these effects to a run that was assembled before they were declared. An effect that an
    /// SDK recorded is not changed.
    pub fn apply_to_run(&self, run: &mut Run) {
        // The actions that have become irreversible, or are no longer irreversible.
        let mut changed_ids = HashSet::default();
        for action in &mut run.actions {
            if has_recorded_effect(action) {
                continue;
            }
            let Some(effect) = self.declared_effect(&action.name) else {
                continue;
            };
            let was_irreversible = action.effect == Effect::Irreversible;
            let is_irreversible = effect == Effect::Irreversible;
            if was_irreversible != is_irreversible {
                changed_ids.insert(action.span_id);
            }
            action.effect = effect;
            action.inferred.retain(|column| column != "effect");
        }

        if !changed_ids.is_empty() {
            replace_mutation_commitments(run, &changed_ids);
            run.overview.commitment_span_id = point_of_commitment(run);
        }
    }
}

/// Whether an SDK recorded the action's effect. Only the actions of an SDK have a site.
fn has_recorded_effect(action: &Action) -> bool {
    action.site.is_some() && !action.is_inferred("effect") && action.effect != Effect::Unknown
}

fn replace_mutation_commitments(run: &mut Run, changed_ids: &HashSet<SpanId>) {
    run.commitments.retain(|commitment| {
        commitment.kind != CommitmentKind::Mutation || !changed_ids.contains(&commitment.span_id)
    });
    for action in &run.actions {
        if changed_ids.contains(&action.span_id)
            && let Some(commitment) = mutation_commitment(action)
        {
            run.commitments.push(commitment);
        }
    }
}

/// The commitment of an irreversible action that took effect or may have. Unlike assembly, this has
/// only the action's row to go by, and not the text of its error.
fn mutation_commitment(action: &Action) -> Option<Commitment> {
    if action.effect != Effect::Irreversible {
        return None;
    }
    let lacks_approval = action
        .approval_status
        .is_some_and(|status| status != ApprovalStatus::Granted);
    let certain = match action.status {
        Status::Success | Status::Partial => true,
        Status::Unknown | Status::Other if !lacks_approval => false,
        Status::Failed if action.error_class == Some(ErrorClass::Transient) => false,
        _ => return None,
    };
    let evidence = if certain && !action.is_inferred("status") {
        Evidence::Recorded
    } else {
        Evidence::Inferred
    };
    Some(Commitment {
        span_id: action.span_id,
        kind: CommitmentKind::Mutation,
        certain,
        evidence,
    })
}

/// The span of the earliest approval or mutation that is certain.
fn point_of_commitment(run: &Run) -> Option<SpanId> {
    let mut actions_before_span: HashMap<SpanId, i64> = HashMap::default();
    for approval in &run.approvals {
        actions_before_span.insert(approval.span_id, approval.after_position);
    }
    for action in &run.actions {
        actions_before_span.insert(action.span_id, action.position - 1);
    }
    run.commitments
        .iter()
        .filter(|commitment| commitment.certain && commitment.kind != CommitmentKind::Consumed)
        .map(|commitment| commitment.span_id)
        .min_by_key(|span_id| actions_before_span.get(span_id))
}
