//! Adds spans that arrive late to a run whose payloads have expired.
//!
//! Without its payloads the run cannot be assembled again, so its stored rows are kept. The late
//! spans are assembled by themselves, and the resulting rows are appended to the stored ones.

use std::mem;

use foldhash::HashSet;
use untaken_model::{
    Action, Approval, ApprovalStatus, Evidence, Gap, GapKind, Overview, Run, SpanId, Status,
};

use crate::{mentions, notes};

/// Appends the rows of `late` to the stored `run`.
///
/// `known_ids` holds the ids of all the spans that arrived earlier. `late` must have been assembled
/// only from spans that are not among them.
pub fn append_late_spans(mut run: Run, mut late: Run, known_ids: &HashSet<SpanId>) -> Run {
    remove_repeated_actions(&mut late, &run, known_ids);
    clear_inferred_state_summaries(&mut late);
    let earlier_action_count = run.overview.actions;
    renumber_after(&mut late, earlier_action_count);

    for approval in mem::take(&mut late.approvals) {
        merge_approval(&mut run.approvals, approval);
    }
    // An inferred status does not replace the status of a run that has already finished.
    let late_ends_run = late.overview.status != Status::Open
        && (late.overview.status_evidence == Evidence::Recorded || !run.has_finished());
    if late_ends_run {
        run.gaps.retain(|gap| gap.kind != GapKind::RootMissing);
        take_ending(&mut run.overview, &mut late.overview);
    }
    merge_gaps(&mut run.gaps, &mut late, known_ids);

    run.overview = merge_overviews(run.overview, late.overview);
    run.overview.actions = earlier_action_count + late.actions.len() as i64;
    let late_hashes = late.mentions.into_iter().flat_map(|row| row.hashes);
    mentions::add_to_run(&mut run, late_hashes.collect());
    run.actions.extend(late.actions);
    run.decisions.extend(late.decisions);
    run.candidates.extend(late.candidates);
    run.observations.extend(late.observations);
    run.influences.extend(late.influences);
    run.commitments.extend(late.commitments);
    run.spans.extend(late.spans);
    run.experiments.extend(late.experiments);

    // A run that has left the hot tier keeps only some of its actions, and its route cannot be
    // worked out from those.
    let has_all_actions = run.actions.len() as i64 == run.overview.actions;
    if has_all_actions {
        run.overview.route = run.route();
    }
    notes::add_to_run(&mut run, late.notes);
    run
}

/// Removes the late actions that the stored run already has. A late model call repeats earlier
/// calls in its messages, and assembly takes those for calls that have no span.
fn remove_repeated_actions(late: &mut Run, run: &Run, known_ids: &HashSet<SpanId>) {
    let stored_call_ids: HashSet<_> = run
        .actions
        .iter()
        .filter_map(|action| action.call_id.as_ref())
        .collect();
    let is_repeat = |action: &Action| {
        let has_no_span = action.is_inferred("span_id");
        let call_id = action.call_id.as_ref();
        known_ids.contains(&action.span_id)
            || (has_no_span && call_id.is_some_and(|id| stored_call_ids.contains(id)))
    };
    late.actions.retain(|action| !is_repeat(action));

    let actions = late.actions.iter();
    let failed_actions = actions.filter(|action| action.status == Status::Failed);
    late.overview.failed_actions = failed_actions.count() as i64;
}

/// A state that was inferred from the late spans alone would leave out everything before them.
fn clear_inferred_state_summaries(late: &mut Run) {
    for approval in &mut late.approvals {
        approval.state_summary = None;
    }
    for action in &mut late.actions {
        if action.is_inferred("state_summary") {
            action.state_summary = None;
        }
    }
}

/// Shifts the positions in the late rows so that they follow the stored actions.
fn renumber_after(late: &mut Run, earlier_action_count: i64) {
    for (index, action) in late.actions.iter_mut().enumerate() {
        action.position = earlier_action_count + index as i64 + 1;
    }
    for decision in &mut late.decisions {
        decision.after_position += earlier_action_count;
    }
    for observation in &mut late.observations {
        observation.after_position += earlier_action_count;
    }
    for approval in &mut late.approvals {
        approval.after_position += earlier_action_count;
    }
}

/// Adds a late approval, or uses it to answer the stored request that has the same reference. An
/// approval that already has an answer is not changed.
fn merge_approval(approvals: &mut Vec<Approval>, late: Approval) {
    let same_reference = approvals
        .iter_mut()
        .find(|stored| stored.approval_ref.is_some() && stored.approval_ref == late.approval_ref);
    let Some(stored) = same_reference else {
        approvals.push(late);
        return;
    };
    if stored.status == ApprovalStatus::Requested {
        *stored = Approval {
            action: stored.action.take().or(late.action),
            args: stored.args.take().or(late.args),
            requested_at: stored.requested_at,
            state_summary: stored.state_summary.take(),
            ..late
        };
    }
}

