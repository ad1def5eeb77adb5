//! The tables that a query sees. Each is a view over settled files and fresh rows, built only if it is named.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, MemTable, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    ColumnarValue, JoinType, LogicalPlanBuilder as Plan, UNNAMED_TABLE, Volatility,
};
use datafusion::prelude::*;
use untaken_model::table::{Column, Kind, Row, Table};
use untaken_model::{Aggregate, Overview, Run, STREAMED, public_tables};
use untaken_store::{RUN_ID, Snapshot, VERSION};

use crate::files::Files;
use crate::statement::NeedlessOrder;
use crate::{Error, Reader, blocking};

/// For all queries together. Nothing spills to disk, where it would be outside the store's retention.
pub(crate) const MEMORY_MIB: usize = 1024;

/// Each makes a value as large as its argument says, and the limit on memory does not see that.
const UNMETERED: [&str; 7] = [
    "repeat",
    "lpad",
    "rpad",
    "array_repeat",
    "array_resize",
    "range",
    "generate_series",
];

/// After the name of a table, it adds the column `arrived_at`. This is for `untaken export`, and is no public name.
pub const WITH_ARRIVAL: &str = "__with_arrival";

/// The function that opens a sealed name. It holds the tenant's keys.
pub(crate) const REVEAL: &str = "reveal";

/// A stock resume is a new trace. It is taken to be the next run of the interrupted one's workflow in its thread.
const LINKED_RUNS: &str = "
    WITH turns AS (SELECT run_id, workflow, started_at, interrupted, coalesce(thread, session) AS turn_of FROM unlinked WHERE is_agent),
    links AS (
        SELECT run_id AS linked_id,
               CASE WHEN lag(interrupted) OVER in_turn THEN lag(run_id) OVER in_turn END AS resumes,
               CASE WHEN interrupted THEN lead(run_id) OVER in_turn END AS resumed_by
        FROM turns WHERE turn_of IN (SELECT turn_of FROM turns WHERE interrupted)
        WINDOW in_turn AS (PARTITION BY turn_of, workflow ORDER BY started_at, run_id))
    SELECT unlinked.* REPLACE (
        resumes AS resumes_run_id,
        resumed_by AS resumed_by_run_id,
        CASE WHEN status = 'awaiting_approval' AND resumed_by IS NOT NULL THEN 'partial' ELSE status END AS status)
    FROM unlinked LEFT JOIN links ON run_id = linked_id";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    User,
    /// Our own queries also see the search index and the times of arrival.
    Engine,
}

pub(crate) struct Session {
    pub(crate) context: SessionContext,
    pub(crate) snapshot: Arc<Snapshot>,
}

impl Session {
    pub(crate) async fn open(reader: &Reader, audience: Audience) -> Result<Self, Error> {
        let Reader { store, tenant, .. } = reader.clone();
        let snapshot = Arc::new(blocking(move || store.snapshot(&tenant)).await?);
        let context = context(Arc::new(Tables {
            reader: reader.clone(),
            snapshot: snapshot.clone(),
            audience,
        }))?;
        snapshot
            .bucket()
            .map(|bucket| crate::files::register(&context.runtime_env(), bucket))
            .transpose()?;
        Ok(Self { context, snapshot })
    }
}

fn context(tables: Arc<dyn SchemaProvider>) -> Result<SessionContext> {
    // Registering the built-in functions takes longer than most queries do.
    static BASE: LazyLock<SessionState> = LazyLock::new(|| {
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(MEMORY_MIB << 20, 1.0)
            .with_disk_manager_builder(no_disk);
        let config = SessionConfig::new()
            .with_information_schema(true)
            .with_default_catalog_and_schema("untaken", "public");
        let state = SessionStateBuilder::new()
            .with_config(config.with_create_default_catalog_and_schema(false));
        let mut state = state
            .with_runtime_env(runtime.build_arc().unwrap_or_default())
            .with_default_features();
        state
            .aggregate_functions()
            .get_or_insert_default()
            .push(crate::percentile::function().into());
        state
            .expr_planners()
            .get_or_insert_default()
            .insert(0, Arc::new(NeedlessOrder));
        state
            .scalar_functions()
            .iter_mut()
            .for_each(|all| all.retain(|it| !UNMETERED.contains(&it.name())));
        state.build()
    });
    let (context, catalog) = (
        SessionContext::new_with_state(BASE.clone()),
        MemoryCatalogProvider::new(),
    );
    context.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));
    catalog.register_schema("public", tables)?;
    context.register_catalog("untaken", Arc::new(catalog));
    Ok(context)
}

