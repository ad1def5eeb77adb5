//! A table made of the Parquet files that the catalog names. No folder is ever listed.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::path::Path as ObjectKey;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use untaken_model::table::Table;
use untaken_store::{Bucket, HotFile, Snapshot};

pub(crate) struct ParquetFiles {
    pub(crate) schema: SchemaRef,
    pub(crate) store_url: ObjectStoreUrl,
    pub(crate) files: Vec<ParquetFile>,
}

pub(crate) struct ParquetFile {
    pub(crate) key: ObjectKey,
    pub(crate) size: u64,
}

/// Lets a runtime read files from a fleet's bucket.
pub(crate) fn register_bucket(runtime: &RuntimeEnv, bucket: &Bucket) -> Result<()> {
    let url = ObjectStoreUrl::parse(&bucket.url)?;
    runtime.register_object_store(url.as_ref(), bucket.client.clone());
    Ok(())
}

impl ParquetFiles {
    pub(super) fn new(
        snapshot: &Snapshot,
        table: &'static Table,
        files: &[HotFile],
    ) -> Result<Self> {
        let store_url = match snapshot.bucket() {
            Some(bucket) => ObjectStoreUrl::parse(&bucket.url)?,
            None => ObjectStoreUrl::local_filesystem(),
        };
        let files = files.iter().map(|file| ParquetFile {
            key: file.key.clone(),
            size: file.size,
        });
        Ok(Self {
            schema: untaken_store::schema(table),
            store_url,
            files: files.collect(),
        })
    }
}

impl ParquetFile {
    fn to_partitioned_file(&self) -> PartitionedFile {
        // The constructor would escape the key a second time.
        let mut file = PartitionedFile::new("", self.size);
        file.object_meta.location = self.key.clone();
        file
    }
}

impl fmt::Debug for ParquetFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} files", self.files.len())
    }
}

#[async_trait]
impl TableProvider for ParquetFiles {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.files.iter().map(ParquetFile::to_partitioned_file);
        let groups =
            FileGroup::new(files.collect()).split_files(session.config().target_partitions());

        let source = Arc::new(ParquetSource::new(self.schema()));
        let scan = FileScanConfigBuilder::new(self.store_url.clone(), source)
            .with_file_groups(groups)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit)
            .build();
        Ok(DataSourceExec::from_data_source(scan))
    }
}
