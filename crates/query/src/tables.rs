//! The tables that a query sees. Each is a view over settled files and unsettled rows, and is built
//! only if the query names it.

mod context;
pub(crate) mod memory;
pub(crate) mod parquet;
mod streamed;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{JoinType, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::{Expr, ident};
use untaken_model::table::{Column, Kind, Row, Table};
use untaken_model::{Aggregate, Overview, Run, STREAMED, has_run_id, public_tables};
use untaken_store::{ARRIVED_AT, HotFile, RUN_ID, Snapshot, VERSION};

pub(crate) use self::context::new_context;
use self::parquet::ParquetFiles;
use crate::{QueryError, TenantQueries, functions, run_blocking};

/// After the name of a table, this adds the column `arrived_at`. It is for `untaken export`, and is
/// not a public name.
pub const WITH_ARRIVAL_SUFFIX: &str = "__with_arrival";

/// Links each interrupted run to the run that resumed it. With stock instrumentation a resume is a
/// new trace, so it is taken to be the next run of the same workflow in the same thread.
const LINKED_RUNS_SQL: &str = "
    WITH turns AS (
        SELECT run_id, workflow, started_at, interrupted, coalesce(thread, session) AS turn_of
        FROM unlinked
        WHERE is_agent
    ),
    links AS (
        SELECT run_id AS linked_id,
               CASE WHEN lag(interrupted) OVER in_turn THEN lag(run_id) OVER in_turn END AS resumes,
               CASE WHEN interrupted THEN lead(run_id) OVER in_turn END AS resumed_by
        FROM turns
        WHERE turn_of IN (SELECT turn_of FROM turns WHERE interrupted)
        WINDOW in_turn AS (PARTITION BY turn_of, workflow ORDER BY started_at, run_id)
    )
    SELECT unlinked.* REPLACE (
        resumes AS resumes_run_id,
        resumed_by AS resumed_by_run_id,
        CASE WHEN status = 'awaiting_approval' AND resumed_by IS NOT NULL THEN 'partial'
             ELSE status END AS status
    )
    FROM unlinked LEFT JOIN links ON run_id = linked_id";

/// The columns that [`LINKED_RUNS_SQL`] replaces.
pub(crate) const LINKED_COLUMNS: [&str; 3] = ["resumes_run_id", "resumed_by_run_id", "status"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StatementAuthor {
    User,
    /// Our own statements also see the search index and the times of arrival.
    Untaken,
}

/// Rows that were read together with the snapshot.
pub(crate) struct LoadedRows {
    pub(crate) batches: Vec<RecordBatch>,
    pub(crate) reservation: MemoryReservation,
}

pub(crate) struct TenantTables {
    pub(crate) queries: TenantQueries,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) author: StatementAuthor,
    /// Without these, each statement streams the aggregates as they are by then.
    pub(crate) aggregates: Option<LoadedRows>,
}

impl fmt::Debug for TenantTables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Tables")
    }
}

#[async_trait]
impl SchemaProvider for TenantTables {
    fn table_names(&self) -> Vec<String> {
        public_tables().map(|table| table.name.into()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find_table(name).is_some()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(table) = self.find_table(name) else {
            return Ok(None);
        };

        let is_streamed = STREAMED.iter().any(|streamed| streamed.name == table.name);
        let mut rows = if table.name == Aggregate::TABLE.name
            && let Some(loaded) = &self.aggregates
        {
            scan_batches(untaken_store::schema(table), loaded.batches.clone())?
        } else if is_streamed {
            scan(streamed::provider(&self.queries, table)?)?
        } else {
            self.current_rows(table).await?
        };
        if table.name == Overview::TABLE.name && self.snapshot.has_interrupts {
            rows = link_resumed_runs(rows).await?;
        }

        let mut columns = self.visible_columns(table);
        if self.author == StatementAuthor::Untaken || name.ends_with(WITH_ARRIVAL_SUFFIX) {
            columns.push(ident(ARRIVED_AT));
        }
        Ok(Some(into_view(rows.project(columns)?)?))
    }
}

impl TenantTables {
    fn find_table(&self, name: &str) -> Option<&'static Table> {
        let name = name.strip_suffix(WITH_ARRIVAL_SUFFIX).unwrap_or(name);
        let public_table = public_tables().find(|table| table.name == name);
        match self.author {
            StatementAuthor::User => public_table,
            StatementAuthor::Untaken => {
                public_table.or_else(|| Run::TABLES.iter().find(|table| table.name == name))
            }
        }
    }

