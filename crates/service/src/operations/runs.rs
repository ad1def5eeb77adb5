//! Reading runs by their ids, and comparing two.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Run, RunId, RunPrefix};
use untaken_reports::diff::{RunDiff, WriteDiff};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// Finds the whole id of a run from its start.
pub struct FindRun {
    pub id: RunPrefix,
}

impl Operation for FindRun {
    const NAME: &str = "find_run";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RunId;

    async fn run(self, service: &Service) -> Result<RunId, Failure> {
        service
            .blocking(move |service| service.find_run(&self.id))
            .await
    }
}

/// Reads one run, with all of its rows.
#[derive(Serialize)]
pub struct GetRun {
    pub id: RunPrefix,
}

impl Operation for GetRun {
    const NAME: &str = "run";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Run;

    async fn run(self, service: &Service) -> Result<Run, Failure> {
        let (run_id, queries) = service
            .blocking(move |service| {
                let run_id = service.find_run(&self.id)?;
                let queries = service.queries_for_caller(Self::NAME, Some(run_id))?;
                Ok((run_id, queries))
            })
            .await?;
        Ok(queries.read_run(run_id.into()).await?)
    }
}

/// Reads several runs, each with all of its rows. The answer has them in the same order.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetRuns {
    #[schemars(length(max = GetRuns::MAX_RUNS))]
    pub runs: Vec<RunId>,
}

impl GetRuns {
    pub const MAX_RUNS: usize = 200;
}

impl Operation for GetRuns {
    const NAME: &str = "read_runs";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Run>;

    async fn run(self, service: &Service) -> Result<Vec<Run>, Failure> {
        if self.runs.len() > Self::MAX_RUNS {
            return Err(Failure::invalid(format!(
                "give up to {} runs at a time",
                Self::MAX_RUNS
            )));
        }
        let queries = service
            .blocking(|service| service.queries_for_caller(Self::NAME, None))
            .await?;
        Ok(queries.read_runs(self.runs).await?)
    }
}

/// Reads two runs, for a view that compares them itself.
pub struct GetRunPair {
    pub a: RunPrefix,
    pub b: RunPrefix,
}

impl Operation for GetRunPair {
    const NAME: &str = "run_pair";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = [Run; 2];

    async fn run(self, service: &Service) -> Result<[Run; 2], Failure> {
        let run_a = service.execute(GetRun { id: self.a }).await?;
        let run_b = service.execute(GetRun { id: self.b }).await?;
        Ok([run_a, run_b])
    }
}

/// Compares two runs, step by step and by their writes.
pub struct DiffRuns {
    pub a: RunPrefix,
    pub b: RunPrefix,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Comparison")]
pub struct RunComparison {
    #[serde(flatten)]
    pub steps: RunDiff,
    pub writes: WriteDiff,
}

impl RunComparison {
    pub fn new(run_a: &Run, run_b: &Run) -> Self {
        let sides = [run_a, run_b].map(std::slice::from_ref);
        Self {
            steps: RunDiff::new(sides),
            writes: WriteDiff::new(sides),
        }
    }
}

impl Operation for DiffRuns {
    const NAME: &str = "diff_runs";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RunComparison;

    async fn run(self, service: &Service) -> Result<RunComparison, Failure> {
        let Self { a, b } = self;
        let [run_a, run_b] = service.execute(GetRunPair { a, b }).await?;
        // Aligning long runs takes a while.
        service
            .blocking(move |_| Ok(RunComparison::new(&run_a, &run_b)))
            .await
    }
}
