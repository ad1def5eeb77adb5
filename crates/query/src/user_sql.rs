//! Runs a statement that a user wrote, from its text to its rows.

mod cancellation;
mod in_subquery;
mod json_operators;
mod period;
mod planning;
mod runtime;
mod sealed_names;
mod selected_tests;
mod time_limit;

use std::sync::{Arc, Weak};

use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::StreamExt;
use untaken_store::Snapshot;

use self::cancellation::CancelOnDrop;
use self::time_limit::TimeLimit;
pub use self::time_limit::TimeLimitScope;
use crate::session::Session;
use crate::{QueryError, QueryFuture, RowStream, TenantQueries};

impl TenantQueries {
    /// Runs one read-only statement. Dropping the future, or its rows, stops the statement.
    pub fn execute_sql<'a>(
        &'a self,
        statement: &'a str,
        scope: TimeLimitScope,
    ) -> QueryFuture<'a, RowStream> {
        Box::pin(async move {
            let seconds = self.store.engine.limits().query_seconds;
            let (state, snapshot) = self
                .open_for(statement, TimeLimit::start(scope, seconds))
                .await?;
            let time_limit = TimeLimit::start(scope, seconds);
            let cancel_on_drop = Arc::new(CancelOnDrop);

            let statement = statement.to_owned();
            let caller = Arc::downgrade(&cancel_on_drop);
            let names_are_sealed = !self.reveals_names || snapshot.lacks_root_key;
            #[cfg(feature = "ballista")]
            let scheduler = self.store.fleet().and_then(|fleet| fleet.ballista.clone());
            let start = async move {
                let frame = planning::plan(state, &statement).await?;
                if names_are_sealed {
                    sealed_names::refuse_conditions_on_names(frame.logical_plan())?;
                }
                #[cfg(feature = "ballista")]
                if let Some(scheduler) = scheduler
                    && let Some(rows) = crate::ballista::try_execute(&scheduler, &frame).await
                {
                    return Ok(rows);
                }
                execute_locally(frame, caller).await
            };

            let rows = time_limit.apply(runtime::run_isolated(start)).await??;
            // The snapshot keeps its files on disk, so it must live as long as the stream.
            Ok(keep_alive(
                time_limit.apply_to_rows(rows),
                (snapshot, cancel_on_drop),
            ))
        })
    }

    /// Takes a snapshot of the period that the statement reads.
    async fn open_for(
        &self,
        statement: &str,
        time_limit: TimeLimit,
    ) -> Result<(SessionState, Arc<Snapshot>), QueryError> {
        let trial_state = period::new_state()?;
        let now = trial_state.execution_props().query_execution_start_time;
        let search = runtime::await_isolated(period::find(trial_state, statement.to_owned()));
        let needed = time_limit.apply(search).await??;

        let session = Session::for_user(self, needed).await?;
        let mut state = session.context.state();
        // The period holds only for the same value of `now()`.
        state.execution_props_mut().query_execution_start_time = now;
        Ok((state, session.snapshot))
    }
}

/// Returns the same rows, in a stream that drops `guards` only when it is dropped itself.
fn keep_alive(rows: RowStream, guards: impl Send + 'static) -> RowStream {
    let schema = rows.schema();
    let rows = rows.inspect(move |_| {
        let _captured = &guards;
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, rows))
}

async fn execute_locally(
    frame: DataFrame,
    caller: Weak<CancelOnDrop>,
) -> Result<RowStream, QueryError> {
    let (mut state, plan) = frame.into_parts();
    let plan = cancellation::make_joins_cancellable(state.optimize(&plan)?, caller)?;
    if reads_one_streamed_table(&plan) {
        // Most of the work is in making those rows. Passing them between threads would take longer
        // than the rest of the query.
        state.config_mut().options_mut().execution.target_partitions = 1;
    }

    let physical_plan = state
        .query_planner()
        .create_physical_plan(&plan, &state)
        .await?;
    let physical_plan = cancellation::make_operators_yield(physical_plan)?;
    Ok(execute_stream(physical_plan, state.task_ctx())?)
}

/// True if the plan's only input is a table that the store streams, such as the aggregates.
fn reads_one_streamed_table(plan: &LogicalPlan) -> bool {
    if let LogicalPlan::TableScan(scan) = plan {
        return source_as_provider(&scan.source).is_ok_and(|table| table.is::<StreamingTable>());
    }
    match plan.inputs()[..] {
        [only_input] => reads_one_streamed_table(only_input),
        _ => false,
    }
}
