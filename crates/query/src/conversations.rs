//! Runs, grouped by their session.

use untaken_reports::Conversation;

use crate::tables::{Audience, Session};
use crate::{Answer, Filter, Reader, list, parsed};

impl Reader {
    /// Those of which any run passes the filter, the latest first.
    pub fn conversations<'a>(&'a self, filter: &'a Filter) -> Answer<'a, Vec<Conversation>> {
        Box::pin(async move {
            let session = Session::open(self, Audience::Engine).await?;
            let statement = format!(
                "SELECT session, first_value(workflow ORDER BY started_at) AS workflow, count(*) AS turns,
                        sum(actions) AS actions, sum(failed_actions) AS failed_actions, count(commitment_span_id) AS commitments,
                        max(coalesce(started_at, arrived_at)) AS last_at
                 FROM runs WHERE is_agent AND session IN (SELECT session FROM runs WHERE $where)
                 GROUP BY session ORDER BY last_at DESC, session LIMIT {} OFFSET {}",
                filter.limit.unwrap_or(u32::MAX),
                filter.offset.unwrap_or(0)
            );
            parsed(
                &list::conditions(&session, filter)
                    .collect(&session, &statement)
                    .await?,
            )
        })
    }
}
