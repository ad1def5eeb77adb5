//! A table that the store produces a batch at a time, such as the aggregates or the ledger.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use untaken_model::table::Table;

use crate::{QueryError, RowStream, TenantQueries};

/// How many batches the store may produce ahead of the query.
const BUFFERED_BATCHES: usize = 2;

pub(super) fn provider(
    queries: &TenantQueries,
    table: &'static Table,
) -> Result<Arc<dyn TableProvider>> {
    let schema = untaken_store::schema(table);
    let partition = Arc::new(StorePartition {
        queries: queries.clone(),
        table,
        schema: schema.clone(),
    });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition])?))
}

struct StorePartition {
    queries: TenantQueries,
    table: &'static Table,
    schema: SchemaRef,
}

impl fmt::Debug for StorePartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.table.name)
    }
}

impl PartitionStream for StorePartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> RowStream {
        let TenantQueries { store, tenant, .. } = self.queries.clone();
        let table = self.table;

        let mut stream =
            RecordBatchReceiverStreamBuilder::new(self.schema.clone(), BUFFERED_BATCHES);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            let mut send = |batch| match sender.blocking_send(Ok(batch)) {
                Ok(()) => ControlFlow::Continue(()),
                // The query has been dropped.
                Err(_) => ControlFlow::Break(()),
            };
            store
                .stream_table(&tenant, table, jiff::Timestamp::now().into(), &mut send)
                .map_err(|error| QueryError::from(error).into_datafusion())
        });
        stream.build()
    }
}
