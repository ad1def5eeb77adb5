//! A node's side: decides whether the cluster can run a statement, and sends it there.

use std::sync::Arc;

use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use datafusion_proto::bytes::logical_plan_to_bytes_with_extension_codec;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{StreamExt, TryStreamExt};
use untaken_store::ARRIVED_AT;

use super::MAX_MESSAGE_BYTES;
use super::codec::TableCodec;
use crate::RowStream;
use crate::functions::{PERCENTILE_NAME, REVEAL_NAME};
use crate::tables::parquet::ParquetFiles;

const PARTITIONS: usize = 16;

/// Returns `None` if the node must run the statement itself. That includes any failure, so a faulty
/// statement gets its usual error, and a sound one is answered while the cluster is down.
pub(crate) async fn try_execute(scheduler: &str, frame: &DataFrame) -> Option<RowStream> {
    match execute_if_suitable(scheduler, frame).await {
        Ok(rows) => rows,
        Err(error) => {
            // The error itself is not logged, since it may quote the statement.
            let cause = if error.to_string().contains("transport::Error") {
                "it cannot be reached"
            } else {
                "the job failed"
            };
            tracing::warn!(
                "a statement ran on this node and not on Ballista at {scheduler}: {cause}"
            );
            None
        }
    }
}

async fn execute_if_suitable(scheduler: &str, frame: &DataFrame) -> Result<Option<RowStream>> {
    let (state, plan) = frame.clone().into_parts();
    let state = configure_for_ballista(state);
    if has_unsupported_node(&plan)? {
        return Ok(None);
    }

    let plan = state.optimize(&plan)?;
    // Encoding is tried last, since it copies every row that has not settled.
    if !reads_files(&plan)?
        || calls_our_functions(&plan)?
        || logical_plan_to_bytes_with_extension_codec(&plan, &TableCodec).is_err()
    {
        return Ok(None);
    }

    let job = DistributedQueryExec::<LogicalPlanNode>::with_extension(
        format!("http://{scheduler}"),
        state.config().ballista_config(),
        plan,
        Arc::new(TableCodec),
        state.session_id().into(),
    );
    let rows = job.execute(0, state.task_ctx())?;
    Ok(Some(wait_for_job(rows).await?))
}

fn configure_for_ballista(state: SessionState) -> SessionState {
    let config = state
        .config()
        .clone()
        .upgrade_for_ballista()
        .with_target_partitions(PARTITIONS)
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
        // The adaptive planner runs some arms of a union in every task, which repeats their rows.
        .with_ballista_adaptive_query_planner(false);
    let rules = with_ballista_optimizer_rules(state.optimizers());
    SessionStateBuilder::new_from_existing(state)
        .with_config(config)
        .with_optimizer_rules(rules)
        .build()
}

/// Waits for the first batch, by which time the job has ended, and returns all the rows.
async fn wait_for_job(mut rows: RowStream) -> Result<RowStream> {
    let first_batch = rows.try_next().await?;
    let schema = match &first_batch {
        Some(batch) => batch.schema(),
        None => rows.schema(),
    };
    let all_rows = futures::stream::iter(first_batch.map(Ok)).chain(rows);
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, all_rows)))
}

/// True if Ballista cannot split the plan into stages. The plan must not have been optimised.
fn has_unsupported_node(plan: &LogicalPlan) -> Result<bool> {
    any_node(plan, |node| match node {
        LogicalPlan::RecursiveQuery(_) | LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => true,
        // Ballista 55 can lose an arm such as `SELECT 7`, or wait on it for ever. Only the union of
        // one table's parts is known to be safe, and it still has a column that no user sees.
        LogicalPlan::Union(union) => !union.schema.has_column_with_unqualified_name(ARRIVED_AT),
        _ => false,
    })
}

fn reads_files(plan: &LogicalPlan) -> Result<bool> {
    any_node(plan, |node| match node {
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).is_ok_and(|table| table.is::<ParquetFiles>())
        }
        _ => false,
    })
}

/// The cluster has the functions for JSON, but not the two that we wrote, one of which holds keys.
fn calls_our_functions(plan: &LogicalPlan) -> Result<bool> {
    let is_our_function = |part: &Expr| match part {
        Expr::ScalarFunction(call) => Ok(call.name() == REVEAL_NAME),
        Expr::AggregateFunction(call) => Ok(call.func.name() == PERCENTILE_NAME),
        Expr::WindowFunction(call) => Ok(call.fun.name() == PERCENTILE_NAME),
        _ => Ok(false),
    };
    any_node(plan, |node| {
        node.expressions()
            .iter()
            .any(|expression| expression.exists(is_our_function).unwrap_or(true))
    })
}

/// Looks in subqueries too.
fn any_node(plan: &LogicalPlan, predicate: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let outcome = plan.apply_with_subqueries(|node| {
        if predicate(node) {
            Ok(TreeNodeRecursion::Stop)
        } else {
            Ok(TreeNodeRecursion::Continue)
        }
    })?;
    Ok(outcome == TreeNodeRecursion::Stop)
}
