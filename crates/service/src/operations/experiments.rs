//! Experiments that a server runs in the background, with one of the endpoints under `[models]`.

mod prepared;
mod stored_runs;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use untaken_model::{RunId, SpanId};
use untaken_replay::model_agent::CallLimits;
use untaken_reports::experiment::{
    ChangeableParts, ExperimentJob, ExperimentKind, ExperimentPlan, ExperimentRequest,
    ListedEndpoint,
};
use untaken_store::{OpenMode, Scope};

use self::prepared::PreparedExperiment;
use self::stored_runs::StoredRuns;
use crate::jobs::Job;
use crate::{Failure, Operation, Service};

/// How many model calls one experiment makes at once.
const CONCURRENT_CALLS: usize = 4;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListModels {}

impl Operation for ListModels {
    const NAME: &str = "models";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<ListedEndpoint>;

    async fn run(self, service: &Service) -> Result<Vec<ListedEndpoint>, Failure> {
        Ok(service.models.list(&service.tenant))
    }
}

/// For the form that tries a change. It fails if the decision's prompt cannot be sent again.
pub struct GetChangeableParts {
    pub run_id: RunId,
    pub step: Option<SpanId>,
}

impl Operation for GetChangeableParts {
    const NAME: &str = "changeable_parts";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ChangeableParts;

    async fn run(self, service: &Service) -> Result<ChangeableParts, Failure> {
        let runs = StoredRuns::new(service, Handle::current(), None);
        let read = move |_: &Service| prepared::changeable_parts(&runs, self.run_id, self.step);
        service.blocking(read).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct PlanExperiment(pub ExperimentRequest);

impl Operation for PlanExperiment {
    const NAME: &str = "plan_experiment";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ExperimentPlan;

    async fn run(self, service: &Service) -> Result<ExperimentPlan, Failure> {
        Ok(prepare(service, self.0).await?.plan)
    }
}

/// Its figures are stored only if the caller also has the scope `ingest`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct StartExperiment(pub ExperimentRequest);

impl Operation for StartExperiment {
    const NAME: &str = "start_experiment";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = ExperimentJob;

    async fn run(self, service: &Service) -> Result<ExperimentJob, Failure> {
        let kind = self.0.kind;
        let endpoint = service.models.find(&self.0.endpoint, &service.tenant)?;
        let prepared = prepare(service, self.0).await?;
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let limits = CallLimits {
            calls: prepared.plan.max_calls,
            tokens: prepared.plan.max_tokens,
            concurrency: CONCURRENT_CALLS,
            interrupted: is_cancelled.clone(),
        };
        let job = Job {
            id: format!("{:016x}", rand::random::<u64>()),
            tenant: service.tenant.clone(),
            started_by: service.caller.ledger_name(),
            run_id: prepared.run_id,
            kind,
            plan: prepared.plan.clone(),
            endpoint: endpoint.open(limits)?,
            is_cancelled,
            end: Mutex::default(),
        };
        let job = service.jobs.start(job, move |job| prepared.run(job))?;
        Ok(job.status())
    }
}

async fn prepare(
    service: &Service,
    request: ExperimentRequest,
) -> Result<PreparedExperiment, Failure> {
    let endpoint = service
        .models
        .find(&request.endpoint, &service.tenant)?
        .listed
        .clone();
    let runs = StoredRuns::new(service, Handle::current(), endpoint.model.clone());
    service
        .blocking(move |_| PreparedExperiment::new(runs, &request, &endpoint))
        .await
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetExperiment {
    pub id: String,
}

impl Operation for GetExperiment {
    const NAME: &str = "experiment";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ExperimentJob;

    async fn run(self, service: &Service) -> Result<ExperimentJob, Failure> {
        service
            .blocking(move |service| {
                let job = service.find_job(&self.id)?;
                service.status_of(&job)
            })
            .await
    }
}

/// The experiment ends within moments. Until then its state is still `running`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelExperiment {
    pub id: String,
}

impl Operation for CancelExperiment {
    const NAME: &str = "cancel_experiment";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = ExperimentJob;

    async fn run(self, service: &Service) -> Result<ExperimentJob, Failure> {
        service.find_job(&self.id)?.cancel();
        service.execute(GetExperiment { id: self.id }).await
    }
}

/// The recent experiments on a run, newest first, without their reports.
pub struct ListExperiments {
    pub run_id: RunId,
}

impl Operation for ListExperiments {
    const NAME: &str = "experiments";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<ExperimentJob>;

    async fn run(self, service: &Service) -> Result<Vec<ExperimentJob>, Failure> {
        let jobs = service
            .visible_jobs()
            .filter(|job| job.run_id == self.run_id);
        let summaries = jobs.map(|job| ExperimentJob {
            error: None,
            report: None,
            result: None,
            ..job.status()
        });
        Ok(summaries.collect())
    }
}

impl Service {
    /// Cancels the experiments that are running, and refuses new ones.
    pub fn cancel_experiments(&self) {
        self.jobs.close();
    }

    /// Blocks until the experiments have ended, and stored what they measured.
    pub fn wait_for_experiments(&self) {
        self.jobs.wait();
    }

    /// Stops and forgets each experiment that may hold content which has been erased. Blocks.
    pub(crate) fn forget_erased_experiments(&self) {
        for job in self.jobs.of_tenant(&self.tenant) {
            if job.kind == ExperimentKind::History || !self.has_content_of(&job).unwrap_or(false) {
                self.jobs.forget(&job);
            }
        }
    }

    /// A report quotes what the ledger has noted as read by the job's starter, so another token
    /// cannot see it. Whoever holds the folder or the link can.
    fn visible_jobs(&self) -> impl Iterator<Item = Arc<Job>> {
        let jobs = self.jobs.of_tenant(&self.tenant).into_iter();
        jobs.filter(|job| !self.caller.is_token() || job.started_by == self.caller.ledger_name())
    }

    fn find_job(&self, id: &str) -> Result<Arc<Job>, Failure> {
        self.visible_jobs()
            .find(|job| job.id == id)
            .ok_or_else(no_such_job)
    }

    /// Blocks.
    fn status_of(&self, job: &Job) -> Result<ExperimentJob, Failure> {
        let status = job.status();
        let may_quote_run = status.report.is_some() || status.error.is_some();
        if may_quote_run && !self.has_content_of(job)? {
            self.jobs.forget(job);
            return Err(no_such_job());
        }
        Ok(status)
    }

    fn has_content_of(&self, job: &Job) -> Result<bool, Failure> {
        Ok(self
            .store
            .engine
            .has_conversation(&self.tenant, job.run_id)?)
    }
}

fn no_such_job() -> Failure {
    Failure::not_found(
        "there is no such experiment. A server keeps one for an hour, for whoever started it. Its \
         figures stay with the run",
    )
}