struct Tables {
    reader: Reader,
    snapshot: Arc<Snapshot>,
    audience: Audience,
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tables")
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        public_tables().map(|table| table.name.into()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(table) = self.find(name) else {
            return Ok(None);
        };
        let (has_arrival, name) = (
            self.audience == Audience::Engine || name != table.name,
            table.name,
        );
        let mut rows = match STREAMED.iter().any(|it| it.name == name) {
            true => scan(crate::streamed::provider(&self.reader, table)?)?,
            false => self.current_rows(table).await?,
        };
        if table.name == Overview::TABLE.name && self.snapshot.has_interrupts {
            let scratch = context(Arc::new(MemorySchemaProvider::new()))?;
            scratch.register_table("unlinked", view(rows)?)?;
            rows = scratch
                .sql(LINKED_RUNS)
                .await?
                .into_unoptimized_plan()
                .into();
        }
        let arrival = has_arrival.then(|| ident(untaken_store::ARRIVED_AT));
        let columns = (name != Aggregate::TABLE.name)
            .then(|| ident(RUN_ID))
            .into_iter()
            .chain(table.columns.iter().map(|it| self.column(it)))
            .chain(arrival);
        view(rows.project(columns)?).map(Some)
    }
}

fn scan(table: Arc<dyn TableProvider>) -> Result<Plan> {
    Plan::scan(UNNAMED_TABLE, provider_as_source(table), None)
}

fn in_memory(schema: SchemaRef, rows: Vec<RecordBatch>) -> Result<Plan> {
    scan(Arc::new(MemTable::try_new(schema, vec![rows])?))
}

fn view(rows: Plan) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(ViewTable::new(rows.build()?, None)))
}

impl Tables {
    fn find(&self, name: &str) -> Option<&'static Table> {
        let search_index = Run::TABLES
            .iter()
            .filter(|_| self.audience == Audience::Engine);
        public_tables()
            .chain(search_index)
            .find(|table| table.name == name.strip_suffix(WITH_ARRIVAL).unwrap_or(name))
    }

    /// The rows of each run's latest version.
    async fn current_rows(&self, table: &'static Table) -> Result<Plan> {
        let snapshot = self.snapshot.clone();
        let files = blocking(move || snapshot.files(table))
            .await
            .map_err(|it| DataFusionError::External(it.into()))?;
        let (mixed, clean): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.has_superseded_rows);
        let mut parts = Vec::new();
        if !clean.is_empty() {
            parts.push(scan(Files::provider(&self.snapshot, table, clean)?)?);
        }
        if !mixed.is_empty() {
            let superseded = &self.snapshot.superseded;
            let ids =
                StringArray::from_iter_values(superseded.iter().map(|(id, _)| id.to_string()));
            let versions =
                Int64Array::from_iter_values(superseded.iter().map(|&(_, version)| version));
            let old = RecordBatch::try_from_iter([
                ("old_id", Arc::new(ids) as _),
                ("old_version", Arc::new(versions) as _),
            ])?;
            let rows = scan(Files::provider(&self.snapshot, table, mixed)?)?.build()?;
            let keys = (vec!["old_id", "old_version"], vec![RUN_ID, VERSION]);
            parts.push(in_memory(old.schema(), vec![old])?.join(
                rows,
                JoinType::RightAnti,
                keys,
                None,
            )?);
        }
        match self.snapshot.fresh(table) {
            [] if !parts.is_empty() => {}
            fresh => parts.push(in_memory(untaken_store::schema(table), fresh.to_vec())?),
        }
        let first = parts.remove(0);
        parts
            .into_iter()
            .try_fold(first, |all, part| all.union(part.build()?))
    }

    /// Without the key, or the right to see it, a name stays sealed.
    fn column(&self, column: &Column) -> Expr {
        let Some(keys) = self
            .snapshot
            .keys
            .clone()
            .filter(|_| column.kind == Kind::Identity && self.reader.sees_names)
        else {
            return ident(column.name);
        };
        let reveal = move |arguments: &[ColumnarValue]| {
            let sealed = ColumnarValue::values_to_arrays(arguments)?;
            let names: StringArray = sealed[0]
                .as_string::<i32>()
                .iter()
                .map(|sealed| keys.reveal(sealed?))
                .collect();
            Ok(ColumnarValue::Array(Arc::new(names)))
        };
        let reveal = create_udf(
            REVEAL,
            vec![DataType::Utf8],
            DataType::Utf8,
            Volatility::Immutable,
            Arc::new(reveal),
        );
        reveal.call(vec![ident(column.name)]).alias(column.name)
    }
}
