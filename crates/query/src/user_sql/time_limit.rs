//! The limit on how long a statement may take.

use std::num::NonZeroU16;
use std::time::Duration;

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use crate::{QueryError, RowStream};

/// What the time limit applies to.
#[derive(Clone, Copy)]
pub enum TimeLimitScope {
    WholeQuery,
    /// A stream may go on for as long as it gives rows, however slowly they are read.
    EachBatch,
}

#[derive(Clone, Copy)]
pub(super) struct TimeLimit {
    scope: TimeLimitScope,
    started_at: Instant,
    seconds: NonZeroU16,
}

impl TimeLimit {
    pub(super) fn start(scope: TimeLimitScope, seconds: NonZeroU16) -> Self {
        Self {
            scope,
            started_at: Instant::now(),
            seconds,
        }
    }

    pub(super) async fn apply<T>(self, work: impl Future<Output = T>) -> Result<T, QueryError> {
        let deadline = self.next_deadline();
        // `timeout_at` polls the work first, so work that is always ready would never time out.
        if Instant::now() >= deadline {
            return Err(self.exceeded());
        }
        timeout_at(deadline, work)
            .await
            .map_err(|_| self.exceeded())
    }

    /// The stream ends after its first error.
    pub(super) fn apply_to_rows(self, rows: RowStream) -> RowStream {
        let schema = rows.schema();
        let limited = futures::stream::try_unfold(rows, move |mut rows| async move {
            match self.apply(rows.next()).await {
                Ok(Some(batch)) => Ok(Some((batch?, rows))),
                Ok(None) => Ok(None),
                Err(exceeded) => Err(exceeded.into_datafusion()),
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, limited))
    }

    fn next_deadline(self) -> Instant {
        let counted_from = match self.scope {
            TimeLimitScope::WholeQuery => self.started_at,
            TimeLimitScope::EachBatch => Instant::now(),
        };
        counted_from + Duration::from_secs(self.seconds.get().into())
    }

    fn exceeded(self) -> QueryError {
        QueryError::Sql(format!(
            "the query was stopped at the limit of {} s; narrow it, or raise `query_seconds` under [limits]. \
             Storage that does not answer has the same effect",
            self.seconds
        ))
    }
}
