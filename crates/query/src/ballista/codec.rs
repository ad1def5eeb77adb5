//! Our tables, on their way to the scheduler. It refuses those that come from the catalog, so a statement that reads
//! one stays on the node.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion::object_store::path::Path;
use datafusion_proto::logical_plan::LogicalExtensionCodec;

use crate::files::Files;

/// The first byte of a table. Then comes JSON, or Arrow's stream format.
const FILES: u8 = b'f';
const ROWS: u8 = b'r';

#[derive(Debug)]
pub(super) struct Codec;

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl LogicalExtensionCodec for Codec {
    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        table: Arc<dyn TableProvider>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(Files { store, files, .. }) = table.downcast_ref() {
            out.push(FILES);
            let files = Vec::from_iter(files.iter().map(|(key, size)| (key.as_ref(), size)));
            return serde_json::to_writer(out, &(store.as_str(), files)).map_err(external);
        }
        let Some(MemTable { batches, .. }) = table.downcast_ref() else {
            return not_impl_err!("a table of the node's own");
        };
        out.push(ROWS);
        let mut writer = StreamWriter::try_new(out, &table.schema())?;
        for partition in batches {
            partition
                .try_read()
                .map_err(external)?
                .iter()
                .try_for_each(|batch| writer.write(batch))?;
        }
        Ok(writer.finish()?)
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        match bytes {
            [FILES, json @ ..] => {
                let (store, files): (String, Vec<(String, u64)>) =
                    serde_json::from_slice(json).map_err(external)?;
                let files = files
                    .into_iter()
                    .map(|(key, size)| Ok((Path::parse(key)?, size)))
                    .collect::<Result<_>>()?;
                Ok(Arc::new(Files {
                    schema,
                    store: ObjectStoreUrl::parse(store)?,
                    files,
                }))
            }
            [ROWS, stream @ ..] => {
                let batches = StreamReader::try_new(stream, None)?.collect::<Result<_, _>>()?;
                Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
            }
            _ => not_impl_err!("a table of another release"),
        }
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("a step of another engine")
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("a step of another engine")
    }
}
