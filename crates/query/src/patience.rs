//! The limit on a statement's time.

use std::num::NonZeroU16;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use futures::{Stream, StreamExt};
use tokio::time::{Instant, timeout_at};

use crate::{Error, Rows};

/// What the limit covers.
#[derive(Clone, Copy)]
pub enum Patience {
    InAll,
    /// A stream may go on for as long as it gives rows, however slowly they are read.
    ForEachBatch,
}

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    patience: Patience,
    began: Instant,
    seconds: NonZeroU16,
}

impl Clock {
    pub(crate) fn start(patience: Patience, seconds: NonZeroU16) -> Self {
        Self {
            patience,
            began: Instant::now(),
            seconds,
        }
    }

    pub(crate) async fn limit<T>(self, work: impl Future<Output = T>) -> Result<T, Error> {
        let from = if let Patience::InAll = self.patience {
            self.began
        } else {
            Instant::now()
        };
        let deadline = from + Duration::from_secs(self.seconds.get().into());
        // Work that is always ready would never be timed out.
        let done = if Instant::now() < deadline {
            timeout_at(deadline, work).await.ok()
        } else {
            None
        };
        done.ok_or_else(|| {
            Error::Sql(format!(
                "the query was stopped at the limit of {} s; narrow it, or raise `query_seconds` under [limits]. \
                 Storage that does not answer has the same effect",
                self.seconds
            ))
        })
    }

    pub(crate) fn limit_rows(
        self,
        rows: Rows,
    ) -> impl Stream<Item = Result<RecordBatch, DataFusionError>> {
        futures::stream::try_unfold(rows, move |mut rows| async move {
            let batch = self
                .limit(rows.next())
                .await
                .map_err(|error| DataFusionError::External(error.into()))?;
            Ok(batch.transpose()?.map(|batch| (batch, rows)))
        })
    }
}
