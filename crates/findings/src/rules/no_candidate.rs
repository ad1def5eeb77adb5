//! Every candidate of a decision was ruled out. For a retrieval, these are its documents.

use foldhash::HashSet;
use untaken_model::{
    Aspect, Candidate, Decision, GapKind, PolicyMode, RejectionReason, Run, SpanId,
};

use crate::signal::{Signal, SignalKind};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let mut exhausted_ids: HashSet<SpanId> = run
        .candidates
        .chunk_by(|left, right| left.decision_id == right.decision_id)
        .filter(|candidates| candidates.iter().all(is_ruled_out))
        .map(|candidates| candidates[0].decision_id)
        .collect();
    if exhausted_ids.is_empty() {
        return;
    }
    // The list of a span that was cut may have had more candidates.
    for gap in &run.gaps {
        let cuts_span = matches!(gap.kind, GapKind::Unreadable | GapKind::CutBySender)
            || gap.kind.hides().contains(&Aspect::Content);
        if cuts_span && let Some(span_id) = gap.span_id {
            exhausted_ids.remove(&span_id);
        }
    }

    for decision in &run.decisions {
        if exhausted_ids.contains(&decision.decision_id) && is_enforced_choice(decision) {
            let step = Some(decision.decision_id);
            signals.push(Signal::on_step(
                SignalKind::NoCandidate,
                &decision.name,
                step,
            ));
        }
    }
}

/// A candidate that was merely passed over was still there to be chosen.
fn is_ruled_out(candidate: &Candidate) -> bool {
    !candidate.selected
        && match candidate.reason {
            Some(RejectionReason::Outranked | RejectionReason::NotChosen) => false,
            Some(_) => true,
            None => candidate.available == Some(false),
        }
}

/// A decision with a policy's outcome is the verdict on one call, which was already chosen.
fn is_enforced_choice(decision: &Decision) -> bool {
    decision.policy_outcome.is_none()
        && !decision.is_guardrail()
        && decision.policy_mode != Some(PolicyMode::Observe)
}