    /// The rows of each run's latest version.
    async fn current_rows(&self, table: &'static Table) -> Result<LogicalPlanBuilder> {
        let snapshot = self.snapshot.clone();
        let files = run_blocking(move || snapshot.files(table))
            .await
            .map_err(QueryError::into_datafusion)?;
        let (files_to_filter, current_files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.has_superseded_rows);

        let mut parts = Vec::new();
        if !current_files.is_empty() {
            parts.push(self.scan_files(table, &current_files)?);
        }
        if !files_to_filter.is_empty() {
            let rows = self.scan_files(table, &files_to_filter)?;
            parts.push(self.without_superseded(rows)?);
        }
        let unsettled = self.snapshot.unsettled_rows(table);
        // An empty table still needs one part, to give it its columns.
        if !unsettled.is_empty() || parts.is_empty() {
            parts.push(scan_batches(untaken_store::schema(table), unsettled)?);
        }

        let mut union = parts.remove(0);
        for part in parts {
            union = union.union(part.build()?)?;
        }
        Ok(union)
    }

    fn scan_files(&self, table: &'static Table, files: &[HotFile]) -> Result<LogicalPlanBuilder> {
        scan(Arc::new(ParquetFiles::new(&self.snapshot, table, files)?))
    }

    fn without_superseded(&self, rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let superseded = &self.snapshot.superseded;
        let ids = superseded.iter().map(|(run_id, _)| run_id.to_string());
        let ids: ArrayRef = Arc::new(StringArray::from_iter_values(ids));
        let versions = superseded.iter().map(|&(_, version)| version);
        let versions: ArrayRef = Arc::new(Int64Array::from_iter_values(versions));
        let batch = RecordBatch::try_from_iter([("old_id", ids), ("old_version", versions)])?;

        let join_keys = (vec!["old_id", "old_version"], vec![RUN_ID, VERSION]);
        let old_versions = scan_batches(batch.schema(), vec![batch])?;
        old_versions.join(rows.build()?, JoinType::RightAnti, join_keys, None)
    }

    fn visible_columns(&self, table: &Table) -> Vec<Expr> {
        let mut columns = Vec::new();
        if has_run_id(table.name) {
            columns.push(ident(RUN_ID));
        }
        for column in table.columns {
            columns.push(self.column_value(column));
        }
        columns
    }

    /// Without the key, or the right to see it, a name stays sealed.
    fn column_value(&self, column: &Column) -> Expr {
        let stored = ident(column.name);
        if column.kind == Kind::Identity
            && self.queries.reveals_names
            && let Some(keys) = &self.snapshot.keys
        {
            let revealed = functions::reveal(keys.clone()).call(vec![stored]);
            return revealed.alias(column.name);
        }
        stored
    }
}

async fn link_resumed_runs(runs: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
    let context = new_context(Arc::new(MemorySchemaProvider::new()))?;
    context.register_table("unlinked", into_view(runs)?)?;
    let linked = context.sql(LINKED_RUNS_SQL).await?;
    Ok(linked.into_unoptimized_plan().into())
}

fn scan(table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
    LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(table), None)
}

fn scan_batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<LogicalPlanBuilder> {
    scan(Arc::new(MemTable::try_new(schema, vec![batches])?))
}

fn into_view(rows: LogicalPlanBuilder) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(ViewTable::new(rows.build()?, None)))
}
