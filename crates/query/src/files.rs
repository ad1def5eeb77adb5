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
use datafusion::object_store::path::Path;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use untaken_model::table::Table;
use untaken_store::{Bucket, HotFile, Snapshot};

/// The Parquet files that the catalog names. No folder is ever listed.
pub(crate) struct Files {
    pub(crate) schema: SchemaRef,
    pub(crate) store: ObjectStoreUrl,
    /// Each with its size.
    pub(crate) files: Vec<(Path, u64)>,
}

impl Files {
    pub(crate) fn provider(
        snapshot: &Arc<Snapshot>,
        table: &'static Table,
        files: Vec<HotFile>,
    ) -> Result<Arc<dyn TableProvider>> {
        let bucket = snapshot.bucket();
        Ok(Arc::new(Self {
            schema: untaken_store::schema(table),
            store: bucket.map_or(Ok(ObjectStoreUrl::local_filesystem()), |it| {
                ObjectStoreUrl::parse(&it.url)
            })?,
            files: files.iter().map(|it| (it.key.clone(), it.size)).collect(),
        }))
    }
}

pub(crate) fn register(runtime: &RuntimeEnv, bucket: &Bucket) -> Result<()> {
    runtime.register_object_store(
        ObjectStoreUrl::parse(&bucket.url)?.as_ref(),
        bucket.client.clone(),
    );
    Ok(())
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} files", self.files.len())
    }
}

#[async_trait]
impl TableProvider for Files {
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
        let located = self.files.iter().map(|(key, size)| {
            let mut file = PartitionedFile::new("", *size);
            file.object_meta.location = key.clone();
            file
        });
        let groups =
            FileGroup::new(located.collect()).split_files(session.config().target_partitions());
        let scan = FileScanConfigBuilder::new(
            self.store.clone(),
            Arc::new(ParquetSource::new(self.schema())),
        )
        .with_file_groups(groups)
        .with_projection_indices(projection.cloned())?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
