//! Reads a store with DataFusion.
//!
//! A query is planned against one snapshot of one tenant, and has no way to name anything else: no
//! other tenant, and no file. Start at [`TenantQueries`].
//!
//! | Modules | Job |
//! |---|---|
//! | `tables`, `functions`, `session` | What a query can see and call |
//! | `user_sql`, `sheet`, `ballista` | Running a statement that a user wrote |
//! | `conditions`, `run_filter` | Building the statements that we write ourselves |
//! | `runs`, `conversations`, `positions`, `totals`, `overview`, `policy_draft` | The lists and reports that are made with those |

#[cfg(feature = "ballista")]
pub mod ballista;
mod conditions;
mod conversations;
mod error;
mod functions;
mod overview;
mod policy_draft;
mod positions;
mod run_filter;
mod runs;
mod session;
mod session_runs;
mod sheet;
mod tables;
mod totals;
mod user_sql;

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use futures::future::BoxFuture;
use untaken_model::{Run, Tenant};
use untaken_store::Store;

pub use self::error::QueryError;
pub use self::overview::OverviewPage;
pub use self::positions::{PlacedRun, Stretch};
pub use self::run_filter::{NO_ROUTE, is_searchable};
pub use self::sheet::{add_to_sheet, new_sheet};
pub use self::tables::WITH_ARRIVAL_SUFFIX;
pub use self::totals::ListPage;
pub use self::user_sql::TimeLimitScope;

/// The stack size for any thread that runs DataFusion, which recurses over a statement's syntax tree.
pub const STACK_BYTES: usize = 16 << 20;

/// The memory limit for all queries together. Nothing spills to disk, where it would be outside the
/// store's retention.
const MEMORY_LIMIT_MIB: usize = 1024;

pub type RowStream = SendableRecordBatchStream;

/// Boxed, so that DataFusion's futures are compiled here and not again in each crate that awaits them.
pub type QueryFuture<'a, T> = BoxFuture<'a, Result<T, QueryError>>;

/// The queries that one caller can make of one tenant. Each method is in the module of its subject.
#[derive(Clone)]
pub struct TenantQueries {
    pub store: Arc<Store>,
    pub tenant: Tenant,
    /// Whether approvers and principals are given by name. Otherwise they stay sealed.
    pub reveals_names: bool,
}

impl TenantQueries {
    /// Decrypts the run's approvers and principals, if this caller may see them.
    pub fn with_visible_names(&self, mut run: Run) -> untaken_store::Result<Run> {
        if self.reveals_names {
            self.store.keyring.reveal_names(&self.tenant, &mut run)?;
        }
        Ok(run)
    }
}

/// Runs work that blocks, such as the store's, off the async threads.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> untaken_store::Result<T> + Send + 'static,
) -> Result<T, QueryError> {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(QueryError::task_panicked()),
    }
}
