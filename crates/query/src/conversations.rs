//! Lists conversations: runs, grouped by their session.

use untaken_reports::{Conversation, RunFilter};

use crate::session::Session;
use crate::{QueryError, QueryFuture, TenantQueries, run_filter};

impl TenantQueries {
    /// The conversations in which any run passes the filter, latest first.
    pub fn list_conversations<'a>(
        &'a self,
        filter: &'a RunFilter,
    ) -> QueryFuture<'a, Vec<Conversation>> {
        Box::pin(async move { select_conversations(&Session::internal(self).await?, filter).await })
    }
}

pub(crate) async fn select_conversations(
    session: &Session,
    filter: &RunFilter,
) -> Result<Vec<Conversation>, QueryError> {
    let limit = filter.limit.unwrap_or(u32::MAX);
    let offset = filter.offset.unwrap_or(0);
    let statement = format!(
        "SELECT session,
                first_value(workflow ORDER BY started_at) AS workflow,
                first_value(run_id ORDER BY coalesce(started_at, arrived_at), run_id) AS first_run_id,
                count(*) AS turns,
                sum(actions) AS actions,
                sum(failed_actions) AS failed_actions,
                count(commitment_span_id) AS commitments,
                max(coalesce(started_at, arrived_at)) AS last_at
         FROM runs
         WHERE is_agent AND session IN (SELECT session FROM runs WHERE $where)
         GROUP BY session
         ORDER BY last_at DESC, session
         LIMIT {limit} OFFSET {offset}"
    );

    let conditions = run_filter::to_conditions(filter, session);
    conditions.fetch_all(session, &statement).await
}
