//! What a [`RunFilter`] means: as SQL conditions for the hot tier, and as a test of a cold run.

mod cold;

use datafusion::common::ScalarValue;
use untaken_model::{ClosedSet, Time};
use untaken_privacy::Keys;
use untaken_reports::RunFilter;

use crate::conditions::Conditions;
use crate::session::Session;

/// The name of the route of a run with no action.
pub const NO_ROUTE: &str = "(no action)";

const HAS_ACTION: &str = "run_id IN (SELECT run_id FROM actions WHERE name = ?)";

const HAS_REJECTION_REASON: &str = "run_id IN (SELECT run_id FROM candidates WHERE reason = ?)";

const HAS_ACTION_STATUS: &str =
    "run_id IN (SELECT run_id FROM actions WHERE status = ? AND name = coalesce(?, name))";

const HAS_POLICY_OUTCOME: &str = "run_id IN (
    SELECT run_id
    FROM (SELECT run_id, name, policy_outcome FROM actions
          UNION ALL
          SELECT run_id, name, policy_outcome FROM decisions)
    WHERE policy_outcome = ? AND name = coalesce(?, name))";

const HAS_CONSTRAINT: &str = "run_id IN (
    SELECT run_id
    FROM candidates
    WHERE constraint_name = ?
      AND name = coalesce(?, name)
      AND constraint_limit IS NOT DISTINCT FROM coalesce(?, constraint_limit))";

const HAS_REJECTED_CANDIDATE: &str =
    "run_id IN (SELECT run_id FROM candidates WHERE name = ? AND reason IS NOT NULL)";

const HAS_SCORE: &str =
    "run_id IN (SELECT run_id FROM notes WHERE name = ? AND is_current AND score IS NOT NULL)";

const IS_IN_FINDING: &str = "run_id IN (SELECT run_id FROM signals WHERE starts_with(finding, ?))";

const HAS_ENTITY: &str = "run_id IN (
    SELECT run_id
    FROM (SELECT run_id, unnest(entities) AS entity FROM actions
          UNION ALL
          SELECT run_id, unnest(entities) FROM observations)
    WHERE ends_with(':' || replace(entity, ':#', ':'), ?) OR ends_with(entity, ?))";

const MENTIONS_VALUE: &str = "run_id IN (
    SELECT run_id FROM mentions WHERE array_has(hashes, ?)
    UNION ALL
    SELECT run_id FROM runs WHERE session = ?)";

/// True if the value, or the id in `kind:id`, has a letter or a digit. A search ignores some
/// punctuation, so a value with nothing else would find every run that held an empty text.
pub fn is_searchable(value: &str) -> bool {
    without_kind(value).contains(char::is_alphanumeric)
}

fn without_kind(entity: &str) -> &str {
    entity.split_once(':').map_or(entity, |(_kind, id)| id)
}

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// The filter as conditions on the table `runs`. Its limit and offset are left to the caller.
pub(crate) fn to_conditions(filter: &RunFilter, session: &Session) -> Conditions {
    let keys = session.snapshot.keys.as_deref();
    let mut conditions = Conditions::default();
    add_run_conditions(&mut conditions, filter, keys);
    add_time_conditions(&mut conditions, filter);
    add_step_conditions(&mut conditions, filter);
    add_route_and_label_conditions(&mut conditions, filter);
    add_search_conditions(&mut conditions, filter, keys);
    conditions
}

fn add_run_conditions(conditions: &mut Conditions, filter: &RunFilter, keys: Option<&Keys>) {
    if !filter.all {
        conditions.add("is_agent", []);
    }
    conditions.add_text("workflow = ?", filter.workflow.as_deref());
    if let Some(id) = filter.id.as_deref() {
        let (start, end) = id.split_once('…').unwrap_or((id, ""));
        conditions.add(
            "starts_with(run_id, ?) AND ends_with(run_id, ?)",
            [start.into(), end.into()],
        );
    }
    let trace = filter.trace.as_deref().map(str::to_lowercase);
    conditions.add_text(
        "starts_with(coalesce(trace_id, run_id), ?)",
        trace.as_deref(),
    );
    if let Some(session_id) = filter.session.as_deref() {
        // An id that is personal is stored as its pseudonym.
        let pseudonym = keys.map(|keys| keys.pseudonym(session_id).to_string());
        conditions.add("session IN (?, ?)", [session_id.into(), pseudonym.into()]);
    }
    conditions.add_text("status = ?", filter.status.map(ClosedSet::as_str));
}

