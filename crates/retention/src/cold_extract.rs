//! The cold extract: the part of a run that the cold tier keeps for years as evidence.
//!
//! An extract holds each action that wrote something or that a policy or a person ruled on, the
//! decisions behind those actions, and the steps whose results they used. Before it is stored,
//! [`redact`] takes out whatever could identify a person.

mod redaction;

use foldhash::HashSet;
use untaken_model::{Action, Effect, Gap, GapKind, Identity, Overview, PolicyOutcome, Run, SpanId};

pub use self::redaction::{ReadableNumbers, redact, unredact, unredacted_number_arguments};

/// True if a policy denied the call, transformed it or asked for an approval.
fn policy_intervened(outcome: Option<PolicyOutcome>) -> bool {
    outcome.is_some_and(|outcome| outcome != PolicyOutcome::Allow)
}

/// True if a policy intervened in the action, or it needed an approval.
pub(crate) fn is_governed_action(action: &Action) -> bool {
    policy_intervened(action.policy_outcome)
        || action.approval_status.is_some()
        || action.approval_ref.is_some()
}

/// True if the run had a denial, an approval or a transform, even one that left no action.
pub(crate) fn is_governed(run: &Run) -> bool {
    !run.approvals.is_empty()
        || run.actions.iter().any(is_governed_action)
        || run
            .decisions
            .iter()
            .any(|decision| policy_intervened(decision.policy_outcome))
}

/// True if the action is not known to be a read, or is governed.
pub fn is_consequential(action: &Action) -> bool {
    action.effect != Effect::Read || is_governed_action(action)
}

/// True if the cold tier keeps anything of this run.
pub fn has_extract(run: &Run) -> bool {
    run.actions.iter().any(is_consequential) || is_governed(run)
}

/// Returns what the cold tier keeps of the run, or `None` if it keeps nothing.
pub fn extract(run: &Run) -> Option<Run> {
    if !has_extract(run) {
        return None;
    }
    let mut kept = consequential_spans(run);
    let influences = rows_where(&run.influences, |influence| {
        kept.contains(&influence.to_span_id)
    });
    kept.extend(
        influences
            .iter()
            .filter_map(|influence| influence.from_span_id),
    );

    let actions = rows_where(&run.actions, |action| kept.contains(&action.span_id));
    let observations = rows_where(&run.observations, |observation| {
        kept.contains(&observation.span_id)
    });
    let mut gaps = rows_where(&run.gaps, |gap| {
        gap.span_id.is_none_or(|span_id| kept.contains(&span_id))
    });
    let steps_left_out =
        (run.actions.len() - actions.len()) + (run.observations.len() - observations.len());
    if steps_left_out > 0 {
        gaps.push(Gap::of(GapKind::Expired, steps_left_out));
    }
    Some(Run {
        run_id: run.run_id,
        overview: Overview {
            sampling: None,
            weight: None,
            ..run.overview.clone()
        },
        decisions: rows_where(&run.decisions, |decision| {
            kept.contains(&decision.decision_id)
        }),
        candidates: rows_where(&run.candidates, |candidate| {
            kept.contains(&candidate.decision_id)
        }),
        approvals: run.approvals.clone(),
        notes: rows_where(&run.notes, |note| {
            note.noted_by.is_some() || (note.is_current && note.label.is_some())
        }),
        commitments: rows_where(&run.commitments, |commitment| {
            kept.contains(&commitment.span_id)
        }),
        actions,
        observations,
        influences,
        gaps,
        ..Run::default()
    })
}

/// The consequential actions, the approvals, and the decisions that led to either.
fn consequential_spans(run: &Run) -> HashSet<SpanId> {
    let mut spans = HashSet::default();
    for action in &run.actions {
        if is_consequential(action) {
            spans.insert(action.span_id);
            spans.extend(action.decision_id);
            spans.extend(action.recovers_span_id);
        }
    }
    // If an approval was requested and no action followed, nothing points to the decision that led
    // to the request. That decision is found by its position in the run instead.
    let mut request_positions = HashSet::default();
    for approval in &run.approvals {
        spans.insert(approval.span_id);
        if approval.action_span_id.is_none() {
            request_positions.insert(approval.after_position);
        }
    }
    for decision in &run.decisions {
        let led_to_request = decision.chooses_next_step()
            && decision.actions == 0
            && request_positions.contains(&decision.after_position);
        if policy_intervened(decision.policy_outcome) || led_to_request {
            spans.insert(decision.decision_id);
        }
    }
    spans
}

fn rows_where<R: Clone>(rows: &[R], keep: impl Fn(&R) -> bool) -> Vec<R> {
    rows.iter().filter(|row| keep(row)).cloned().collect()
}

/// The text whose hash the ledger records when a redacted extract is stored. It says what was done
/// and who allowed it, using only values that an erasure leaves, so it can still be checked after
/// one. `commit_to` turns an approver's name into a salted hash.
///
/// The text is a stored format: JSON arrays, with the values in this order.
pub fn ledger_facts(redacted: &Run, commit_to: impl Fn(&Identity) -> String) -> String {
    let mut actions = Vec::new();
    for action in redacted
        .actions
        .iter()
        .filter(|action| is_consequential(action))
    {
        let permission = (
            action.policy_outcome,
            &action.policy_version,
            &action.approval_ref,
            action.approval_status,
            action.approver.as_ref().map(&commit_to),
        );
        actions.push((
            action.span_id,
            action.started_at.map(|time| time.0),
            &action.name,
            &action.args,
            action.effect,
            action.status,
            &action.mutation_id,
            permission,
        ));
    }
    let mut approvals = Vec::new();
    for approval in &redacted.approvals {
        approvals.push((
            approval.span_id,
            &approval.approval_ref,
            approval.status,
            &approval.action,
            &approval.args,
            approval.approver.as_ref().map(&commit_to),
        ));
    }
    let facts = (
        redacted.run_id,
        &redacted.overview.workflow,
        actions,
        approvals,
    );
    // Serialising fails only for a map whose keys are not text, and there is no map here.
    serde_json::to_string(&facts).unwrap_or_default()
}
