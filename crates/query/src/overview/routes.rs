//! The routes that a workflow's runs took.

use untaken_reports::RunFilter;
use untaken_reports::overview::{OverviewWindow, RouteStats};

use crate::session::Session;
use crate::{NO_ROUTE, QueryError, run_filter};

const MAX_LISTED_ROUTES: usize = 8;

pub(super) struct RouteSummary {
    /// The most frequent routes, of those that more than one run took.
    pub(super) common: Vec<RouteStats>,
    /// Routes that were first seen in the window, and are rarer than the common ones.
    pub(super) novel: Vec<RouteStats>,
    pub(super) distinct_count: i64,
}

pub(super) async fn summarise(
    session: &Session,
    window: &OverviewWindow,
) -> Result<RouteSummary, QueryError> {
    // Runs from before the window are read too, since a route that one of them took is not novel.
    let session = &session.widened().await?;
    let filter = RunFilter {
        since: None,
        ..window.to_run_filter()
    };
    let runs = run_filter::to_conditions(&filter, session);
    let in_window = in_window_sql(window);

    let is_used = format!("bool_or({in_window})");
    let statement = route_stats_sql(&in_window, &is_used, "estimated_runs");
    let mut common: Vec<RouteStats> = runs.fetch_all(session, &statement).await?;
    let repeated_count = common
        .iter()
        .take_while(|route| route.estimated_runs > 1.0)
        .count();
    common.truncate(repeated_count);

    let least_common = common.last().map_or(2.0, |route| route.estimated_runs);
    let is_novel = format!("sum(coalesce(weight, 1)) < {least_common:?} AND bool_and({in_window})");
    let statement = route_stats_sql(&in_window, &is_novel, "first_seen");
    let novel = runs.fetch_all(session, &statement).await?;

    let statement = format!(
        "SELECT count(DISTINCT coalesce(route, '')) AS count FROM runs WHERE $where AND {in_window}"
    );
    let distinct: CountRow = runs.fetch_one(session, &statement).await?;
    Ok(RouteSummary {
        common,
        novel,
        distinct_count: distinct.count,
    })
}

fn in_window_sql(window: &OverviewWindow) -> String {
    // SQL reads `i64::MIN` as the negation of a number that is too large for a BIGINT.
    let earliest = i64::MIN + 1;
    let since = window.since.map_or(earliest, |since| since.0.max(earliest));
    format!("CAST(coalesce(started_at, arrived_at) AS BIGINT) >= {since}")
}

fn route_stats_sql(in_window: &str, having: &str, order_column: &str) -> String {
    format!(
        "SELECT coalesce(route, '{NO_ROUTE}') AS route,
                count(*) FILTER (WHERE {in_window}) AS runs,
                sum(coalesce(weight, 1)) FILTER (WHERE {in_window}) AS estimated_runs,
                count(*) FILTER (WHERE {in_window} AND status = 'failed') AS failed,
                min(coalesce(started_at, arrived_at)) AS first_seen
         FROM runs
         WHERE $where
         GROUP BY runs.route
         HAVING {having}
         ORDER BY {order_column} DESC, 1
         LIMIT {MAX_LISTED_ROUTES}"
    )
}

#[derive(Default, serde::Deserialize)]
struct CountRow {
    count: i64,
}
