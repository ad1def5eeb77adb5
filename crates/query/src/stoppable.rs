//! Places in a plan where its work can end. DataFusion yields only as it reads a table, and a join or an `unnest` can
//! make hours of work from one batch.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::datatypes::DataType::Boolean;
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::JoinType::{Full, Inner, Left, Right};
use datafusion::logical_expr::{ColumnarValue, Join, LogicalPlan, Volatility, create_udf, lit};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::StreamExt;

use crate::Rows;

/// How long an operator's batches may follow one another with no pause.
const TURN: Duration = Duration::from_millis(10);

/// Held by whoever waits for a statement's rows.
pub(crate) struct Interest;

/// A join that matches nothing, or only asks whether there is a match, may give no batch to yield at. So its condition
/// fails once nobody waits.
pub(crate) fn joins(plan: LogicalPlan, interest: Weak<Interest>) -> Result<LogicalPlan> {
    let pass_on = move |arguments: &[ColumnarValue]| match interest.strong_count() {
        0 => exec_err!("the query was stopped"),
        _ => take_function_args("unless_stopped", arguments).map(|[matches]| matches.clone()),
    };
    let unless_stopped = create_udf(
        "unless_stopped",
        vec![Boolean],
        Boolean,
        Volatility::Volatile,
        Arc::new(pass_on),
    );
    let guard = |plan| match plan {
        LogicalPlan::Join(join)
            if join.filter.is_some() || !matches!(join.join_type, Inner | Left | Right | Full) =>
        {
            let filter = Some(unless_stopped.call(vec![join.filter.unwrap_or(lit(true))]));
            Ok(Transformed::yes(LogicalPlan::Join(Join { filter, ..join })))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(guard).data()
}

/// Makes every operator yield between its batches.
pub(crate) fn operators(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|operator| Ok(Transformed::yes(Arc::new(Yielding(operator)) as _)))
        .data()
}

#[derive(Debug)]
struct Yielding(Arc<dyn ExecutionPlan>);

impl DisplayAs for Yielding {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Yielding {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        take_function_args(self.name(), children).map(|[operator]| Arc::new(Self(operator)) as _)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Rows> {
        let start = (self.0.execute(partition, context)?, Instant::now());
        let rows = futures::stream::unfold(start, |(mut rows, mut since)| async move {
            if since.elapsed() > TURN {
                tokio::task::yield_now().await;
                since = Instant::now();
            }
            Some((rows.next().await?, (rows, since)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.fuse(),
        )))
    }
}
