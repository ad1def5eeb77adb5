//! Tables that have the columns which a user sees, and no rows. They serve only to plan a statement.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, Session, TableProvider};
use datafusion::common::not_impl_err;
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::TableProviderFilterPushDown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::Expr;
use untaken_model::{has_run_id, public_tables};
use untaken_store::RUN_ID;

#[derive(Debug)]
pub(super) struct EmptyTables;

#[async_trait]
impl SchemaProvider for EmptyTables {
    fn table_names(&self) -> Vec<String> {
        public_tables().map(|table| table.name.into()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        public_tables().any(|table| table.name == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(table) = public_tables().find(|table| table.name == name) else {
            return Ok(None);
        };
        let stored = untaken_store::schema(table);
        let mut indexes = Vec::new();
        if has_run_id(table.name) {
            indexes.push(stored.index_of(RUN_ID)?);
        }
        for column in table.columns {
            indexes.push(stored.index_of(column.name)?);
        }
        let schema = stored.project(&indexes)?;
        Ok(Some(Arc::new(EmptyTable {
            name: table.name,
            schema: Arc::new(schema),
        })))
    }
}

#[derive(Debug)]
pub(super) struct EmptyTable {
    pub(super) name: &'static str,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for EmptyTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The optimiser then notes on each scan the conditions that apply to it.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        _projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!("this table is only for planning")
    }
}
