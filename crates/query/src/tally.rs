//! Answers `count(*) … GROUP BY` a few names from tallies of each file, in place of its rows.

use std::fmt;
use std::sync::Arc;

use arrow::compute::BatchCoalescer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions_aggregate::sum::sum;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder as Plan, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{Expr, ident, lit};
use untaken_model::table::{Kind, Table};
use untaken_store::{HotFile, Snapshot};

use crate::Error;
use crate::files::Files;

/// How many rows a row stands for. No user's column has a name with a NUL in it.
const WEIGHT: &str = "\0rows";
/// With more, few rows are alike.
const MAX_COLUMNS: usize = 4;

/// Files of one table in this machine's folder.
pub(crate) struct Local {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) table: &'static Table,
    pub(crate) files: Vec<HotFile>,
}

#[derive(Debug)]
pub(crate) struct CountFromTallies;

impl OptimizerRule for CountFromTallies {
    fn name(&self) -> &str {
        "count_from_tallies"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(counting) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let (groups, is_plain) = (&counting.group_expr, |it: &Expr| {
            !matches!(it, Expr::GroupingSet(_)) && is_pure(it)
        });
        // With no groups, the sum of no rows is null and their count is 0.
        let fits = matches!(&counting.aggr_expr[..], [only] if counts_rows(only))
            && !groups.is_empty()
            && groups.iter().all(is_plain);
        let partitions = config.options().execution.target_partitions;
        let Some(rows) = fits
            .then(|| weighted(&counting.input, partitions))
            .transpose()?
            .flatten()
        else {
            return Ok(Transformed::no(plan));
        };
        let mut columns = Vec::from_iter(counting.schema.columns().into_iter().map(Expr::Column));
        let count = counting.schema.field(columns.len() - 1).name();
        let summed = rows.aggregate(groups.clone(), [sum(ident(WEIGHT)).alias(WEIGHT)])?;
        // A count is never null, and the answer's schema says so.
        let never_null = datafusion::prelude::when(ident(WEIGHT).is_not_null(), ident(WEIGHT))
            .otherwise(lit(0_i64))?;
        columns.pop();
        summed
            .project(columns.into_iter().chain([never_null.alias(count)]))?
            .build()
            .map(Transformed::yes)
    }
}

fn counts_rows(expression: &Expr) -> bool {
    match expression {
        Expr::Alias(alias) => counts_rows(&alias.expr),
        Expr::AggregateFunction(call) => {
            matches!(&call.params.args[..], [Expr::Literal(value, _)] if !value.is_null())
                && call.func.name() == "count"
                && !call.params.distinct
                && call.params.filter.is_none()
        }
        _ => false,
    }
}

/// Whether rows that are alike give one value.
fn is_pure(expression: &Expr) -> bool {
    !expression.is_volatile()
}

/// The same rows, with those that are alike made one and a last column [`WEIGHT`]. `None` if that would save nothing.
fn weighted(plan: &LogicalPlan, partitions: usize) -> Result<Option<Plan>> {
    let below = |input: &LogicalPlan| weighted(input, partitions);
    match plan {
        LogicalPlan::TableScan(scan) => tallies(scan, partitions),
        LogicalPlan::SubqueryAlias(step) => below(&step.input)?
            .map(|it| it.alias(step.alias.clone()))
            .transpose(),
        LogicalPlan::Filter(step) if is_pure(&step.predicate) => below(&step.input)?
            .map(|it| it.filter(step.predicate.clone()))
            .transpose(),
        LogicalPlan::Projection(step) if step.expr.iter().all(is_pure) => below(&step.input)?
            .map(|it| it.project(step.expr.iter().cloned().chain([ident(WEIGHT)])))
            .transpose(),
        // The settled files come first, and then the rows that are in flux.
        LogicalPlan::Union(step) => {
            let Some(files) = below(&step.inputs[0])? else {
                return Ok(None);
            };
            let all = step.inputs[1..].iter().try_fold(files, |all, part| {
                let columns = part.schema().columns().into_iter().map(Expr::Column);
                all.union(
                    Plan::from(part.clone())
                        .project(columns.chain([lit(1_i64).alias(WEIGHT)]))?
                        .build()?,
                )
            })?;
            let names = all.schema().columns().into_iter().zip(step.schema.iter());
            let named = names.map(|(it, (table, field))| {
                Expr::Column(it).alias_qualified(table.cloned(), field.name())
            });
            all.project(Vec::from_iter(named.chain([ident(WEIGHT)])))
                .map(Some)
        }
        _ => Ok(None),
    }
}

fn tallies(scan: &TableScan, partitions: usize) -> Result<Option<Plan>> {
    let provider = source_as_provider(&scan.source)?;
    let Some(local) = provider
        .downcast_ref::<Files>()
        .and_then(|files| files.local.clone())
    else {
        return Ok(None);
    };
    let fields = scan.projected_schema.fields();
    let has_dictionary = |name: &str| {
        local
            .table
            .columns
            .iter()
            .any(|it| it.name == name && matches!(it.kind, Kind::Label | Kind::Text))
    };
    let fits = (1..=MAX_COLUMNS).contains(&fields.len())
        && fields.iter().all(|it| has_dictionary(it.name()));
    if !fits || scan.fetch.is_some() || !scan.filters.is_empty() {
        return Ok(None);
    }
    let weight = Arc::new(Field::new(WEIGHT, DataType::Int64, false));
    let schema = Arc::new(Schema::new(Vec::from_iter(
        fields.iter().cloned().chain([weight]),
    )));
    let part = |files: &[HotFile]| {
        Arc::new(Tallies {
            snapshot: local.snapshot.clone(),
            files: files.into(),
            schema: schema.clone(),
        }) as _
    };
    let parts = local
        .files
        .chunks(local.files.len().div_ceil(partitions))
        .map(part)
        .collect();
    let table = StreamingTable::try_new(schema.clone(), parts)?;
    Plan::scan(
        scan.table_name.clone(),
        provider_as_source(Arc::new(table)),
        None,
    )
    .map(Some)
}

struct Tallies {
    snapshot: Arc<Snapshot>,
    files: Arc<[HotFile]>,
    schema: SchemaRef,
}

impl fmt::Debug for Tallies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tallies of {} files", self.files.len())
    }
}

impl PartitionStream for Tallies {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (snapshot, files, schema, out) = (
            self.snapshot.clone(),
            self.files.clone(),
            self.schema.clone(),
            stream.tx(),
        );
        stream.spawn_blocking(move || {
            let mut batches = BatchCoalescer::new(schema.clone(), 4096);
            for (at, file) in files.iter().enumerate().take_while(|_| !out.is_closed()) {
                let tallies = snapshot
                    .tally(file, &schema)
                    .map_err(|it| DataFusionError::External(Error::from(it).into()));
                tallies?
                    .into_iter()
                    .try_for_each(|batch| batches.push_batch(batch))?;
                if at + 1 == files.len() {
                    batches.finish_buffered_batch()?;
                }
                std::iter::from_fn(|| batches.next_completed_batch())
                    .for_each(|it| _ = out.blocking_send(Ok(it)));
            }
            Ok(())
        });
        stream.build()
    }
}
