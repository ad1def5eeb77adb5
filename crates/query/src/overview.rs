//! The overview of a workflow.
//!
//! Counts, times, tokens and cost come from the aggregates, and so cover every run. Routes, notes
//! and constraints come from the hot tier.

mod aggregates;
mod constraints;
mod notes;
mod routes;

use serde::Deserialize;
use untaken_reports::overview::{NamedMetrics, OverviewWindow, RunMetrics, WorkflowOverview};
use untaken_store::ALL_TIME;

use self::aggregates::Aggregates;
use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_filter};

const HOT_COUNTS_SQL: &str = "
    SELECT count(*) FILTER (
               WHERE interrupted AND status = 'awaiting_approval' AND status_evidence = 'inferred'
           ) AS unresumed,
           count(*) FILTER (WHERE status = 'success' AND status_evidence = 'recorded') AS successes
    FROM runs
    WHERE $where";

/// What the aggregates do not tell apart.
#[derive(Default, Deserialize)]
struct HotCounts {
    unresumed: i64,
    /// Those that were recorded, and not inferred.
    successes: i64,
}

/// The workflows of a period, and the overview of one or of all.
pub struct OverviewPage {
    pub workflows: Vec<NamedMetrics>,
    pub details: WorkflowOverview,
}

impl TenantQueries {
    /// The busiest workflow comes first.
    pub fn list_workflows<'a>(
        &'a self,
        window: &'a OverviewWindow,
    ) -> QueryFuture<'a, Vec<NamedMetrics>> {
        Box::pin(async move { select_workflows(&self.open_window(window).await?, window).await })
    }

    pub fn workflow_overview<'a>(
        &'a self,
        window: &'a OverviewWindow,
    ) -> QueryFuture<'a, WorkflowOverview> {
        Box::pin(async move { select_overview(&self.open_window(window).await?, window).await })
    }

    /// Both from one snapshot. If the period has only one workflow, the overview is of that one.
    pub fn page_of_overview(&self, mut window: OverviewWindow) -> QueryFuture<'_, OverviewPage> {
        Box::pin(async move {
            let session = self.open_window(&window).await?;
            let chosen_workflow = window.workflow.take();
            let workflows = select_workflows(&session, &window).await?;
            window.workflow = match (chosen_workflow, workflows.as_slice()) {
                (None, [only_workflow]) => only_workflow.name.as_deref().map(String::from),
                (chosen, _) => chosen,
            };
            let details = select_overview(&session, &window).await?;
            Ok(OverviewPage { workflows, details })
        })
    }

    async fn open_window(&self, window: &OverviewWindow) -> Result<Session, QueryError> {
        let window = window.rounded_to_hours();
        let hours = window.since.unwrap_or(ALL_TIME.start)..window.until.unwrap_or(ALL_TIME.end);
        Session::with_aggregates(self, hours).await
    }
}

async fn select_workflows(
    session: &Session,
    window: &OverviewWindow,
) -> Result<Vec<NamedMetrics>, QueryError> {
    Aggregates::new(session, &window.rounded_to_hours())
        .by_workflow()
        .await
}

async fn select_overview(
    session: &Session,
    window: &OverviewWindow,
) -> Result<WorkflowOverview, QueryError> {
    let window = window.rounded_to_hours();
    let aggregates = Aggregates::new(session, &window);
    let runs_in_window = run_filter::to_conditions(&window.to_run_filter(), session);

    let mut total = aggregates.total().await?;
    let hot: HotCounts = runs_in_window.fetch_one(session, HOT_COUNTS_SQL).await?;
    count_as_awaiting(&mut total, hot.unresumed);
    let period_hours = aggregates.choose_period_hours().await?;
    let routes = routes::summarise(session, &window).await?;
    Ok(WorkflowOverview {
        total,
        recorded_successes: hot.successes,
        labels: notes::labels(session, &runs_in_window).await?,
        scores: notes::scores(session, &runs_in_window).await?,
        period_hours,
        periods: aggregates.by_period(period_hours).await?,
        actions: aggregates.by_action().await?,
        common_routes: routes.common,
        novel_routes: routes.novel,
        all_routes: routes.distinct_count,
        closed: constraints::summarise(session, &runs_in_window).await?,
        verdicts: aggregates.verdicts().await?,
        window,
    })
}

/// The aggregates count an interrupted run as `partial`, even while nothing has resumed it.
fn count_as_awaiting(total: &mut RunMetrics, unresumed_runs: i64) {
    total.awaiting_approval += unresumed_runs;
    total.partial = (total.partial - unresumed_runs).max(0);
}
