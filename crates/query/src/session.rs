//! A DataFusion session over one snapshot of one tenant.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use untaken_store::Snapshot;

use crate::tables::{self, StatementAuthor, TenantTables};
use crate::{QueryError, TenantQueries, run_blocking};

pub(crate) struct Session {
    pub(crate) context: SessionContext,
    /// Its files stay on disk for as long as it lives.
    pub(crate) snapshot: Arc<Snapshot>,
}

impl Session {
    /// For a statement that a user wrote.
    pub(crate) async fn for_user(queries: &TenantQueries) -> Result<Self, QueryError> {
        Self::open(queries, StatementAuthor::User).await
    }

    /// For our own statements.
    pub(crate) async fn internal(queries: &TenantQueries) -> Result<Self, QueryError> {
        Self::open(queries, StatementAuthor::Untaken).await
    }

    async fn open(queries: &TenantQueries, author: StatementAuthor) -> Result<Self, QueryError> {
        let TenantQueries { store, tenant, .. } = queries.clone();
        let snapshot = Arc::new(run_blocking(move || store.engine.snapshot(&tenant)).await?);

        let context = tables::new_context(Arc::new(TenantTables {
            queries: queries.clone(),
            snapshot: snapshot.clone(),
            author,
        }))?;
        if let Some(bucket) = snapshot.bucket() {
            tables::parquet::register_bucket(&context.runtime_env(), bucket)?;
        }
        Ok(Self { context, snapshot })
    }
}
