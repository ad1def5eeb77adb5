//! The parts of an overview that come from the table `aggregates`.

use serde::Deserialize;
use untaken_model::{NANOS_PER_HOUR, Time};
use untaken_reports::overview::{
    NamedMetrics, OverviewWindow, PeriodMetrics, RunMetrics, VerdictCount,
};

use crate::QueryError;
use crate::conditions::Conditions;
use crate::session::Session;

/// The lengths that one period of the chart can have.
const PERIOD_HOURS: [i64; 6] = [1, 3, 6, 24, 7 * 24, 30 * 24];
const MAX_PERIODS: i64 = 60;

/// The fields of [`RunMetrics`].
const METRIC_COLUMNS: &str = "
    sum(runs) AS runs,
    sum(runs) FILTER (WHERE status = 'success') AS succeeded,
    sum(runs) FILTER (WHERE status = 'failed') AS failed,
    sum(runs) FILTER (WHERE status = 'partial') AS partial,
    sum(runs) FILTER (WHERE status = 'awaiting_approval') AS awaiting_approval,
    sum(calls) AS calls,
    sum(calls) FILTER (WHERE status = 'failed') AS failed_calls,
    sum(verdicts) FILTER (WHERE policy_outcome = 'deny') AS denials,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    sum(cost) AS cost,
    sum(costed_runs) AS costed_runs,
    sum(estimated_cost_runs) AS estimated_cost_runs,
    percentile_ms(decision_histogram, 0.5) AS decision_p50_ms,
    percentile_ms(decision_histogram, 0.95) AS decision_p95_ms,
    percentile_ms(upstream_histogram, 0.5) AS upstream_p50_ms,
    percentile_ms(upstream_histogram, 0.95) AS upstream_p95_ms";

/// One sender with a wrong clock must not stretch the chart over decades.
const IS_CHARTED: &str = "hour BETWEEN now() - INTERVAL '4 years' AND now() + INTERVAL '1 day'";

#[derive(Default, Deserialize)]
struct HourRange {
    first: Option<Time>,
    last: Option<Time>,
}

/// The aggregates within one window.
pub(super) struct Aggregates<'a> {
    session: &'a Session,
    in_window: Conditions,
}

impl<'a> Aggregates<'a> {
    pub(super) fn new(session: &'a Session, window: &OverviewWindow) -> Self {
        let mut in_window = Conditions::default();
        in_window.add_text("workflow = ?", window.workflow.as_deref());
        in_window.add_time("hour >= ?", window.since);
        in_window.add_time("hour < ?", window.until);
        Self { session, in_window }
    }

    pub(super) async fn total(&self) -> Result<RunMetrics, QueryError> {
        let statement = format!("SELECT {METRIC_COLUMNS} FROM aggregates WHERE $where");
        self.in_window.fetch_one(self.session, &statement).await
    }

    pub(super) async fn by_workflow(&self) -> Result<Vec<NamedMetrics>, QueryError> {
        let statement = format!(
            "SELECT workflow AS name, {METRIC_COLUMNS}
             FROM aggregates
             WHERE $where
             GROUP BY workflow
             ORDER BY 2 DESC, 1"
        );
        self.in_window.fetch_all(self.session, &statement).await
    }

    /// The shortest period with which the chart has at most [`MAX_PERIODS`].
    pub(super) async fn choose_period_hours(&self) -> Result<i64, QueryError> {
        let statement = format!(
            "SELECT min(hour) AS first, max(hour) AS last
             FROM aggregates
             WHERE $where AND {IS_CHARTED}"
        );
        let range: HourRange = self.in_window.fetch_one(self.session, &statement).await?;
        let charted_hours = match (range.first, range.last) {
            (Some(first), Some(last)) => last.0 / NANOS_PER_HOUR - first.0 / NANOS_PER_HOUR,
            _ => 0,
        };
        let shortest = PERIOD_HOURS
            .into_iter()
            .find(|period_hours| charted_hours / period_hours < MAX_PERIODS);
        Ok(shortest.unwrap_or(1))
    }

    pub(super) async fn by_period(
        &self,
        period_hours: i64,
    ) -> Result<Vec<PeriodMetrics>, QueryError> {
        let statement = format!(
            "SELECT date_bin(INTERVAL '{period_hours} hours', hour) AS start, {METRIC_COLUMNS}
             FROM aggregates
             WHERE $where AND {IS_CHARTED}
             GROUP BY 1
             ORDER BY 1"
        );
        self.in_window.fetch_all(self.session, &statement).await
    }

    pub(super) async fn by_action(&self) -> Result<Vec<NamedMetrics>, QueryError> {
        let statement = format!(
            "SELECT action AS name, {METRIC_COLUMNS}
             FROM aggregates
             WHERE $where AND calls > 0
             GROUP BY 1
             ORDER BY calls DESC, 1
             LIMIT 50"
        );
        self.in_window.fetch_all(self.session, &statement).await
    }

    pub(super) async fn verdicts(&self) -> Result<Vec<VerdictCount>, QueryError> {
        let statement = "
            SELECT action, policy_outcome, sum(verdicts) AS times
            FROM aggregates
            WHERE $where AND verdicts > 0
            GROUP BY 1, 2
            ORDER BY 3 DESC, 1
            LIMIT 50";
        self.in_window.fetch_all(self.session, statement).await
    }
}
