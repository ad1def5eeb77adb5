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
use datafusion::object_store::path::Path;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use untaken_store::HotFile;

/// The Parquet files that the catalog names. No folder is ever listed.
pub(crate) struct Files {
    schema: SchemaRef,
    files: Vec<PartitionedFile>,
}

impl Files {
    pub(crate) fn provider(schema: SchemaRef, files: &[HotFile]) -> Result<Arc<dyn TableProvider>> {
        let located = |file: &HotFile| {
            let mut located = PartitionedFile::new("", file.size);
            located.object_meta.location = Path::from_absolute_path(&file.path)?;
            Ok(located)
        };
        Ok(Arc::new(Self { schema, files: files.iter().map(located).collect::<Result<_>>()? }))
    }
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
        let groups = FileGroup::new(self.files.clone()).split_files(session.config().target_partitions());
        let scan =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(ParquetSource::new(self.schema())))
                .with_file_groups(groups)
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
