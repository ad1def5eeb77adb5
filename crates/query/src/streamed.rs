//! A table that the store gives a batch at a time.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use untaken_model::table::Table;

use crate::{Error, Reader};

struct Streamed {
    reader: Reader,
    table: &'static Table,
    schema: SchemaRef,
}

pub(crate) fn provider(reader: &Reader, table: &'static Table) -> Result<Arc<dyn TableProvider>> {
    let schema = untaken_store::schema(table);
    Ok(Arc::new(StreamingTable::try_new(
        schema.clone(),
        vec![Arc::new(Streamed {
            reader: reader.clone(),
            table,
            schema,
        })],
    )?))
}

impl fmt::Debug for Streamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name)
    }
}

impl PartitionStream for Streamed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (Reader { store, tenant, .. }, table, batches) =
            (self.reader.clone(), self.table, stream.tx());
        stream.spawn_blocking(move || {
            let given = store.stream(&tenant, table, &mut |batch| {
                batches.blocking_send(Ok(batch)).is_ok()
            });
            given.map_err(|error| DataFusionError::External(Error::from(error).into()))
        });
        stream.build()
    }
}
