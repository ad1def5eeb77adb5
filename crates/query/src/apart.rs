//! Threads for users' statements alone. One step of a statement can take any time, and must not hold up ingest, the
//! clock that stops it, or the end of the process.

use std::io;
use std::sync::LazyLock;

use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::StreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::{Error, Rows};

/// For any thread that runs DataFusion, which recurses over a statement's syntax tree.
pub const STACK_BYTES: usize = 16 << 20;
/// A statement takes a thread for each core. With this many, a few that do not yield leave room for the next.
const THREADS_A_CORE: usize = 4;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let threads = THREADS_A_CORE * std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
});

/// Dropping this future, or its rows, ends the work where it next yields.
pub(crate) async fn run(
    start: impl Future<Output = Result<Rows, Error>> + Send + 'static,
) -> Result<Rows, Error> {
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| Error::Engine(error.to_string()))?
        .handle();
    let mut starting = JoinSet::new();
    starting.spawn_on(start, runtime);
    let mut rows = starting
        .join_next()
        .await
        .and_then(Result::ok)
        .ok_or_else(Error::internal)??;

    let mut passed = RecordBatchReceiverStreamBuilder::new(rows.schema(), 1);
    let batches = passed.tx();
    let pass = async move {
        while let Some(batch) = rows.next().await {
            _ = batches.send(Ok(batch?)).await;
        }
        Ok(())
    };
    passed.spawn_on(pass, runtime);
    Ok(passed.build())
}
