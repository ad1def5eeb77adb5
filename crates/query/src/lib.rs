//! Reads a store with DataFusion. A query is planned against one snapshot of one tenant, and has no way to name
//! anything else: no other tenant, and no file.

mod files;
mod list;
mod statement;
mod tables;

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use futures::future::BoxFuture;
use untaken_model::{Run, RunPrefix, Tenant};
use untaken_store::Store;

pub use self::list::{Filter, Listed};
pub use self::tables::public_tables;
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
                _ => Self::Engine(cause.to_string()),
            },
            root @ (DataFusionError::ParquetError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_)) => Self::Engine(root.message().into()),
            DataFusionError::ResourcesExhausted(_) => {
                Self::Sql(format!("the query needs more than {} MiB of memory", tables::MEMORY_MIB))
            }
            DataFusionError::SQL(error, _) => Self::Sql(error.to_string()),
            DataFusionError::Plan(message) if message.starts_with("table '") => {
                let names: Vec<_> = public_tables().map(|table| table.name).collect();
                Self::Sql(format!("{}. The tables are {}", message.replace("untaken.public.", ""), names.join(", ")))
            }
            root => Self::Sql(root.message().into()),
        }
    }
}

/// Runs work that blocks, such as the store's, off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> untaken_store::Result<T> + Send + 'static,
) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|_| Error::Engine("internal error".into()))??)
}

/// Runs one read-only statement.
pub fn sql<'a>(store: &'a Arc<Store>, tenant: &'a Tenant, statement: &'a str) -> Answer<'a, Rows> {
    Box::pin(async move {
        let session = Session::open(store, tenant, Audience::User).await?;
        let (context, statement, runtime) =
            (session.context.clone(), statement.to_owned(), tokio::runtime::Handle::current());
        // Planning never yields, and would hold up the requests that share its thread.
        let start = async move { Ok::<_, Error>(statement::plan(&context, &statement).await?.execute_stream().await?) };
        let rows = blocking(move || Ok(runtime.block_on(start))).await??;
        // The snapshot keeps its files on disk, so it must live as long as the stream.
        Ok(Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.inspect(move |_| _ = &session.snapshot))) as Rows)
    })
}

/// The runs that pass the filter, newest first.
pub fn runs<'a>(store: &'a Arc<Store>, tenant: &'a Tenant, filter: &'a Filter) -> Answer<'a, Vec<Listed>> {
    Box::pin(async move { list::runs(&Session::open(store, tenant, Audience::Engine).await?, filter).await })
}

/// One run, linked to the run that it resumes or that resumed it.
pub fn run<'a>(store: &'a Arc<Store>, tenant: &'a Tenant, prefix: RunPrefix) -> Answer<'a, Run> {
    Box::pin(async move {
        let (reader, owner) = (store.clone(), tenant.clone());
        let (mut run, may_be_linked) = blocking(move || {
            let run = reader.run(&owner, reader.find(&owner, &prefix)?)?;
            let may_be_linked =
                run.overview.thread().map(|thread| reader.may_have_interrupt(&owner, thread)).transpose()?;
            Ok((run, may_be_linked == Some(true)))
        })
        .await?;
        if may_be_linked
            && let Some(Listed { overview, .. }) =
                list::one(&Session::open(store, tenant, Audience::Engine).await?, run.run_id).await?
        {
            (run.overview.resumes_run_id, run.overview.resumed_by_run_id) =
                (overview.resumes_run_id, overview.resumed_by_run_id);
            run.overview.status = overview.status;
        }
        Ok(run)
    })
}