fn add_time_conditions(conditions: &mut Conditions, filter: &RunFilter) {
    conditions.add_time("coalesce(started_at, arrived_at) >= ?", filter.since);
    if let Some(since) = filter.since
        && filter.until.is_none()
    {
        // Otherwise a run from a clock that is far ahead would be in every recent period.
        let latest = since.max(now()).latest_credible();
        conditions.add_time("coalesce(started_at <= ?, true)", Some(latest));
    }
    conditions.add_time("coalesce(started_at, arrived_at) < ?", filter.until);
}

fn add_step_conditions(conditions: &mut Conditions, filter: &RunFilter) {
    let action = filter.action.as_deref();
    let rejected = filter.rejected.as_deref();

    // With a policy outcome, the name may be that of a decision, and is tested with the outcome.
    if filter.policy_outcome.is_none() {
        conditions.add_text(HAS_ACTION, action);
    }
    conditions.add_text(HAS_REJECTION_REASON, filter.reason.map(ClosedSet::as_str));
    if let Some(status) = filter.action_status {
        conditions.add(HAS_ACTION_STATUS, [status.as_str().into(), action.into()]);
    }
    if let Some(outcome) = filter.policy_outcome {
        conditions.add(HAS_POLICY_OUTCOME, [outcome.as_str().into(), action.into()]);
    }
    if let Some(constraint) = filter.constraint.as_deref() {
        let limit = filter.constraint_limit.as_deref();
        conditions.add(
            HAS_CONSTRAINT,
            [constraint.into(), rejected.into(), limit.into()],
        );
    } else {
        conditions.add_text(HAS_REJECTED_CANDIDATE, rejected);
    }
}

fn stored_route(route: &str) -> &str {
    if route == NO_ROUTE { "" } else { route }
}

fn add_route_and_label_conditions(conditions: &mut Conditions, filter: &RunFilter) {
    if let Some(route) = filter.route.as_deref() {
        conditions.add("coalesce(route, '') = ?", [stored_route(route).into()]);
    }
    if let Some(label) = &filter.label {
        conditions.add("array_has(labels, ?)", [label.to_lowercase().into()]);
    }
    conditions.add_text(HAS_SCORE, filter.score.as_deref());
    let finding = filter.finding.as_deref().map(str::to_lowercase);
    conditions.add_text(IS_IN_FINDING, finding.as_deref());
}

fn add_search_conditions(conditions: &mut Conditions, filter: &RunFilter, keys: Option<&Keys>) {
    if let Some(entity) = &filter.entity {
        conditions.add(HAS_ENTITY, entity_suffixes(entity.trim(), keys));
    }
    if let Some(value) = filter.find.as_deref() {
        let hash = match keys {
            Some(keys) if is_searchable(value) => Some(keys.hash(value)),
            _ => None,
        };
        conditions.add(MENTIONS_VALUE, [hash.into(), value.into()]);
    }
}

/// The two ways in which a stored entity can end: with the id as it was given, less a leading `#`,
/// or with its pseudonym.
fn entity_suffixes(entity: &str, keys: Option<&Keys>) -> [ScalarValue; 2] {
    let as_given = format!(":{entity}").replace(":#", ":");

    let (kind, id) = entity.split_once(':').unwrap_or(("", entity));
    let with_pseudonym = match keys {
        Some(keys) => format!("{kind}:{}", keys.pseudonym(id)),
        None => format!("{kind}:{id}"),
    };
    [as_given.into(), with_pseudonym.into()]
}
