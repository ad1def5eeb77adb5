//! Taking a random sample of the runs that a selection picks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_stats::{RunSample, RunSampler};
use untaken_store::{OpenMode, Scope};

use super::selection::{ExpressionNeeds, RunMatcher, RunSelection};
use crate::{Failure, Operation, Service};

const MAX_RUNS: usize = 10_000;

/// Lists up to 10,000 of the selected runs of agents, in an order that the seed decides.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SampleRuns {
    #[serde(default)]
    pub runs: RunSelection,
    #[serde(default)]
    pub seed: u64,
}

impl Operation for SampleRuns {
    const NAME: &str = "sample";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RunSample;

    async fn run(self, service: &Service) -> Result<RunSample, Failure> {
        service.scanning(|service| self.take(service)).await
    }
}

impl SampleRuns {
    fn take(self, service: &Service) -> Result<RunSample, Failure> {
        let needs = ExpressionNeeds::default();
        let mut matcher = RunMatcher::new(service, Self::NAME, self.runs, needs)?;
        let mut sampler = RunSampler::new(self.seed, MAX_RUNS);
        let snapshot = matcher.snapshot()?;
        snapshot.scan(&matcher.scan_options(), |mut run, arrived_at| {
            matcher.prepare(&mut run);
            if run.overview.is_agent && matcher.is_selected(&run, arrived_at) {
                sampler.add(&run, &matcher.unit);
            }
            matcher.flow()
        })?;
        matcher.finish()?;
        Ok(sampler.finish())
    }
}
