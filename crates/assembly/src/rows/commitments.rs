//! Builds the `commitments` table: the steps that cannot be taken back.
//!
//! There are three kinds. A `consumed` step used an earlier result. An `approval` is a grant that
//! the run acted on. A `mutation` is an irreversible action that took effect, or may have.
//!
//! The first approval or mutation that is certain is the run's point of commitment.

use foldhash::HashSet;
use untaken_model::{
    Action, ApprovalStatus, Commitment, CommitmentKind, Effect, Evidence, Origin, Status,
};

use super::RunBuilder;
use super::stopped_calls::was_stopped;
use crate::outcome;
use crate::shape::Call;

/// A commitment, with its place in the run.
struct PlacedCommitment {
    actions_before: i64,
    commitment: Commitment,
}

impl RunBuilder<'_, '_> {
    pub(super) fn add_commitments(&mut self) {
        self.add_consumed_commitments();

        let mut placed_commitments = self.commitments_of_general_approvals();
        for (call, action) in self.shape.calls.iter().zip(&self.run.actions) {
            let actions_before = action.position - 1;
            if let Some(commitment) = approval_commitment(action) {
                placed_commitments.push(PlacedCommitment {
                    actions_before,
                    commitment,
                });
            }
            if let Some(commitment) = mutation_commitment(call, action) {
                placed_commitments.push(PlacedCommitment {
                    actions_before,
                    commitment,
                });
            }
        }
        placed_commitments.sort_by_key(|placed| placed.actions_before);

        let first_certain = placed_commitments
            .iter()
            .find(|placed| placed.commitment.certain);
        self.run.overview.commitment_span_id =
            first_certain.map(|placed| placed.commitment.span_id);
        for placed in placed_commitments {
            self.run.commitments.push(placed.commitment);
        }
    }

    /// Adds one commitment for each step that used anything other than the user's own words.
    fn add_consumed_commitments(&mut self) {
        let mut seen_consumers = HashSet::default();
        for influence in &self.run.influences {
            if influence.source == Origin::User {
                continue;
            }
            let is_new = seen_consumers.insert(influence.to_span_id);
            if is_new {
                self.run.commitments.push(Commitment {
                    span_id: influence.to_span_id,
                    kind: CommitmentKind::Consumed,
                    certain: true,
                    evidence: influence.evidence,
                });
            }
        }
    }

    /// A grant that is not for a particular action becomes a commitment if any action follows it. A
    /// grant for a particular action becomes a commitment only through that action.
    fn commitments_of_general_approvals(&self) -> Vec<PlacedCommitment> {
        let mut commitments = Vec::new();
        for approval in &self.run.approvals {
            let is_general = approval.action.is_none() && approval.action_span_id.is_none();
            let run_went_on = approval.after_position < self.run.actions.len() as i64;
            if approval.status == ApprovalStatus::Granted && is_general && run_went_on {
                commitments.push(PlacedCommitment {
                    actions_before: approval.after_position,
                    commitment: Commitment {
                        span_id: approval.span_id,
                        kind: CommitmentKind::Approval,
                        certain: true,
                        evidence: approval.evidence,
                    },
                });
            }
        }
        commitments
    }
}

fn approval_commitment(action: &Action) -> Option<Commitment> {
    if action.approval_status != Some(ApprovalStatus::Granted) {
        return None;
    }
    let evidence = if action.is_inferred("approval_status") {
        Evidence::Inferred
    } else {
        Evidence::Recorded
    };
    Some(Commitment {
        span_id: action.span_id,
        kind: CommitmentKind::Approval,
        certain: true,
        evidence,
    })
}

fn mutation_commitment(call: &Call<'_>, action: &Action) -> Option<Commitment> {
    if action.effect != Effect::Irreversible {
        return None;
    }
    let certain = matches!(action.status, Status::Success | Status::Partial);
    if !certain && !outcome_is_in_doubt(call, action) {
        return None;
    }
    let is_recorded = certain && !action.is_inferred("effect") && !action.is_inferred("status");
    Some(Commitment {
        span_id: action.span_id,
        kind: CommitmentKind::Mutation,
        certain,
        evidence: if is_recorded {
            Evidence::Recorded
        } else {
            Evidence::Inferred
        },
    })
}

/// Whether an action that is not known to have succeeded may have taken effect anyway.
fn outcome_is_in_doubt(call: &Call<'_>, action: &Action) -> bool {
    if was_stopped(action) {
        return false;
    }
    match action.status {
        Status::Failed => outcome::may_have_taken_effect(call, action.error_class),
        Status::Unknown | Status::Other => true,
        _ => false,
    }
}
