//! Reads a store with DataFusion. A query is planned against one snapshot of one tenant, and has no way to name
//! anything else: no other tenant, and no file.

mod apart;
#[cfg(feature = "ballista")]
pub mod ballista;
mod conversations;
mod draft;
mod files;
mod list;
mod not_in;
pub mod overview;
mod patience;
mod percentile;
mod sealed;
mod sheet;
mod statement;
mod stoppable;
mod streamed;
mod tables;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use futures::future::BoxFuture;
use untaken_model::{Run, RunPrefix, Tenant, public_tables};
use untaken_reports::{Filter, Listed};
use untaken_store::Store;

pub use self::apart::STACK_BYTES;
pub use self::list::{NO_ROUTE, is_searchable};
pub use self::patience::Patience;
pub use self::sheet::{add_to_sheet, new_sheet};
pub use self::tables::WITH_ARRIVAL;
use self::tables::{Audience, Session};

pub type Rows = SendableRecordBatchStream;

/// Boxed, so that DataFusion's futures are compiled here and not again in each crate that awaits them.
pub type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] Arc<untaken_store::Error>),
    /// The query itself is at fault.
    #[error("{0}")]
    Sql(String),
    #[error("the query failed: {0}")]
    Engine(String),
}

impl Error {
    /// A task has panicked.
    fn internal() -> Self {
        Self::Engine("internal error".into())
    }
}

impl From<untaken_store::Error> for Error {
    fn from(error: untaken_store::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => match cause.downcast_ref::<Self>() {
                Some(Self::Store(error)) => Self::Store(error.clone()),
                Some(Self::Sql(message)) => Self::Sql(message.clone()),
                _ => Self::Engine(cause.to_string()),
            },
            root @ (DataFusionError::ParquetError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_)) => Self::Engine(root.message().into()),
            DataFusionError::ResourcesExhausted(_) => Self::Sql(format!(
                "the query needs more than {} MiB of memory",
                tables::MEMORY_MIB
            )),
            DataFusionError::SQL(error, _) => Self::Sql(error.to_string()),
            DataFusionError::Plan(message) if message.starts_with("table '") => {
                let names: Vec<_> = public_tables().map(|table| table.name).collect();
                Self::Sql(format!(
                    "{}. The tables are {}",
                    message.replace("untaken.public.", ""),
                    names.join(", ")
                ))
            }
            root => Self::Sql(root.message().into()),
        }
    }
}

/// Runs work that blocks, such as the store's, off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> untaken_store::Result<T> + Send + 'static,
) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::internal())??)
}

/// The rows of one of our own statements.
fn parsed<R: serde::de::DeserializeOwned>(batches: &[RecordBatch]) -> Result<Vec<R>, Error> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    batches
        .iter()
        .try_for_each(|batch| writer.write(batch))
        .and_then(|()| writer.finish())
        .map_err(DataFusionError::from)?;
    serde_json::from_slice(&writer.into_inner()).map_err(|error| Error::Engine(error.to_string()))
}

/// Someone who reads one tenant.
#[derive(Clone)]
pub struct Reader {
    pub store: Arc<Store>,
    pub tenant: Tenant,
    /// Whether approvers and principals are given by name.
    pub sees_names: bool,
}

impl Reader {
    /// Runs one read-only statement.
    pub fn sql<'a>(&'a self, statement: &'a str, patience: Patience) -> Answer<'a, Rows> {
        Box::pin(async move {
            let session = Session::open(self, Audience::User).await?;
            let (context, statement) = (session.context.clone(), statement.to_owned());
            let interest = Arc::new(stoppable::Interest);
            let watched = Arc::downgrade(&interest);
            let clock = patience::Clock::start(patience, self.store.limits().query_seconds);
            #[cfg(feature = "ballista")]
            let scheduler = self.store.fleet().and_then(|fleet| fleet.ballista.clone());
            let sees_names = self.sees_names && !session.snapshot.lacks_key;
            let start = async move {
                let frame = statement::plan(&context, &statement).await?;
                if !sees_names {
                    sealed::refuse_tests_of_names(frame.logical_plan())?;
                }
                #[cfg(feature = "ballista")]
                if let Some(scheduler) = scheduler
                    && let Some(rows) = ballista::distribute(&scheduler, &frame).await
                {
                    return Ok(rows);
                }
                statement::start(frame, watched).await
            };
            let rows = clock.limit(apart::run(start)).await??;
            // The snapshot keeps its files on disk, so it must live as long as the stream.
            let (schema, rows) = (
                rows.schema(),
                clock
                    .limit_rows(rows)
                    .inspect(move |_| _ = (&session.snapshot, &interest)),
            );
            Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)) as Rows)
        })
    }

    /// The runs that pass the filter, newest first. A search by value also finds those that only the cold tier has.
    pub fn runs<'a>(&'a self, filter: &'a Filter) -> Answer<'a, Vec<Listed>> {
        Box::pin(async move {
            let (reader, wanted) = (self.clone(), filter.clone());
            let cold = blocking(move || list::cold(&reader, &wanted)).await?;
            let session = Session::open(self, Audience::Engine).await?;
            if cold.is_empty() {
                return list::runs(&session, filter).await;
            }
            let (offset, limit) = (filter.offset.unwrap_or(0), filter.limit.unwrap_or(u32::MAX));
            let from_the_start = Filter {
                offset: None,
                limit: Some(offset.saturating_add(limit)),
                ..filter.clone()
            };
            let mut listed = list::runs(&session, &from_the_start).await?;
            listed.extend(cold);
            listed.sort_by_key(|it| std::cmp::Reverse(it.overview.started_at));
            Ok(listed
                .into_iter()
                .skip(offset as usize)
                .take(limit as usize)
                .collect())
        })
    }

    /// One run, linked to the run that it resumes or that resumed it.
    pub fn run(&self, prefix: RunPrefix) -> Answer<'_, Run> {
        Box::pin(async move {
            let reader = self.clone();
            let (mut run, may_be_linked) = blocking(move || {
                let Self { store, tenant, .. } = &reader;
                let run = reader.shown(store.run(tenant, store.find(tenant, &prefix)?)?)?;
                let may_be_linked = run
                    .overview
                    .thread()
                    .map(|thread| store.may_have_interrupt(tenant, thread))
                    .transpose()?;
                Ok((run, may_be_linked == Some(true)))
            })
            .await?;
            if may_be_linked
                && let Some(Listed { overview, .. }) =
                    list::one(&Session::open(self, Audience::Engine).await?, run.run_id).await?
            {
                (run.overview.resumes_run_id, run.overview.resumed_by_run_id) =
                    (overview.resumes_run_id, overview.resumed_by_run_id);
                run.overview.status = overview.status;
            }
            Ok(run)
        })
    }

    /// With its names, if this reader sees them.
    pub fn shown(&self, mut run: Run) -> untaken_store::Result<Run> {
        self.sees_names
            .then(|| self.store.reveal(&self.tenant, &mut run))
            .transpose()
            .map(|_| run)
    }
}
