//! Statements on Apache DataFusion Ballista. A node plans as it always does, against one tenant's snapshot, and sends the
//! plan with its list of files and its fresh rows. The cluster gets no key and no catalog.

mod codec;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use datafusion_proto::bytes::logical_plan_to_bytes_with_extension_codec;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{StreamExt, TryStreamExt};
use untaken_store::{ARRIVED_AT, Bucket, Fleet};

use self::codec::Codec;
use crate::files::{self, Files};
use crate::{Answer, Error, Rows};

/// A plan carries the rows that have not settled.
const MAX_MESSAGE: u32 = 256 << 20;
const PARTITIONS: usize = 16;
/// How long an executor keeps what a finished query has left on its disk, where erasure does not reach.
const KEPT_SECONDS: u64 = 300;

/// `None` for a statement that the node must run itself. So it does after a failure too, which gives a faulty statement
/// its usual error, and a sound one its answer while the cluster is down.
pub(crate) async fn distribute(scheduler: &str, frame: &DataFrame) -> Option<Rows> {
    let sent = send(scheduler, frame).await;
    sent.inspect_err(|error| {
        // The rest may quote the statement.
        let kind = if error.to_string().contains("transport::Error") {
            "it cannot be reached"
        } else {
            "the job failed"
        };
        tracing::warn!("a statement ran on this node and not on Ballista at {scheduler}: {kind}")
    })
    .ok()?
}

async fn send(scheduler: &str, frame: &DataFrame) -> Result<Option<Rows>> {
    let (state, plan) = frame.clone().into_parts();
    let config = state
        .config()
        .clone()
        .upgrade_for_ballista()
        .with_target_partitions(PARTITIONS);
    let config = config.with_ballista_grpc_client_max_message_size(MAX_MESSAGE as usize);
    // The adaptive planner runs some arms of a union in every task, which repeats their rows.
    let config = config.with_ballista_adaptive_query_planner(false);
    let rules = with_ballista_optimizer_rules(state.optimizers());
    let state = SessionStateBuilder::new_from_existing(state)
        .with_config(config)
        .with_optimizer_rules(rules)
        .build();
    if !can_be_cut(&plan)? {
        return Ok(None);
    }
    let plan = state.optimize(&plan)?;
    // Encoding comes last, since it copies every row that has not settled.
    if !reads_files(&plan)?
        || calls_our_own(&plan)?
        || logical_plan_to_bytes_with_extension_codec(&plan, &Codec).is_err()
    {
        return Ok(None);
    }
    let (url, config, session) = (
        format!("http://{scheduler}"),
        state.config().ballista_config(),
        state.session_id().into(),
    );
    let job = DistributedQueryExec::<LogicalPlanNode>::with_extension(
        url,
        config,
        plan,
        Arc::new(Codec),
        session,
    );
    let mut rows = job.execute(0, state.task_ctx())?;
    // The job has ended by the time of its first rows.
    let first = rows.try_next().await?;
    let schema = first
        .as_ref()
        .map_or_else(|| rows.schema(), |batch| batch.schema());
    Ok(Some(Box::pin(RecordBatchStreamAdapter::new(
        schema,
        futures::stream::iter(first.map(Ok)).chain(rows),
    ))))
}

fn has_step(plan: &LogicalPlan, is_wanted: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let visit = |step: &_| {
        Ok(if is_wanted(step) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    Ok(plan.apply_with_subqueries(visit)? == TreeNodeRecursion::Stop)
}

fn reads_files(plan: &LogicalPlan) -> Result<bool> {
    has_step(plan, |step| match step {
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).is_ok_and(|it| it.is::<Files>())
        }
        _ => false,
    })
}

/// The cluster lacks our functions, and one of them holds keys.
fn calls_our_own(plan: &LogicalPlan) -> Result<bool> {
    let is_ours = |part: &Expr| match part {
        Expr::ScalarFunction(call) => Ok(call.name() == crate::tables::REVEAL),
        Expr::AggregateFunction(call) => Ok(call.func.name() == crate::percentile::NAME),
        Expr::WindowFunction(call) => Ok(call.fun.name() == crate::percentile::NAME),
        _ => Ok(false),
    };
    has_step(plan, |step| {
        step.expressions()
            .iter()
            .any(|it| it.exists(is_ours).unwrap_or(true))
    })
}

/// Whether Ballista can cut a plan that has not been optimised into stages.
fn can_be_cut(plan: &LogicalPlan) -> Result<bool> {
    let cannot = has_step(plan, |step| match step {
        LogicalPlan::RecursiveQuery(_) | LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => true,
        // Ballista 55 can lose an arm such as `SELECT 7`, or wait on it for ever. Only the parts of one table, which
        // still have a column that no user sees, are known to be safe.
        LogicalPlan::Union(union) => !union.schema.has_column_with_unqualified_name(ARRIVED_AT),
        _ => false,
    });
    cannot.map(|it| !it)
}

fn failed(error: impl ToString) -> Error {
    Error::Engine(error.to_string())
}

/// Runs until it fails.
pub fn schedule(address: SocketAddr) -> Answer<'static, ()> {
    Box::pin(async move {
        let config = SchedulerConfig {
            bind_host: address.ip().to_string(),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            finished_job_data_clean_up_interval_seconds: KEPT_SECONDS,
            finished_job_state_clean_up_interval_seconds: KEPT_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE,
            grpc_server_max_encoding_message_size: MAX_MESSAGE,
            grpc_client_max_message_size: MAX_MESSAGE,
            override_logical_codec: Some(Arc::new(Codec)),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config)
            .await
            .map_err(failed)?;
        ballista_scheduler::scheduler_process::start_server(cluster, address, config.into())
            .await
            .map_err(failed)
    })
}

pub struct Executor<'e> {
    pub fleet: &'e Fleet,
    pub scheduler: (&'e str, u16),
    /// For results. Tasks come to the port after it.
    pub address: SocketAddr,
    /// How the others reach it.
    pub host: Option<String>,
    pub folder: &'e Path,
}

impl<'e> Executor<'e> {
    /// Runs until it is told to stop.
    pub fn run(self) -> Answer<'e, ()> {
        Box::pin(async move {
            let (bucket, folder) = (Bucket::of_tables(self.fleet)?, self.folder.to_owned());
            let runtime = move |_: &_| {
                let runtime = RuntimeEnvBuilder::new()
                    .with_temp_file_path(&folder)
                    .build_arc()?;
                files::register(&runtime, &bucket).map(|()| runtime)
            };
            let config = ExecutorProcessConfig {
                bind_host: self.address.ip().to_string(),
                external_host: self.host,
                port: self.address.port(),
                grpc_port: self.address.port().wrapping_add(1),
                scheduler_host: self.scheduler.0.into(),
                scheduler_port: self.scheduler.1,
                work_dir: Some(self.folder.display().to_string()),
                job_data_ttl_seconds: 12 * KEPT_SECONDS,
                job_data_clean_up_interval_seconds: KEPT_SECONDS,
                grpc_max_decoding_message_size: MAX_MESSAGE,
                grpc_max_encoding_message_size: MAX_MESSAGE,
                override_runtime_producer: Some(Arc::new(runtime)),
                ..ExecutorProcessConfig::default()
            };
            start_executor_process(config.into()).await.map_err(failed)
        })
    }
}
