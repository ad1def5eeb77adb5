//! Runs, grouped by their session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Text, Time};

use crate::tables::{Audience, Session};
use crate::{Answer, Filter, Reader, list, parsed};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub session: Text,
    /// That of its first turn.
    pub workflow: Option<Text>,
    pub turns: i64,
    pub actions: i64,
    pub failed_actions: i64,
    /// How many of its turns committed.
    pub commitments: i64,
    /// When its last turn began, or else arrived.
    pub last_at: Time,
}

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
