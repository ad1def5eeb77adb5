//! Encodes our tables for the scheduler. It refuses those that the store streams from its catalog,
//! so a statement that reads one stays on the node.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Extension, LogicalPlan, ScalarUDF};
use datafusion::object_store::path::Path as ObjectKey;
use datafusion_proto::logical_plan::LogicalExtensionCodec;

use crate::functions::json;
use crate::tables::parquet::{ParquetFile, ParquetFiles};

/// The first byte of a table of files. JSON follows: `[store_url, [[key, size], ...]]`.
const FILES_TAG: u8 = b'f';
/// The first byte of a table in memory. Arrow's stream format follows.
const ROWS_TAG: u8 = b'r';

#[derive(Debug)]
pub(super) struct TableCodec;

impl LogicalExtensionCodec for TableCodec {
    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        table: Arc<dyn TableProvider>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(files) = table.downcast_ref::<ParquetFiles>() {
            out.push(FILES_TAG);
            return encode_files(files, out);
        }
        if let Some(rows) = table.downcast_ref::<MemTable>() {
            out.push(ROWS_TAG);
            return encode_rows(rows, out);
        }
        not_impl_err!("a table of the node's own")
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        match bytes {
            [FILES_TAG, json @ ..] => Ok(Arc::new(decode_files(json, schema)?)),
            [ROWS_TAG, stream @ ..] => Ok(Arc::new(decode_rows(stream, schema)?)),
            _ => not_impl_err!("a table of another release"),
        }
    }

    /// The scheduler asks for each function that is not one of DataFusion's own.
    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        for function in json::functions() {
            if function.name() == name {
                return Ok(function);
            }
        }
        not_impl_err!("a function of the node's own")
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("a step of another engine")
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("a step of another engine")
    }
}

fn encode_files(table: &ParquetFiles, out: &mut Vec<u8>) -> Result<()> {
    let files: Vec<(&str, u64)> = table
        .files
        .iter()
        .map(|file| (file.key.as_ref(), file.size))
        .collect();
    serde_json::to_writer(out, &(table.store_url.as_str(), files)).map_err(external_error)
}

fn decode_files(json: &[u8], schema: SchemaRef) -> Result<ParquetFiles> {
    let (store_url, keys_and_sizes): (String, Vec<(String, u64)>) =
        serde_json::from_slice(json).map_err(external_error)?;

    let mut files = Vec::new();
    for (key, size) in keys_and_sizes {
        let key = ObjectKey::parse(key)?;
        files.push(ParquetFile { key, size });
    }
    Ok(ParquetFiles {
        schema,
        store_url: ObjectStoreUrl::parse(store_url)?,
        files,
    })
}

fn encode_rows(table: &MemTable, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = StreamWriter::try_new(out, &table.schema())?;
    for partition in &table.batches {
        let batches = partition.try_read().map_err(external_error)?;
        for batch in batches.iter() {
            writer.write(batch)?;
        }
    }
    Ok(writer.finish()?)
}

fn decode_rows(stream: &[u8], schema: SchemaRef) -> Result<MemTable> {
    let batches = StreamReader::try_new(stream, None)?.collect::<Result<_, _>>()?;
    MemTable::try_new(schema, vec![batches])
}

fn external_error(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(error.into())
}
