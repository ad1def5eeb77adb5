//! The cluster's side: the scheduler and the executors.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use untaken_store::{Bucket, Fleet};

use super::MAX_MESSAGE_BYTES;
use super::codec::TableCodec;
use crate::functions::json;
use crate::tables::parquet::register_bucket;
use crate::{QueryError, QueryFuture};

/// How long an executor keeps what a finished query has left on its disk, where erasure does not reach.
const CLEAN_UP_SECONDS: u64 = 300;

/// Runs until it fails.
pub fn run_scheduler(address: SocketAddr) -> QueryFuture<'static, ()> {
    Box::pin(async move {
        let config = SchedulerConfig {
            bind_host: address.ip().to_string(),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            finished_job_data_clean_up_interval_seconds: CLEAN_UP_SECONDS,
            finished_job_state_clean_up_interval_seconds: CLEAN_UP_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES,
            override_logical_codec: Some(Arc::new(TableCodec)),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config)
            .await
            .map_err(QueryError::engine)?;
        start_server(cluster, address, config.into())
            .await
            .map_err(QueryError::engine)
    })
}

pub struct Executor<'a> {
    pub fleet: &'a Fleet,
    pub scheduler_host: &'a str,
    pub scheduler_port: u16,
    /// Where it serves results. It takes tasks on the next port.
    pub address: SocketAddr,
    /// The name by which the other processes reach it.
    pub external_host: Option<String>,
    /// Holds what queries pass from stage to stage. Ballista deletes whatever it finds there.
    pub work_folder: &'a Path,
}

impl<'a> Executor<'a> {
    /// Runs until it is told to stop.
    pub fn run(self) -> QueryFuture<'a, ()> {
        Box::pin(async move {
            let bucket = Bucket::for_tables(self.fleet)?;
            let work_folder = self.work_folder.to_owned();
            let make_runtime = move |_: &SessionConfig| new_runtime(&work_folder, &bucket);

            let config = ExecutorProcessConfig {
                bind_host: self.address.ip().to_string(),
                external_host: self.external_host,
                port: self.address.port(),
                grpc_port: self.address.port().wrapping_add(1),
                scheduler_host: self.scheduler_host.into(),
                scheduler_port: self.scheduler_port,
                work_dir: Some(self.work_folder.display().to_string()),
                job_data_ttl_seconds: 12 * CLEAN_UP_SECONDS,
                job_data_clean_up_interval_seconds: CLEAN_UP_SECONDS,
                grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
                grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
                override_runtime_producer: Some(Arc::new(make_runtime)),
                override_function_registry: Some(Arc::new(function_registry())),
                ..ExecutorProcessConfig::default()
            };
            start_executor_process(config.into())
                .await
                .map_err(QueryError::engine)
        })
    }
}

fn function_registry() -> BallistaFunctionRegistry {
    let mut registry = BallistaFunctionRegistry::default();
    for function in json::functions() {
        let name = function.name().to_owned();
        registry.scalar_functions.insert(name, function);
    }
    registry
}

fn new_runtime(work_folder: &Path, bucket: &Bucket) -> Result<Arc<RuntimeEnv>> {
    let runtime = RuntimeEnvBuilder::new()
        .with_temp_file_path(work_folder)
        .build_arc()?;
    register_bucket(&runtime, bucket)?;
    Ok(runtime)
}
