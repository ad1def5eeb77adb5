//! The overview of a workflow.
//!
//! Counts, times, tokens and cost come from the aggregates, and so cover every run. Routes and
//! constraints come from the hot tier.

mod aggregates;
mod constraints;
mod routes;

use serde::Deserialize;
use untaken_reports::overview::{NamedMetrics, OverviewWindow, RunMetrics, WorkflowOverview};

use self::aggregates::Aggregates;
use crate::conditions::Conditions;
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_filter};

const UNRESUMED_RUNS_SQL: &str = "
    SELECT count(*) AS count
    FROM runs
    WHERE $where AND interrupted AND status = 'awaiting_approval' AND status_evidence = 'inferred'";

#[derive(Default, Deserialize)]
struct CountRow {
    count: i64,
}

impl TenantQueries {
    /// The busiest workflow comes first.
    pub fn list_workflows<'a>(
        &'a self,
        window: &'a OverviewWindow,
    ) -> QueryFuture<'a, Vec<NamedMetrics>> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            let aggregates = Aggregates::new(&session, &window.rounded_to_hours());
            aggregates.by_workflow().await
        })
    }

    pub fn workflow_overview<'a>(
        &'a self,
        window: &'a OverviewWindow,
    ) -> QueryFuture<'a, WorkflowOverview> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            let window = window.rounded_to_hours();
            let aggregates = Aggregates::new(&session, &window);
            let runs_in_window = run_filter::to_conditions(&window.to_run_filter(), &session);

            let mut total = aggregates.total().await?;
            count_unresumed_as_awaiting(&mut total, &session, &runs_in_window).await?;
            let period_hours = aggregates.choose_period_hours().await?;
            let routes = routes::summarise(&session, &window).await?;
            Ok(WorkflowOverview {
                total,
                period_hours,
                periods: aggregates.by_period(period_hours).await?,
                actions: aggregates.by_action().await?,
                common_routes: routes.common,
                novel_routes: routes.novel,
                all_routes: routes.distinct_count,
                closed: constraints::summarise(&session, &runs_in_window).await?,
                verdicts: aggregates.verdicts().await?,
                window,
            })
        })
    }
}

/// The aggregates count an interrupted run as `partial`, even while nothing has resumed it.
async fn count_unresumed_as_awaiting(
    total: &mut RunMetrics,
    session: &Session,
    runs: &Conditions,
) -> Result<(), QueryError> {
    let unresumed: CountRow = runs.fetch_one(session, UNRESUMED_RUNS_SQL).await?;
    total.awaiting_approval += unresumed.count;
    total.partial = (total.partial - unresumed.count).max(0);
    Ok(())
}
