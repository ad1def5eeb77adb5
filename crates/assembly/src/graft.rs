//! Adds late spans to a run whose payloads have gone. What was derived from those cannot be derived again, so it stays.

use foldhash::HashSet;
use untaken_model::*;

/// `late` was assembled from spans that are not among `known`, the ids of all that came before.
pub fn graft(mut run: Run, mut late: Run, known: &HashSet<SpanId>) -> Run {
    // A model call repeats the calls before it, which would be taken for calls that have no span.
    let calls: HashSet<_> = run
        .actions
        .iter()
        .filter_map(|it| it.call_id.clone())
        .collect();
    let is_repeat = |it: &Action| {
        known.contains(&it.span_id)
            || it.is_inferred("span_id") && it.call_id.as_ref().is_some_and(|id| calls.contains(id))
    };
    late.actions.retain(|it| !is_repeat(it));

    // It was inferred from the late spans alone.
    late.actions
        .iter_mut()
        .filter(|it| it.is_inferred("state_summary"))
        .for_each(|it| it.state_summary = None);

    let before = run.overview.actions;
    late.actions
        .iter_mut()
        .zip(before + 1..)
        .for_each(|(action, position)| action.position = position);
    let others = late
        .decisions
        .iter_mut()
        .map(|it| &mut it.after_position)
        .chain(
            late.observations
                .iter_mut()
                .map(|it| &mut it.after_position),
        );
    others
        .chain(late.approvals.iter_mut().map(|it| &mut it.after_position))
        .for_each(|position| *position += before);
    for mut answer in std::mem::take(&mut late.approvals) {
        match run
            .approvals
            .iter_mut()
            .find(|it| it.approval_ref.is_some() && it.approval_ref == answer.approval_ref)
        {
            Some(asked) if asked.status == ApprovalStatus::Requested => {
                (answer.action, answer.args) = (
                    asked.action.take().or(answer.action),
                    asked.args.take().or(answer.args),
                );
                *asked = Approval {
                    requested_at: asked.requested_at,
                    ..answer
                };
            }
            Some(_) => {}
            None => run.approvals.push(answer),
        }
    }

    let has_end = late.overview.status != Status::Open
        && (late.overview.status_evidence == Evidence::Recorded || !run.has_finished());
    let arrived: HashSet<_> = late.spans.iter().map(|it| it.span_id).collect();
    let is_about = |gap: &Gap, spans: &HashSet<SpanId>| {
        matches!(gap.kind, GapKind::ParentMissing | GapKind::SpanMissing)
            && gap.span_id.is_some_and(|id| spans.contains(&id))
    };
    run.gaps
        .retain(|gap| !(is_about(gap, &arrived) || has_end && gap.kind == GapKind::RootMissing));
    late.gaps
        .retain(|gap| !is_about(gap, known) && gap.kind != GapKind::RootMissing);
    late.gaps
        .push(Gap::of(GapKind::ArrivedLate, late.spans.len()));

    run.overview = overview(run.overview, late.overview, has_end);
    run.overview.actions = before + late.actions.len() as i64;
    let mut hashes = Vec::from_iter(
        run.mentions
            .drain(..)
            .chain(late.mentions)
            .flat_map(|it| it.hashes),
    );
    hashes.sort_unstable();
    hashes.dedup();
    run.mentions
        .extend((!hashes.is_empty()).then_some(Mentions { hashes }));
    run.actions.extend(late.actions);
    run.decisions.extend(late.decisions);
    run.candidates.extend(late.candidates);
    run.observations.extend(late.observations);
    run.influences.extend(late.influences);
    run.commitments.extend(late.commitments);
    late.gaps.retain(|gap| {
        gap.count > 0
            && !(matches!(gap.kind, GapKind::Refused | GapKind::RecordsLost)
                && run.gaps.contains(gap))
    });
    run.gaps.extend(late.gaps);
    run.spans.extend(late.spans);
    run.experiments.extend(late.experiments);
    // Of a run that has left the hot tier, only some of the actions are here.
    let is_whole = run.actions.len() as i64 == run.overview.actions;
    run.overview.route = if is_whole {
        run.route()
    } else {
        run.overview.route.take()
    };
    crate::notes::add(&mut run, late.notes);
    run
}

fn overview(run: Overview, late: Overview, has_end: bool) -> Overview {
    let sum = |a: Option<i64>, b| a.into_iter().chain(b).reduce(i64::saturating_add);
    let end = |it: &Overview| Some(it.started_at?.0 as f64 / 1e6 + it.duration_ms?);
    let started_at = run.started_at.into_iter().chain(late.started_at).min();
    let ended_ms = end(&run).into_iter().chain(end(&late)).reduce(f64::max);
    let (status, status_evidence) = if has_end {
        (late.status, late.status_evidence)
    } else {
        (run.status, run.status_evidence)
    };
    Overview {
        // Only a root names the workflow for certain.
        workflow: if has_end && run.status == Status::Open {
            late.workflow.or(run.workflow)
        } else {
            run.workflow.or(late.workflow)
        },
        session: run.session.or(late.session),
        thread: run.thread.or(late.thread),
        status,
        status_evidence,
        started_at,
        is_agent: run.is_agent || late.is_agent,
        duration_ms: started_at
            .zip(ended_ms)
            .map(|(start, end)| ((end - start.0 as f64 / 1e6) * 1e3).round() / 1e3),
        service: run.service.or(late.service),
        release: run.release.or(late.release),
        model: run.model.or(late.model),
        prompt_version: run.prompt_version.or(late.prompt_version),
        principal: run.principal.or(late.principal),
        user_id: run.user_id.or(late.user_id),
        plan: if run.plan.is_empty() {
            late.plan
        } else {
            run.plan
        },
        route: run.route,
        labels: run.labels,
        spans: run.spans + late.spans,
        failed_actions: run.failed_actions + late.failed_actions,
        model_calls: run.model_calls + late.model_calls,
        input_tokens: sum(run.input_tokens, late.input_tokens),
        output_tokens: sum(run.output_tokens, late.output_tokens),
        cached_input_tokens: sum(run.cached_input_tokens, late.cached_input_tokens),
        reasoning_tokens: sum(run.reasoning_tokens, late.reasoning_tokens),
        cost: run.cost.into_iter().chain(late.cost).reduce(|a, b| a + b),
        commitment_span_id: run.commitment_span_id.or(late.commitment_span_id),
        interrupted: run.interrupted || late.interrupted,
        ..Overview::default()
    }
}
