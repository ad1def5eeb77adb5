//! Adds points to a plan at which its work can be cancelled.
//!
//! DataFusion yields only as it reads a table, and a join or an `unnest` can make hours of work from
//! one batch.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{
    ColumnarValue, Join, JoinType, LogicalPlan, ScalarUDF, Volatility, create_udf, lit,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::StreamExt;

use crate::RowStream;

/// How long an operator may produce batches without yielding.
const YIELD_INTERVAL: Duration = Duration::from_millis(10);

const UNLESS_STOPPED: &str = "unless_stopped";

/// Held by whoever waits for a statement's rows. The plan has a weak reference to it.
pub(super) struct CancelOnDrop;

/// Makes the condition of a join fail once `caller` is dropped. A join that matches nothing, or that
/// only asks whether there is a match, may produce no batch to yield at.
pub(super) fn make_joins_cancellable(
    plan: LogicalPlan,
    caller: Weak<CancelOnDrop>,
) -> Result<LogicalPlan> {
    let unless_stopped = unless_stopped_function(caller);
    plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(mut join) if may_work_without_output(&join) => {
            let condition = join.filter.unwrap_or(lit(true));
            join.filter = Some(unless_stopped.call(vec![condition]));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}

fn may_work_without_output(join: &Join) -> bool {
    let outputs_every_match = matches!(
        join.join_type,
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
    );
    join.filter.is_some() || !outputs_every_match
}

/// A function that returns its argument, or fails if `caller` has been dropped.
fn unless_stopped_function(caller: Weak<CancelOnDrop>) -> ScalarUDF {
    let pass_through = move |arguments: &[ColumnarValue]| {
        if caller.strong_count() == 0 {
            return exec_err!("the query was stopped");
        }
        let [condition] = take_function_args(UNLESS_STOPPED, arguments)?;
        Ok(condition.clone())
    };
    create_udf(
        UNLESS_STOPPED,
        vec![DataType::Boolean],
        DataType::Boolean,
        Volatility::Volatile,
        Arc::new(pass_through),
    )
}

/// Makes every operator yield between its batches.
pub(super) fn make_operators_yield(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|operator| Ok(Transformed::yes(Yielding::wrap(operator))))
        .data()
}

/// Passes on the batches of its operator, and yields every [`YIELD_INTERVAL`].
#[derive(Debug)]
struct Yielding {
    operator: Arc<dyn ExecutionPlan>,
}

impl Yielding {
    fn wrap(operator: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { operator })
    }
}

impl DisplayAs for Yielding {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for Yielding {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.operator]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [operator] = take_function_args(self.name(), children)?;
        Ok(Self::wrap(operator))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<RowStream> {
        let rows = self.operator.execute(partition, context)?;
        let start = (rows, Instant::now());
        let rows = futures::stream::unfold(start, |(mut rows, mut last_yield)| async move {
            if last_yield.elapsed() > YIELD_INTERVAL {
                tokio::task::yield_now().await;
                last_yield = Instant::now();
            }
            let batch = rows.next().await?;
            Some((batch, (rows, last_yield)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.fuse(),
        )))
    }
}
