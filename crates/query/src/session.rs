//! A DataFusion session over one snapshot of one tenant.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use untaken_model::{Tenant, Time};
use untaken_reports::RunFilter;
use untaken_store::{ALL_TIME, RunsNeeded, Snapshot, Store};

use crate::tables::{self, LoadedRows, StatementAuthor, TenantTables, memory};
use crate::{QueryError, TenantQueries, run_blocking};

const MAX_LOADED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) context: SessionContext,
    /// Its files stay on disk for as long as it lives.
    pub(crate) snapshot: Arc<Snapshot>,
    queries: TenantQueries,
}

impl Session {
    /// For a statement that a user wrote.
    pub(crate) async fn for_user(
        queries: &TenantQueries,
        needed: RunsNeeded,
    ) -> Result<Self, QueryError> {
        Self::open(queries, StatementAuthor::User, needed).await
    }

    /// For our own statements.
    pub(crate) async fn internal(queries: &TenantQueries) -> Result<Self, QueryError> {
        Self::open(queries, StatementAuthor::Untaken, RunsNeeded::ALL).await
    }

    /// For our own statements that read only the runs which pass the filter.
    pub(crate) async fn for_filter(
        queries: &TenantQueries,
        filter: &RunFilter,
    ) -> Result<Self, QueryError> {
        let period = filter.since.unwrap_or(ALL_TIME.start)..filter.until.unwrap_or(ALL_TIME.end);
        Self::open(
            queries,
            StatementAuthor::Untaken,
            RunsNeeded::linked(period),
        )
        .await
    }

    /// A session that has the runs of all time. It is this one, if this one has them.
    pub(crate) async fn widened(&self) -> Result<Self, QueryError> {
        if self.snapshot.is_of_all_time {
            return Ok(self.clone());
        }
        Self::internal(&self.queries).await
    }

    /// For our own statements, which read the runs and the aggregates of these hours and of no others.
    pub(crate) async fn with_aggregates(
        queries: &TenantQueries,
        hours: Range<Time>,
    ) -> Result<Self, QueryError> {
        let TenantQueries { store, tenant, .. } = queries.clone();
        let load = move || load_with_aggregates(&store, &tenant, &hours);
        let (snapshot, aggregates) = run_blocking(load).await?;
        Self::new(queries, StatementAuthor::Untaken, snapshot, aggregates)
    }

    async fn open(
        queries: &TenantQueries,
        author: StatementAuthor,
        needed: RunsNeeded,
    ) -> Result<Self, QueryError> {
        let TenantQueries { store, tenant, .. } = queries.clone();
        let snapshot = run_blocking(move || store.engine.snapshot_of(&tenant, &needed)).await?;
        Self::new(queries, author, snapshot, None)
    }

    fn new(
        queries: &TenantQueries,
        author: StatementAuthor,
        snapshot: Snapshot,
        aggregates: Option<LoadedRows>,
    ) -> Result<Self, QueryError> {
        memory::count_open_runs(&queries.store);
        let snapshot = Arc::new(snapshot);
        let context = tables::new_context(Arc::new(TenantTables {
            queries: queries.clone(),
            snapshot: snapshot.clone(),
            author,
            aggregates,
        }))?;
        if let Some(bucket) = snapshot.bucket() {
            tables::parquet::register_bucket(&context.runtime_env(), bucket)?;
        }
        Ok(Self {
            context,
            snapshot,
            queries: queries.clone(),
        })
    }
}

/// Gives no rows if they are too many to keep in memory.
fn load_with_aggregates(
    store: &Store,
    tenant: &Tenant,
    hours: &Range<Time>,
) -> untaken_store::Result<(Snapshot, Option<LoadedRows>)> {
    let mut loaded = LoadedRows {
        batches: Vec::new(),
        reservation: memory::new_reservation("aggregates"),
    };
    let mut fits = true;
    let snapshot = store.snapshot_with_aggregates(tenant, hours, &mut |batch| {
        let bytes = batch.get_array_memory_size();
        fits = loaded.reservation.size() + bytes <= MAX_LOADED_BYTES
            && loaded.reservation.try_grow(bytes).is_ok();
        if !fits {
            return ControlFlow::Break(());
        }
        loaded.batches.push(batch);
        ControlFlow::Continue(())
    })?;
    Ok((snapshot, fits.then_some(loaded)))
}
