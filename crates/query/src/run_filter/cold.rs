//! Applies a filter to the runs that only the cold tier has. They can be found by a value, but
//! cannot be listed. Each test here must agree with its SQL condition in the parent module.

use untaken_model::{Overview, Run, Text};
use untaken_reports::{ListedRun, RunFilter};

use super::{is_searchable, stored_route, without_kind};
use crate::{QueryError, TenantQueries, run_blocking};

impl TenantQueries {
    pub(crate) async fn search_cold_runs(
        &self,
        filter: &RunFilter,
    ) -> Result<Vec<ListedRun>, QueryError> {
        let queries = self.clone();
        let filter = filter.clone();
        run_blocking(move || search(&queries, &filter)).await
    }
}

/// Finds nothing unless the filter has a value to search for.
fn search(queries: &TenantQueries, filter: &RunFilter) -> untaken_store::Result<Vec<ListedRun>> {
    let has_unsearchable_value = [&filter.entity, &filter.find]
        .into_iter()
        .flatten()
        .any(|value| !is_searchable(value));
    // A run leaves its findings when it leaves the hot tier.
    if filter.id.is_some() || filter.finding.is_some() || has_unsearchable_value {
        return Ok(Vec::new());
    }

    let mut values = Vec::new();
    values.extend(filter.entity.as_deref().map(without_kind));
    values.extend(filter.find.as_deref());
    values.extend(filter.session.as_deref());
    let session_pseudonym = session_pseudonym(queries, filter);

    let mut listed = Vec::new();
    for run in queries.store.engine.search_cold(&queries.tenant, &values)? {
        let is_in_session = matches_text(&filter.session, &run.overview.session)
            || (session_pseudonym.is_some() && run.overview.session == session_pseudonym);
        let passes = is_in_session
            && matches_trace(filter, &run)
            && matches_overview(filter, &run.overview)
            && matches_score(filter, &run)
            && matches_actions(filter, &run)
            && matches_candidates(filter, &run);
        if passes {
            let run = queries.with_visible_names(run)?;
            listed.push(ListedRun {
                run_id: run.run_id,
                overview: run.overview,
            });
        }
    }
    Ok(listed)
}

/// `None` if the filter names no session, or if the tenant's keys cannot be had.
fn session_pseudonym(queries: &TenantQueries, filter: &RunFilter) -> Option<Text> {
    let session_id = filter.session.as_deref()?;
    let keys = queries.store.keyring.get(&queries.tenant).ok()??;
    Some(keys.pseudonym(session_id))
}

fn matches_text(wanted: &Option<String>, found: &Option<Text>) -> bool {
    wanted.is_none() || wanted.as_deref() == found.as_deref()
}

fn matches_trace(filter: &RunFilter, run: &Run) -> bool {
    let trace_id = run.overview.trace_id.unwrap_or(run.run_id).to_string();
    let wanted = filter.trace.as_deref().unwrap_or_default();
    trace_id.starts_with(&wanted.to_lowercase())
}

fn matches_score(filter: &RunFilter, run: &Run) -> bool {
    let Some(name) = &filter.score else {
        return true;
    };
    run.notes
        .iter()
        .any(|note| note.name == name && note.is_current && note.score.is_some())
}

fn matches_overview(filter: &RunFilter, overview: &Overview) -> bool {
    let is_in_period = overview.started_at.is_none_or(|started_at| {
        filter.since.is_none_or(|since| started_at >= since)
            && filter.until.is_none_or(|until| started_at < until)
    });
    let has_status = filter.status.is_none_or(|status| status == overview.status);
    let has_label = filter
        .label
        .as_deref()
        .map(str::to_lowercase)
        .is_none_or(|wanted| overview.labels.iter().any(|label| label.as_str() == wanted));

    (filter.all || overview.is_agent)
        && is_in_period
        && has_status
        && has_label
        && matches_text(&filter.workflow, &overview.workflow)
        && matches_route(filter, overview)
}

fn matches_route(filter: &RunFilter, overview: &Overview) -> bool {
    let route = overview.route.as_deref().unwrap_or_default();
    let wanted = filter.route.as_deref();
    wanted.is_none_or(|wanted| stored_route(wanted) == route)
}

fn matches_actions(filter: &RunFilter, run: &Run) -> bool {
    let wanted_name = filter.action.as_deref();
    let is_named = |name: &Text| wanted_name.is_none_or(|wanted| name == wanted);
    let named_actions = || run.actions.iter().filter(|action| is_named(&action.name));

    if let Some(status) = filter.action_status
        && !named_actions().any(|action| action.status == status)
    {
        return false;
    }
    // With a policy outcome, the name may be that of a decision.
    if filter.policy_outcome.is_some() {
        return named_actions().any(|action| action.policy_outcome == filter.policy_outcome)
            || run.decisions.iter().any(|decision| {
                is_named(&decision.name) && decision.policy_outcome == filter.policy_outcome
            });
    }
    wanted_name.is_none() || named_actions().next().is_some()
}

fn matches_candidates(filter: &RunFilter, run: &Run) -> bool {
    let candidates = &run.candidates;
    if let Some(reason) = filter.reason
        && !candidates
            .iter()
            .any(|candidate| candidate.reason == Some(reason))
    {
        return false;
    }

    let wanted_name = filter.rejected.as_deref();
    let mut named_candidates = candidates
        .iter()
        .filter(|candidate| wanted_name.is_none_or(|wanted| candidate.name == wanted));
    if filter.constraint.is_some() {
        return named_candidates.any(|candidate| {
            matches_text(&filter.constraint, &candidate.constraint_name)
                && matches_text(&filter.constraint_limit, &candidate.constraint_limit)
        });
    }
    wanted_name.is_none() || named_candidates.any(|candidate| candidate.reason.is_some())
}
