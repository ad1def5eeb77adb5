//! Where a command's operations run: in this process, or on the server that holds the store.

use std::io;
use std::pin::pin;

use futures::StreamExt;
use tokio::runtime::Runtime;
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunId};
use untaken_query::TimeLimitScope;
use untaken_reports::search::{FoundRun, SearchProgress};
use untaken_service::{
    GetRun, GetRuns, ImportReport, JsonOperation, RowStream, SearchEvent, SearchText, Service,
    SqlStream,
};
use untaken_store::{Options, ScanMonitor, SettleScope};
use untaken_wording::pluralize;

use crate::error::{CliError, Result};
use crate::progress::{ProgressDisplay, REFRESH_INTERVAL};
use crate::remote::Remote;
use crate::rows::Rows;

/// A runtime whose threads have enough stack for queries.
pub(crate) fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(untaken_query::STACK_BYTES)
        .build()
        .map_err(CliError::undetermined)
}

pub(crate) enum Backend {
    Local(Service, Runtime),
    /// The options are this command's own. The server may run under others.
    Remote(Remote, Box<Options>),
}

impl Backend {
    pub(crate) fn limits(&self) -> Limits {
        match self {
            Self::Local(service, _) => service.limits(),
            Self::Remote(_, options) => options.limits,
        }
    }

    /// The server's URL, if there is a server.
    pub(crate) fn url(&self) -> Option<&str> {
        match self {
            Self::Local(..) => None,
            Self::Remote(remote, _) => Some(remote.url()),
        }
    }

    pub(crate) fn execute<O: JsonOperation>(&self, operation: O) -> Result<O::Response> {
        match self {
            Self::Local(service, runtime) => {
                runtime.block_on(execute_with_progress(service, operation))
            }
            Self::Remote(remote, _) => remote.execute(&operation),
        }
    }

    /// Reads any number of runs, in this order.
    pub(crate) fn read_runs(&self, run_ids: &[RunId]) -> Result<Vec<Run>> {
        // For one run, the ledger says whose names were read.
        if let &[run_id] = run_ids {
            return Ok(vec![self.execute(GetRun { id: run_id.into() })?]);
        }
        let mut runs = Vec::with_capacity(run_ids.len());
        for chunk in run_ids.chunks(GetRuns::MAX_RUNS) {
            runs.extend(self.execute(GetRuns { runs: chunk.into() })?);
        }
        Ok(runs)
    }

    /// Starts a query. The time limit is for each batch, so a long result can be read to its end.
    pub(crate) fn sql(&self, statement: &str) -> Result<Rows<'_>> {
        match self {
            Self::Local(service, runtime) => {
                let operation = SqlStream {
                    sql: statement.into(),
                    time_limit: TimeLimitScope::EachBatch,
                };
                let stream = runtime.block_on(service.execute(operation))?;
                Ok(to_blocking_rows(stream, runtime))
            }
            Self::Remote(remote, _) => remote.sql(statement),
        }
    }

    /// Calls `visit` with each run as it is found, and returns how far the search went. An error of
    /// `visit` stops the search.
    pub(crate) fn search(
        &self,
        search: SearchText,
        mut visit: impl FnMut(&FoundRun) -> io::Result<()>,
    ) -> Result<io::Result<SearchProgress>> {
        let mut display = ProgressDisplay::new();
        for event in self.search_events(search)? {
            match event? {
                SearchEvent::Found(found) => {
                    display.clear();
                    if let Err(error) = visit(&found) {
                        return Ok(Err(error));
                    }
                }
                SearchEvent::Progress(progress) => {
                    display.show_text(format!("Searched {}", pluralize(progress.searched, "run")));
                }
                SearchEvent::End(progress) => return Ok(Ok(progress)),
                SearchEvent::Failed(failure) => return Err(failure.into()),
            }
        }
        Err(CliError::undetermined("the search was cut short"))
    }

    fn search_events(
        &self,
        search: SearchText,
    ) -> Result<Box<dyn Iterator<Item = Result<SearchEvent>> + '_>> {
        match self {
            Self::Local(service, runtime) => {
                let mut events = runtime.block_on(service.execute(search))?;
                let next_event = move || runtime.block_on(events.next()).map(Ok);
                Ok(Box::new(std::iter::from_fn(next_event)))
            }
            Self::Remote(remote, _) => Ok(Box::new(remote.search(&search)?)),
        }
    }

    /// Returns once the batch is durable.
    pub(crate) fn import(&self, batch: Batch) -> Result<ImportReport> {
        match self {
            Self::Local(service, _) => {
                // A damaged file must not keep new runs out. The settle at the end reports it.
                _ = service.settle(SettleScope::Ready);
                Ok(service.import_batch(batch)?)
            }
            Self::Remote(remote, options) => remote.import(&batch.into_wire(), &options.rules),
        }
    }

    /// Settles every run of a local store. A server does so by itself.
    pub(crate) fn settle(&self) -> Result {
        if let Self::Local(service, _) = self {
            service.settle(SettleScope::All)?;
        }
        Ok(())
    }

    /// Does the work on findings that settling a local store has left.
    pub(crate) fn update_findings(&self) -> Result {
        if let Self::Local(service, _) = self {
            service.update_findings(&|| false)?;
        }
        Ok(())
    }

    /// Checks the runs of a local store against the watched rules that settling has left.
    pub(crate) fn finish_watched_checks(&self) -> Result {
        if let Self::Local(service, _) = self {
            service.finish_watched_checks()?;
        }
        Ok(())
    }

    /// Applies new effects and prices to the runs of a local store. A server does so by itself.
    pub(crate) fn revise(&self) -> Result {
        if let Self::Local(service, _) = self {
            service.revise()?;
        }
        Ok(())
    }
}

async fn execute_with_progress<O: JsonOperation>(
    service: &Service,
    operation: O,
) -> Result<O::Response> {
    let monitor = ScanMonitor::default();
    let service = service.with_monitor(monitor.clone());
    let mut execution = pin!(service.execute(operation));
    let mut display = ProgressDisplay::new();
    loop {
        match tokio::time::timeout(REFRESH_INTERVAL, &mut execution).await {
            Ok(response) => return Ok(response?),
            Err(_elapsed) => display.show_share(monitor.progress()),
        }
    }
}

fn to_blocking_rows(stream: RowStream, runtime: &Runtime) -> Rows<'_> {
    let RowStream {
        schema,
        mut batches,
    } = stream;
    let next_batch = move || {
        let batch = runtime.block_on(batches.next())?;
        Some(batch.map_err(CliError::from))
    };
    Rows {
        schema,
        batches: Box::new(std::iter::from_fn(next_batch)),
    }
}
