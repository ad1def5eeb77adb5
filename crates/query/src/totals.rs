//! What a list says besides its rows: how long it is, and which names its filters can take.

use serde::Deserialize;
use untaken_model::{ClosedSet, Text};
use untaken_reports::{Conversation, FilterNames, ListTotals, ListedRun, RunFilter};

use crate::conditions::Conditions;
use crate::conversations::select_conversations;
use crate::runs::list_with_cold_runs;
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_filter};

/// One page of a list and the totals of all its pages, from one snapshot.
pub struct ListPage<Row> {
    pub rows: Vec<Row>,
    pub totals: ListTotals,
}

#[derive(Default, Deserialize)]
struct CallCount {
    calls: i64,
}

#[derive(Deserialize)]
struct NameRow {
    name: Text,
}

impl TenantQueries {
    /// The filter's limit and offset are ignored.
    pub fn count_runs<'a>(&'a self, filter: &'a RunFilter) -> QueryFuture<'a, ListTotals> {
        Box::pin(async move {
            let cold_runs = self.search_cold_runs(filter).await?;
            let session = Session::for_filter(self, filter).await?;
            select_totals(&session, filter, cold_runs.len()).await
        })
    }

    pub fn page_of_runs<'a>(
        &'a self,
        filter: &'a RunFilter,
    ) -> QueryFuture<'a, ListPage<ListedRun>> {
        Box::pin(async move {
            let cold_runs = self.search_cold_runs(filter).await?;
            let session = Session::for_filter(self, filter).await?;
            Ok(ListPage {
                totals: select_totals(&session, filter, cold_runs.len()).await?,
                rows: list_with_cold_runs(&session, filter, cold_runs).await?,
            })
        })
    }

    pub fn page_of_conversations<'a>(
        &'a self,
        filter: &'a RunFilter,
    ) -> QueryFuture<'a, ListPage<Conversation>> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            Ok(ListPage {
                totals: select_totals(&session, filter, 0).await?,
                rows: select_conversations(&session, filter).await?,
            })
        })
    }

    pub fn filter_names(&self) -> QueryFuture<'_, FilterNames> {
        Box::pin(async move { select_names(&Session::internal(self).await?).await })
    }
}

async fn select_totals(
    session: &Session,
    filter: &RunFilter,
    cold_run_count: usize,
) -> Result<ListTotals, QueryError> {
    let statement = "
        SELECT count(*) AS runs, count(DISTINCT session) AS conversations, sum(actions) AS calls
        FROM runs
        WHERE $where";
    let conditions = run_filter::to_conditions(filter, session);
    let mut totals: ListTotals = conditions.fetch_one(session, statement).await?;
    if totals.runs > 0 && filter.selects_calls() {
        totals.calls = count_selected_calls(session, filter).await?;
    }

    totals.runs += cold_run_count as i64;
    totals.cold_runs = cold_run_count as i64;
    let has_name = filter.workflow.is_some() || filter.action.is_some() || filter.label.is_some();
    if totals.runs == 0 && has_name {
        totals.unknown_names = select_names(&session.widened().await?)
            .await?
            .find_unknown(filter);
    }
    Ok(totals)
}

async fn count_selected_calls(session: &Session, filter: &RunFilter) -> Result<i64, QueryError> {
    let mut conditions = run_filter::to_conditions(filter, session);
    conditions.add_text("call_name = ?", filter.action.as_deref());
    conditions.add_text(
        "call_status = ?",
        filter.action_status.map(ClosedSet::as_str),
    );
    conditions.add_text(
        "call_outcome = ?",
        filter.policy_outcome.map(ClosedSet::as_str),
    );
    let statement = "
        SELECT count(*) AS calls
        FROM runs
        JOIN (SELECT run_id AS call_run, name AS call_name, status AS call_status,
                     policy_outcome AS call_outcome
              FROM actions) AS calls
        ON call_run = run_id
        WHERE $where";
    let count: CallCount = conditions.fetch_one(session, statement).await?;
    Ok(count.calls)
}

async fn select_names(session: &Session) -> Result<FilterNames, QueryError> {
    Ok(FilterNames {
        workflows: commonest(session, "SELECT workflow AS name FROM runs").await?,
        actions: commonest(session, "SELECT name FROM actions").await?,
        labels: commonest(session, "SELECT unnest(labels) AS name FROM runs").await?,
    })
}

async fn commonest(session: &Session, names_sql: &str) -> Result<Vec<Text>, QueryError> {
    let statement = format!(
        "SELECT name FROM ({names_sql}) WHERE name IS NOT NULL
         GROUP BY name ORDER BY count(*) DESC, name LIMIT {}",
        FilterNames::MAX_NAMES
    );
    let rows: Vec<NameRow> = Conditions::default().fetch_all(session, &statement).await?;
    Ok(rows.into_iter().map(|row| row.name).collect())
}
