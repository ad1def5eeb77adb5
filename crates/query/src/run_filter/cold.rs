//! Applies a filter to the runs that only the cold tier has. They can be found by a value, but
//! cannot be listed.

use untaken_model::{Overview, Run, Text};
use untaken_reports::{ListedRun, RunFilter};

use super::{is_searchable, without_kind};
use crate::TenantQueries;

/// Finds nothing unless the filter has a value to search for.
pub(crate) fn search(
    queries: &TenantQueries,
    filter: &RunFilter,
) -> untaken_store::Result<Vec<ListedRun>> {
    let has_unsearchable_value = [&filter.entity, &filter.find]
        .into_iter()
        .flatten()
        .any(|value| !is_searchable(value));
    if filter.id.is_some() || has_unsearchable_value {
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
            || run.overview.session == session_pseudonym;
        let passes = is_in_session
            && matches_overview(filter, &run.overview)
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

fn matches_overview(filter: &RunFilter, overview: &Overview) -> bool {
    let is_in_period = overview.started_at.is_none_or(|started_at| {
        filter.since.is_none_or(|since| started_at >= since)
            && filter.until.is_none_or(|until| started_at < until)
    });
    let has_status = filter.status.is_none_or(|status| status == overview.status);
    let has_label = filter
        .label
        .as_ref()
        .is_none_or(|wanted| overview.labels.iter().any(|label| label == wanted));

    is_in_period
        && has_status
        && has_label
        && matches_text(&filter.workflow, &overview.workflow)
        && matches_text(&filter.route, &overview.route)
}

fn matches_actions(filter: &RunFilter, run: &Run) -> bool {
    let actions = &run.actions;
    if let Some(name) = &filter.action
        && !actions.iter().any(|action| action.name == name)
    {
        return false;
    }
    if let Some(outcome) = filter.policy_outcome
        && !actions
            .iter()
            .any(|action| action.policy_outcome == Some(outcome))
    {
        return false;
    }
    if let Some(status) = filter.action_status
        && !actions.iter().any(|action| action.status == status)
    {
        return false;
    }
    true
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
    if let Some(name) = filter.constraint.as_deref()
        && !candidates
            .iter()
            .any(|candidate| candidate.constraint_name.as_deref() == Some(name))
    {
        return false;
    }
    if let Some(name) = &filter.rejected
        && !candidates
            .iter()
            .any(|candidate| candidate.name == name && !candidate.selected)
    {
        return false;
    }
    true
}