/// Moves the late gaps into `gaps`, and removes the gaps on either side that the other side fills.
fn merge_gaps(gaps: &mut Vec<Gap>, late: &mut Run, known_ids: &HashSet<SpanId>) {
    let late_ids: HashSet<SpanId> = late.spans.iter().map(|span| span.span_id).collect();
    gaps.retain(|gap| !is_filled_by(gap, &late_ids));

    late.gaps
        .push(Gap::of(GapKind::ArrivedLate, late.spans.len()));
    late.gaps.retain(|gap| {
        let is_filled = gap.kind == GapKind::RootMissing || is_filled_by(gap, known_ids);
        let is_repeated_loss =
            matches!(gap.kind, GapKind::Refused | GapKind::RecordsLost) && gaps.contains(gap);
        gap.count > 0 && !is_filled && !is_repeated_loss
    });
    gaps.append(&mut late.gaps);
}

/// Whether a gap reports a missing span that is among `span_ids`.
fn is_filled_by(gap: &Gap, span_ids: &HashSet<SpanId>) -> bool {
    matches!(gap.kind, GapKind::ParentMissing | GapKind::SpanMissing)
        && gap.span_id.is_some_and(|id| span_ids.contains(&id))
}

/// Gives the stored overview the status from the late spans, which include the end of the run.
fn take_ending(stored: &mut Overview, late: &mut Overview) {
    // A run that was open had no root span, and only a root names the workflow for certain.
    if stored.status == Status::Open && late.workflow.is_some() {
        stored.workflow = late.workflow.take();
    }
    stored.status = late.status;
    stored.status_evidence = late.status_evidence;
}

/// Adds up the counts of two overviews. For any other column, the stored value wins.
fn merge_overviews(stored: Overview, late: Overview) -> Overview {
    let started_at = combine(stored.started_at, late.started_at, Ord::min);
    let ended_at_ms = combine(end_in_ms(&stored), end_in_ms(&late), f64::max);
    let mut duration_ms = None;
    if let Some(started_at) = started_at
        && let Some(ended_at_ms) = ended_at_ms
    {
        let exact_ms = ended_at_ms - started_at.0 as f64 / 1e6;
        // Round to whole microseconds.
        duration_ms = Some((exact_ms * 1e3).round() / 1e3);
    }
    let add_tokens = |stored, late| combine(stored, late, i64::saturating_add);
    // The cost of one part would be mistaken for the cost of the whole run.
    let is_unpriced = |part: &Overview| {
        part.cost.is_none() && (part.model_calls > 0 || part.input_tokens.is_some())
    };
    let mut cost = None;
    let mut cost_estimated = None;
    if !is_unpriced(&stored) && !is_unpriced(&late) {
        cost = combine(stored.cost, late.cost, |stored, late| stored + late);
        cost_estimated = stored.cost_estimated.max(late.cost_estimated);
    }

    Overview {
        workflow: stored.workflow.or(late.workflow),
        session: stored.session.or(late.session),
        thread: stored.thread.or(late.thread),
        status: stored.status,
        status_evidence: stored.status_evidence,
        started_at,
        is_agent: stored.is_agent || late.is_agent,
        duration_ms,
        service: stored.service.or(late.service),
        release: stored.release.or(late.release),
        model: stored.model.or(late.model),
        prompt_version: stored.prompt_version.or(late.prompt_version),
        principal: stored.principal.or(late.principal),
        user_id: stored.user_id.or(late.user_id),
        plan: if stored.plan.is_empty() {
            late.plan
        } else {
            stored.plan
        },
        route: stored.route,
        labels: stored.labels,
        spans: stored.spans + late.spans,
        failed_actions: stored.failed_actions + late.failed_actions,
        model_calls: stored.model_calls + late.model_calls,
        input_tokens: add_tokens(stored.input_tokens, late.input_tokens),
        output_tokens: add_tokens(stored.output_tokens, late.output_tokens),
        cached_input_tokens: add_tokens(stored.cached_input_tokens, late.cached_input_tokens),
        reasoning_tokens: add_tokens(stored.reasoning_tokens, late.reasoning_tokens),
        cost,
        cost_estimated,
        commitment_span_id: stored.commitment_span_id.or(late.commitment_span_id),
        interrupted: stored.interrupted || late.interrupted,
        trace_id: stored.trace_id.or(late.trace_id),
        ..Overview::default()
    }
}

/// When a run ended, in milliseconds since the Unix epoch.
fn end_in_ms(overview: &Overview) -> Option<f64> {
    let start_ms = overview.started_at?.0 as f64 / 1e6;
    Some(start_ms + overview.duration_ms?)
}

/// Merges two values if both are present, and otherwise returns whichever is present.
fn combine<T>(stored: Option<T>, late: Option<T>, merge: impl FnOnce(T, T) -> T) -> Option<T> {
    match (stored, late) {
        (Some(stored), Some(late)) => Some(merge(stored, late)),
        (stored, late) => stored.or(late),
    }
}
