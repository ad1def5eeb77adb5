//! The experiments that this process is running, or has run lately. They are kept in memory only,
//! because their reports quote the runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use untaken_model::{RunId, Tenant, Text};
use untaken_replay::model_agent::ModelEndpoint;
use untaken_reports::experiment::{
    ExperimentJob, ExperimentKind, ExperimentPlan, JobState, ReportText,
};

use crate::Failure;

const MAX_RUNNING: usize = 2;
const MAX_KEPT: usize = 100;
/// How long a job can be read once it has ended.
const KEPT_FOR: Duration = Duration::from_secs(3600);

pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) tenant: Tenant,
    /// The caller's name in the ledger.
    pub(crate) started_by: Text,
    pub(crate) run_id: RunId,
    pub(crate) kind: ExperimentKind,
    pub(crate) plan: ExperimentPlan,
    pub(crate) endpoint: ModelEndpoint,
    /// The flag in the endpoint's limits.
    pub(crate) is_cancelled: Arc<AtomicBool>,
    pub(crate) end: Mutex<Option<JobEnd>>,
}

pub(crate) struct JobEnd {
    at: Instant,
    was_cancelled: bool,
    result: Result<Outcome, Failure>,
}

pub(crate) struct Outcome {
    pub(crate) report: ReportText,
    pub(crate) json: Value,
    pub(crate) is_stored: bool,
    /// Why the figures could not be stored.
    pub(crate) storing_failure: Option<Failure>,
}

impl Job {
    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub(crate) fn status(&self) -> ExperimentJob {
        let mut status = ExperimentJob {
            id: self.id.clone(),
            run_id: self.run_id,
            kind: self.kind,
            plan: self.plan.clone(),
            state: JobState::Running,
            model_calls: self.endpoint.calls_sent(),
            error: None,
            is_stored: false,
            report: None,
            result: None,
        };
        let end = self.end.lock();
        let Some(end) = end.as_ref() else {
            return status;
        };
        match &end.result {
            Ok(outcome) => {
                status.state = JobState::Finished;
                status.report = Some(outcome.report.clone());
                status.result = Some(outcome.json.clone());
                status.is_stored = outcome.is_stored;
                status.error = outcome.storing_failure.as_ref().map(|failure| {
                    format!("the results could not be saved with the run: {failure}")
                });
            }
            Err(_) if end.was_cancelled => {}
            Err(failure) => {
                status.state = JobState::Failed;
                status.error = Some(failure.message.clone());
            }
        }
        if end.was_cancelled {
            status.state = JobState::Cancelled;
        }
        status
    }

    fn run(&self, work: impl FnOnce(&Self) -> Result<Outcome, Failure>) {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|_| {
            Err(Failure::unavailable(
                "the experiment met a fault in Untaken",
            ))
        });
        *self.end.lock() = Some(JobEnd {
            at: Instant::now(),
            was_cancelled: self.is_cancelled.load(Relaxed),
            result,
        });
    }

    fn is_running(&self) -> bool {
        self.end.lock().is_none()
    }

    fn has_expired(&self) -> bool {
        let end = self.end.lock();
        end.as_ref().is_some_and(|end| end.at.elapsed() > KEPT_FOR)
    }
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<JobList>);

#[derive(Default)]
struct JobList {
    /// The oldest first.
    jobs: Vec<Arc<Job>>,
    threads: Vec<JoinHandle<()>>,
    is_closed: bool,
}

impl Jobs {
    /// Gives the job a thread of its own, so that it holds none that ingest or a query needs.
    pub(crate) fn start(
        &self,
        job: Job,
        work: impl FnOnce(&Job) -> Result<Outcome, Failure> + Send + 'static,
    ) -> Result<Arc<Job>, Failure> {
        let mut list = self.0.lock();
        if list.is_closed {
            return Err(Failure::unavailable("the server is stopping"));
        }
        if list.jobs.iter().filter(|job| job.is_running()).count() >= MAX_RUNNING {
            return Err(Failure::unavailable(format!(
                "the server is running {MAX_RUNNING} experiments already. Try again when one has ended"
            )));
        }
        list.threads.retain(|thread| !thread.is_finished());
        if list.jobs.len() >= MAX_KEPT
            && let Some(oldest) = list.jobs.iter().position(|job| !job.is_running())
        {
            list.jobs.remove(oldest);
        }

        let job = Arc::new(job);
        let threads_job = job.clone();
        let thread = std::thread::Builder::new()
            .name("experiment".into())
            .stack_size(untaken_query::STACK_BYTES)
            .spawn(move || threads_job.run(work))
            .map_err(Failure::unavailable)?;
        list.threads.push(thread);
        list.jobs.push(job.clone());
        Ok(job)
    }

    /// The newest first.
    pub(crate) fn of_tenant(&self, tenant: &Tenant) -> Vec<Arc<Job>> {
        let mut list = self.0.lock();
        list.jobs.retain(|job| !job.has_expired());
        let jobs = list.jobs.iter().rev();
        jobs.filter(|job| job.tenant == *tenant).cloned().collect()
    }

    /// Stops the job, and drops its report.
    pub(crate) fn forget(&self, job: &Job) {
        job.cancel();
        self.0.lock().jobs.retain(|other| other.id != job.id);
    }

    /// Cancels every job, and refuses new ones.
    pub(crate) fn close(&self) {
        let mut list = self.0.lock();
        list.is_closed = true;
        for job in &list.jobs {
            job.cancel();
        }
    }

    pub(crate) fn wait(&self) {
        let threads = std::mem::take(&mut self.0.lock().threads);
        for thread in threads {
            _ = thread.join();
        }
    }
}
