//! The threads that run users' statements and nothing else.
//!
//! One step of a statement can take any amount of time. It must not hold up ingest, the timer that
//! stops the statement, or the end of the process.

use std::io;
use std::sync::LazyLock;

use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::StreamExt;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;

use crate::{QueryError, RowStream, STACK_BYTES};

/// A statement takes one thread for each core. With this many, a few statements that do not yield
/// still leave threads for the next.
const THREADS_PER_CORE: usize = 4;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads(THREADS_PER_CORE * cores)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
});

/// Runs `start` on these threads, and then polls its rows there. Dropping the future, or the rows
/// that it returns, ends the work where it next yields.
pub(super) async fn run_isolated(
    start: impl Future<Output = Result<RowStream, QueryError>> + Send + 'static,
) -> Result<RowStream, QueryError> {
    let rows = await_isolated(start).await??;
    Ok(poll_on(handle()?, rows))
}

/// Runs `work` on these threads. Dropping the future ends the work where it next yields.
pub(super) async fn await_isolated<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, QueryError> {
    // Unlike a `JoinHandle`, a `JoinSet` aborts its task when it is dropped.
    let mut task = JoinSet::new();
    task.spawn_on(work, handle()?);
    match task.join_next().await {
        Some(Ok(output)) => Ok(output),
        _ => Err(QueryError::task_panicked()),
    }
}

fn handle() -> Result<&'static Handle, QueryError> {
    Ok(RUNTIME.as_ref().map_err(QueryError::engine)?.handle())
}

fn poll_on(runtime: &Handle, mut rows: RowStream) -> RowStream {
    let mut forwarded = RecordBatchReceiverStreamBuilder::new(rows.schema(), 1);
    let sender = forwarded.tx();
    let forward = async move {
        while let Some(batch) = rows.next().await {
            // A send fails only if the receiver was dropped, which also aborts this task.
            _ = sender.send(Ok(batch?)).await;
        }
        Ok(())
    };
    forwarded.spawn_on(forward, runtime);
    forwarded.build()
}
